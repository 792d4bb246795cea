//! Whether a destination may be called: its breaker, its retry budget, a provider's pause and an
//! operator's hold.

use std::time::Duration;

use tokio::time::Instant;

use super::ruling::Ruling;
use crate::channel::{Answer, Verdict};
use crate::domain::{Control, LaneId, Reason, RecipientState, Time};
use crate::engine::clock::Now;
use crate::flow::{
    Breaker, BreakerPolicy, BreakerState, Health, RetryBudget, ThrottledShare, Ticket,
};
use crate::store::DestinationRecord;

const USUAL_PAUSE: Duration = Duration::from_secs(60);
const REPORT_REFUSAL_EVERY: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// After so many recipients of another project and not one success, it is the credentials that are
/// the wrong ones.
const MOST_DISOWNED: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Full,
    /// The breaker is half-open, with this many probes to give.
    Probes(usize),
    None,
}

pub enum Refusal {
    BreakerOpen,
    OverBudget,
}

/// What an answer changed for the whole destination.
pub enum Change {
    Paused { until: Time, is_new: bool },
    BreakerOpened,
    BreakerClosed,
}

/// Those who have waited since `cutoff` are given up.
#[derive(Clone, Copy)]
pub struct Overdue {
    pub cutoff: Time,
    reason: Reason,
}

impl Overdue {
    pub fn ending(
        &self,
        control: Control,
        since: Time,
        last_failure: Option<Reason>,
    ) -> Option<RecipientState> {
        let is_overdue = !control.paused && since.max(control.resumed_at) <= self.cutoff;
        is_overdue.then_some(RecipientState::Failed(last_failure.unwrap_or(self.reason)))
    }
}

pub struct DestinationHealth {
    breaker: Breaker,
    budget: RetryBudget,
    pub record: DestinationRecord,
    record_read_at: Option<Instant>,
    /// When it began, and how those whom it keeps from being tried fail.
    outage: Option<(Time, Reason)>,
    throttled: ThrottledShare,
    /// Answers that the recipient is another project's; `None` once a message has been accepted.
    disowned: Option<u32>,
    /// The provider's last word on the app's credentials was a refusal.
    pub refuses_credentials: bool,
    refusal_reported_at: Option<Instant>,
}

impl DestinationHealth {
    pub fn new(lane: LaneId, policy: BreakerPolicy, budget: f64, now: Instant) -> Self {
        Self {
            breaker: Breaker::new(policy, now),
            budget: RetryBudget::new(budget, now),
            record: DestinationRecord {
                lane,
                rate: None,
                held: false,
                released_at: Time(0),
                paused_until: Time(0),
            },
            record_read_at: None,
            outage: None,
            throttled: ThrottledShare::default(),
            disowned: Some(0),
            refuses_credentials: false,
            refusal_reported_at: None,
        }
    }

    /// A read that began before the last one is ignored.
    pub fn learn(
        &mut self,
        stored: DestinationRecord,
        read_at: Instant,
        now: Time,
    ) -> Option<Change> {
        if Some(read_at) < self.record_read_at {
            return None;
        }
        let known_pause = self.record.paused_until;
        let change = (stored.paused_until > known_pause.max(now))
            .then(|| self.pause_until(stored.paused_until, now));
        self.record = DestinationRecord {
            paused_until: self.record.paused_until,
            ..stored
        };
        self.record_read_at = Some(read_at);
        change
    }

    fn pause_until(&mut self, until: Time, now: Time) -> Change {
        let is_new = now >= self.record.paused_until;
        self.record.paused_until = self.record.paused_until.max(until);
        self.begin_outage(Reason::Throttled, now);
        Change::Paused {
            until: self.record.paused_until,
            is_new,
        }
    }

    fn begin_outage(&mut self, reason: Reason, now: Time) {
        self.outage = Some((self.outage.map_or(now, |(since, _)| since), reason));
    }

    /// `None` while the destination is held, since that stops the clocks for giving up.
    pub fn outage(&self) -> Option<(Time, Reason)> {
        self.outage
            .filter(|_| !self.record.held)
            .map(|(since, reason)| (since.max(self.record.released_at), reason))
    }

    /// `None` unless the outage has lasted since `cutoff` without a break.
    pub fn overdue(&self, cutoff: Time) -> Option<Overdue> {
        self.outage()
            .filter(|(began, _)| *began <= cutoff)
            .map(|(_, reason)| Overdue { cutoff, reason })
    }

    /// The breaker's state, whether the destination is held, and the end of a pause.
    pub fn state(&mut self, now: Now) -> (BreakerState, bool, Option<Time>) {
        let DestinationRecord {
            held, paused_until, ..
        } = self.record;
        let breaker = self.breaker.state(now.instant);
        (
            breaker,
            held,
            (paused_until > now.time).then_some(paused_until),
        )
    }

    fn is_stopped(&self, now: Time) -> bool {
        self.record.held || now < self.record.paused_until
    }

    pub fn access(&mut self, now: Now) -> Access {
        match (self.breaker.state(now.instant), self.breaker.probes_left()) {
            _ if self.is_stopped(now.time) => Access::None,
            (BreakerState::Closed, _) => Access::Full,
            (_, 0) => Access::None,
            (_, left) => Access::Probes(left as usize),
        }
    }

    /// The ticket must come back through `note_answer` or `hand_back`.
    pub fn admit(&mut self, is_retry: bool, now: Instant) -> Result<Ticket, Refusal> {
        let failing = self.breaker.is_failing(now);
        if !is_retry {
            self.budget.first_attempt(failing);
        } else if failing && !self.budget.withdraw(now) {
            return Err(Refusal::OverBudget);
        }
        self.breaker.admit(now).ok_or(Refusal::BreakerOpen)
    }

    pub fn honours(&self, ticket: Ticket, now: Time) -> bool {
        !self.is_stopped(now) && self.breaker.honours(ticket)
    }

    /// For a call that was not made after all.
    pub fn hand_back(&mut self, ticket: Ticket, now: Instant) {
        self.breaker
            .record(ticket, Health::Untold, Duration::ZERO, now);
    }

    pub fn note_answer(
        &mut self,
        ticket: Ticket,
        answer: &Answer,
        ruling: &Ruling,
        took: Duration,
        now: Now,
    ) -> Option<Change> {
        let health = if self.blames_credentials(answer.verdict) {
            Health::Unwell
        } else {
            ruling.health
        };
        if ruling.refuses_credentials || health == Health::Well {
            self.refuses_credentials = ruling.refuses_credentials;
        }
        let before = self.breaker.state(now.instant);
        self.breaker.record(ticket, health, took, now.instant);
        let after = self.breaker.state(now.instant);

        let is_throttled = answer.verdict == Verdict::Throttled;
        let is_widespread =
            !(is_throttled && ruling.was_throttled) && self.throttled.note(is_throttled);
        if answer.verdict == Verdict::QuotaExhausted || is_widespread {
            let pause = answer
                .retry_after
                .unwrap_or(USUAL_PAUSE)
                .clamp(Duration::from_secs(1), LONGEST_PAUSE);
            return Some(self.pause_until(now.time + pause, now.time));
        }
        if after == BreakerState::Closed
            && health == Health::Well
            && now.time >= self.record.paused_until
        {
            self.outage = None;
        }
        match after {
            _ if after == before => None,
            BreakerState::Open => {
                let reason = if self.refuses_credentials {
                    Reason::Credentials
                } else {
                    Reason::Unavailable
                };
                self.begin_outage(reason, now.time);
                Some(Change::BreakerOpened)
            }
            BreakerState::Closed => Some(Change::BreakerClosed),
            BreakerState::HalfOpen => None,
        }
    }

    /// For a refusal of the credentials. True if it is time to say so in the log.
    pub fn should_report_refusal(&mut self, now: Instant) -> bool {
        let is_due = self
            .refusal_reported_at
            .is_none_or(|at| now >= at + REPORT_REFUSAL_EVERY);
        if is_due {
            self.refusal_reported_at = Some(now);
        }
        is_due
    }

    fn blames_credentials(&mut self, verdict: Verdict) -> bool {
        match (verdict, &mut self.disowned) {
            (Verdict::OtherOwner, Some(count)) => {
                *count = count.saturating_add(1);
                return *count > MOST_DISOWNED;
            }
            (Verdict::Accepted, disowned) => *disowned = None,
            _ => {}
        }
        false
    }
}
