//! Whether a destination may be called: its breaker, its retry budget, a provider's pause and an operator's hold.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::ruling::Ruling;
use crate::domain::{LaneId, Reason, Time};
use crate::flow::{Breaker, BreakerPolicy, BreakerState, Health, RetryBudget, ThrottledShare, Ticket};
use crate::provider::{Answer, Verdict};
use crate::store::DestinationRecord;

const USUAL_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// After so many recipients of another project and not one success, it is the credentials that are the wrong ones.
const MOST_DISOWNED: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Full,
    /// The breaker is half-open, with this many probes to give.
    Probes(u32),
    None,
}

pub enum Refusal {
    Closed,
    OverBudget,
}

pub struct Condition(Mutex<State>);

struct State {
    breaker: Breaker,
    budget: RetryBudget,
    record: DestinationRecord,
    record_read_at: Instant,
    /// When it began, and how those whom it keeps from being tried fail.
    outage: Option<(Time, Reason)>,
    throttled: ThrottledShare,
    /// Answers that the recipient is another project's; `None` once a message has been accepted.
    disowned: Option<u32>,
}

impl State {
    fn is_stopped(&self, now: Time) -> bool {
        self.record.held || now < self.record.paused_until
    }

    fn pause_until(&mut self, until: Time, now: Time) {
        if now >= self.record.paused_until {
            tracing::warn!(lane = %self.record.lane, until = until.rfc3339(), "the provider asks for a pause");
        }
        self.record.paused_until = self.record.paused_until.max(until);
        self.outage = Some((self.outage.map_or(now, |(since, _)| since), Reason::Throttled));
    }
}

impl Condition {
    pub fn new(lane: LaneId, policy: BreakerPolicy, budget: f64) -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            breaker: Breaker::new(policy, now),
            budget: RetryBudget::new(budget, now),
            record: DestinationRecord { lane, rate: None, held: false, released_at: Time(0), paused_until: Time(0) },
            record_read_at: now,
            outage: None,
            throttled: ThrottledShare::default(),
            disowned: Some(0),
        }))
    }

    /// Takes in the stored record. Returns the end of a pause that this node knows of and the store does not.
    pub fn learn(&self, stored: Option<&DestinationRecord>, read_at: Instant) -> Option<Time> {
        let (mut state, now) = (self.0.lock(), Time::system());
        if let Some(stored) = stored.filter(|_| read_at >= state.record_read_at) {
            if stored.paused_until > state.record.paused_until.max(now) {
                state.pause_until(stored.paused_until, now);
            }
            state.record = DestinationRecord { paused_until: state.record.paused_until, ..stored.clone() };
            state.record_read_at = read_at;
        }
        Some(state.record.paused_until).filter(|until| *until > stored.map_or(Time(0), |stored| stored.paused_until))
    }

    /// The rate that an operator has set.
    pub fn rate(&self) -> Option<f64> {
        self.0.lock().record.rate
    }

    pub fn released_at(&self) -> Time {
        self.0.lock().record.released_at
    }

    /// `None` while the destination is held, since that stops the clocks for giving up.
    pub fn outage(&self) -> Option<(Time, Reason)> {
        let state = self.0.lock();
        state.outage.filter(|_| !state.record.held).map(|(since, reason)| (since.max(state.record.released_at), reason))
    }

    /// The breaker's state, whether it is held, and the end of the last pause.
    pub fn reading(&self) -> (BreakerState, bool, Time) {
        let mut state = self.0.lock();
        let breaker = if state.record.held { BreakerState::Open } else { state.breaker.state(Instant::now()) };
        (breaker, state.record.held, state.record.paused_until)
    }

    pub fn access(&self, now: Time) -> Access {
        let mut state = self.0.lock();
        match (state.breaker.state(Instant::now()), state.breaker.probes_left()) {
            _ if state.is_stopped(now) => Access::None,
            (BreakerState::Closed, _) => Access::Full,
            (_, 0) => Access::None,
            (_, left) => Access::Probes(left),
        }
    }

    /// The ticket must come back through `record`.
    pub fn admit(&self, is_retry: bool) -> Result<Ticket, Refusal> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        let failing = state.breaker.is_failing(now);
        if !is_retry {
            state.budget.first_attempt(failing);
        } else if failing && !state.budget.withdraw(now) {
            return Err(Refusal::OverBudget);
        }
        state.breaker.admit(now).ok_or(Refusal::Closed)
    }

    pub fn honours(&self, ticket: Ticket, now: Time) -> bool {
        let state = self.0.lock();
        !state.is_stopped(now) && state.breaker.honours(ticket)
    }

    /// For a call that was not made after all.
    pub fn hand_back(&self, ticket: Ticket) {
        self.0.lock().breaker.record(ticket, Health::Untold, Duration::ZERO, Instant::now());
    }

    /// Returns whether the answer closed the breaker.
    pub fn record(&self, ticket: Ticket, answer: &Answer, ruling: &Ruling, took: Duration, now: Time) -> bool {
        let (mut state, instant) = (self.0.lock(), Instant::now());
        let before = state.breaker.state(instant);
        let is_disowned = answer.verdict == Verdict::OtherOwner;
        state.disowned =
            state.disowned.filter(|_| answer.verdict != Verdict::Accepted).map(|count| count + u32::from(is_disowned));
        let is_suspect = is_disowned && state.disowned > Some(MOST_DISOWNED);
        state.breaker.record(ticket, if is_suspect { Health::Unwell } else { ruling.health }, took, instant);
        let after = state.breaker.state(instant);

        let is_throttled = answer.verdict == Verdict::Throttled;
        let is_widespread = !(is_throttled && ruling.was_throttled) && state.throttled.note(is_throttled);
        if answer.verdict == Verdict::QuotaExhausted || is_widespread {
            let pause = answer.retry_after.unwrap_or(USUAL_PAUSE).clamp(Duration::from_secs(1), LONGEST_PAUSE);
            state.pause_until(now + pause, now);
        } else if after == BreakerState::Open && before != after {
            tracing::warn!(lane = %state.record.lane, status = answer.words.status, cause = answer.words.text, "the breaker opened");
            state.outage = Some((state.outage.map_or(now, |(since, _)| since), Reason::Unavailable));
        } else if after == BreakerState::Closed && ruling.health == Health::Well && now >= state.record.paused_until {
            state.outage = None;
        }
        let closed = after == BreakerState::Closed && before != after;
        if closed {
            tracing::info!(lane = %state.record.lane, "the breaker closed");
        }
        closed
    }
}
