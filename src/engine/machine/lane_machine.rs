//! The machine itself. A call takes a permit and its turn in the rates, then its request is loaded,
//! and then it takes its bytes of the window and the breaker's leave.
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

/// How often it looks at controls, retries and checkpoints while it holds anything.
const TICK: Duration = Duration::from_millis(50);
const TICK_WHILE_PACED: Duration = Duration::from_millis(10);
const LONGEST_UNRECORDED: Duration = Duration::from_millis(240);
/// How long a request may wait between the reading of its address and going out.
pub const REQUEST_LIFE: Duration = Duration::from_secs(2);
/// A call that waited longer after its turn in a rate needs another, or many would leave at once.
const PERMIT_LIFE: Duration = Duration::from_millis(20);
/// How long a large broadcast keeps its place while all are taken.
const TIME_IN_PLACE: Duration = Duration::from_secs(2);
const MOST_HELD_FOR_PACE: usize = 256;
/// Recipients of immediate sends beyond those in calls. Further sends wait in the store.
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
    /// By the last `advance`.
    calls_started: usize,
    leasing: Leasing,
    /// No answer that the store lacks is older, though the oldest may be younger.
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
                self.commands.extend(self.overdue(now).map(Command::GiveUp));
            }
            Event::Offered { small } => {
                self.leasing
                    .look_in(if small { Queue::Small } else { Queue::Large })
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
                batches.into_iter().for_each(|(batch, active)| {
                    self.hold(batch, active, class, Vec::new(), since, now)
                });
            }
            Event::Loaded { hold, requests } => {
                self.change_batch(hold, now, |batch| batch.finish_load(requests, now));
            }
            Event::Answered { call, answer, took } => self.take_answer(&call, answer, took, now),
            Event::Recorded { hold, written } => {
                let report = self.change_batch(hold, now, |batch| {
                    batch.recorder.finish(written, now.instant)
                });
                self.commands.extend(report.flatten().map(Command::Report));
            }
            Event::Destination { record, read_at } => {
                if let Some(Change::Paused {
                    until,
                    is_new: true,
                }) = self.health.learn(record, read_at, now.time)
                {
                    self.commands
                        .push(Command::Report(Report::PausedUntil(until)));
                }
            }
            Event::Drain => (self.is_draining, self.next_tick) = (true, Some(now.instant)),
        }
    }

    /// Call it after any events, at `next_tick`, and while it `has_more_calls`.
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

    /// It may have, once those that it has just started are on the wire.
    pub fn has_more_calls(&self) -> bool {
        self.calls_started == self.limits.calls_in_a_row
    }

    /// `None` while it holds nothing, so an idle lane costs nothing.
    pub fn next_tick(&self) -> Option<Instant> {
        self.next_tick
    }

    /// Asked at the last moment, when the call has its token and its stream.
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
            let could_bunch =
                |rate: &f64| waited > PERMIT_LIFE && waited.as_secs_f64() * rate >= 1.0;
            rate.filter(could_bunch)
                .is_none_or(|rate| throttle.take(rate, now.instant))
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
            is_at_rate: self
                .waited_for_rate_at
                .is_some_and(|at| now.instant < at + AT_RATE_FOR),
            in_flight: self.in_flight,
            permits_available: self.limits.concurrency - self.turns.in_use(),
            window_bytes: self.bytes_in_flight,
        }
    }

    fn rate(&self) -> Option<f64> {
        Some(self.health.record.rate.unwrap_or(self.limits.rate)).filter(|rate| *rate > 0.0)
    }

    fn access(&mut self, now: Now) -> Access {
        if self.is_draining {
            Access::None
        } else {
            self.health.access(now)
        }
    }

    /// The fault is this node's alone if another is getting through.
    fn overdue(&self, now: Now) -> Option<Overdue> {
        self.health
            .overdue(now.time - self.limits.retry.give_up_after)
            .filter(|_| !self.throttle.has_busy_peer())
    }

    fn batches(&self) -> impl Iterator<Item = &HeldBatch<R>> {
        self.held.values().flat_map(|held| &held.batches)
    }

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

    // Holding batches, and giving them back.

    fn lease_if_room(&mut self, now: Now) {
        let probes = match self.access(now) {
            Access::Full => None,
            Access::Probes(left) => Some(left),
            Access::None => return,
        };
        // A batch whose lease has lapsed would be leased again, and what its calls have done would
        // be lost.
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
        self.immediate_recipients += if held.class == Class::Immediate {
            batch.members.len()
        } else {
            0
        };
        held.batches.push(HeldBatch::new(
            self.holds, batch, delivery, found, since, now.time,
        ));
        self.tend(id, now);
    }

    fn change_batch<T>(
        &mut self,
        hold: Hold,
        now: Now,
        change: impl FnOnce(&mut HeldBatch<R>) -> T,
    ) -> Option<T> {
        let result = change(self.held.get_mut(&hold.broadcast)?.batch(hold.number)?);
        self.tend(hold.broadcast, now);
        Some(result)
    }

    fn tick(&mut self, now: Now) {
        self.next_tick = None;
        let is_placed =
            |held: &&HeldBroadcast<R>| held.class == Class::Large && held.takes_a_place();
        let is_crowded = self.held.values().filter(is_placed).count() >= LARGE_PLACES;
        self.too_many_are_paced = self
            .held
            .values()
            .filter(|held| held.waits_for_pace)
            .count()
            > MOST_HELD_FOR_PACE;
        for held in self
            .held
            .values_mut()
            .filter(|held| is_crowded && held.class == Class::Large)
        {
            held.gives_way |=
                held.takes_a_place() && now.instant >= held.held_since + TIME_IN_PLACE;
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
        let put_off = held.put_off(control, self.too_many_are_paced, now);
        for batch in &mut held.batches {
            let hold = Hold {
                broadcast: id,
                number: batch.number,
            };
            batch.refresh(now);
            let is_unwanted = access == Access::None || put_off.is_some() || ending.is_some();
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
            if let Some(checkpoint) = batch.checkpoint(lease, put_off.or(after_failure), now) {
                self.commands.push(Command::Record { hold, checkpoint });
            }
            self.unrecorded_since = self.unrecorded_since.or(batch.recorder.unrecorded_since());
        }
        held.waits_for_pace &= put_off.is_some() || held.batches.iter().any(HeldBatch::has_work);
        self.drop_finished(id);
        self.line_up(id, now);
    }

    fn drop_finished(&mut self, id: BroadcastId) {
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        for batch in held
            .batches
            .extract_if(.., |batch| batch.recorder.is_over() && batch.is_at_rest())
        {
            match held.class {
                Class::Immediate => self.immediate_recipients -= batch.size(),
                Class::Large => self.leasing.look_in(Queue::Large),
                Class::Small => {}
            }
            let quiet_hours = batch.quiet_hours();
            let tally =
                (batch.recorder.tenure == Tenure::GivenBack).then_some(batch.recorder.stored_tally);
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

    // Starting calls.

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
                    return self.ready.push_front(hold);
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
            // Waiting for the leases lets each probe come from another broadcast.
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
        let Some(at) = held
            .next_batch(self.limits.lease, now.instant)
            .filter(|_| !control.paused)
        else {
            return;
        };
        held.waits_for_pace = control
            .rate
            .is_some_and(|rate| !held.active.pace.take(rate, now.instant));
        if held.waits_for_pace {
            return self.tick_soon(now.instant);
        }
        if let Some(rate) = lane_rate {
            self.throttle.take(rate, now.instant);
        }
        self.turns.take_permit(held.class);
        held.batches[at].permit = Some(now.instant);
        self.ready.push_back(Hold {
            broadcast: id,
            number: held.batches[at].number,
        });
    }

    /// Starts the call that a batch has a permit for, or the load that it needs first. False if the
    /// window is full.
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
            match self
                .health
                .admit(is_retry, now.instant)
                .map(|ticket| batch.begin_call(hold, ticket, permitted_at))
            {
                Ok(Some((call, request))) => {
                    self.in_flight = self.in_flight + 1;
                    self.bytes_in_flight = self.bytes_in_flight + bytes;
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
        let deferred = held
            .batch(hold.number)
            .map(|batch| batch.defer_retries(&rules, now));
        self.commands
            .extend(deferred.map(Report::RetriesDeferred).map(Command::Report));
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

    /// How many more of a broadcast may be loaded. A crash leaves the loaded of an at-most-once
    /// broadcast `unknown`.
    fn spare_intents(&self, id: BroadcastId) -> usize {
        let is_at_most_once =
            |held: &&HeldBroadcast<R>| held.active.broadcast.spec.delivery == Delivery::AtMostOnce;
        if !self
            .held
            .get(&id)
            .is_some_and(|held| is_at_most_once(&held))
        {
            return usize::MAX;
        }
        let batches = self
            .held
            .values()
            .filter(is_at_most_once)
            .flat_map(|held| &held.batches);
        (self.limits.concurrency / 2)
            .saturating_sub(batches.map(HeldBatch::loaded_or_loading).sum())
    }

    // Taking answers.

    fn take_answer(&mut self, call: &Call, answer: Option<Answer>, took: Duration, now: Now) {
        let id = call.hold.broadcast;
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        self.in_flight = self.in_flight - 1;
        self.bytes_in_flight = self.bytes_in_flight - call.bytes;
        self.turns.return_permit(held.class);
        let rules = rules_for(&held.active, &self.limits, &self.health, now);
        let Some(batch) = held.batch(call.hold.number) else {
            return;
        };
        let Some(answer) = answer else {
            batch.take_back(call, now);
            held.active.pace.give_back();
            self.health.hand_back(call.ticket, now.instant);
            return self.tend(id, now);
        };
        let (ruling, is_retry) = batch.take_answer(call, &answer, &rules, now);
        self.unrecorded_since = self.unrecorded_since.or(Some(now.instant));
        let may_be_finished = batch.in_flight == 0;
        if ruling.is_attempt {
            let status = answer.words.status;
            let verdict = answer.verdict;
            self.commands.push(Command::Report(Report::Attempt {
                status,
                verdict,
                took,
                is_retry,
            }));
        }
        if ruling.refuses_credentials && self.health.should_report_refusal(now.instant) {
            self.commands
                .push(Command::Report(Report::CredentialsRefused(
                    answer.words.clone(),
                )));
        }
        match self
            .health
            .note_answer(call.ticket, &answer, &ruling, took, now)
        {
            Some(Change::Paused { until, is_new }) => {
                self.commands.push(Command::SharePause(until));
                self.commands
                    .extend(is_new.then_some(Command::Report(Report::PausedUntil(until))));
            }
            Some(Change::BreakerOpened) => self
                .commands
                .push(Command::Report(Report::BreakerOpened(answer.words))),
            Some(Change::BreakerClosed) => {
                self.leasing.look_everywhere();
                self.commands.push(Command::Report(Report::BreakerClosed));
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
