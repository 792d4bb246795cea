//! The state machine of one lane. A call first takes a permit and its turn in the rates. Then its
//! request is loaded. Last, it needs room in the window and the breaker's permission.
//!
//! No call starts past a lease's local deadline, or while an answer has waited too long to be
//! stored. That is what bounds the duplicates after a crash or a freeze.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::health::{Access, Change, DestinationHealth, Overdue, Refusal};
use super::held_batch::HeldBatch;
use super::held_broadcast::HeldBroadcast;
use super::leasing::{LARGE_PLACES, Leasing};
use super::protocol::{Call, Command, Event, Hold, Limits, Queue, Reading, Report};
use super::recorder::Tenure;
use super::ruling::Rules;
use super::turns::{Class, Turns};
use crate::channel::Answer;
use crate::domain::{Batch, BroadcastId, Delivery, LaneId, Subscription};
use crate::engine::active::ActiveBroadcast;
use crate::engine::clock::Now;
use crate::engine::throttle::Throttle;
use crate::store::Postponement;

/// How often the machine checks controls, retries and checkpoints while it holds any batch.
const TICK: Duration = Duration::from_millis(50);
const TICK_WHILE_PACED: Duration = Duration::from_millis(10);
/// No call starts while an answer has waited this long to be stored.
const LONGEST_UNRECORDED: Duration = Duration::from_millis(240);
/// How long a request may wait between the reading of its address and going out.
pub const REQUEST_LIFE: Duration = Duration::from_secs(2);
/// A call must start this soon after its turn in a rate, or take another turn. Otherwise many
/// delayed calls would go out at once.
const PERMIT_LIFE: Duration = Duration::from_millis(20);
/// How long a large broadcast keeps its place while all are taken.
const TIME_IN_PLACE: Duration = Duration::from_secs(2);
const MOST_HELD_FOR_PACE: usize = 256;
/// How many recipients of immediate sends may wait beyond those in calls. Further sends wait in the
/// store.
const MOST_IMMEDIATE_WAITING: usize = 2000;
const AT_RATE_FOR: Duration = Duration::from_secs(1);
const AFTER_FAILED_LOAD: Duration = Duration::from_millis(200);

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

    // The methods from here on lease batches, hold them and give them back.

    fn lease_if_room(&mut self, now: Now) {
        let probes = match self.access(now) {
            Access::Full => None,
            Access::Probes(left) => Some(left),
            Access::None => return,
        };
        // If a batch whose lease has lapsed were leased again, the unrecorded outcomes of its calls
        // would be lost.
        let has_lapsed =
            |batch: &HeldBatch<R>| batch.recorder.has_lapsed(self.limits.lease, now.instant);
        if self.leasing.has_more_to_ask()
            && !self.batches().any(has_lapsed)
            && !self.is_behind(now.instant)
        {
            self.leasing.ask(
                &self.id,
                self.held.values(),
                probes,
                now.instant,
                &mut self.commands,
            );
        }
    }

    fn hold(
        &mut self,
        batch: Batch,
        active: Arc<ActiveBroadcast>,
        class: Class,
        found: Vec<Subscription>,
        since: Instant,
        now: Now,
    ) {
        let id = active.broadcast.id;
        let delivery = active.broadcast.spec.delivery;
        let held = self
            .held
            .entry(id)
            .or_insert_with(|| HeldBroadcast::new(active, class, now.instant));
        self.holds += 1;
        if held.class == Class::Immediate {
            self.immediate_recipients += batch.members.len();
        }
        let batch = HeldBatch::new(self.holds, batch, delivery, found, since, now.time);
        held.batches.push(batch);
        self.tend(id, now);
    }

    fn change_batch<T>(
        &mut self,
        hold: Hold,
        now: Now,
        change: impl FnOnce(&mut HeldBatch<R>) -> T,
    ) -> Option<T> {
        let held = self.held.get_mut(&hold.broadcast)?;
        let result = change(held.batch(hold.number)?);
        self.tend(hold.broadcast, now);
        Some(result)
    }

    fn tick(&mut self, now: Now) {
        self.next_tick = None;
        let is_placed =
            |held: &&HeldBroadcast<R>| held.class == Class::Large && held.takes_a_place();
        let is_crowded = self.held.values().filter(is_placed).count() >= LARGE_PLACES;
        let paced = self.held.values().filter(|held| held.waits_for_pace);
        self.too_many_are_paced = paced.count() > MOST_HELD_FOR_PACE;
        if is_crowded {
            for held in self.held.values_mut() {
                let has_had_its_time = now.instant >= held.held_since + TIME_IN_PLACE;
                if held.class == Class::Large && held.takes_a_place() && has_had_its_time {
                    held.gives_way = true;
                }
            }
        }
        for id in self.held.keys().copied().collect::<Vec<_>>() {
            self.tend(id, now);
        }
    }

    /// Brings a broadcast's batches up to date with its controls and the time: ends, readies,
    /// records or drops them.
    fn tend(&mut self, id: BroadcastId, now: Now) {
        let access = self.access(now);
        let lease = self.limits.lease;
        let overdue = self.overdue(now).filter(|_| access != Access::Full);
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        let control = held.active.control();
        let ending = held.active.forced_ending(now.time);
        let postponement = held.postponement(control, self.too_many_are_paced, now);
        for batch in &mut held.batches {
            let hold = Hold {
                broadcast: id,
                number: batch.number,
            };
            batch.refresh(now);
            let is_unwanted = access == Access::None || postponement.is_some() || ending.is_some();
            let must_stop =
                is_unwanted || batch.load_has_failed || !batch.may_call(lease, now.instant);
            if must_stop {
                batch.unload(now);
            }
            if ending.is_some() || overdue.is_some() {
                batch.end_waiting(now, |since, last| {
                    ending.or_else(|| overdue?.ending(control, since, last))
                });
            }
            if must_stop || !batch.has_work() {
                if batch.permit.take().is_some() {
                    self.turns.return_permit(held.class);
                    held.active.pace.give_back();
                }
                if batch.is_at_rest() && batch.recorder.tenure == Tenure::Held {
                    batch.recorder.tenure = Tenure::Leaving;
                }
            } else if batch.permit.is_some() && !self.ready.contains(&hold) {
                self.ready.push_back(hold);
            }
            let after_failure = batch.load_has_failed.then_some(Postponement {
                until: now.time + AFTER_FAILED_LOAD,
                control: None,
            });
            if let Some(checkpoint) = batch.checkpoint(lease, postponement.or(after_failure), now) {
                self.commands.push(Command::Record { hold, checkpoint });
            }
            self.unrecorded_since = self.unrecorded_since.or(batch.recorder.unrecorded_since());
        }
        held.waits_for_pace &=
            postponement.is_some() || held.batches.iter().any(HeldBatch::has_work);
        self.drop_finished(id);
        self.line_up(id, now);
    }

    fn drop_finished(&mut self, id: BroadcastId) {
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        let finished = held
            .batches
            .extract_if(.., |batch| batch.recorder.is_over() && batch.is_at_rest());
        for batch in finished {
            match held.class {
                Class::Immediate => self.immediate_recipients -= batch.size(),
                Class::Large => self.leasing.look_in(Queue::Large),
                Class::Small => {}
            }
            let quiet_hours = batch.quiet_hours();
            let was_given_back = batch.recorder.tenure == Tenure::GivenBack;
            let tally = was_given_back.then_some(batch.recorder.stored_tally);
            self.commands.push(Command::Returned {
                broadcast: held.active.clone(),
                tally,
                quiet_hours,
            });
        }
        if held.batches.is_empty() {
            self.held.remove(&id);
        }
    }

    // The methods from here on start calls.

    /// Puts a broadcast in line for a permit, if it could use one.
    fn line_up(&mut self, id: BroadcastId, now: Now) {
        if let Some(held) = self.held.get_mut(&id)
            && !held.is_in_line
            && held.next_batch(self.limits.lease, now.instant).is_some()
        {
            held.is_in_line = true;
            self.turns.join(held.class, id);
        }
    }

    fn start_calls(&mut self, now: Now) {
        self.calls_started = 0;
        while !self.has_more_calls() && !self.is_behind(now.instant) {
            if let Some(hold) = self.ready.pop_front() {
                if !self.use_permit(hold, now) {
                    self.ready.push_front(hold);
                    return;
                }
            } else if self.may_give_permit(now)
                && let Some(id) = self.turns.next()
            {
                self.give_turn(id, now);
            } else {
                return;
            }
        }
    }

    fn may_give_permit(&mut self, now: Now) -> bool {
        let is_allowed = match self.access(now) {
            Access::Full => true,
            // No probe starts while a lease is under way, so that each probe can come from a
            // different broadcast.
            Access::Probes(left) => {
                self.turns.in_use() - self.in_flight < left && !self.leasing.is_under_way()
            }
            Access::None => false,
        };
        if !is_allowed || !self.turns.has_next() {
            return false;
        }
        self.throttle.note_use(now.instant);
        let must_wait = self
            .rate()
            .is_some_and(|rate| self.throttle.wait(rate, now.instant).is_some());
        if must_wait {
            self.waited_for_rate_at = Some(now.instant);
            self.tick_soon(now.instant);
        }
        !must_wait
    }

    fn tick_soon(&mut self, now: Instant) {
        let soon = now + TICK_WHILE_PACED;
        self.next_tick = Some(self.next_tick.map_or(soon, |tick| tick.min(soon)));
    }

    fn give_turn(&mut self, id: BroadcastId, now: Now) {
        let lane_rate = self.rate();
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        held.is_in_line = false;
        let control = held.active.control();
        if control.paused {
            return;
        }
        let Some(index) = held.next_batch(self.limits.lease, now.instant) else {
            return;
        };
        held.waits_for_pace = control
            .rate
            .is_some_and(|rate| !held.active.pace.take(rate, now.instant));
        if held.waits_for_pace {
            self.tick_soon(now.instant);
            return;
        }
        if let Some(rate) = lane_rate {
            self.throttle.take(rate, now.instant);
        }
        self.turns.take_permit(held.class);
        let batch = &mut held.batches[index];
        batch.permit = Some(now.instant);
        self.ready.push_back(Hold {
            broadcast: id,
            number: batch.number,
        });
    }

    /// Starts the call that a batch has a permit for, or the load that it needs first. Returns
    /// false if the window is full.
    fn use_permit(&mut self, hold: Hold, now: Now) -> bool {
        let Some(held) = self.held.get_mut(&hold.broadcast) else {
            return true;
        };
        let class = held.class;
        let Some(batch) = held.batch(hold.number) else {
            return true;
        };
        let Some(permitted_at) = batch.permit else {
            return true;
        };
        if let Some(next) = batch.next() {
            let bytes = next.prepared.bytes;
            let is_retry = batch.is_retry(next.index);
            // A request that is larger than the window goes alone.
            if self.bytes_in_flight > 0 && self.bytes_in_flight + bytes > self.limits.window_bytes {
                return false;
            }
            batch.permit = None;
            let admission = self.health.admit(is_retry, now.instant);
            match admission.map(|ticket| batch.begin_call(hold, ticket, permitted_at)) {
                Ok(Some((call, request))) => {
                    self.in_flight += 1;
                    self.bytes_in_flight += bytes;
                    self.calls_started += 1;
                    self.commands.push(Command::Call { call, request });
                }
                refused => {
                    self.turns.return_permit(class);
                    if matches!(refused, Err(Refusal::OverBudget)) {
                        self.defer_retries(hold, now);
                    }
                }
            }
        }
        self.load_if_low(hold, now);
        self.line_up(hold.broadcast, now);
        true
    }

    fn defer_retries(&mut self, hold: Hold, now: Now) {
        let Some(held) = self.held.get_mut(&hold.broadcast) else {
            return;
        };
        let rules = rules_for(&held.active, &self.limits, &self.health, now);
        if let Some(batch) = held.batch(hold.number) {
            let deferred = batch.defer_retries(&rules, now);
            self.report(Report::RetriesDeferred(deferred));
        }
        self.tend(hold.broadcast, now);
    }

    fn load_if_low(&mut self, hold: Hold, now: Now) {
        let access = self.access(now);
        let spare_intents = self.spare_intents(hold.broadcast);
        let Some(held) = self.held.get_mut(&hold.broadcast) else {
            return;
        };
        let Some(addresses) = held.begin_load(hold.number, access, spare_intents, now.instant)
        else {
            return;
        };
        let Some(places) = held
            .batch(hold.number)
            .and_then(|batch| batch.places_loading())
        else {
            return;
        };
        if held.class == Class::Large && held.wants_a_batch() {
            self.leasing.look_in(Queue::Large);
        }
        self.commands.push(Command::Load {
            hold,
            broadcast: held.active.clone(),
            addresses,
            places,
        });
    }

    /// Returns how many more of a broadcast's recipients may be loaded. Only at-most-once
    /// broadcasts are limited, because a crash leaves their loaded recipients `unknown`.
    fn spare_intents(&self, id: BroadcastId) -> usize {
        let is_at_most_once =
            |held: &&HeldBroadcast<R>| held.active.broadcast.spec.delivery == Delivery::AtMostOnce;
        let broadcast = self.held.get(&id);
        if !broadcast.is_some_and(|held| is_at_most_once(&held)) {
            return usize::MAX;
        }
        let batches = self
            .held
            .values()
            .filter(is_at_most_once)
            .flat_map(|held| &held.batches);
        let loaded: usize = batches.map(HeldBatch::loaded_or_loading).sum();
        (self.limits.concurrency / 2).saturating_sub(loaded)
    }

    // The methods from here on take answers.

    fn take_answer(&mut self, call: &Call, answer: Option<Answer>, took: Duration, now: Now) {
        let id = call.hold.broadcast;
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        self.in_flight -= 1;
        self.bytes_in_flight -= call.bytes;
        self.turns.return_permit(held.class);
        let rules = rules_for(&held.active, &self.limits, &self.health, now);
        let Some(batch) = held.batch(call.hold.number) else {
            return;
        };
        let Some(answer) = answer else {
            batch.take_back(call, now);
            held.active.pace.give_back();
            self.health.hand_back(call.ticket, now.instant);
            self.tend(id, now);
            return;
        };
        let (ruling, is_retry) = batch.take_answer(call, &answer, &rules, now);
        self.unrecorded_since = self.unrecorded_since.or(Some(now.instant));
        let may_be_finished = batch.in_flight == 0;
        if ruling.is_attempt {
            self.report(Report::Attempt {
                status: answer.words.status,
                verdict: answer.verdict,
                took,
                is_retry,
            });
        }
        if ruling.refuses_credentials && self.health.should_report_refusal(now.instant) {
            self.report(Report::CredentialsRefused(answer.words.clone()));
        }
        let change = self
            .health
            .note_answer(call.ticket, &answer, &ruling, took, now);
        match change {
            Some(Change::Paused { until, is_new }) => {
                self.commands.push(Command::SharePause(until));
                if is_new {
                    self.report(Report::PausedUntil(until));
                }
            }
            Some(Change::BreakerOpened) => self.report(Report::BreakerOpened(answer.words)),
            Some(Change::BreakerClosed) => {
                self.leasing.look_everywhere();
                self.report(Report::BreakerClosed);
            }
            None => {}
        }
        if may_be_finished {
            self.tend(id, now)
        } else {
            self.line_up(id, now)
        }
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
