//! Copying a whole store out of MongoDB, or into it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use mongodb::bson::{Bson, DateTime, Document, RawDocumentBuf, doc, serialize_to_document};
use tokio::sync::mpsc::Sender;

use super::client::MongoDb;
use super::commands::{Commands, encode};
use super::documents::{
    BATCHES, BROADCASTS, CAPS, DESTINATIONS, FIGURES, NOTICES, RECEIPTS, VARIABLES, binary,
    key_in_app, person_prefix, receipts_key,
};
use super::dump::{COLLECTIONS, dump};
use super::figures::counts_document;
use super::webhooks::notice_document;
use crate::domain::{BatchMark, BroadcastId, Counts, Engagement, Person, Seen};
use crate::store::error::Result;
use crate::store::migration::{COPYING, FORMAT};
use crate::store::pages::{BatchRow, BroadcastRow, CapRow, Page, Rows, VariablesRow};
use crate::store::records::DestinationRecord;
use crate::store::traits::Copying;

/// Leaves out the members that are null, because sparse indexes and `$exists` treat null as a
/// value.
fn without_nulls(row: &impl serde::Serialize) -> Document {
    serialize_to_document(row)
        .expect("it is plain data")
        .into_iter()
        .filter(|(_, value)| *value != Bson::Null)
        .collect()
}

fn broadcast((row, people): (BroadcastRow, Option<Vec<Person>>)) -> RawDocumentBuf {
    let mut document = without_nulls(&row);
    if row.ended_at.is_none() && !row.cancelled {
        document.insert("backlog_of", &row.app);
    }
    if let Some(people) = people {
        document.insert(
            "named",
            Vec::from_iter(people.iter().map(|person| key_in_app(&row.app, &person.0))),
        );
    }
    encode(&document)
}

fn batch(row: BatchRow) -> RawDocumentBuf {
    let mut document = without_nulls(&row);
    document.insert("_id", format!("{}/{}/{}", row.broadcast, row.lane, row.seq));
    encode(&document)
}

/// Returns the variables' documents, and a marker for each of their broadcasts. The markers are due
/// at once, so the purge checks whether the variables are still needed.
fn variables(rows: Vec<VariablesRow>) -> Vec<RawDocumentBuf> {
    let markers = BTreeSet::from_iter(rows.iter().map(|row| &row.broadcast))
        .into_iter()
        .map(|id| doc! {"_id": id, "check_at": 0_i64});
    let of_users = rows.iter().map(|row| {
        doc! {
            "_id": format!("{}/{}", row.broadcast, row.user),
            "user": key_in_app(&row.app, &row.user),
            "variables": &row.variables,
        }
    });
    markers
        .chain(of_users)
        .map(|document| encode(&document))
        .collect()
}

fn cap(row: CapRow) -> RawDocumentBuf {
    let id = person_prefix(&row.app, &row.person) + &row.category;
    let forget_at = DateTime::from_millis(row.forget_at.0);
    encode(&doc! {"_id": id, "counted": binary(row.counted), "forget_at": forget_at})
}

fn destination(record: DestinationRecord) -> RawDocumentBuf {
    encode(&doc! {
        "_id": record.lane.to_string(),
        "rate": record.rate,
        "held": record.held,
        "released_at": record.released_at.0,
        "paused_until": record.paused_until.0,
    })
}

fn set_receipts(of_batch: &[(BroadcastId, BatchMark, u16, Seen)]) -> Document {
    let mut set = Document::new();
    for (_, _, place, seen) in of_batch {
        set.insert(format!("received_at.{place}"), seen.received_at.0);
        if let Some(clicked_at) = seen.clicked_at {
            set.insert(format!("clicked_at.{place}"), clicked_at.0);
        }
        if let Some(action) = &seen.action {
            set.insert(format!("actions.{place}"), action);
        }
    }
    let id = receipts_key(of_batch[0].0, of_batch[0].1);
    doc! {"q": {"_id": id}, "u": {"$set": set}, "upsert": true}
}

/// Counts are summed over a broadcast's documents, so any one may hold them.
fn add_counts(
    (broadcast, variant, Engagement { received, clicked }): (BroadcastId, u8, Engagement),
) -> Document {
    let counts = doc! {
        format!("received.{variant}"): received as i64,
        format!("clicked.{variant}"): clicked as i64,
    };
    let id = receipts_key(broadcast, BatchMark(0));
    doc! {"q": {"_id": id}, "u": {"$inc": counts}, "upsert": true}
}

fn figure(((app, place), counts): ((String, String), Counts)) -> RawDocumentBuf {
    let mut document = doc! {"_id": key_in_app(&app, &place)};
    document.extend(counts_document(&counts));
    encode(&document)
}

fn set_uncounted((broadcast, batch, clicks): (BroadcastId, BatchMark, u64)) -> Document {
    let id = receipts_key(broadcast, batch);
    doc! {"q": {"_id": id}, "u": {"$set": {"uncounted": clicks as i64}}, "upsert": true}
}

async fn update_receipts(commands: &Commands, statements: Vec<Document>) -> Result<()> {
    if !statements.is_empty() {
        commands
            .update_all(RECEIPTS, statements.into_iter())
            .await?;
    }
    Ok(())
}

#[async_trait]
impl Copying for MongoDb {
    async fn count_rows(&self) -> Result<u64> {
        let counts = COLLECTIONS.map(|collection| {
            self.commands
                .count(collection, doc! {"_id": {"$exists": true}})
        });
        Ok(futures::future::try_join_all(counts)
            .await?
            .into_iter()
            .sum())
    }

    async fn dump(&self, pages: Sender<(usize, Page)>) -> Result<()> {
        self.finish_broken_joins().await?;
        dump(&self.commands, pages).await
    }

    async fn restore(&self, rows: Rows) -> Result<()> {
        let (collection, documents) = match rows {
            Rows::Broadcasts(all) => (BROADCASTS, all.into_iter().map(broadcast).collect()),
            Rows::Batches(all) => (BATCHES, all.into_iter().map(batch).collect()),
            Rows::Variables(all) => (VARIABLES, variables(all)),
            Rows::Caps(all) => (CAPS, all.into_iter().map(cap).collect()),
            Rows::Notices(all) => (
                NOTICES,
                all.iter()
                    .map(|(queue, notice)| notice_document(queue, notice))
                    .collect(),
            ),
            Rows::Destinations(all) => (DESTINATIONS, all.into_iter().map(destination).collect()),
            Rows::Figures(all) => (FIGURES, all.0.into_iter().map(figure).collect()),
            Rows::UncountedClicks(all) => {
                let statements = all.into_iter().map(set_uncounted).collect();
                return update_receipts(&self.commands, statements).await;
            }
            Rows::Receipts(all) => {
                let statements = all
                    .chunk_by(|a, b| (a.0, a.1) == (b.0, b.1))
                    .map(set_receipts)
                    .collect();
                return update_receipts(&self.commands, statements).await;
            }
            Rows::Engagement(all) => {
                return update_receipts(&self.commands, all.into_iter().map(add_counts).collect())
                    .await;
            }
        };
        self.commands
            .insert_each(collection, documents)
            .await
            .map(drop)
    }

    async fn mark_as_partial(&self, is_partial: bool) -> Result<()> {
        let format = if is_partial { COPYING } else { FORMAT };
        let mark = doc! {"q": {"_id": "format"}, "u": {"$set": {"oldest_reader": format}}};
        self.commands.update("meta", mark).await?;
        Ok(())
    }
}
