//! Looks recipients up in the ledgers of earlier broadcasts, reading only the batches that may have
//! them.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use crate::domain::{AddressMark, Batch, BroadcastId, Entry};
use crate::store::{Result, Store, StoreError, Summary};

/// A batch, and the members that it may have.
pub struct Stretch {
    pub batch: Summary,
    pub members: RangeInclusive<i64>,
}

pub struct Ledgers<'a> {
    store: &'a dyn Store,
    pub stretches: Vec<Stretch>,
}

/// Returns `None` for a missing batch, and also for a damaged one, which must not keep the others
/// from being read.
pub async fn readable_batch(store: &dyn Store, summary: &Summary) -> Result<Option<Batch>> {
    match store.batch(&summary.id).await {
        Err(StoreError::Unreadable(_)) => {
            store
                .damage()
                .note(crate::store::Damaged::Batch(summary.id.broadcast));
            Ok(None)
        }
        read => read,
    }
}

impl<'a> Ledgers<'a> {
    pub async fn of(store: &'a dyn Store, broadcasts: &[BroadcastId]) -> Result<Self> {
        let mut stretches = Vec::new();
        for broadcast in broadcasts {
            let mut previous: Option<&Stretch> = None;
            for batch in store.summaries(*broadcast).await? {
                let before = previous.filter(|before| before.batch.id.lane == batch.id.lane);
                let first = before.map_or(0, |before| before.batch.last + 1);
                stretches.push(Stretch {
                    members: first..=batch.last,
                    batch,
                });
                previous = stretches.last();
            }
        }
        Ok(Self { store, stretches })
    }

    /// Returns those of `members` who have an entry that `is_wanted` accepts.
    pub async fn among(
        &self,
        members: &BTreeSet<i64>,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<BTreeSet<i64>> {
        let mut found = BTreeSet::new();
        for stretch in &self.stretches {
            if members.range(stretch.members.clone()).next().is_some()
                && let Some(batch) = readable_batch(self.store, &stretch.batch).await?
            {
                let entries = batch.members.iter().zip(&batch.ledger.entries);
                let wanted =
                    entries.filter(|(member, entry)| is_wanted(entry) && members.contains(member));
                found.extend(wanted.map(|(member, _)| *member));
            }
        }
        Ok(found)
    }

    /// Returns the inline recipients whom the message may have reached.
    pub async fn reached_addresses(&self) -> Result<HashSet<AddressMark>> {
        let mut marks = HashSet::new();
        for stretch in &self.stretches {
            if let Some(batch) = readable_batch(self.store, &stretch.batch).await? {
                let reached = batch
                    .ledger
                    .entries
                    .iter()
                    .filter(|entry| entry.may_have_arrived());
                marks.extend(reached.filter_map(|entry| entry.address_mark));
            }
        }
        Ok(marks)
    }
}
