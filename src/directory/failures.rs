//! Lists the recipients of a retry, and keeps what a retry needs after their broadcast has ended.

use std::collections::BTreeSet;

use super::ledgers::{Ledgers, Stretch, readable_batch};
use crate::domain::{
    Attributes, Broadcast, ByUser, Entry, Person, Recipient, RetryOf, Status, Subscription,
    SubscriptionKey,
};
use crate::store::{Keep, Result, Store, from_json};

/// This only bounds the read. No real user has nearly so many devices.
const MOST_DEVICES_WITH_VARIABLES: usize = 500_000;

/// A cursor over those whom a retry is for, in the order of their keys, a batch of the earlier
/// broadcast at a time. It merges that broadcast's chains, since a subscription may have another
/// destination by now.
pub struct Failures<'a> {
    store: &'a dyn Store,
    retry: &'a RetryOf,
    owners_unknown: bool,
    /// The batches that are still to be read. The one with the lowest keys comes last.
    unread: Vec<Stretch>,
    /// The ledgers of the retries between the failed broadcast and this retry.
    between: Ledgers<'a>,
    /// These members have been read, but are held back because an unread batch may have lower keys.
    read: BTreeSet<i64>,
}

impl<'a> Failures<'a> {
    pub async fn new(
        store: &'a dyn Store,
        retry: &'a RetryOf,
        owners_unknown: bool,
    ) -> Result<Self> {
        let mut unread = Ledgers::of(store, &[retry.source]).await?.stretches;
        unread.retain(|Stretch { batch, .. }| {
            retry
                .reasons
                .iter()
                .any(|reason| batch.tally.failed_as(*reason) > 0)
        });
        unread.sort_by_key(|stretch| std::cmp::Reverse(*stretch.members.start()));
        let between = Ledgers::of(store, &retry.between).await?;
        Ok(Self {
            store,
            retry,
            owners_unknown,
            unread,
            between,
            read: BTreeSet::new(),
        })
    }

    /// Returns the next members who failed and whom no retry in between has reached, or `None` at
    /// the end.
    async fn next_members(&mut self) -> Result<Option<BTreeSet<i64>>> {
        let Some(stretch) = self.unread.pop() else {
            return Ok(None);
        };
        if let Some(batch) = readable_batch(self.store, &stretch.batch).await? {
            let is_retried = |entry: &Entry| {
                entry
                    .failure()
                    .is_some_and(|reason| self.retry.reasons.contains(&reason))
            };
            let failed = batch
                .members
                .iter()
                .zip(&batch.ledger.entries)
                .filter(|(_, entry)| is_retried(entry));
            self.read.extend(failed.map(|(member, _)| *member));
        }
        let first_unread = self
            .unread
            .last()
            .map_or(i64::MAX, |next| *next.members.start());
        let later = self.read.split_off(&first_unread);
        let ready = std::mem::replace(&mut self.read, later);
        let reached = self.between.among(&ready, Entry::may_have_arrived).await?;
        Ok(Some(&ready - &reached))
    }

    /// Returns the active subscriptions of the next members, or `None` at the end.
    pub async fn step(&mut self) -> Result<Option<Vec<Subscription>>> {
        let Some(members) = self.next_members().await? else {
            return Ok(None);
        };
        let keys = members.into_iter().map(SubscriptionKey).collect();
        let mut found = self.store.subscriptions(keys).await?;
        found.retain(|subscription| {
            let is_owner_in_doubt = self.owners_unknown && subscription.revision > 0;
            subscription.status == Status::Active && !is_owner_in_doubt
        });
        Ok(Some(found))
    }

    /// Returns all who are to be retried, for a broadcast to inline recipients. They keep their
    /// places in the first request.
    pub async fn into_recipients(mut self) -> Result<Vec<Recipient>> {
        let mut positions = BTreeSet::new();
        while let Some(members) = self.next_members().await? {
            positions.extend(members);
        }
        let kept = self.store.all_variables(self.retry.source).await?;
        let mut recipients: Vec<Recipient> = kept
            .values()
            .filter_map(|json| from_json(&json.0).ok())
            .collect();
        recipients.retain(|recipient| positions.contains(&recipient.position));
        recipients.sort_by_key(|recipient| recipient.position);
        Ok(recipients)
    }
}

/// Prepares a broadcast that is about to end with failures for a retry. It keeps the variables or
/// the inline recipients of those who failed, drops the others', and is safe to repeat.
pub async fn keep_failed(store: &dyn Store, broadcast: &Broadcast) -> Result<()> {
    if broadcast.has_inline_recipients() {
        let recipients = failed_recipients(store, broadcast).await?;
        return store
            .keep_for_retry(broadcast, Keep::Recipients(recipients))
            .await;
    }
    if !broadcast.spec.has_variables {
        return Ok(());
    }
    let variables = store.all_variables(broadcast.id).await?;
    let users = variables.into_keys().collect();
    let keys = store
        .keys_of_users(
            &broadcast.app,
            &users,
            SubscriptionKey(0),
            MOST_DEVICES_WITH_VARIABLES,
        )
        .await?;
    let ledgers = Ledgers::of(store, &[broadcast.id]).await?;
    let members: BTreeSet<i64> = keys.iter().map(|key| key.0).collect();
    let failed = ledgers
        .among(&members, |entry| entry.failure().is_some())
        .await?;
    let devices = store
        .subscriptions(failed.into_iter().map(SubscriptionKey).collect())
        .await?;
    let failed_users = devices
        .into_iter()
        .filter_map(|device| device.profile.user)
        .collect();
    store
        .keep_for_retry(broadcast, Keep::VariablesOf(failed_users))
        .await
}

/// Returns each failed inline recipient as JSON under its address's hash. Erasing the address's
/// user finds it by that hash.
async fn failed_recipients(store: &dyn Store, broadcast: &Broadcast) -> Result<ByUser> {
    let mut kept = ByUser::new();
    let summaries = store.summaries(broadcast.id).await?;
    for summary in &summaries {
        if summary.tally.failures.is_empty() {
            continue;
        }
        let Some(batch) = readable_batch(store, summary).await? else {
            continue;
        };
        for (recipient, entry) in batch.inline.iter().flatten().zip(&batch.ledger.entries) {
            if entry.failure().is_some() {
                let json = serde_json::json!(recipient).to_string();
                kept.insert(Person::holder_of(&recipient.address), Attributes(json));
            }
        }
    }
    Ok(kept)
}
