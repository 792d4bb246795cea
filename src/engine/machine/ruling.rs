//! Decides what follows from an answer, for the recipient and for the breaker. It does no I/O.

use std::time::Duration;

use crate::channel::{Answer, Verdict};
use crate::config::Retry;
use crate::domain::{Delivery, Entry, Reason, RecipientState, Status, Time};
use crate::flow::Health;

/// How often a recipient's stream may be refused without costing an attempt. A server that keeps
/// refusing streams is treated as down.
const MAX_BOUNCES: u8 = 8;

/// The free retries that a recipient has used while its batch is held.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    bounces: u8,
    pub renewed_token: bool,
}

pub struct Rules<'a> {
    pub retry: &'a Retry,
    pub delivery: Delivery,
    pub now: Time,
    /// The end of the last pause or hold, from which the clock for giving up starts afresh.
    pub clock_reset_at: Time,
}

pub struct Ruling {
    pub health: Health,
    /// Whether the call counts as an attempt.
    pub is_attempt: bool,
    /// The recipient's call before this one was throttled.
    pub was_throttled: bool,
    /// The provider has refused the app's credentials, and not only this recipient.
    pub refuses_credentials: bool,
    pub deactivate: Option<Status>,
}

impl Rules<'_> {
    /// Returns the time until a recipient whose first failure was at `since` is given up.
    pub fn time_left(&self, since: Time) -> Duration {
        (since.max(self.clock_reset_at) + self.retry.give_up_after).since(self.now)
    }

    /// Updates `entry`, which must be as it was before the call. `registered_at` is `None` for an
    /// inline recipient.
    pub fn apply(
        &self,
        answer: &Answer,
        entry: &mut Entry,
        allowance: &mut Allowance,
        registered_at: Option<Time>,
    ) -> Ruling {
        let last_failure = entry.outcome().1;
        let mut deactivate = None;
        let mut refuses_credentials = false;
        let mut is_attempt = true;
        let (state, health) = match answer.verdict {
            Verdict::Accepted => (RecipientState::Success, Health::Well),
            Verdict::Gone(as_of) => {
                let registered_since = as_of.is_some() && registered_at > as_of;
                if !registered_since {
                    deactivate = Some(Status::Gone);
                }
                (RecipientState::Failed(Reason::Gone), Health::Well)
            }
            Verdict::BadAddress => {
                deactivate = Some(Status::Invalid);
                (RecipientState::Failed(Reason::InvalidAddress), Health::Well)
            }
            Verdict::MessageRejected => (
                RecipientState::Failed(Reason::MessageRejected),
                Health::Well,
            ),
            Verdict::ForeignCredentials | Verdict::OtherOwner => {
                (RecipientState::Failed(Reason::Credentials), Health::Well)
            }
            Verdict::StaleToken if !allowance.renewed_token => {
                allowance.renewed_token = true;
                (entry.state, Health::Untold)
            }
            Verdict::Credentials | Verdict::StaleToken => {
                refuses_credentials = true;
                // One address that is refused again and again must not look like an outage to all
                // the others.
                let health = if last_failure == Some(Reason::Credentials) {
                    Health::Untold
                } else {
                    Health::Unwell
                };
                (self.wait_for_credentials(entry), health)
            }
            Verdict::Unprocessed if allowance.bounces < MAX_BOUNCES => {
                allowance.bounces += 1;
                is_attempt = false;
                (entry.state, Health::Untold)
            }
            Verdict::Starved => {
                is_attempt = false;
                (entry.state, Health::Silent)
            }
            // The recipient needs no backoff, since the whole lane pauses. If that lasts too long,
            // the sweeper gives the recipient up.
            Verdict::QuotaExhausted => {
                let state = RecipientState::Waiting {
                    due: self.now,
                    since: self.first_failure(entry),
                    last_failure: Some(Reason::Throttled),
                };
                (state, Health::Untold)
            }
            Verdict::Throttled => (self.retry(entry, Reason::Throttled, answer), Health::Well),
            Verdict::Unreachable | Verdict::Unprocessed => {
                let state = self.retry(entry, Reason::Unavailable, answer);
                (state, Health::Unwell)
            }
            Verdict::Unavailable => {
                let state = self.retry_if_safe(entry, Reason::Unavailable, answer);
                (state, Health::Unwell)
            }
            Verdict::Timeout => {
                let health = if last_failure == Some(Reason::Timeout) {
                    Health::SilentAgain
                } else {
                    Health::Silent
                };
                (self.retry_if_safe(entry, Reason::Timeout, answer), health)
            }
        };
        entry.set(state, self.now);
        entry.attempts += u32::from(is_attempt);
        Ruling {
            health,
            is_attempt,
            was_throttled: last_failure == Some(Reason::Throttled),
            refuses_credentials,
            deactivate,
        }
    }

    fn first_failure(&self, entry: &Entry) -> Time {
        match entry.state {
            RecipientState::Waiting {
                since,
                last_failure: Some(_),
                ..
            } => since,
            _ => self.now,
        }
    }

    /// Refused credentials cost no strike and cause no backoff, so that all messages arrive soon
    /// after the credentials are mended.
    fn wait_for_credentials(&self, entry: &Entry) -> RecipientState {
        let since = self.first_failure(entry);
        let backoff = self.retry.backoff();
        match backoff.wait(1, None, self.time_left(since), fastrand::f64()) {
            Some(wait) => RecipientState::Waiting {
                due: self.now + wait,
                since,
                last_failure: Some(Reason::Credentials),
            },
            None => RecipientState::Failed(Reason::Credentials),
        }
    }

    /// Retries a message that the provider may have taken, unless a duplicate is forbidden.
    fn retry_if_safe(&self, entry: &mut Entry, reason: Reason, answer: &Answer) -> RecipientState {
        match self.delivery {
            Delivery::AtLeastOnce => self.retry(entry, reason, answer),
            Delivery::AtMostOnce => RecipientState::Failed(Reason::Unknown),
        }
    }

    fn retry(&self, entry: &mut Entry, reason: Reason, answer: &Answer) -> RecipientState {
        entry.strikes += 1;
        let since = self.first_failure(entry);
        let backoff = self.retry.backoff();
        let wait = backoff.wait(
            entry.strikes,
            answer.retry_after,
            self.time_left(since),
            fastrand::f64(),
        );
        match wait.filter(|_| entry.strikes < self.retry.attempts) {
            // Times are cut to milliseconds, and a retry must never come early.
            Some(wait) => RecipientState::Waiting {
                due: self.now + wait + Duration::from_millis(2),
                since,
                last_failure: Some(reason),
            },
            None => RecipientState::Failed(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Ledger;

    const HOUR: i64 = 3_600_000;

    /// Answers one recipient with each verdict in turn, at the time beside it.
    fn play(delivery: Delivery, clock_reset_at: i64, answers: &[(i64, Verdict)]) -> Entry {
        let retry = Retry {
            attempts: 3,
            ..Retry::default()
        };
        let mut ledger = Ledger::default();
        ledger.push(Time(0));
        let mut allowance = Allowance::default();
        for (now, verdict) in answers {
            let rules = Rules {
                retry: &retry,
                delivery,
                now: Time(*now),
                clock_reset_at: Time(clock_reset_at),
            };
            rules.apply(
                &Answer::unanswered(*verdict, ""),
                &mut ledger.entries[0],
                &mut allowance,
                None,
            );
        }
        ledger.entries.remove(0)
    }

    fn is_waiting(entry: &Entry) -> bool {
        matches!(entry.state, RecipientState::Waiting { .. })
    }

    #[test]
    fn the_last_attempt_gives_its_reason() {
        let entry = play(
            Delivery::AtLeastOnce,
            0,
            &[
                (0, Verdict::Unavailable),
                (1, Verdict::Throttled),
                (2, Verdict::Timeout),
            ],
        );
        assert_eq!(
            (entry.state, entry.attempts),
            (RecipientState::Failed(Reason::Timeout), 3)
        );
    }

    #[test]
    fn the_clock_starts_at_the_first_failure_and_again_after_a_pause() {
        let late = [
            (5 * HOUR, Verdict::Unavailable),
            (6 * HOUR, Verdict::Unavailable),
        ];
        assert!(is_waiting(&play(Delivery::AtLeastOnce, 0, &late[..1])));
        assert_eq!(
            play(Delivery::AtLeastOnce, 0, &late).state,
            RecipientState::Failed(Reason::Unavailable)
        );
        assert!(is_waiting(&play(
            Delivery::AtLeastOnce,
            6 * HOUR - 1,
            &late
        )));
    }

    #[test]
    fn refused_streams_and_a_spent_quota_cost_no_attempt() {
        let bounced = play(
            Delivery::AtMostOnce,
            0,
            &[(0, Verdict::Unprocessed); MAX_BOUNCES as usize],
        );
        assert_eq!((is_waiting(&bounced), bounced.attempts), (true, 0));
        let paused = play(Delivery::AtMostOnce, 0, &[(0, Verdict::QuotaExhausted); 10]);
        assert_eq!((is_waiting(&paused), paused.strikes), (true, 0));
    }

    #[test]
    fn a_stale_token_is_forgiven_once_and_refused_streams_eight_times() {
        let stale = [(0, Verdict::StaleToken); 2];
        assert!(is_waiting(&play(Delivery::AtLeastOnce, 0, &stale[..1])));
        assert_eq!(
            play(Delivery::AtLeastOnce, 0, &stale).outcome().1,
            Some(Reason::Credentials)
        );
        assert_eq!(
            play(Delivery::AtLeastOnce, 0, &[(0, Verdict::Unprocessed); 9]).strikes,
            1
        );
    }

    #[test]
    fn refused_credentials_are_waited_out_until_the_recipient_is_given_up() {
        let refused = play(Delivery::AtMostOnce, 0, &[(0, Verdict::Credentials); 30]);
        assert_eq!(
            (refused.wait().unwrap().0, refused.strikes),
            (crate::domain::Cause::Credentials, 0)
        );
        let for_an_hour = [(0, Verdict::Credentials), (HOUR, Verdict::Credentials)];
        assert_eq!(
            play(Delivery::AtLeastOnce, 0, &for_an_hour).state,
            RecipientState::Failed(Reason::Credentials)
        );
        let foreign = play(
            Delivery::AtLeastOnce,
            0,
            &[(0, Verdict::ForeignCredentials)],
        );
        assert_eq!(foreign.state, RecipientState::Failed(Reason::Credentials));
    }

    #[test]
    fn a_device_that_registered_after_it_was_gone_stays_active() {
        let rules = Rules {
            retry: &Retry::default(),
            delivery: Delivery::AtLeastOnce,
            now: Time(9),
            clock_reset_at: Time(0),
        };
        let deactivates = |(as_of, registered_at): (Option<i64>, i64)| {
            let answer = Answer::unanswered(Verdict::Gone(as_of.map(Time)), "");
            let mut entry = play(rules.delivery, 0, &[]);
            rules
                .apply(
                    &answer,
                    &mut entry,
                    &mut Allowance::default(),
                    Some(Time(registered_at)),
                )
                .deactivate
                .is_some()
        };
        assert_eq!(
            [(Some(5), 6), (Some(5), 5), (Some(5), 4), (None, 6)].map(deactivates),
            [false, true, true, true]
        );
    }

    #[test]
    fn a_second_timeout_or_throttling_of_one_recipient_is_told_from_a_first() {
        let rules = Rules {
            retry: &Retry::default(),
            delivery: Delivery::AtLeastOnce,
            now: Time(9),
            clock_reset_at: Time(0),
        };
        let timeout_after = |earlier| {
            let mut entry = play(rules.delivery, 0, &[(0, earlier)]);
            let ruling = rules.apply(
                &Answer::unanswered(Verdict::Timeout, ""),
                &mut entry,
                &mut Allowance::default(),
                None,
            );
            (ruling.health == Health::SilentAgain, ruling.was_throttled)
        };
        assert_eq!(
            [Verdict::Timeout, Verdict::Throttled].map(timeout_after),
            [(true, false), (false, true)]
        );
    }

    #[test]
    fn at_most_once_retries_only_what_surely_did_not_arrive() {
        for verdict in [Verdict::Timeout, Verdict::Unavailable] {
            assert_eq!(
                play(Delivery::AtMostOnce, 0, &[(0, verdict)]).state,
                RecipientState::Failed(Reason::Unknown)
            );
        }
        assert!(is_waiting(&play(
            Delivery::AtMostOnce,
            0,
            &[(0, Verdict::Unreachable), (1, Verdict::Throttled)]
        )));
    }
}
