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
/// If this many recipients belong to another project, and none has succeeded, the credentials are
/// taken to be wrong.
const MOST_DISOWNED: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Full,
    /// The breaker is half-open, and allows this many more probes.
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

/// Says that an outage has lasted too long: recipients who have waited since `cutoff` are given up.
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
    /// When the outage began, and the reason with which recipients fail if it keeps them from being
    /// tried.
    outage: Option<(Time, Reason)>,
    throttled: ThrottledShare,
    /// How many answers have said that a recipient belongs to another project. It is `None` once a
    /// message has been accepted.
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

    /// Takes in the destination's stored record. A read that began before the last one is ignored.
    pub fn learn(
        &mut self,
        stored: DestinationRecord,
        read_at: Instant,
        now: Time,
    ) -> Option<Change> {
        if Some(read_at) < self.record_read_at {
            return None;
        }
        let is_longer_pause = stored.paused_until > self.record.paused_until.max(now);
        let change = if is_longer_pause {
            Some(self.pause_until(stored.paused_until, now))
        } else {
            None
        };
        self.record = DestinationRecord {
            paused_until: self.record.paused_until,
            ..stored
        };
        self.record_read_at = Some(read_at);
        change
    }

    /// Gives new credentials their chance at once. A breaker that is open for another reason stays
    /// open.
    pub fn note_new_credentials(&mut self, now: Instant) {
        self.disowned = Some(0);
        if self.refuses_credentials {
            self.breaker.probe_at_once(now);
        }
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
        let since = self.outage.map_or(now, |(since, _)| since);
        self.outage = Some((since, reason));
    }

    /// Returns the outage's start and reason. It returns `None` while the destination is held,
    /// since that stops the clocks for giving up.
    pub fn outage(&self) -> Option<(Time, Reason)> {
        if self.record.held {
            return None;
        }
        let (since, reason) = self.outage?;
        Some((since.max(self.record.released_at), reason))
    }

    /// Returns `None` unless the outage has lasted since `cutoff` without a break.
    pub fn overdue(&self, cutoff: Time) -> Option<Overdue> {
        let (began, reason) = self.outage()?;
        (began <= cutoff).then_some(Overdue { cutoff, reason })
    }

    /// Returns the breaker's state, whether the destination is held, and the end of any pause.
    pub fn state(&mut self, now: Now) -> (BreakerState, bool, Option<Time>) {
        let DestinationRecord {
            held, paused_until, ..
        } = self.record;
        let breaker = self.breaker.state(now.instant);
        let pause_end = (paused_until > now.time).then_some(paused_until);
        (breaker, held, pause_end)
    }

    fn is_stopped(&self, now: Time) -> bool {
        self.record.held || now < self.record.paused_until
    }

    pub fn access(&mut self, now: Now) -> Access {
        let state = self.breaker.state(now.instant);
        if self.is_stopped(now.time) {
            return Access::None;
        }
        if state == BreakerState::Closed {
            return Access::Full;
        }
        match self.breaker.probes_left() {
            0 => Access::None,
            left => Access::Probes(left as usize),
        }
    }

    /// Asks the retry budget and the breaker for a call. The ticket must come back through
    /// `note_answer` or `hand_back`.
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

    /// Returns the ticket of a call that was not made after all.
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
        let is_throttled_again = is_throttled && ruling.was_throttled;
        let is_widespread = !is_throttled_again && self.throttled.note(is_throttled);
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
        if after == before {
            return None;
        }
        match after {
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

    /// Returns true if it is time to log a refusal of the credentials.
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
