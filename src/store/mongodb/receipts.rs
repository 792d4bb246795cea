//! Devices' reports of receipts and clicks, and their counts, in MongoDB.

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

/// A batch's receipts, or any projection of them. `received` and `clicked` are keyed by variant,
/// and the other maps by the recipient's place in the batch.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReceiptsDocument {
    received: HashMap<String, u64>,
    clicked: HashMap<String, u64>,
    received_at: HashMap<String, Time>,
    clicked_at: HashMap<String, Time>,
    actions: HashMap<String, String>,
}

impl ReceiptsDocument {
    pub fn counts(&self) -> impl Iterator<Item = (u8, Engagement)> {
        // A variant may have clicks but no receipts, so the keys of both maps are needed.
        let variants = self.received.keys().chain(
            self.clicked
                .keys()
                .filter(|key| !self.received.contains_key(*key)),
        );
        variants.filter_map(|variant| {
            let [received, clicked] = [&self.received, &self.clicked]
                .map(|counts| counts.get(variant).copied().unwrap_or(0));
            Some((variant.parse().ok()?, Engagement { received, clicked }))
        })
    }

    pub fn seen(&self) -> impl Iterator<Item = (u16, Seen)> {
        self.received_at.iter().filter_map(|(place, &received_at)| {
            let clicked_at = self.clicked_at.get(place).copied();
            let action = self.actions.get(place).cloned();
            Some((
                place.parse().ok()?,
                Seen {
                    received_at,
                    clicked_at,
                    action,
                },
            ))
        })
    }
}

pub async fn purge_receipts(commands: &Commands, broadcasts: &[&str]) -> Result<usize> {
    let of_each = Vec::from_iter(
        broadcasts
            .iter()
            .map(|id| doc! {"_id": keys_under(&format!("{id}/"))}),
    );
    commands.delete(RECEIPTS, doc! {"$or": of_each}).await
}

#[async_trait]
impl Receipts for MongoDb {
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()> {
        self.meter
            .write(
                "note_report",
                self.reports.ask(Arrival {
                    app: app.clone(),
                    report,
                    at: self.now(),
                }),
            )
            .await
    }

    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>> {
        let filter = doc! {"_id": keys_under(&format!("{broadcast}/"))};
        let command =
            doc! {"find": RECEIPTS, "filter": filter, "projection": {"received": 1, "clicked": 1}};
        let mut sums = BTreeMap::<u8, Engagement>::new();
        for batch in decode_all::<ReceiptsDocument>(
            &self
                .meter
                .read("engagement", self.commands.read(command))
                .await?,
        )? {
            for (variant, counts) in batch.counts() {
                let sum = sums.entry(variant).or_default();
                *sum = [*sum, counts].into_iter().sum();
            }
        }
        Ok(sums)
    }

    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>> {
        let id = receipts_key(batch.broadcast, BatchMark::of(batch));
        let command = doc! {"find": RECEIPTS, "filter": {"_id": id}};
        let found = decode_all(
            &self
                .meter
                .read("seen_in", self.commands.read(command))
                .await?,
        )?;
        Ok(found
            .iter()
            .flat_map(ReceiptsDocument::seen)
            .map(|(place, seen)| (place.into(), seen))
            .collect())
    }
}
