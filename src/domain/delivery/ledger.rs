//! A batch's record of each recipient. `packed_ledger.rs` says how it is stored.

use serde::{Deserialize, Serialize};

use super::outcome::{Cause, Outcome, Reason, Tally, Waits};
use crate::domain::{AddressMark, QuietHours, Time};

const MAX_PHRASES: usize = 64;
const MAX_PHRASE_CHARS: usize = 300;

// Ledgers store a state by its position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecipientState {
    Waiting {
        due: Time,
        /// The clock for giving up started at this time. Until the first failure, it is the time
        /// when the recipient was first due.
        since: Time,
        last_failure: Option<Reason>,
    },
    /// An at-most-once call may be under way.
    Calling,
    Success,
    Failed(Reason),
    /// There is no reason if the whole broadcast was cancelled.
    Cancelled(Option<Reason>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub state: RecipientState,
    pub attempts: u32,
    /// The attempts that count towards `retry.attempts`.
    pub strikes: u32,
    pub status: Option<u16>,
    /// The index of the provider's message among the ledger's phrases.
    pub(super) phrase: Option<u8>,
    /// The time of its outcome.
    pub at: Option<Time>,
    /// Why it has been put off, unless that is for a retry.
    pub waits_for: Option<Cause>,
    pub variant: Option<u8>,
    /// A short hash of an inline recipient's address, which outlasts the address itself. A
    /// correction uses it to find who has had the earlier text.
    pub address_mark: Option<AddressMark>,
}

impl Entry {
    pub fn new(state: RecipientState) -> Self {
        Self {
            state,
            attempts: 0,
            strikes: 0,
            status: None,
            phrase: None,
            at: None,
            waits_for: None,
            variant: None,
            address_mark: None,
        }
    }

    pub fn set(&mut self, state: RecipientState, now: Time) {
        self.state = state;
        self.waits_for = None;
        let (outcome, _) = self.outcome();
        self.at = (outcome != Outcome::Pending).then_some(now);
    }

    /// Returns why the recipient has been put off, and until when.
    pub fn wait(&self) -> Option<(Cause, Time)> {
        let RecipientState::Waiting {
            due, last_failure, ..
        } = self.state
        else {
            return None;
        };
        let cause = match (self.waits_for, last_failure) {
            (Some(cause), _) => cause,
            (None, Some(Reason::Credentials)) => Cause::Credentials,
            (None, Some(_)) => Cause::Retry,
            (None, None) => return None,
        };
        Some((cause, due))
    }

    fn count_in(&self, tally: &mut Tally) {
        tally.attempts += u64::from(self.attempts);
        match self.state {
            RecipientState::Waiting { .. } | RecipientState::Calling => {
                tally.pending += 1;
                if let Some((cause, until)) = self.wait() {
                    *tally.waits.entry(cause).or_default() += Waits { count: 1, until };
                }
            }
            RecipientState::Success => tally.success += 1,
            RecipientState::Failed(reason) => *tally.failures.entry(reason).or_default() += 1,
            RecipientState::Cancelled(reason) => {
                tally.cancelled += 1;
                if let Some(reason) = reason {
                    *tally.cancellations.entry(reason).or_default() += 1;
                }
            }
        }
    }

    /// Whether its device has the message, or may have.
    pub fn may_have_arrived(&self) -> bool {
        matches!(
            self.state,
            RecipientState::Success | RecipientState::Failed(Reason::Unknown)
        )
    }

    pub fn failure(&self) -> Option<Reason> {
        if let RecipientState::Failed(reason) = self.state {
            Some(reason)
        } else {
            None
        }
    }

    pub fn is_retry(&self) -> bool {
        self.strikes > 0
    }

    pub fn outcome(&self) -> (Outcome, Option<Reason>) {
        match self.state {
            RecipientState::Waiting { last_failure, .. } => (Outcome::Pending, last_failure),
            RecipientState::Calling => (Outcome::Pending, None),
            RecipientState::Success => (Outcome::Success, None),
            RecipientState::Failed(reason) => (Outcome::Failed, Some(reason)),
            RecipientState::Cancelled(reason) => (Outcome::Cancelled, reason),
        }
    }
}

/// Why no request is made for a recipient.
pub enum Unsent {
    Ends(RecipientState),
    /// The template could not be rendered, and the text says why.
    TemplateFailed(String),
    Quiet {
        hours: QuietHours,
        until: Time,
    },
}

impl Unsent {
    pub fn cancelled(reason: Reason) -> Self {
        Self::Ends(RecipientState::Cancelled(Some(reason)))
    }
}

impl From<RecipientState> for Unsent {
    fn from(state: RecipientState) -> Self {
        Self::Ends(state)
    }
}

/// What a provider said, or what happened instead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProviderMessage {
    pub status: Option<u16>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    /// Providers repeat themselves, so each phrase is kept once.
    pub(super) phrases: Vec<String>,
    /// The quiet hours for which recipients were put off. A later holder of the lease sees by them
    /// whether the category has changed.
    pub quiet_hours: Option<QuietHours>,
}

impl Ledger {
    pub fn push(&mut self, due: Time) {
        self.entries.push(Entry::new(RecipientState::Waiting {
            due,
            since: due,
            last_failure: None,
        }));
    }

    /// Puts a recipient off until quiet hours end. Its clock for giving up stands still meanwhile.
    pub fn put_off_for_quiet(&mut self, index: usize, hours: QuietHours, until: Time, now: Time) {
        let entry = &mut self.entries[index];
        if let RecipientState::Waiting {
            since,
            last_failure,
            ..
        } = entry.state
        {
            let since = if last_failure.is_some() {
                since + until.since(now)
            } else {
                until
            };
            entry.state = RecipientState::Waiting {
                due: until,
                since,
                last_failure,
            };
            entry.waits_for = Some(Cause::QuietHours);
            self.quiet_hours.get_or_insert(hours);
        }
    }

    /// Makes those who wait for quiet hours due again if the hours have changed, so that they are
    /// checked again.
    pub fn follow_quiet_hours(&mut self, current: Option<QuietHours>, now: Time) {
        if self.quiet_hours.is_none() || self.quiet_hours == current {
            return;
        }
        self.quiet_hours = None;
        for entry in &mut self.entries {
            if entry.waits_for != Some(Cause::QuietHours) {
                continue;
            }
            if let RecipientState::Waiting {
                due,
                since,
                last_failure,
            } = entry.state
            {
                let due_now = RecipientState::Waiting {
                    due: now,
                    since: since - due.since(now),
                    last_failure,
                };
                entry.set(due_now, now);
            }
        }
    }

    /// Makes those due who wait because the app's credentials were refused.
    pub fn end_wait_for_credentials(&mut self, now: Time) {
        for entry in &mut self.entries {
            if matches!(entry.wait(), Some((Cause::Credentials, _)))
                && let RecipientState::Waiting { due, .. } = &mut entry.state
            {
                *due = now.min(*due);
            }
        }
    }

    /// Records what the provider said about a recipient. Once the table of phrases is full, only
    /// the status is kept.
    pub fn quote(&mut self, index: usize, message: &ProviderMessage) {
        let text = match message.text.char_indices().nth(MAX_PHRASE_CHARS) {
            Some((end, _)) => &message.text[..end],
            None => message.text.as_str(),
        };
        let mut phrase = self.phrases.iter().position(|known| known == text);
        if phrase.is_none() && !text.is_empty() && self.phrases.len() < MAX_PHRASES {
            phrase = Some(self.phrases.len());
            self.phrases.push(text.to_owned());
        }
        let entry = &mut self.entries[index];
        entry.status = message.status;
        entry.phrase = phrase.and_then(|position| position.try_into().ok());
    }

    pub fn phrase(&self, entry: &Entry) -> Option<&str> {
        self.phrases
            .get(usize::from(entry.phrase?))
            .map(String::as_str)
    }

    /// Fails as `unknown` the calls that an earlier owner began and never recorded, since they may
    /// have arrived.
    pub fn forget_calls(&mut self, now: Time) {
        for entry in &mut self.entries {
            if entry.state == RecipientState::Calling {
                entry.set(RecipientState::Failed(Reason::Unknown), now);
            }
        }
    }

    /// Ends each waiting recipient for whom `verdict` returns an ending. `verdict` is given the
    /// recipient's `since` and last failure.
    pub fn settle(
        &mut self,
        now: Time,
        verdict: impl Fn(Time, Option<Reason>) -> Option<RecipientState>,
    ) {
        for entry in &mut self.entries {
            if let RecipientState::Waiting {
                since,
                last_failure,
                ..
            } = entry.state
                && let Some(ending) = verdict(since, last_failure)
            {
                entry.set(ending, now);
            }
        }
    }

    /// The earliest `due` and the earliest `since` among those who wait.
    pub fn earliest(&self) -> Option<(Time, Time)> {
        let waiting = self.entries.iter().filter_map(|entry| match entry.state {
            RecipientState::Waiting { due, since, .. } => Some((due, since)),
            _ => None,
        });
        waiting.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        for entry in &self.entries {
            entry.count_in(&mut tally);
            if let Some(variant) = entry.variant {
                entry.count_in(tally.variants.entry(variant).or_default());
            }
        }
        tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_a_crash_left_unrecorded_ends_as_unknown_with_its_time() {
        let mut ledger = Ledger {
            entries: vec![Entry::new(RecipientState::Calling)],
            ..Ledger::default()
        };
        ledger.forget_calls(Time(5));
        assert_eq!(
            ledger.entries[0].state,
            RecipientState::Failed(Reason::Unknown)
        );
        assert_eq!(ledger.entries[0].at, Some(Time(5)));
    }

    #[test]
    fn the_clock_for_giving_up_stands_still_in_quiet_hours_and_runs_again_if_they_change() {
        let hours = QuietHours {
            second: None,
            from: jiff::civil::time(22, 0, 0, 0),
            until: jiff::civil::time(8, 0, 0, 0),
        };
        let retry = |due, since| RecipientState::Waiting {
            due,
            since,
            last_failure: Some(Reason::Timeout),
        };
        let mut ledger = Ledger::default();
        (0..2).for_each(|_| ledger.push(Time(0)));
        ledger.entries[1].state = retry(Time(15), Time(10));
        (0..2).for_each(|index| ledger.put_off_for_quiet(index, hours, Time(100), Time(20)));
        ledger.follow_quiet_hours(Some(hours), Time(50));
        assert_eq!(
            (ledger.entries[1].state, ledger.earliest()),
            (retry(Time(100), Time(90)), Some((Time(100), Time(90))))
        );
        assert_eq!(
            ledger.tally().waits,
            [(
                Cause::QuietHours,
                Waits {
                    count: 2,
                    until: Time(100)
                }
            )]
            .into()
        );

        ledger.follow_quiet_hours(None, Time(50));
        assert_eq!(
            (ledger.entries[1].state, ledger.earliest()),
            (retry(Time(50), Time(40)), Some((Time(50), Time(40))))
        );
    }

    #[test]
    fn a_talkative_provider_cannot_grow_a_batch_without_bound() {
        let mut ledger = Ledger::default();
        for index in 0..1000 {
            ledger.push(Time(0));
            ledger.quote(
                index,
                &ProviderMessage {
                    status: Some(400),
                    text: format!("{index} {}", "é".repeat(1000)),
                },
            );
        }
        assert_eq!(ledger.phrases.len(), MAX_PHRASES);
        assert_eq!(
            ledger.phrase(&ledger.entries[0]).unwrap().chars().count(),
            MAX_PHRASE_CHARS
        );
        assert_eq!(
            (
                ledger.entries[999].status,
                ledger.phrase(&ledger.entries[999])
            ),
            (Some(400), None)
        );
    }
}
