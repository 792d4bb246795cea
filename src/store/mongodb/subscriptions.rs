use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use mongodb::Collection;
use mongodb::bson::{Binary, Document, doc};
use mongodb::error::ErrorKind;
use serde::{Deserialize, Serialize};

use super::{DUPLICATE_KEY, MongoDb, all, binary, if_unique, index};
use crate::domain::{Address, AddressHash, Name, Profile, Status, Subscription, SubscriptionKey, Time};
use crate::store::meter::REPORT_DEADLINE;
use crate::store::{Change, Cluster, Deactivation, Index, Result, Subscriptions};

const NAME: &str = "subscriptions";
/// MongoDB merges up to 200 index cursors in order. With more, it would sort every member for each page.
const MERGED_TOPICS: usize = 150;
const PARALLEL_WRITES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(rename = "_id")]
    key: SubscriptionKey,
    app: Arc<str>,
    hash: Binary,
    address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<Name>,
    topics: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locale: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    inactive_since: Option<Time>,
    registered_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    vapid_key: Option<String>,
    revision: i64,
}

impl From<Subscription> for Record {
    fn from(subscription: Subscription) -> Self {
        let Subscription { key, app, address, profile, status, inactive_since, registered_at, vapid_key, revision } =
            subscription;
        let Profile { user, topics, locale, timezone } = profile;
        let hash = binary(address.hash(&app).0);
        Self {
            key,
            app,
            hash,
            address,
            user,
            topics,
            locale,
            timezone,
            status,
            inactive_since,
            registered_at,
            vapid_key,
            revision,
        }
    }
}

impl From<Record> for Subscription {
    fn from(record: Record) -> Self {
        let Record { key, app, address, status, inactive_since, registered_at, vapid_key, revision, .. } = record;
        let profile =
            Profile { user: record.user, topics: record.topics, locale: record.locale, timezone: record.timezone };
        Self { key, app, address, profile, status, inactive_since, registered_at, vapid_key, revision }
    }
}

async fn find(records: Collection<Record>, filter: Document, by: &str, limit: usize) -> Result<Vec<Subscription>> {
    // One more than the limit in the first reply, so that no cursor is left open and no second trip is made.
    let query = records.find(filter).hint(index(by)).limit(limit as i64).batch_size(limit as u32 + 1);
    let query = if ["by_hash", "to_purge", "by_vapid_key"].contains(&by) { query } else { query.sort(doc! {"_id": 1}) };
    Ok(all(query).await?.into_iter().map(Into::into).collect())
}

/// The positions of the records that a unique index refused.
async fn insert(records: &Collection<Record>, new: Vec<Record>) -> Result<Vec<usize>> {
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let Err(error) = records.insert_many(new).ordered(false).await else { return Ok(Vec::new()) };
    match &*error.kind {
        ErrorKind::InsertMany(failure)
            if failure.write_concern_error.is_none()
                && failure.write_errors.iter().flatten().all(|refusal| refusal.code == DUPLICATE_KEY) =>
        {
            Ok(failure.write_errors.iter().flatten().map(|refusal| refusal.index).collect())
        }
        _ => Err(error.into()),
    }
}

#[async_trait]
impl Subscriptions for MongoDb {
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
        let filter = doc! {"_id": {"$in": keys.iter().map(|key| key.0).collect::<Vec<_>>()}};
        self.run("subscriptions", find(self.collection(NAME), filter, "_id_", keys.len())).await
    }

    async fn subscriptions_by_hash(&self, hashes: Vec<AddressHash>) -> Result<Vec<Subscription>> {
        let filter = doc! {"hash": {"$in": hashes.iter().map(|hash| binary(hash.0)).collect::<Vec<_>>()}};
        self.run("subscriptions_by_hash", find(self.collection(NAME), filter, "by_hash", hashes.len())).await
    }

    async fn page(&self, app: &str, by: Index, after: SubscriptionKey, limit: usize) -> Result<Vec<Subscription>> {
        let any_of = |names: &[Name]| doc! {"$in": names.iter().map(|name| name.0.as_str()).collect::<Vec<_>>()};
        let (name, conditions) = match by {
            Index::All => ("by_app", vec![doc! {}]),
            Index::Inactive => ("inactive", vec![doc! {"inactive_since": {"$exists": true}}]),
            Index::Users(users) => ("by_user", vec![doc! {"user": any_of(&users)}]),
            Index::Topics(topics) => {
                ("by_topic", topics.chunks(MERGED_TOPICS).map(|some| doc! {"topics": any_of(some)}).collect())
            }
        };
        let mut found = BTreeMap::new();
        for mut filter in conditions {
            filter.extend(doc! {"app": app, "_id": {"$gt": after.0}});
            let page = self.run("page", find(self.collection(NAME), filter, name, limit)).await?;
            found.extend(page.into_iter().map(|subscription| (subscription.key, subscription)));
        }
        Ok(found.into_values().take(limit).collect())
    }

    async fn change_subscriptions(&self, changes: Vec<Change>) -> Result<Vec<bool>> {
        let mut results = vec![true; changes.len()];
        let (mut positions, mut new, mut conditional) = (Vec::new(), Vec::new(), Vec::new());
        for (at, change) in changes.into_iter().enumerate() {
            match change {
                Change::Insert(subscription) => {
                    positions.push(at);
                    new.push(Record::from(subscription));
                }
                Change::Replace(next) => conditional.push((at, next.key, next.revision - 1, Some(Record::from(next)))),
                Change::Delete(key, revision) => conditional.push((at, key, revision, None)),
            }
        }
        let records = self.collection::<Record>(NAME);
        for refused in self.run("change_subscriptions", async move { insert(&records, new).await }).await? {
            results[positions[refused]] = false;
        }
        let writes = conditional.into_iter().map(|(at, key, revision, replacement)| {
            let (records, filter) = (self.collection::<Record>(NAME), doc! {"_id": key.0, "revision": revision});
            self.run("change_subscriptions", async move {
                Ok(match replacement {
                    Some(record) => (
                        at,
                        if_unique(records.replace_one(filter, record).await)?
                            .is_some_and(|done| done.matched_count > 0),
                    ),
                    None => (at, records.delete_one(filter).await?.deleted_count > 0),
                })
            })
        });
        let mut writes = futures::stream::iter(writes.collect::<Vec<_>>()).buffer_unordered(PARALLEL_WRITES);
        while let Some((at, took_effect)) = writes.try_next().await? {
            results[at] = took_effect;
        }
        Ok(results)
    }

    async fn deactivate(&self, dead: Vec<Deactivation>) -> Result<()> {
        for status in [Status::Gone, Status::Invalid] {
            let (keys, stamps): (Vec<_>, Vec<_>) =
                dead.iter().filter(|dead| dead.status == status).map(|dead| (dead.key.0, dead.registered_at.0)).unzip();
            if keys.is_empty() {
                continue;
            }
            let own_stamp = doc! {"$arrayElemAt": [stamps, {"$indexOfArray": [&keys, "$_id"]}]};
            let filter =
                doc! {"_id": {"$in": keys}, "status": "active", "$expr": {"$eq": ["$registered_at", own_stamp]}};
            let update = doc! {"$set": {"status": <&str>::from(status), "inactive_since": self.now().0}, "$inc": {"revision": 1}};
            let records = self.raw(NAME);
            self.run("deactivate", async move { Ok(records.update_many(filter, update).await?) }).await?;
        }
        Ok(())
    }

    async fn newest_key(&self) -> Result<SubscriptionKey> {
        let records = self.collection::<Record>(NAME);
        let newest = self.run("newest_key", async move { Ok(records.find_one(doc! {}).sort(doc! {"_id": -1}).await?) });
        Ok(newest.await?.map(|record| record.key).unwrap_or_default())
    }

    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>> {
        #[derive(Deserialize)]
        struct Counted {
            #[serde(rename = "_id")]
            topic: Name,
            count: u64,
        }
        let pipeline = [
            doc! {"$match": {"app": app, "topics": {"$gt": after}, "status": "active"}},
            doc! {"$unwind": "$topics"},
            doc! {"$match": {"topics": {"$gt": after}}},
            doc! {"$group": {"_id": "$topics", "count": {"$sum": 1}}},
            doc! {"$sort": {"_id": 1}},
            doc! {"$limit": limit as i64},
        ];
        let records = self.raw(NAME);
        let counted = async move { all(records.aggregate(pipeline).with_type::<Counted>()).await };
        Ok(self
            .run_within("topics", REPORT_DEADLINE, counted)
            .await?
            .into_iter()
            .map(|row| (row.topic, row.count))
            .collect())
    }

    async fn has_other_vapid_key(&self, app: &str, fingerprint: &str) -> Result<bool> {
        let filter = doc! {"app": app, "status": "active", "vapid_key": {"$exists": true, "$ne": fingerprint}};
        Ok(!self.run("has_other_vapid_key", find(self.collection(NAME), filter, "by_vapid_key", 1)).await?.is_empty())
    }

    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>> {
        let filter = doc! {"inactive_since": {"$lt": time.0}};
        self.run("inactive_before", find(self.collection(NAME), filter, "to_purge", limit)).await
    }
}
