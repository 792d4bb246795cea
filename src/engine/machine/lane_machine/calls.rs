//! How the machine starts calls.

use std::time::Duration;

use tokio::time::Instant;

use super::{LaneMachine, rules_for};
use crate::domain::{BroadcastId, Delivery};
use crate::engine::clock::Now;
use crate::engine::machine::health::{Access, Refusal};
use crate::engine::machine::held_batch::HeldBatch;
use crate::engine::machine::held_broadcast::HeldBroadcast;
use crate::engine::machine::protocol::{Command, Hold, Queue, Report};
use crate::engine::machine::turns::Class;

const TICK_WHILE_PACED: Duration = Duration::from_millis(10);

impl<R> LaneMachine<R> {
    /// Puts a broadcast in line for a permit, if it could use one.
    pub(super) fn line_up(&mut self, id: BroadcastId, now: Now) {
        if let Some(held) = self.held.get_mut(&id)
            && !held.is_in_line
            && held.next_batch(self.limits.lease, now.instant).is_some()
        {
            held.is_in_line = true;
            self.turns.join(held.class, id);
        }
    }

    pub(super) fn start_calls(&mut self, now: Now) {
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
}
