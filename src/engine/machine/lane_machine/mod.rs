//! The state machine of one lane. A call first takes a permit and its turn in the rates. Then its
//! request is loaded. Last, it needs room in the window and the breaker's permission.
//!
//! No call starts past a lease's local deadline, or while an answer has waited too long to be
//! stored. That is what bounds the duplicates after a crash or a freeze.

mod answers;
mod calls;
mod holding;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::{BroadcastId, LaneId};
use crate::engine::active::ActiveBroadcast;
use crate::engine::clock::Now;
use crate::engine::machine::health::{Access, Change, DestinationHealth, Overdue};
use crate::engine::machine::held_batch::HeldBatch;
use crate::engine::machine::held_broadcast::HeldBroadcast;
use crate::engine::machine::leasing::Leasing;
use crate::engine::machine::protocol::{
    Call, Command, Event, Hold, Limits, Queue, Reading, Report,
};
use crate::engine::machine::ruling::Rules;
use crate::engine::machine::turns::{Class, Turns};
use crate::engine::throttle::Throttle;

/// How often the machine checks controls, retries and checkpoints while it holds any batch.
const TICK: Duration = Duration::from_millis(50);
/// No call starts while an answer has waited this long to be stored.
const LONGEST_UNRECORDED: Duration = Duration::from_millis(240);
/// How long a request may wait between the reading of its address and going out.
pub const REQUEST_LIFE: Duration = Duration::from_secs(2);
/// A call must start this soon after its turn in a rate, or take another turn. Otherwise many
/// delayed calls would go out at once.
const PERMIT_LIFE: Duration = Duration::from_millis(20);
/// How many recipients of immediate sends may wait beyond those in calls. Further sends wait in the
/// store.
const MOST_IMMEDIATE_WAITING: usize = 2000;
const AT_RATE_FOR: Duration = Duration::from_secs(1);

pub struct LaneMachine<R> {
    id: LaneId,
    limits: Limits,
    throttle: Arc<Throttle>,
    health: DestinationHealth,
    held: BTreeMap<BroadcastId, HeldBroadcast<R>>,
    holds: u64,
    immediate_recipients: usize,
    turns: Turns,
    /// Batches that have a permit and a request. The first may be waiting for room in the window.
    ready: VecDeque<Hold>,
    in_flight: usize,
    bytes_in_flight: usize,
    /// How many calls the last `advance` started.
    calls_started: usize,
    leasing: Leasing,
    /// No unrecorded answer arrived before this time. The oldest one may have arrived later.
    unrecorded_since: Option<Instant>,
    too_many_are_paced: bool,
    waited_for_rate_at: Option<Instant>,
    next_tick: Option<Instant>,
    is_draining: bool,
    commands: Vec<Command<R>>,
}

impl<R> LaneMachine<R> {
    pub fn new(id: LaneId, limits: Limits, throttle: Arc<Throttle>, now: Instant) -> Self {
        Self {
            health: DestinationHealth::new(id.clone(), limits.breaker, limits.retry.budget, now),
            turns: Turns::new(limits.concurrency),
            id,
            limits,
            throttle,
            held: BTreeMap::new(),
            holds: 0,
            immediate_recipients: 0,
            ready: VecDeque::new(),
            in_flight: 0,
            bytes_in_flight: 0,
            calls_started: 0,
            leasing: Leasing::default(),
            unrecorded_since: None,
            too_many_are_paced: false,
            waited_for_rate_at: None,
            next_tick: None,
            is_draining: false,
            commands: Vec::new(),
        }
    }

    /// Takes an event in. What follows from it comes out of the next `advance`.
    pub fn handle(&mut self, event: Event<R>, now: Now) {
        match event {
            Event::WorkDue => {
                self.leasing.look_everywhere();
                if let Some(overdue) = self.overdue(now) {
                    self.commands.push(Command::GiveUp(overdue));
                }
            }
            Event::Offered { small } => {
                let queue = if small { Queue::Small } else { Queue::Large };
                self.leasing.look_in(queue);
            }
            Event::Accepted {
                batch,
                broadcast,
                found,
                since,
            } => {
                self.hold(batch, broadcast, Class::Immediate, found, since, now);
            }
            Event::Leased { queue, batches } => {
                let since = self
                    .leasing
                    .finish(queue, batches.len())
                    .unwrap_or(now.instant);
                let class = if queue == Queue::Small {
                    Class::Small
                } else {
                    Class::Large
                };
                for (batch, active) in batches {
                    self.hold(batch, active, class, Vec::new(), since, now);
                }
            }
            Event::Loaded { hold, requests } => {
                self.change_batch(hold, now, |batch| batch.finish_load(requests, now));
            }
            Event::Answered { call, answer, took } => self.take_answer(&call, answer, took, now),
            Event::Recorded { hold, written } => {
                let report = self.change_batch(hold, now, |batch| {
                    batch.recorder.finish(written, now.instant)
                });
                if let Some(report) = report.flatten() {
                    self.report(report);
                }
            }
            Event::Destination { record, read_at } => {
                let change = self.health.learn(record, read_at, now.time);
                if let Some(Change::Paused { until, is_new }) = change
                    && is_new
                {
                    self.report(Report::PausedUntil(until));
                }
            }
            Event::Reconfigured { rate } => {
                self.limits.rate = rate;
                self.health.note_new_credentials(now.instant);
            }
            Event::Drain => {
                self.is_draining = true;
                self.next_tick = Some(now.instant);
            }
        }
    }

    /// Returns the commands that are now due. Call it after any events, at `next_tick`, and while
    /// `has_more_calls` is true.
    pub fn advance(&mut self, now: Now) -> Vec<Command<R>> {
        if self.next_tick.is_some_and(|tick| tick <= now.instant) {
            self.tick(now);
        }
        self.lease_if_room(now);
        self.start_calls(now);
        let tick = self.next_tick.unwrap_or(now.instant + TICK);
        self.next_tick = (!self.held.is_empty()).then_some(tick);
        std::mem::take(&mut self.commands)
    }

    /// Returns true if the last `advance` stopped at its limit of calls in a row. More may start
    /// once those are on the wire.
    pub fn has_more_calls(&self) -> bool {
        self.calls_started == self.limits.calls_in_a_row
    }

    /// Returns when `advance` is next due. It is `None` while the lane holds nothing, so that an
    /// idle lane costs nothing.
    pub fn next_tick(&self) -> Option<Instant> {
        self.next_tick
    }

    /// Decides whether a call may still go out. The driver asks at the last moment, when the call
    /// has its token and its stream.
    pub fn may_send(&mut self, call: &Call, now: Now) -> bool {
        let is_allowed = !self.is_draining
            && self.health.honours(call.ticket, now.time)
            && !self.is_behind(now.instant);
        let lease = self.limits.lease;
        let lane_rate = self.rate();
        let Some(held) = self.held.get_mut(&call.hold.broadcast) else {
            return false;
        };
        let holds_lease = held
            .batch(call.hold.number)
            .is_some_and(|batch| batch.may_call(lease, now.instant));
        let active = &held.active;
        let waited = now.instant - call.permitted_at;
        let control = active.control();
        let keeps_to = |throttle: &Throttle, rate: Option<f64>| {
            let Some(rate) = rate else {
                return true;
            };
            let could_bunch = waited > PERMIT_LIFE && waited.as_secs_f64() * rate >= 1.0;
            !could_bunch || throttle.take(rate, now.instant)
        };
        is_allowed
            && holds_lease
            && now.instant < call.loaded_at + REQUEST_LIFE
            && !control.paused
            && active.forced_ending(now.time).is_none()
            && keeps_to(&active.pace, control.rate)
            && keeps_to(&self.throttle, lane_rate)
    }

    /// Whether a small send should be stored with its batch already leased to this lane.
    pub fn takes_immediate(&mut self, now: Now) -> bool {
        let has_room = self.immediate_recipients < self.limits.concurrency + MOST_IMMEDIATE_WAITING;
        has_room && self.access(now) == Access::Full && !self.is_behind(now.instant)
    }

    pub fn is_drained(&self) -> bool {
        self.is_draining && self.held.is_empty() && !self.leasing.is_under_way()
    }

    pub fn is_in_outage(&self) -> bool {
        self.health.outage().is_some()
    }

    pub fn reading(&mut self, now: Now) -> Reading {
        let (breaker, held, paused_until) = self.health.state(now);
        Reading {
            breaker,
            held,
            paused_until,
            refuses_credentials: self.health.refuses_credentials,
            outage_since: self.health.outage().map(|(since, _)| since),
            rate: self.rate(),
            configured_rate: self.limits.rate,
            is_at_rate: self
                .waited_for_rate_at
                .is_some_and(|at| now.instant < at + AT_RATE_FOR),
            in_flight: self.in_flight,
            permits_available: self.limits.concurrency - self.turns.in_use(),
            window_bytes: self.bytes_in_flight,
        }
    }

    fn report(&mut self, report: Report) {
        self.commands.push(Command::Report(report));
    }

    /// Returns the lane's limit in calls a second, or `None` if it has no limit.
    fn rate(&self) -> Option<f64> {
        let rate = self.health.record.rate.unwrap_or(self.limits.rate);
        (rate > 0.0).then_some(rate)
    }

    fn access(&mut self, now: Now) -> Access {
        if self.is_draining {
            Access::None
        } else {
            self.health.access(now)
        }
    }

    /// Says who has waited too long in an outage. Nobody is given up while another node is getting
    /// through, because the fault is then this node's alone.
    fn overdue(&self, now: Now) -> Option<Overdue> {
        let cutoff = now.time - self.limits.retry.give_up_after;
        self.health
            .overdue(cutoff)
            .filter(|_| !self.throttle.has_busy_peer())
    }

    fn batches(&self) -> impl Iterator<Item = &HeldBatch<R>> {
        self.held.values().flat_map(|held| &held.batches)
    }

    /// Returns true if an answer has waited too long to be stored.
    fn is_behind(&mut self, now: Instant) -> bool {
        let is_old =
            |since: Option<Instant>| since.is_some_and(|since| now >= since + LONGEST_UNRECORDED);
        if is_old(self.unrecorded_since) {
            self.unrecorded_since = self
                .batches()
                .filter_map(|batch| batch.recorder.unrecorded_since())
                .min();
        }
        is_old(self.unrecorded_since)
    }
}

fn rules_for<'a>(
    active: &ActiveBroadcast,
    limits: &'a Limits,
    health: &DestinationHealth,
    now: Now,
) -> Rules<'a> {
    Rules {
        retry: &limits.retry,
        delivery: active.broadcast.spec.delivery,
        now: now.time,
        clock_reset_at: active.control().resumed_at.max(health.record.released_at),
    }
}
