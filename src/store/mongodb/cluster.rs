//! What nodes share through MongoDB: the clock, their presence, destinations and secrets.

use async_trait::async_trait;
use mongodb::bson::{DateTime, doc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{decode, decode_all};
use super::documents::{BATCHES, BROADCASTS, DESTINATIONS, SECRETS};
use crate::domain::{EventType, LaneId, Time};
use crate::store::damage::DamageLog;
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{
    DestinationChange, DestinationRecord, DueWork, FORGET_NODES_AFTER, Presence, Risk,
};
use crate::store::traits::Cluster;
use crate::store::traits::Webhooks;

#[derive(Deserialize)]
pub struct DestinationDocument {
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

impl From<DestinationDocument> for DestinationRecord {
    fn from(document: DestinationDocument) -> Self {
        Self {
            lane: LaneId::parse(&document.lane),
            rate: document.rate,
            held: document.held,
            released_at: document.released_at,
            paused_until: document.paused_until,
        }
    }
}

#[async_trait]
impl Cluster for MongoDb {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn ping(&self) -> Result<()> {
        let asked = Time::system();
        let hello = self
            .meter
            .read("ping", self.commands.run(&doc! {"hello": 1}))
            .await?;
        let theirs = hello
            .get_datetime("localTime")
            .map_err(|error| StoreError::Unreadable(error.to_string()))?;
        self.clock.learn(Time(theirs.timestamp_millis()), asked);
        Ok(())
    }

    // Every write waits for a majority, whatever the server's own settings are.
    async fn risks(&self) -> Result<Vec<Risk>> {
        Ok(Vec::new())
    }

    async fn wake_lane(&self, lane: &LaneId) -> Result<()> {
        let now = self.now().0;
        let waiting = doc! {"lane": lane.to_string(), "due": {"$gt": now}, "leased": false, "epoch": {"$gt": 0}};
        let wake = doc! {"q": waiting, "u": {"$set": {"due": now}}, "multi": true};
        let write = self.commands.update(BATCHES, wake);
        self.meter.write("wake_lane", write).await.map(drop)
    }

    // The server keeps its own files in order.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    async fn check_writes(&self) -> Result<()> {
        let probe = doc! {"q": {"_id": "write_check"}, "u": {"$inc": {"count": 1}}, "upsert": true};
        self.meter
            .check_writes(async { self.commands.update("meta", probe).await.map(drop) })
            .await
    }

    async fn due_work(&self) -> Result<DueWork> {
        let commands = &self.commands;
        let due = doc! {"$lte": self.now().0};
        let lanes = commands.distinct(BATCHES, "lane", doc! {"lane": {"$gt": ""}, "due": &due});
        let review = doc! {
            "find": BROADCASTS,
            "filter": {"attend_at": due},
            "hint": "to_attend",
            "projection": {"_id": 1},
            "limit": 1,
        };
        let reads = async {
            tokio::try_join!(
                lanes,
                commands.read(review),
                commands.read(doc! {"find": DESTINATIONS})
            )
        };
        let (lanes, reviews, destinations) = self.meter.read("news", reads).await?;
        Ok(DueWork {
            due_lanes: lanes.iter().map(|name| LaneId::parse(name)).collect(),
            has_due_reviews: !reviews.is_empty(),
            destinations: decode_all::<DestinationDocument>(&destinations)?
                .into_iter()
                .map(Into::into)
                .collect(),
        })
    }

    async fn change_destination(
        &self,
        lane: &LaneId,
        change: DestinationChange,
        notice: Option<Notice>,
    ) -> Result<DestinationRecord> {
        // Without transactions, the notice goes first. If the change then fails, its caller is told
        // so, and repeats it.
        if let Some(notice) = notice {
            self.add_notice(&lane.app, EventType::DestinationChanged, notice)
                .await?;
        }
        let set = match change {
            DestinationChange::Rate(rate) => doc! {"rate": rate},
            DestinationChange::Hold => doc! {"held": true},
            DestinationChange::Release => {
                let released_at = doc! {"$cond": ["$held", self.now().0, "$released_at"]};
                doc! {"held": false, "released_at": released_at}
            }
            DestinationChange::PauseUntil(time) => {
                doc! {"paused_until": {"$max": ["$paused_until", time.0]}}
            }
        };
        let command = doc! {
            "findAndModify": DESTINATIONS,
            "query": {"_id": lane.to_string()},
            "update": [{"$set": set}],
            "upsert": true,
        };
        let changed = self
            .meter
            .write("change_destination", self.commands.modify(command))
            .await?;
        let changed = changed.ok_or(StoreError::Contended)?;
        let document: DestinationDocument = decode(&changed)?;
        Ok(document.into())
    }

    async fn announce(
        &self,
        Presence { node, until, busy }: &Presence,
        lanes: &[String],
    ) -> Result<()> {
        let forget_at = DateTime::from_millis((*until + FORGET_NODES_AFTER).0);
        let mut set = doc! {"until": until.0, "busy": busy, "forget_at": forget_at};
        let write = async {
            let renew = doc! {"q": {"_id": node}, "u": {"$set": &set}};
            let renewed = self.commands.update("nodes", renew).await?;
            if renewed == 0 {
                set.insert("lanes", lanes);
                self.commands
                    .update("nodes", doc! {"q": {"_id": node}, "u": set, "upsert": true})
                    .await?;
            }
            Ok(())
        };
        self.meter.write("announce", write).await
    }

    async fn peers(&self, node: &str) -> Result<Vec<Presence>> {
        let filter = doc! {"_id": {"$ne": node}, "until": {"$gt": self.now().0}};
        let command = doc! {"find": "nodes", "filter": filter, "projection": {"lanes": 0}};
        let read = self.commands.read(command);
        let found = self.meter.read("peers", read).await?;
        decode_all(&found)
    }

    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>> {
        let command = doc! {
            "find": "nodes",
            "filter": {"lanes": lane.to_string()},
            "projection": {"lanes": 0},
        };
        let read = self.commands.read(command);
        let found = self.meter.read("served_until", read).await?;
        let nodes: Vec<Presence> = decode_all(&found)?;
        Ok(nodes.iter().map(|node| node.until).max())
    }

    fn damage(&self) -> &DamageLog {
        &self.meter.damage
    }

    async fn has_secret(&self, name: &str) -> Result<bool> {
        let command = doc! {"find": SECRETS, "filter": {"_id": name}};
        let read = self.commands.read(command);
        let found = self.meter.read("has_secret", read).await?;
        Ok(!found.is_empty())
    }

    async fn forget_secret(&self, name: &str) -> Result<()> {
        let delete = self.commands.delete(SECRETS, doc! {"_id": name});
        self.meter.write("forget_secret", delete).await?;
        Ok(())
    }

    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String> {
        let update = doc! {"$setOnInsert": {"value": candidate}};
        let command = doc! {
            "findAndModify": SECRETS,
            "query": {"_id": name},
            "update": update,
            "upsert": true,
        };
        let stored = self
            .meter
            .write("keep_secret", self.commands.modify(command))
            .await?
            .unwrap_or_default();
        stored
            .get_str("value")
            .map(str::to_owned)
            .map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}
