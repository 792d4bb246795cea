use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::error::Result;
use super::records::Summary;
use super::traits::Store;
use crate::domain::{BroadcastId, Reason, RecipientState, RetryOf, Status, Subscription, SubscriptionKey};

/// A cursor over those whom a retry is for, in key order, a batch of the earlier broadcast at a time. It merges that
/// broadcast's chains, since a subscription may have another destination by now.
pub struct Failures<'a> {
    store: &'a dyn Store,
    retry: &'a RetryOf,
    names_users: bool,
    /// The one with the lowest keys is the last.
    unread: Vec<Stretch>,
    /// The batches of the retries in between.
    between: Vec<Stretch>,
    /// Those that are read, while an unread batch may have lower keys; and whether their outcome is of format 1.
    read: BTreeMap<i64, bool>,
}

/// A batch, and the keys that it may have.
struct Stretch {
    batch: Summary,
    keys: RangeInclusive<i64>,
}

async fn stretches(store: &dyn Store, broadcast: BroadcastId) -> Result<Vec<Stretch>> {
    let mut found = Vec::<Stretch>::new();
    for batch in store.summaries(broadcast).await? {
        let before = found.last().filter(|before| before.batch.id.lane == batch.id.lane);
        found.push(Stretch { keys: before.map_or(0, |before| before.batch.last + 1)..=batch.last, batch });
    }
    Ok(found)
}

impl<'a> Failures<'a> {
    pub async fn new(store: &'a dyn Store, retry: &'a RetryOf, names_users: bool) -> Result<Self> {
        let (mut unread, mut between) = (stretches(store, retry.source).await?, Vec::new());
        unread.retain(|Stretch { batch, .. }| retry.reasons.iter().any(|reason| batch.tally.failed_as(*reason) > 0));
        unread.sort_by_key(|stretch| std::cmp::Reverse(*stretch.keys.start()));
        for id in &retry.between {
            between.extend(stretches(store, *id).await?);
        }
        Ok(Self { store, retry, names_users, unread, between, read: BTreeMap::new() })
    }

    /// Their active subscriptions; `None` at the end.
    pub async fn step(&mut self) -> Result<Option<Vec<Subscription>>> {
        let Some(Stretch { batch, .. }) = self.unread.pop() else { return Ok(None) };
        if let Some(batch) = self.store.batch(&batch.id).await? {
            let is_retried =
                |state| matches!(state, RecipientState::Failed(reason) if self.retry.reasons.contains(&reason));
            let failed = batch.members.iter().zip(&batch.ledger.entries).filter(|(_, entry)| is_retried(entry.state));
            self.read.extend(failed.map(|(key, entry)| (*key, entry.at.is_none())));
        }
        let later = self.read.split_off(self.unread.last().map_or(&i64::MAX, |next| next.keys.start()));
        let ready = std::mem::replace(&mut self.read, later);
        let (Some(first), Some(last)) = (ready.keys().next(), ready.keys().next_back()) else {
            return Ok(Some(Vec::new()));
        };

        let reached = self.reached_since(*first, *last).await?;
        let keys = ready.keys().filter(|key| !reached.contains(key)).copied().map(SubscriptionKey).collect();
        let mut found = self.store.subscriptions(keys).await?;
        // Format 1 did not note when a device changed hands, so only one that never changed is surely the same user's.
        let is_in_doubt = |one: &Subscription| self.names_users && ready[&one.key.0] && one.revision > 0;
        found.retain(|one| one.status == Status::Active && !is_in_doubt(one));
        Ok(Some(found))
    }

    /// Those whom a retry in between has reached, or may have.
    async fn reached_since(&self, first: i64, last: i64) -> Result<HashSet<i64>> {
        let mut reached = HashSet::new();
        let was_reached = |state| matches!(state, RecipientState::Success | RecipientState::Failed(Reason::Unknown));
        for theirs in self.between.iter().filter(|theirs| *theirs.keys.start() <= last && first <= *theirs.keys.end()) {
            if let Some(batch) = self.store.batch(&theirs.batch.id).await? {
                let entries = batch.members.iter().zip(&batch.ledger.entries);
                reached.extend(entries.filter(|(_, entry)| was_reached(entry.state)).map(|(key, _)| *key));
            }
        }
        Ok(reached)
    }
}
