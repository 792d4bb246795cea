//! A circuit breaker for one destination. Closed, it lets calls through and watches them. Open, it
//! lets none through. Half-open, it lets a few probes decide which comes next.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

/// A window of time is kept as this many slices, so its memory does not grow with the traffic.
const SLICES: u32 = 20;
/// Above this share of failures, retries need the budget.
const FAILING_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BreakerWindow {
    Calls(u32),
    Time(Duration),
}

#[derive(Clone, Copy, Debug)]
pub struct BreakerPolicy {
    pub window: BreakerWindow,
    pub min_calls: u32,
    pub failure_rate: f64,
    pub slow_call: Duration,
    pub slow_rate: f64,
    pub open_for: Duration,
    pub probes: u32,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BreakerState {
    Closed,
    Open,
    HalfOpen,
}

/// What a call says about the destination as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// The destination answered, even if only to refuse one recipient.
    Well,
    Unwell,
    /// No answer came. That may be the recipient's doing, so it counts only if nothing else was
    /// answered.
    Silent,
    /// No answer came for a recipient whose last call had none either. A wave of retries may
    /// consist of such recipients alone.
    SilentAgain,
    /// The call says nothing about the destination: it was not made, or its answer was ignored.
    Untold,
}

/// Permission to make one call. It is void once the breaker's state has changed.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    generation: u64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u32,
    failed: u32,
    slow: u32,
}

impl Counts {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.slow += other.slow;
    }

    fn remove(&mut self, other: Self) {
        self.calls -= other.calls;
        self.failed -= other.failed;
        self.slow -= other.slow;
    }

    /// Whether the failures or the slow calls reach their rate among `calls`.
    fn exceed(self, policy: &BreakerPolicy, calls: u32) -> bool {
        let reaches =
            |count: u32, rate: f64| count > 0 && f64::from(count) >= rate * f64::from(calls);
        reaches(self.failed, policy.failure_rate) || reaches(self.slow, policy.slow_rate)
    }
}

enum Phase {
    Closed { slices: VecDeque<(Instant, Counts)> },
    Open,
    HalfOpen { issued: u32, returned: u32 },
}

pub struct Breaker {
    policy: BreakerPolicy,
    phase: Phase,
    entered: Instant,
    generation: u64,
    counts: Counts,
    last_answer: Option<Instant>,
}

impl Breaker {
    pub fn new(policy: BreakerPolicy, now: Instant) -> Self {
        let phase = Phase::Closed {
            slices: VecDeque::new(),
        };
        Self {
            policy,
            phase,
            entered: now,
            generation: 0,
            counts: Counts::default(),
            last_answer: None,
        }
    }

    pub fn state(&mut self, now: Instant) -> BreakerState {
        if matches!(self.phase, Phase::Open) && now >= self.entered + self.policy.open_for {
            let half_open = Phase::HalfOpen {
                issued: 0,
                returned: 0,
            };
            self.enter(half_open, now);
        }
        match self.phase {
            Phase::Closed { .. } => BreakerState::Closed,
            Phase::Open => BreakerState::Open,
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
        }
    }

    /// Starts a fresh round of probes now, unless the breaker is closed.
    pub fn probe_at_once(&mut self, now: Instant) {
        if !matches!(self.phase, Phase::Closed { .. }) {
            let half_open = Phase::HalfOpen {
                issued: 0,
                returned: 0,
            };
            self.enter(half_open, now);
        }
    }

    pub fn probes_left(&self) -> u32 {
        match self.phase {
            Phase::HalfOpen { issued, .. } => self.policy.probes - issued,
            _ => 0,
        }
    }

    pub fn is_failing(&mut self, now: Instant) -> bool {
        self.forget_old(now);
        self.state(now) != BreakerState::Closed
            || f64::from(self.counts.failed) > FAILING_SHARE * f64::from(self.counts.calls)
    }

    /// Returns a ticket if a call may be made. Every ticket must come back through `record`.
    pub fn admit(&mut self, now: Instant) -> Option<Ticket> {
        self.state(now);
        match &mut self.phase {
            Phase::Closed { .. } => {}
            Phase::HalfOpen { issued, .. } if *issued < self.policy.probes => *issued += 1,
            _ => return None,
        }
        Some(Ticket {
            generation: self.generation,
        })
    }

    /// Whether a call that was admitted some time ago may still go out.
    pub fn honours(&self, ticket: Ticket) -> bool {
        ticket.generation == self.generation || matches!(self.phase, Phase::Closed { .. })
    }

    pub fn record(&mut self, ticket: Ticket, health: Health, took: Duration, now: Instant) {
        if health == Health::Well {
            self.last_answer = Some(now);
        }
        if ticket.generation != self.generation {
            return;
        }
        let excused = match (health, &self.phase) {
            // Probes are judged together, so an answer to any of them excuses another's silence.
            (Health::Silent | Health::SilentAgain, Phase::HalfOpen { .. }) => {
                self.last_answer >= Some(self.entered)
            }
            // Answers from just before the call count too. Otherwise tokens that hang at the end of
            // an audience would open the breaker.
            (Health::Silent, _) => self
                .last_answer
                .is_some_and(|answer| now - answer <= 2 * took),
            (health, _) => health == Health::SilentAgain,
        };
        let call = if excused || health == Health::Untold {
            Counts::default()
        } else {
            Counts {
                calls: 1,
                failed: (health != Health::Well).into(),
                slow: (took >= self.policy.slow_call).into(),
            }
        };
        self.counts.add(call);
        match &mut self.phase {
            Phase::Closed { .. } if call.calls > 0 => self.watch(call, now),
            Phase::HalfOpen { issued, .. } if health == Health::Untold => *issued -= 1,
            Phase::HalfOpen { returned, .. } => {
                *returned += 1;
                let outstanding = self.policy.probes - *returned;
                self.judge_probes(outstanding, now);
            }
            _ => {}
        }
    }

    fn watch(&mut self, call: Counts, now: Instant) {
        let Phase::Closed { slices } = &mut self.phase else {
            return;
        };
        match (self.policy.window, slices.back_mut()) {
            (BreakerWindow::Time(span), Some((began, slice))) if now < *began + span / SLICES => {
                slice.add(call)
            }
            _ => slices.push_back((now, call)),
        }
        self.forget_old(now);
        let needed = match self.policy.window {
            BreakerWindow::Calls(size) => self.policy.min_calls.min(size),
            BreakerWindow::Time(_) => self.policy.min_calls,
        };
        if self.counts.calls >= needed && self.counts.exceed(&self.policy, self.counts.calls) {
            self.enter(Phase::Open, now);
        }
    }

    fn forget_old(&mut self, now: Instant) {
        let Phase::Closed { slices } = &mut self.phase else {
            return;
        };
        while let Some(&(began, oldest)) = slices.front() {
            let is_old = match self.policy.window {
                BreakerWindow::Calls(size) => self.counts.calls > size,
                BreakerWindow::Time(span) => now >= began + span,
            };
            if !is_old {
                break;
            }
            slices.pop_front();
            self.counts.remove(oldest);
        }
    }

    /// Decides as soon as the probes that are still out could not change the verdict.
    fn judge_probes(&mut self, outstanding: u32, now: Instant) {
        let Counts {
            calls,
            failed,
            slow,
        } = self.counts;
        let at_worst = Counts {
            calls: calls + outstanding,
            failed: failed + outstanding,
            slow: slow + outstanding,
        };
        if self.counts.exceed(&self.policy, at_worst.calls) {
            self.enter(Phase::Open, now);
        } else if !at_worst.exceed(&self.policy, at_worst.calls) {
            let slices = VecDeque::new();
            self.enter(Phase::Closed { slices }, now);
        }
    }

    fn enter(&mut self, phase: Phase, now: Instant) {
        self.phase = phase;
        self.entered = now;
        self.counts = Counts::default();
        self.generation += 1;
    }
}

#[cfg(test)]
mod tests;
