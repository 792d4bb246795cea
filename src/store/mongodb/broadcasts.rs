//! Reading broadcasts and their batches from MongoDB.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use mongodb::bson::{Document, doc};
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
    Batch, BatchId, Broadcast, BroadcastId, Control, Person, Recipient, ReferenceKey, Relative,
    Time,
};
use crate::store::error::Result;
use crate::store::records::{Backlog, Relatives, Remaining, Summary, Turns, Unreadable, from_json};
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

    async fn turns(&self, app: &str, key: &ReferenceKey, which: Turns) -> Result<Vec<Broadcast>> {
        let read = self.commands.read(history::turns(app, key, which));
        let found: Vec<BroadcastDocument> = decode_all(&self.meter.read("turns", read).await?)?;
        found.iter().map(BroadcastDocument::broadcast).collect()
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

    /// It hops from app to app, so that it reads nothing outside the span.
    async fn backlogs(&self, starts: RangeInclusive<Time>) -> Result<HashMap<Arc<str>, Backlog>> {
        #[derive(Deserialize)]
        struct First {
            #[serde(rename = "_id")]
            id: BroadcastId,
            backlog_of: String,
            starts_at: Time,
        }
        let first = async |filter: Document| {
            let command = doc! {
                "find": BROADCASTS,
                "filter": filter,
                "hint": "backlog",
                "sort": {"backlog_of": 1, "starts_at": 1, "_id": 1},
                "projection": {"backlog_of": 1, "starts_at": 1},
                "limit": 1,
            };
            let found = self
                .meter
                .read("backlogs", self.commands.read(command))
                .await?;
            decode_all::<First>(&found).map(|mut found| found.pop())
        };
        let mut backlogs = HashMap::new();
        let mut app = String::new();
        while let Some(next) = first(doc! {"backlog_of": {"$gt": &app}}).await? {
            app = next.backlog_of;
            let span = doc! {"$gte": starts.start().0, "$lte": starts.end().0};
            let in_span = doc! {"backlog_of": &app, "starts_at": span};
            if let Some(oldest) = first(in_span.clone()).await? {
                let counting = self.commands.count(BROADCASTS, in_span);
                let backlog = Backlog {
                    count: self.meter.read("backlogs", counting).await?,
                    oldest: oldest.id,
                    oldest_start: oldest.starts_at,
                };
                backlogs.insert(app.as_str().into(), backlog);
            }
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
