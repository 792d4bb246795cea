//! Webhooks' queues in MongoDB. Without transactions, a change and its notice cannot be written
//! together. So the change sets `unreported` in its own document, and that mark is cleared only
//! once its notices are stored.

use std::collections::BTreeSet;

use async_trait::async_trait;
use mongodb::bson::{Bson, RawDocumentBuf, doc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{decode_all, encode, if_unique, json_in};
use super::documents::{BROADCASTS, NOTICES, QUEUES, SUBSCRIPTIONS, keys_under};
use crate::domain::{EventType, SubscriptionKey, Time, to_json};
use crate::store::error::Result;
use crate::store::meter::DEADLINE;
use crate::store::notices::{Listeners, Notice, QueueState};
use crate::store::traits::{Cluster, Webhooks};

const MARKS_A_STEP: i64 = 1000;

#[derive(Deserialize)]
pub struct Marked {
    #[serde(rename = "_id")]
    id: Bson,
    pub app: String,
    unreported: Time,
    unreported_item: Option<String>,
}

impl Marked {
    pub fn notice(&self) -> Notice {
        match &self.id {
            Bson::Int64(key) => Notice::of_deactivation(SubscriptionKey(*key), self.unreported),
            id => Notice {
                at: self.unreported,
                source: id.as_str().unwrap_or_default().into(),
                item: self.unreported_item.clone(),
            },
        }
    }
}

fn key(queue: &str, notice: &Notice) -> String {
    format!("{queue}/{:016x}/{}", notice.at.0, notice.source)
}

pub fn notice_document(queue: &str, notice: &Notice) -> RawDocumentBuf {
    let Notice { at, source, item } = notice;
    encode(&doc! {
        "_id": key(queue, notice),
        "queue": queue,
        "at": at.0,
        "source": source,
        "item": item,
    })
}

impl MongoDb {
    fn documents_of(&self, app: &str, event: EventType, notice: &Notice) -> Vec<RawDocumentBuf> {
        self.listeners
            .queues(app, event)
            .iter()
            .map(|queue| notice_document(queue, notice))
            .collect()
    }

    /// Turns some marks into notices. Returns false if there was no mark, or if another node is
    /// gathering them.
    async fn gather(&self, collection: &str, event: EventType) -> Result<bool> {
        let apps = self.listeners.apps(event);
        let commands = &self.commands;
        let now = self.now();
        let marked = |limit: i64| {
            commands.read(doc! {
                "find": collection,
                "filter": {"unreported": {"$gte": 0}, "app": {"$in": &apps}},
                "hint": "unreported",
                "projection": {"app": 1, "unreported": 1, "unreported_item": 1}, "limit": limit,
            })
        };
        if apps.is_empty() || marked(1).await?.is_empty() {
            return Ok(false);
        }
        // Only one node may gather at a time. Otherwise the slower one could store notices again
        // that have been sent meanwhile.
        let lock = format!("gathering_{collection}");
        let until = (now + DEADLINE).0;
        let take = doc! {
            "q": {"_id": &lock, "until": {"$lt": now.0}},
            "u": {"$set": {"until": until}},
            "upsert": true,
        };
        if if_unique(commands.update("meta", take).await)?.is_none() {
            return Ok(false);
        }
        let marks: Vec<Marked> = decode_all(&marked(MARKS_A_STEP).await?)?;
        let notices = marks
            .iter()
            .flat_map(|mark| self.documents_of(&mark.app, event, &mark.notice()))
            .collect();
        commands.insert_each(NOTICES, notices).await?;
        let (ids, times): (Vec<_>, BTreeSet<_>) = marks
            .into_iter()
            .map(|mark| (mark.id, mark.unreported.0))
            .unzip();
        let gathered = doc! {"_id": {"$in": ids}, "unreported": {"$in": Vec::from_iter(times)}};
        let clear = doc! {"$unset": {"unreported": 1, "unreported_item": 1}};
        let statement = doc! {"q": gathered, "u": clear, "multi": true, "hint": "_id_"};
        commands.update(collection, statement).await?;
        let own_lock = doc! {"_id": lock, "until": until};
        commands.delete("meta", own_lock).await?;
        Ok(true)
    }
}

#[async_trait]
impl Webhooks for MongoDb {
    fn listeners(&self) -> &Listeners {
        &self.listeners
    }

    async fn add_notice(&self, app: &str, event: EventType, notice: Notice) -> Result<()> {
        let insert = self
            .commands
            .insert_each(NOTICES, self.documents_of(app, event, &notice));
        self.meter.write("add_notice", insert).await.map(drop)
    }

    async fn gather_notices(&self) -> Result<bool> {
        let gather = |collection, event| {
            self.meter
                .write("gather_notices", self.gather(collection, event))
        };
        let had_subscriptions = gather(SUBSCRIPTIONS, EventType::SubscriptionDeactivated).await?;
        let had_broadcasts = gather(BROADCASTS, EventType::BroadcastEnded).await?;
        Ok(had_broadcasts || had_subscriptions)
    }

    async fn waiting_queues(&self) -> Result<Vec<String>> {
        let read = self.commands.distinct(NOTICES, "queue", doc! {});
        self.meter.read("waiting_queues", read).await
    }

    async fn notices(&self, queue: &str, limit: usize) -> Result<Vec<Notice>> {
        let filter = doc! {"_id": keys_under(&format!("{queue}/"))};
        let command =
            doc! {"find": NOTICES, "filter": filter, "sort": {"_id": 1}, "limit": limit as i64};
        let read = self.commands.read(command);
        let found = self.meter.read("notices", read).await?;
        decode_all(&found)
    }

    async fn count_notices(&self, queue: &str) -> Result<u64> {
        let count = self.commands.count(NOTICES, doc! {"queue": queue});
        self.meter.read("count_notices", count).await
    }

    async fn remove_notices(&self, queue: &str, notices: &[Notice]) -> Result<()> {
        let filter =
            doc! {"_id": {"$in": Vec::from_iter(notices.iter().map(|notice| key(queue, notice)))}};
        self.meter
            .write("remove_notices", self.commands.delete(NOTICES, filter))
            .await
            .map(drop)
    }

    async fn queue_state(&self, queue: &str) -> Result<QueueState> {
        let command = doc! {"find": QUEUES, "filter": {"_id": queue}};
        let read = self.commands.read(command);
        let found = self.meter.read("queue_state", read).await?;
        match found.first() {
            Some(stored) => json_in(stored, "state"),
            None => Ok(QueueState::default()),
        }
    }

    async fn change_queue(&self, queue: &str, state: &QueueState) -> Result<bool> {
        let before = doc! {"_id": queue, "revision": state.revision - 1};
        let after = doc! {"revision": state.revision, "state": to_json(state)};
        let statement = doc! {"q": before, "u": after, "upsert": true};
        let change = async { if_unique(self.commands.update(QUEUES, statement).await) };
        Ok(self.meter.write("change_queue", change).await?.is_some())
    }
}
