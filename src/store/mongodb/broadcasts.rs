//! Reading broadcasts and their batches from MongoDB.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use mongodb::bson::doc;
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::decode_all;
use super::documents::{
    BATCHES, BROADCASTS, BatchDocument, BroadcastDocument, batch_key, broadcast_if_readable,
    keys_under,
};
use super::history;
use super::shared_reads::{summaries, unfinished};
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, Person, Recipient, Relative, Time,
};
use crate::store::error::Result;
use crate::store::records::{Backlog, Relatives, Remaining, Summary, Unreadable, from_json};
use crate::store::search::Search;
use crate::store::traits::Broadcasts;

#[async_trait]
impl Broadcasts for MongoDb {
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>> {
        self.meter
            .read("broadcast", async { self.broadcasts_by_id.ask(id).await? })
            .await
    }

    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>> {
        self.meter
            .read("broadcast_by_key", async {
                self.broadcasts_by_key.ask((app.into(), key.into())).await?
            })
            .await
    }

    async fn broadcasts(
        &self,
        app: &str,
        search: Search,
        limit: usize,
    ) -> Result<Vec<Result<Broadcast, Unreadable>>> {
        let read = self.commands.read(history::search(app, &search, limit));
        let found = self.meter.read("broadcasts", read).await?;
        found
            .iter()
            .map(|document| broadcast_if_readable(document))
            .collect()
    }

    async fn broadcasts_naming(
        &self,
        app: &str,
        people: Vec<Person>,
        before: Option<BroadcastId>,
        limit: usize,
    ) -> Result<Vec<BroadcastId>> {
        let read = history::naming(&self.commands, app, &people, before, limit);
        self.meter.read("broadcasts_naming", read).await
    }

    async fn relatives(&self, founder: BroadcastId, which: Relatives) -> Result<Vec<Relative>> {
        let read = history::relatives(&self.commands, founder, which);
        self.meter.read("relatives", read).await
    }

    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>> {
        let command = doc! {
            "find": BROADCASTS,
            "filter": {"_id": id.to_string()},
            "projection": {"recipients": 1},
        };
        let found = self
            .meter
            .read("inline_recipients", self.commands.read(command))
            .await?;
        let json = decode_all::<BroadcastDocument>(&found)?
            .pop()
            .and_then(|broadcast| broadcast.recipients);
        json.as_deref().map_or(Ok(Vec::new()), from_json)
    }

    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<HashMap<BroadcastId, Control>> {
        let found = self
            .meter
            .read("controls", unfinished(&self.commands, &ids))
            .await?;
        Ok(found
            .into_iter()
            .map(|(id, broadcast)| (id, broadcast.control()))
            .collect())
    }

    async fn remaining(&self, id: BroadcastId) -> Result<Remaining> {
        self.meter.read("remaining", self.remaining.ask(id)).await
    }

    async fn backlogs(&self) -> Result<HashMap<Arc<str>, Backlog>> {
        #[derive(Deserialize)]
        struct OfApp {
            #[serde(rename = "_id")]
            app: Arc<str>,
            count: u64,
            oldest: BroadcastId,
            oldest_start: Time,
        }
        let pipeline = vec![
            doc! {"$match": {"backlog_of": {"$gte": ""}}},
            doc! {"$sort": {"backlog_of": 1, "starts_at": 1, "_id": 1}},
            doc! {"$group": {
                "_id": "$backlog_of", "count": {"$sum": 1},
                "oldest": {"$first": "$_id"}, "oldest_start": {"$first": "$starts_at"},
            }},
        ];
        let command = doc! {"aggregate": BROADCASTS, "pipeline": pipeline, "hint": "backlog"};
        let read = self.commands.read(command);
        let found = self.meter.read("backlogs", read).await?;
        let mut backlogs = HashMap::new();
        for of_app in decode_all::<OfApp>(&found)? {
            let backlog = Backlog {
                count: of_app.count,
                oldest: of_app.oldest,
                oldest_start: of_app.oldest_start,
            };
            backlogs.insert(of_app.app, backlog);
        }
        Ok(backlogs)
    }

    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>> {
        let command = doc! {"find": BATCHES, "filter": {"_id": batch_key(id)}};
        let found = self
            .meter
            .read("batch", self.commands.read(command))
            .await?;
        decode_all::<BatchDocument>(&found)?
            .first()
            .map(BatchDocument::batch)
            .transpose()
    }

    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>> {
        // This reads by `_id`, which never changes. A cursor over `due` could meet a batch twice,
        // or miss one, when its due time moves.
        let filter = doc! {"_id": keys_under(&format!("{broadcast}/"))};
        let mut found = self
            .meter
            .read("summaries", summaries(&self.commands, filter))
            .await?;
        found.sort_by(|a, b| (&a.id.lane, a.id.seq).cmp(&(&b.id.lane, b.id.seq)));
        Ok(found)
    }
}
