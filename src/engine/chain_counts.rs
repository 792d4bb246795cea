//! A broadcast's counts on each of its lanes.
//!
//! Adding them up reads one row for each batch. For a large broadcast the sums are therefore kept
//! for a second, so that its status costs no more than a small one's, however many watch it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::domain::{BroadcastId, Cause, LaneId, Tally};
use crate::store::{Result, Store, Summary};

/// A broadcast with fewer batches than this is always counted afresh.
const FEWEST_BATCHES_TO_KEEP: usize = 200;
const KEEP_FOR: Duration = Duration::from_secs(1);

/// A broadcast's tally on each lane. Its `waits` has only the waits that still held when it was
/// counted.
pub type ByLane = Arc<BTreeMap<LaneId, Tally>>;

struct Kept {
    counts: ByLane,
    read_at: Instant,
}

#[derive(Default)]
pub struct ChainCounts(Mutex<HashMap<BroadcastId, Kept>>);

impl ChainCounts {
    pub async fn of(&self, store: &dyn Store, id: BroadcastId) -> Result<ByLane> {
        let is_fresh = |kept: &Kept| kept.read_at.elapsed() < KEEP_FOR;
        if let Some(kept) = self.0.lock().get(&id).filter(|kept| is_fresh(kept)) {
            return Ok(kept.counts.clone());
        }
        let read_at = Instant::now();
        let summaries = store.summaries(id).await?;
        let is_large = summaries.len() >= FEWEST_BATCHES_TO_KEEP;
        let now = store.now();
        let mut counts = BTreeMap::<LaneId, Tally>::new();
        for Summary { id, mut tally, .. } in summaries {
            // Waits that are over are dropped. A wait for credentials stays even when its next try
            // is due, since they may still be refused.
            tally
                .waits
                .retain(|cause, waits| waits.until > now || *cause == Cause::Credentials);
            *counts.entry(id.lane).or_default() += &tally;
        }
        let counts = Arc::new(counts);
        if is_large {
            let mut all = self.0.lock();
            all.retain(|_, kept| is_fresh(kept));
            all.insert(
                id,
                Kept {
                    counts: counts.clone(),
                    read_at,
                },
            );
        }
        Ok(counts)
    }
}
