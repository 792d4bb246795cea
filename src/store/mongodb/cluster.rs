use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use mongodb::bson::{DateTime, doc};
use mongodb::options::ReturnDocument;
use serde::Deserialize;

use super::{MongoDb, all};
use crate::domain::{LaneId, Time};
use crate::store::{Cluster, DestinationChange, DestinationRecord, Presence, Result, StoreError};

const FORGET_NODES_AFTER: Duration = Duration::from_hours(1);

#[derive(Deserialize)]
struct Record {
    #[serde(rename = "_id")]
    lane: String,
    rate: Option<f64>,
    #[serde(default)]
    held: bool,
    #[serde(default)]
    released_at: Time,
    #[serde(default)]
    paused_until: Time,
}

#[async_trait]
impl Cluster for MongoDb {
    fn now(&self) -> Time {
        Time(Time::system().0 + self.clock_offset.load(Ordering::Relaxed))
    }

    async fn ping(&self) -> Result<()> {
        let (database, asked) = (self.database.clone(), Time::system());
        let hello = self.run("ping", async move { Ok(database.run_command(doc! {"hello": 1}).await?) }).await?;
        let theirs = hello.get_datetime("localTime").map_err(|error| StoreError::Unreadable(error.to_string()))?;
        // The server read its clock at some moment of the round trip. The offset moves only as far as that proves
        // it wrong, so a slow answer cannot disturb it.
        let (least, most) = (theirs.timestamp_millis() - Time::system().0, theirs.timestamp_millis() - asked.0);
        self.clock_offset.update(Ordering::Relaxed, Ordering::Relaxed, |offset| offset.max(least).min(most));
        Ok(())
    }

    // The server keeps its own files in order.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    async fn destinations(&self) -> Result<Vec<DestinationRecord>> {
        let records = self.collection::<Record>("destinations");
        let found = self.run("destinations", async move { all(records.find(doc! {})).await }).await?;
        let convert = |Record { lane, rate, held, released_at, paused_until }| DestinationRecord {
            lane: LaneId::parse(&lane),
            rate,
            held,
            released_at,
            paused_until,
        };
        Ok(found.into_iter().map(convert).collect())
    }

    async fn change_destination(&self, lane: &LaneId, change: DestinationChange) -> Result<()> {
        let set = match change {
            DestinationChange::Rate(rate) => doc! {"rate": rate},
            DestinationChange::Hold => doc! {"held": true},
            DestinationChange::Release => {
                doc! {"held": false, "released_at": {"$cond": ["$held", self.now().0, "$released_at"]}}
            }
            DestinationChange::PauseUntil(time) => doc! {"paused_until": {"$max": ["$paused_until", time.0]}},
        };
        let (records, filter) = (self.raw("destinations"), doc! {"_id": lane.to_string()});
        let call =
            async move { Ok(records.update_one(filter, vec![doc! {"$set": set}]).upsert(true).await.map(drop)?) };
        self.run("change_destination", call).await
    }

    async fn announce(&self, presence: &Presence) -> Result<()> {
        let forget_at = DateTime::from_millis((presence.until + FORGET_NODES_AFTER).0);
        let record = doc! {
            "until": presence.until.0, "lanes": &presence.lanes, "busy": &presence.busy, "format": presence.format,
            "forget_at": forget_at,
        };
        let (nodes, filter) = (self.raw("nodes"), doc! {"_id": &presence.node});
        self.run("announce", async move { Ok(nodes.replace_one(filter, record).upsert(true).await.map(drop)?) }).await
    }

    async fn peers(&self, node: &str) -> Result<Vec<Presence>> {
        let (nodes, filter) = (self.collection("nodes"), doc! {"_id": {"$ne": node}, "until": {"$gt": self.now().0}});
        self.run("peers", async move { all(nodes.find(filter)).await }).await
    }

    async fn require_reader(&self, format: u32) -> Result<()> {
        let (meta, raised) = (self.raw("meta"), doc! {"$max": {"oldest_reader": format}});
        self.run("require_reader", async move { Ok(meta.update_one(doc! {"_id": "format"}, raised).await.map(drop)?) })
            .await
    }

    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String> {
        let (secrets, filter, update) =
            (self.raw("secrets"), doc! {"_id": name}, doc! {"$setOnInsert": {"value": candidate}});
        let call = async move {
            Ok(secrets.find_one_and_update(filter, update).upsert(true).return_document(ReturnDocument::After).await?)
        };
        let stored = self.run("keep_secret", call).await?.unwrap_or_default();
        stored.get_str("value").map(str::to_owned).map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}
