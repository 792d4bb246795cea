//! Finding and changing subscriptions in MongoDB.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use mongodb::bson::{Document, doc};

use super::client::MongoDb;
use super::commands::{Commands, if_unique};
use super::documents::{SUBSCRIPTIONS, binary};
use super::look_ups::TextIndex;
use super::shared_reads::{DevicesOf, subscriptions_with_keys};
use super::subscription_documents::{new_subscription, subscriptions_in};
use super::topics;
use crate::domain::{
    AddressHash, InstallationId, Name, Status, Subscription, SubscriptionKey, Time,
};
use crate::store::error::Result;
use crate::store::records::{Change, Deactivation, Index, SHORT_READ};
use crate::store::traits::Subscriptions;

/// MongoDB merges up to 200 index cursors in order. With more, it would sort every member for each
/// page.
const MERGED_TOPICS: usize = 150;
const PARALLEL_WRITES: usize = 32;
/// This many inserts reach a busy replica set's majority well within a write's deadline.
const INSERTS_A_WRITE: usize = 1000;

const BY_INSTALLATION: TextIndex = TextIndex {
    collection: SUBSCRIPTIONS,
    name: "by_installation",
    member: "installation",
};

impl MongoDb {
    /// `search` has a `filter`, and may have a `hint` and a `sort`.
    async fn find_subscriptions(
        &self,
        operation: &str,
        search: Document,
        limit: usize,
    ) -> Result<Vec<Subscription>> {
        let mut command = doc! {"find": SUBSCRIPTIONS, "limit": limit as i64};
        command.extend(search);
        let read = self.commands.read(command);
        let documents = self.meter.read(operation, read).await?;
        let found = subscriptions_in(&documents)?;
        self.meter.damage.note_subscriptions(&found);
        Ok(found)
    }

    async fn devices_of(&self, app: &str, users: &[Name]) -> Result<Option<Vec<Subscription>>> {
        let request = DevicesOf {
            app: app.to_owned(),
            users: users.to_vec(),
        };
        let found = self
            .meter
            .read("page", self.subscriptions_by_user.ask(request))
            .await?;
        self.meter
            .damage
            .note_subscriptions(found.as_deref().unwrap_or_default());
        Ok(found)
    }

    /// Replaces the subscription with `new`, or deletes it if that is `None`, but only if it still
    /// has this revision.
    async fn change_if_unchanged(
        &self,
        key: SubscriptionKey,
        revision: i64,
        new: Option<Subscription>,
    ) -> Result<bool> {
        let filter = doc! {"_id": key.0, "revision": revision};
        let write = async {
            match new {
                // The `unreported` mark is kept, so that webhooks still hear of the deactivation
                // after a change of the profile.
                Some(new) if new.status != Status::Active => {
                    let new = Document::try_from(new_subscription(new)).expect("it is plain data");
                    let merged = doc! {
                        "$replaceWith": {
                            "$mergeObjects": [{"$literal": new}, {"unreported": "$unreported"}],
                        },
                    };
                    let statement = doc! {"q": filter, "u": [merged]};
                    let matched = if_unique(self.commands.update(SUBSCRIPTIONS, statement).await)?;
                    Ok(matched.is_some_and(|count| count > 0))
                }
                Some(new) => {
                    self.commands
                        .replace(SUBSCRIPTIONS, filter, new_subscription(new))
                        .await
                }
                None => Ok(self.commands.delete(SUBSCRIPTIONS, filter).await? > 0),
            }
        };
        self.meter.write("change_subscriptions", write).await
    }
}

/// Deactivates subscriptions, except those that have been registered again. If a webhook `listens`,
/// they are marked for it.
pub async fn deactivate(
    commands: &Commands,
    dead: &[Deactivation],
    listens: bool,
    now: Time,
) -> Result<()> {
    for status in [Status::Gone, Status::Invalid] {
        let (keys, stamps): (Vec<_>, Vec<_>) = dead
            .iter()
            .filter(|dead| dead.status == status)
            .map(|dead| (dead.key.0, dead.registered_at.0))
            .unzip();
        if keys.is_empty() {
            continue;
        }
        let own_stamp = doc! {"$arrayElemAt": [stamps, {"$indexOfArray": [&keys, "$_id"]}]};
        let filter = doc! {
            "_id": {"$in": keys},
            "status": "active",
            "$expr": {"$eq": ["$registered_at", own_stamp]},
        };
        let mut set = doc! {"status": <&str>::from(status), "inactive_since": now.0};
        if listens {
            set.insert("unreported", now.0);
        }
        let update = doc! {"$set": set, "$inc": {"revision": 1}};
        let statement = doc! {"q": filter, "u": update, "multi": true};
        commands.update(SUBSCRIPTIONS, statement).await?;
    }
    Ok(())
}

#[async_trait]
impl Subscriptions for MongoDb {
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
        let found = if keys.len() <= SHORT_READ {
            let read = self.subscriptions_by_key.ask(keys);
            self.meter.read("subscriptions", read).await?
        } else {
            let read = subscriptions_with_keys(&self.commands, keys.iter());
            self.meter.read("subscriptions", read).await?
        };
        self.meter.damage.note_subscriptions(&found);
        Ok(found)
    }

    async fn subscriptions_by_hash(&self, hashes: Vec<AddressHash>) -> Result<Vec<Subscription>> {
        let filter =
            doc! {"hash": {"$in": hashes.iter().map(|hash| binary(hash.0)).collect::<Vec<_>>()}};
        self.find_subscriptions(
            "subscriptions_by_hash",
            doc! {"filter": filter, "hint": "by_hash"},
            hashes.len(),
        )
        .await
    }

    async fn subscriptions_of(&self, installation: &InstallationId) -> Result<Vec<Subscription>> {
        let keys = vec![installation.0.clone()];
        let reading = self.look_up("subscriptions_of", BY_INSTALLATION, keys);
        let mut found = subscriptions_in(&reading.await?)?;
        self.meter.damage.note_subscriptions(&found);
        found.sort_unstable_by_key(|subscription| subscription.key);
        Ok(found)
    }

    async fn page(
        &self,
        app: &str,
        by: Index,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<Subscription>> {
        if let Index::Users(users) = &by
            && users.len().max(limit) <= SHORT_READ
            && let Some(all) = self.devices_of(app, users).await?
        {
            return Ok(all
                .into_iter()
                .filter(|subscription| subscription.key > after)
                .take(limit)
                .collect());
        }
        let any_of = |names: &[Name]| {
            let names: Vec<_> = names.iter().map(|name| name.0.as_str()).collect();
            doc! {"$in": names}
        };
        let (index, conditions) = match by {
            Index::All => ("by_app", vec![doc! {}]),
            Index::Inactive => ("inactive", vec![doc! {"inactive_since": {"$exists": true}}]),
            Index::Activity(token) => ("by_activity", vec![doc! {"activity": token.index_key()}]),
            Index::Users(users) => ("by_user", vec![doc! {"user": any_of(&users)}]),
            Index::Topics(topics) => (
                "by_topic",
                topics
                    .chunks(MERGED_TOPICS)
                    .map(|chunk| doc! {"topics": any_of(chunk)})
                    .collect(),
            ),
        };
        let mut found = BTreeMap::new();
        for mut filter in conditions {
            filter.extend(doc! {"app": app, "_id": {"$gt": after.0}});
            let search = doc! {"filter": filter, "hint": index, "sort": {"_id": 1}};
            let page = self.find_subscriptions("page", search, limit).await?;
            found.extend(
                page.into_iter()
                    .map(|subscription| (subscription.key, subscription)),
            );
        }
        Ok(found.into_values().take(limit).collect())
    }

    async fn keys_of_users(
        &self,
        app: &str,
        users: &BTreeSet<Name>,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<SubscriptionKey>> {
        let users = Vec::from_iter(users.iter().map(|user| user.0.as_str()));
        let command = doc! {
            "find": SUBSCRIPTIONS,
            "filter": {"app": app, "user": {"$in": users}, "_id": {"$gt": after.0}},
            "hint": "by_user", "projection": {"_id": 1}, "sort": {"_id": 1}, "limit": limit as i64,
        };
        let found = self.meter.read("page", self.commands.read(command)).await?;
        Ok(found
            .iter()
            .filter_map(|document| document.get_i64("_id").ok())
            .map(SubscriptionKey)
            .collect())
    }

    async fn change_subscriptions(&self, changes: Vec<Change>) -> Result<Vec<bool>> {
        let mut results = vec![true; changes.len()];
        let mut positions = Vec::new();
        let mut new = Vec::new();
        let mut conditional = Vec::new();
        for (index, change) in changes.into_iter().enumerate() {
            match change {
                Change::Insert(subscription) => {
                    positions.push(index);
                    new.push(new_subscription(subscription));
                }
                Change::Replace(next) => {
                    conditional.push((index, next.key, next.revision - 1, Some(next)))
                }
                Change::Delete(key, revision) => conditional.push((index, key, revision, None)),
            }
        }
        for positions in positions.chunks(INSERTS_A_WRITE) {
            let insert = self
                .commands
                .insert_each(SUBSCRIPTIONS, new.drain(..positions.len()).collect());
            let inserted = self.meter.write("change_subscriptions", insert).await?;
            for (index, is_inserted) in positions.iter().zip(inserted) {
                results[*index] = is_inserted;
            }
        }
        let write = |(index, key, revision, new)| async move {
            self.change_if_unchanged(key, revision, new)
                .await
                .map(|took_effect| (index, took_effect))
        };
        let mut writes = futures::stream::iter(conditional)
            .map(write)
            .buffer_unordered(PARALLEL_WRITES);
        while let Some((index, took_effect)) = writes.try_next().await? {
            results[index] = took_effect;
        }
        Ok(results)
    }

    async fn newest_key(&self) -> Result<SubscriptionKey> {
        let newest = self
            .find_subscriptions("newest_key", doc! {"sort": {"_id": -1}}, 1)
            .await?;
        Ok(newest.first().map(|newest| newest.key).unwrap_or_default())
    }

    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>> {
        self.meter
            .report("topics", async |_turn| {
                topics::page(&self.commands, app, after, limit).await
            })
            .await
    }

    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>> {
        // The loop hops from key to key in the index.
        let mut used = Vec::<String>::new();
        loop {
            let later = doc! {"$exists": true, "$gt": used.last().map_or("", String::as_str)};
            let search = doc! {
                "filter": {"app": app, "status": "active", "vapid_key": later},
                "hint": "by_vapid_key", "sort": {"vapid_key": 1},
            };
            let found = self
                .find_subscriptions("vapid_keys_in_use", search, 1)
                .await?
                .pop();
            let Some(next) = found.and_then(|subscription| subscription.vapid_key) else {
                return Ok(used);
            };
            used.push(next);
        }
    }

    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>> {
        let search = doc! {"filter": {"inactive_since": {"$lt": time.0}}, "hint": "to_purge"};
        self.find_subscriptions("inactive_before", search, limit)
            .await
    }
}
