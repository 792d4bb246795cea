//! The batches that a lane holds of one broadcast. They share one turn, so more batches do not mean
//! more calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::health::Access;
use super::held_batch::HeldBatch;
use super::protocol::Addresses;
use super::turns::Class;
use crate::domain::{Control, Time};
use crate::engine::active::ActiveBroadcast;
use crate::engine::clock::Now;
use crate::store::Postponement;

const FIRST_LOAD: usize = 32;
const LARGEST_LOAD: usize = 256;
/// Loads grow while they are used up faster than this, and shrink while they are not.
const LOAD_SHOULD_LAST: Duration = Duration::from_millis(250);
/// A broadcast with more seconds than this between its calls waits for them in the store.
const LONGEST_HELD_PACE: f64 = 2.0;
/// The longest that a paced batch waits in the store. It matters if a change of rate is interrupted
/// before it has woken the batches.
const LONGEST_PACE_IN_STORE: Duration = Duration::from_mins(10);

pub struct HeldBroadcast<R> {
    pub active: Arc<ActiveBroadcast>,
    pub class: Class,
    pub batches: Vec<HeldBatch<R>>,
    pub held_since: Instant,
    pub is_in_line: bool,
    /// The broadcast missed its last turn because of its own rate. It then takes up no place.
    pub waits_for_pace: bool,
    /// The broadcast has had its time while all places were taken, and must make room for another.
    pub gives_way: bool,
    load_size: usize,
    last_load: Option<Instant>,
}

impl<R> HeldBroadcast<R> {
    pub fn new(active: Arc<ActiveBroadcast>, class: Class, now: Instant) -> Self {
        Self {
            active,
            class,
            batches: Vec::new(),
            held_since: now,
            is_in_line: false,
            waits_for_pace: false,
            gives_way: false,
            load_size: FIRST_LOAD,
            last_load: None,
        }
    }

    pub fn batch(&mut self, number: u64) -> Option<&mut HeldBatch<R>> {
        self.batches.iter_mut().find(|batch| batch.number == number)
    }

    /// Returns the index of the batch that gets the broadcast's next permit. A batch with a due
    /// retry comes before any other.
    pub fn next_batch(&self, lease: Duration, now: Instant) -> Option<usize> {
        let could_call = |batch: &HeldBatch<R>| {
            batch.permit.is_none()
                && batch.has_work()
                && !batch.load_has_failed
                && batch.may_call(lease, now)
        };
        if self.gives_way {
            return None;
        }
        let with_retry = self
            .batches
            .iter()
            .position(|batch| batch.has_due_retry() && could_call(batch));
        with_retry.or_else(|| self.batches.iter().position(could_call))
    }

    pub fn batches_with_unloaded(&self) -> usize {
        self.batches
            .iter()
            .filter(|batch| batch.has_unloaded())
            .count()
    }

    pub fn takes_a_place(&self) -> bool {
        !self.waits_for_pace && !self.gives_way && self.batches_with_unloaded() > 0
    }

    /// Returns true if the broadcast has loaded all that it holds, and could go on.
    pub fn wants_a_batch(&self) -> bool {
        !self.gives_way && !self.waits_for_pace && self.batches_with_unloaded() == 0
    }

    /// Starts a load if a permit has no request or retries are due. It also loads ahead of need
    /// while the calls go fast.
    pub fn begin_load(
        &mut self,
        number: u64,
        access: Access,
        spare: usize,
        now: Instant,
    ) -> Option<Addresses> {
        let low = self.load_size / 2;
        let batch = self
            .batch(number)
            .filter(|batch| batch.has_unloaded() && !batch.is_loading())?;
        let loaded = batch.loaded_or_loading();
        let is_needed = batch.permit.is_some() && loaded == 0;
        let has_retry = batch.has_unloaded_retry();
        match access {
            Access::Probes(_) if is_needed => batch.begin_loading_probe(now),
            Access::Full if is_needed || (loaded < low && spare > 0) => {
                let most = self.next_load_size(now).min(spare.max(1));
                self.batch(number)?.begin_load(most, true, now)
            }
            Access::Full if has_retry && loaded < LARGEST_LOAD => {
                batch.begin_load(FIRST_LOAD.min(spare), false, now)
            }
            _ => None,
        }
    }

    /// Fits the size of loads to the pace of the calls, so that a slow broadcast does not encrypt
    /// for nothing.
    fn next_load_size(&mut self, now: Instant) -> usize {
        self.load_size = match self.last_load.replace(now) {
            Some(last) if now < last + LOAD_SHOULD_LAST => (self.load_size * 2).min(LARGEST_LOAD),
            Some(_) => self.load_size.div_ceil(2),
            None => self.load_size,
        };
        let in_half_a_second = self
            .active
            .control()
            .rate
            .map_or(usize::MAX, |rate| (rate / 2.0).ceil() as usize);
        self.load_size = self.load_size.min(in_half_a_second);
        self.load_size
    }

    /// Says until when the broadcast's batches should wait in the store, if they should.
    /// `is_crowded` means that the lane holds too many paced broadcasts.
    pub fn postponement(
        &self,
        control: Control,
        is_crowded: bool,
        now: Now,
    ) -> Option<Postponement> {
        if let Some(paused) = Postponement::if_paused(control, now.time) {
            return Some(paused);
        }
        let until = match self.next_turn_in_store(control, is_crowded, now) {
            Some(turn) => turn,
            None if self.gives_way => now.time,
            None => return None,
        };
        Some(Postponement {
            until,
            control: Some(control),
        })
    }

    /// Returns the time of a paced broadcast's next turn, if it should wait for that in the store.
    fn next_turn_in_store(&self, control: Control, is_crowded: bool, now: Now) -> Option<Time> {
        let rate = control.rate?;
        let is_slow = 1.0 / rate > LONGEST_HELD_PACE;
        if !is_crowded && !is_slow {
            return None;
        }
        let is_idle =
            self.waits_for_pace && self.batches.iter().all(|batch| batch.permit.is_none());
        let wait = self.active.pace.wait(rate, now.instant)?;
        is_idle.then(|| now.time + wait.min(LONGEST_PACE_IN_STORE))
    }
}
