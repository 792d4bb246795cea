//! How the machine leases batches, holds them and gives them back.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::LaneMachine;
use crate::domain::{Batch, BroadcastId, Subscription};
use crate::engine::active::ActiveBroadcast;
use crate::engine::clock::Now;
use crate::engine::machine::health::Access;
use crate::engine::machine::held_batch::HeldBatch;
use crate::engine::machine::held_broadcast::HeldBroadcast;
use crate::engine::machine::leasing::LARGE_PLACES;
use crate::engine::machine::protocol::{Command, Hold, Queue};
use crate::engine::machine::recorder::Tenure;
use crate::engine::machine::turns::Class;
use crate::store::Postponement;

/// How long a large broadcast keeps its place while all are taken.
const TIME_IN_PLACE: Duration = Duration::from_secs(2);
const MOST_HELD_FOR_PACE: usize = 256;
const AFTER_FAILED_LOAD: Duration = Duration::from_millis(200);

impl<R> LaneMachine<R> {
    pub(super) fn lease_if_room(&mut self, now: Now) {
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

    pub(super) fn hold(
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

    pub(super) fn change_batch<T>(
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

    pub(super) fn tick(&mut self, now: Now) {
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
    pub(super) fn tend(&mut self, id: BroadcastId, now: Now) {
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
}
