use std::sync::Arc;

use async_trait::async_trait;
use mongodb::bson::{Document, doc};
use mongodb::options::{ReturnDocument, UpdateModifications};
use serde::Deserialize;

use super::{MongoDb, all, claim, index, was_unique};
use crate::domain::{Broadcast, BroadcastId, Control, Ending, Listing, Recipient, SubscriptionKey, Time};
use crate::store::records::{from_json, to_json};
use crate::store::{Backlog, Broadcasts, Cluster, NewBroadcast, Result, Steer};

const NAME: &str = "broadcasts";
/// How many broadcasts, and how many batches, one step of a purge deletes.
const PURGE_STEP: i64 = 200;

/// Any projection of a broadcast's document. Callers' JSON is kept as text, where no key can mean anything to MongoDB.
#[derive(Deserialize)]
struct Record {
    #[serde(rename = "_id")]
    id: BroadcastId,
    #[serde(default)]
    app: Arc<str>,
    #[serde(default)]
    created_at: Time,
    #[serde(default)]
    starts_at: Time,
    #[serde(default)]
    cancelled: bool,
    #[serde(default)]
    paused: bool,
    rate: Option<f64>,
    #[serde(default)]
    resumed_at: Time,
    horizon: Option<SubscriptionKey>,
    #[serde(default)]
    cursor: SubscriptionKey,
    #[serde(default)]
    listed: bool,
    ended_at: Option<Time>,
    totals: Option<String>,
    fingerprint: Option<String>,
    #[serde(default)]
    spec: String,
    audience: Option<String>,
    recipients: Option<String>,
}

impl Record {
    fn control(&self) -> Control {
        Control { cancelled: self.cancelled, paused: self.paused, rate: self.rate, resumed_at: self.resumed_at }
    }

    fn broadcast(&self) -> Result<Broadcast> {
        let totals = self.totals.as_deref().map(from_json).transpose()?;
        Ok(Broadcast {
            id: self.id,
            app: self.app.clone(),
            created_at: self.created_at,
            spec: from_json(&self.spec)?,
            audience: self.audience.as_deref().map(from_json).transpose()?,
            control: self.control(),
            listing: Listing { horizon: self.horizon, cursor: self.cursor, complete: self.listed },
            ending: self.ended_at.zip(totals).map(|(at, totals)| Ending { at, totals }),
        })
    }
}

fn control_members() -> Document {
    doc! {"cancelled": 1, "paused": 1, "rate": 1, "resumed_at": 1}
}

fn unfinished(id: BroadcastId) -> Document {
    doc! {"_id": id.to_string(), "ended_at": {"$exists": false}}
}

impl MongoDb {
    async fn find_broadcast(&self, operation: &str, filter: Document, members: Document) -> Result<Option<Record>> {
        let records = self.collection(NAME);
        self.run(operation, async move { Ok(records.find_one(filter).projection(members).await?) }).await
    }

    /// `None` if the broadcast has ended.
    async fn update_unfinished(
        &self,
        operation: &str,
        id: BroadcastId,
        update: UpdateModifications,
    ) -> Result<Option<Control>> {
        let records = self.collection::<Record>(NAME);
        let call = async move {
            let query = records.find_one_and_update(unfinished(id), update).projection(control_members());
            Ok(query.return_document(ReturnDocument::After).await?.map(|record| record.control()))
        };
        self.run(operation, call).await
    }
}

#[async_trait]
impl Broadcasts for MongoDb {
    async fn insert_broadcast(&self, new: NewBroadcast) -> Result<bool> {
        let NewBroadcast { broadcast, recipients, idempotency, attend_at } = new;
        let mut document = doc! {
            "_id": broadcast.id.to_string(),
            "app": &*broadcast.app,
            "backlog_of": &*broadcast.app,
            "created_at": broadcast.created_at.0,
            "starts_at": broadcast.spec.schedule.starts_at.0,
            "rate": broadcast.control.rate,
            "horizon": broadcast.listing.horizon.map(|key| key.0),
            "attend_at": attend_at.0,
            "spec": to_json(&broadcast.spec),
            "audience": broadcast.audience.as_ref().map(to_json),
            "recipients": recipients.as_ref().map(to_json),
        };
        if let Some((key, fingerprint)) = idempotency {
            document.extend(doc! {"idempotency_key": key, "fingerprint": fingerprint});
        }
        let records = self.raw(NAME);
        self.run("insert_broadcast", async move { was_unique(records.insert_one(document).await) }).await
    }

    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>> {
        let found =
            self.find_broadcast("broadcast_by_key", doc! {"app": app, "idempotency_key": key}, doc! {"recipients": 0});
        found.await?.map(|record| Ok((record.broadcast()?, record.fingerprint.unwrap_or_default()))).transpose()
    }

    async fn release_key(&self, id: BroadcastId) -> Result<()> {
        let (records, update) = (self.raw(NAME), doc! {"$unset": {"idempotency_key": 1}});
        self.run(
            "release_key",
            async move { Ok(records.update_one(doc! {"_id": id.to_string()}, update).await.map(drop)?) },
        )
        .await
    }

    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>> {
        let found = self.find_broadcast("broadcast", doc! {"_id": id.to_string()}, doc! {"recipients": 0}).await?;
        found.as_ref().map(Record::broadcast).transpose()
    }

    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>> {
        let found =
            self.find_broadcast("inline_recipients", doc! {"_id": id.to_string()}, doc! {"recipients": 1}).await?;
        found.and_then(|record| record.recipients).as_deref().map_or(Ok(Vec::new()), from_json)
    }

    async fn broadcasts(&self, app: &str, before: Option<BroadcastId>, limit: usize) -> Result<Vec<Broadcast>> {
        // "g" sorts after every UUID.
        let filter = doc! {"app": app, "_id": {"$lt": before.map_or_else(|| "g".into(), String::from)}};
        let records = self.collection::<Record>(NAME);
        let call = async move {
            let query = records.find(filter).projection(doc! {"recipients": 0, "audience": 0});
            all(query.hint(index("by_app")).sort(doc! {"_id": -1}).limit(limit as i64)).await
        };
        self.run("broadcasts", call).await?.iter().map(Record::broadcast).collect()
    }

    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<Vec<(BroadcastId, Control)>> {
        let filter = doc! {"_id": {"$in": ids.into_iter().map(String::from).collect::<Vec<_>>()}, "ended_at": {"$exists": false}};
        let records = self.collection::<Record>(NAME);
        let found =
            self.run("controls", async move { all(records.find(filter).projection(control_members())).await }).await?;
        Ok(found.iter().map(|record| (record.id, record.control())).collect())
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>> {
        let now = self.now().0;
        let set = match steer {
            Steer::Cancel => doc! {"cancelled": true, "attend_at": now, "backlog_of": "$$REMOVE"},
            Steer::Pause => doc! {"paused": true},
            Steer::Resume => doc! {"paused": false, "resumed_at": {"$cond": ["$paused", now, "$resumed_at"]}},
            Steer::Rate(rate) => doc! {"rate": rate},
        };
        self.update_unfinished("steer", id, vec![doc! {"$set": set}].into()).await
    }

    async fn claim_broadcasts(&self, until: Time, limit: usize) -> Result<Vec<Broadcast>> {
        let claim = claim::Claim {
            filter: doc! {"attend_at": {"$lte": self.now().0}},
            order: doc! {"attend_at": 1},
            index: "to_attend",
            update: doc! {"$set": {"attend_at": until.0}},
            members: doc! {"recipients": 0},
            limit,
        };
        self.run("claim_broadcasts", claim.take(self.collection(NAME))).await?.iter().map(Record::broadcast).collect()
    }

    async fn note_progress(&self, id: BroadcastId, listing: Listing, attend_at: Time) -> Result<Option<Control>> {
        let mut set = doc! {
            "horizon": {"$ifNull": ["$horizon", listing.horizon.map(|key| key.0)]},
            "cursor": {"$max": ["$cursor", listing.cursor.0]},
            "attend_at": attend_at.0,
        };
        if listing.complete {
            set.extend(doc! {"listed": true, "recipients": "$$REMOVE"});
        }
        self.update_unfinished("note_progress", id, vec![doc! {"$set": set}].into()).await
    }

    async fn end(&self, id: BroadcastId, ending: &Ending) -> Result<bool> {
        let update = doc! {
            "$set": {"ended_at": ending.at.0, "totals": to_json(&ending.totals)},
            "$unset": {"attend_at": 1, "backlog_of": 1, "audience": 1, "recipients": 1},
        };
        Ok(self.update_unfinished("end", id, update.into()).await?.is_some())
    }

    async fn backlog(&self, app: &str) -> Result<Backlog> {
        let (records, filter) = (self.collection::<Record>(NAME), doc! {"backlog_of": app});
        let call = async move {
            let count = records.count_documents(filter.clone()).hint(index("backlog")).await?;
            let oldest =
                records.find_one(filter).sort(doc! {"starts_at": 1, "_id": 1}).projection(doc! {"starts_at": 1});
            Ok(Backlog { count, oldest: oldest.await?.map(|record| (record.id, record.starts_at)) })
        };
        self.run("backlog", call).await
    }

    async fn purge_broadcasts(&self, time: Time, keys_from: Time) -> Result<bool> {
        let (broadcasts, batches) = (self.raw(NAME), self.raw("batches"));
        let unneeded = doc! {
            "ended_at": {"$lt": time.0},
            "$or": [{"idempotency_key": {"$exists": false}}, {"created_at": {"$lt": keys_from.0}}],
        };
        let call = async move {
            let ids = claim::ids(broadcasts.find(unneeded).hint(index("to_purge")).limit(PURGE_STEP)).await?;
            if ids.is_empty() {
                return Ok(false);
            }
            // Batches go first, so that none is left without the broadcast that leads to it.
            match claim::ids(batches.find(doc! {"broadcast": {"$in": &ids}}).limit(PURGE_STEP)).await? {
                theirs if theirs.is_empty() => broadcasts.delete_many(doc! {"_id": {"$in": ids}}).await?,
                theirs => batches.delete_many(doc! {"_id": {"$in": theirs}}).await?,
            };
            Ok(true)
        };
        self.run("purge_broadcasts", call).await
    }
}
