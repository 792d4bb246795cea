use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use mongodb::bson::doc;
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{Commands, decode_all};
use super::documents::{RECEIPTS, keys_under, receipts_key};
use super::shared_reports::Arrival;
use crate::domain::{BatchId, BatchMark, BroadcastId, DeviceReport, Engagement, Seen, Time};
use crate::store::error::Result;
use crate::store::traits::{Cluster, Receipts};

/// Any projection of a batch's receipts. The counts are by variant, and the rest by place.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReceiptsDocument {
    received: HashMap<String, u64>,
    clicked: HashMap<String, u64>,
    received_at: HashMap<String, Time>,
    clicked_at: HashMap<String, Time>,
    actions: HashMap<String, String>,
}

pub async fn purge_receipts(commands: &Commands, broadcasts: &[&str]) -> Result<usize> {
    let of_each = Vec::from_iter(broadcasts.iter().map(|id| doc! {"_id": keys_under(&format!("{id}/"))}));
    commands.delete(RECEIPTS, doc! {"$or": of_each}).await
}

#[async_trait]
impl Receipts for MongoDb {
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()> {
        self.meter.write("note_report", self.reports.ask(Arrival { app: app.clone(), report, at: self.now() })).await
    }

    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>> {
        let filter = doc! {"_id": keys_under(&format!("{broadcast}/"))};
        let command = doc! {"find": RECEIPTS, "filter": filter, "projection": {"received": 1, "clicked": 1}};
        let mut sums = BTreeMap::<u8, Engagement>::new();
        for batch in decode_all::<ReceiptsDocument>(&self.meter.read("engagement", self.commands.read(command)).await?)?
        {
            for (variant, count) in batch.received {
                sums.entry(variant.parse().unwrap_or(0)).or_default().received += count;
            }
            for (variant, count) in batch.clicked {
                sums.entry(variant.parse().unwrap_or(0)).or_default().clicked += count;
            }
        }
        Ok(sums)
    }

    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>> {
        let command = doc! {"find": RECEIPTS, "filter": {"_id": receipts_key(batch.broadcast, BatchMark::of(batch))}};
        let ReceiptsDocument { received_at, clicked_at, mut actions, .. } =
            decode_all(&self.meter.read("seen_in", self.commands.read(command)).await?)?.pop().unwrap_or_default();
        let seen = |(place, received_at): (String, Time)| {
            let (clicked_at, action) = (clicked_at.get(&place).copied(), actions.remove(&place));
            Some((place.parse().ok()?, Seen { received_at, clicked_at, action }))
        };
        Ok(received_at.into_iter().filter_map(seen).collect())
    }
}
