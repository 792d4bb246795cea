//! Writes many devices' reports at once. A batch's receipts are one document, which has their
//! counts too, so a report and its count are one atomic change, on the condition that the place has
//! no such report yet.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use mongodb::bson::{Document, doc};

use super::commands::{Commands, ids_of};
use super::documents::{BROADCASTS, RECEIPTS, any_of, receipts_key};
use crate::domain::{BroadcastId, DeviceReport, Engagement, Time};
use crate::store::error::Result;
use crate::store::meter::Meter;

pub struct Arrival {
    pub app: Arc<str>,
    pub report: DeviceReport,
    pub at: Time,
}

impl Arrival {
    fn key(&self) -> String {
        receipts_key(self.report.receipt.broadcast, self.report.receipt.batch)
    }

    /// `event` is `received` or `clicked`.
    fn statement(&self, event: &str, action: Option<&String>) -> Document {
        let place = self.report.receipt.place;
        let variant = self.report.receipt.variant;
        let time = format!("{event}_at.{place}");
        let count = format!("{event}.{variant}");
        let mut set = doc! {&time: self.at.0};
        if let Some(action) = action {
            set.insert(format!("actions.{place}"), action);
        }
        let mut counts = doc! {count: 1};
        if event == "clicked" {
            counts.insert("uncounted", 1_i64);
        }
        doc! {
            "q": {"_id": self.key(), time: {"$exists": false}},
            "u": {"$set": set, "$inc": counts},
        }
    }
}

pub async fn note_reports(
    commands: Commands,
    meter: Arc<Meter>,
    mut arrivals: Vec<Arrival>,
) -> Result<Vec<()>> {
    let answers = vec![(); arrivals.len()];
    let broadcast = |arrival: &Arrival| arrival.report.receipt.broadcast;
    let filter = doc! {"_id": any_of(BTreeSet::from_iter(arrivals.iter().map(broadcast)))};
    let found = commands
        .read(doc! {"find": BROADCASTS, "filter": filter, "projection": {"_id": 1}})
        .await?;
    let unpurged: HashSet<_> = ids_of(&found)
        .into_iter()
        .filter_map(BroadcastId::parse)
        .collect();
    arrivals.retain(|arrival| unpurged.contains(&broadcast(arrival)));
    arrivals.sort_by(|a, b| a.app.cmp(&b.app));
    for of_app in Vec::from_iter(arrivals.chunk_by(|a, b| a.app == b.app)) {
        let keys = BTreeSet::from_iter(of_app.iter().map(Arrival::key));
        let mut statements = Vec::new();
        for key in &keys {
            statements.push(doc! {
                "q": {"_id": key},
                "u": {"$setOnInsert": {"received": {}}},
                "upsert": true,
            });
        }
        let mut clicks = Vec::new();
        for arrival in of_app {
            statements.push(arrival.statement("received", None));
            if arrival.report.is_click {
                clicks.push(arrival.statement("clicked", arrival.report.action.as_ref()));
            }
        }
        let matched = commands
            .update_all(RECEIPTS, statements.into_iter())
            .await?;
        // Each upsert counts as a match too.
        let received = matched.saturating_sub(keys.len());
        let clicked = if clicks.is_empty() {
            0
        } else {
            commands.update_all(RECEIPTS, clicks.into_iter()).await?
        };
        meter.count_engagement(
            &of_app[0].app,
            Engagement {
                received: received as u64,
                clicked: clicked as u64,
            },
        );
    }
    Ok(answers)
}
