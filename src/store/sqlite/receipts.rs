//! Devices' reports of receipts and clicks, and their counts, in SQLite.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{Connection, Row, params};

use super::database::Sqlite;
use super::rows::{execute, rows};
use super::steps::Deletion;
use super::worker::Durability::Synced;
use crate::domain::{
    BatchId, BatchMark, BroadcastId, DeviceReport, Engagement, Receipt, Seen, Time,
};
use crate::store::error::Result;
use crate::store::traits::{Cluster, Receipts};

/// Stores a report, and returns what it added to the counts.
fn note(
    connection: &Connection,
    DeviceReport {
        receipt,
        is_click,
        action,
    }: DeviceReport,
    now: Time,
) -> Result<Engagement> {
    let Receipt {
        batch: BatchMark(batch),
        place,
        variant,
        ..
    } = receipt;
    let id = receipt.broadcast.to_string();
    let receive = "INSERT INTO receipts SELECT ?1, ?2, ?3, ?4, NULL, NULL FROM broadcasts
                   WHERE id = ?1 ON CONFLICT DO NOTHING";
    let click = "UPDATE receipts SET clicked_at = ?4, action = ?5
                 WHERE broadcast = ?1 AND batch = ?2 AND place = ?3 AND clicked_at IS NULL";
    let received = execute(connection, receive, params![id, batch, place, now.0])?;
    let clicked = is_click && execute(connection, click, params![id, batch, place, now.0, action])?;
    let added = Engagement {
        received: received.into(),
        clicked: clicked.into(),
    };
    if received || clicked {
        add_counts(connection, &id, variant, added)?;
    }
    Ok(added)
}

pub fn add_counts(
    connection: &Connection,
    broadcast: &str,
    variant: u8,
    added: Engagement,
) -> Result<bool> {
    let sql = "INSERT INTO engagement VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET received = received + ?3, clicked = clicked + ?4";
    execute(
        connection,
        sql,
        params![
            broadcast,
            variant,
            added.received as i64,
            added.clicked as i64
        ],
    )
}

/// Reads the second and third columns.
pub fn counts(row: &Row) -> Result<Engagement> {
    Ok(Engagement {
        received: row.get::<_, i64>(1)? as u64,
        clicked: row.get::<_, i64>(2)? as u64,
    })
}

/// Reads the second to fourth columns.
pub fn seen(row: &Row) -> Result<Seen> {
    Ok(Seen {
        received_at: Time(row.get(1)?),
        clicked_at: row.get::<_, Option<i64>>(2)?.map(Time),
        action: row.get(3)?,
    })
}

/// Deletes some receipts of the broadcasts in `ids`, a JSON array. Returns false if none was left.
pub fn purge_receipts(connection: &Connection, ids: &str, limit: i64) -> Result<bool> {
    execute(
        connection,
        "DELETE FROM engagement WHERE broadcast IN (SELECT value FROM json_each(?1))",
        [ids],
    )?;
    let deletion = Deletion {
        table: "receipts",
        key: "broadcast, batch, place",
        condition: "broadcast IN (SELECT value FROM json_each(?1))",
    };
    deletion.step(connection, ids, limit)
}

#[async_trait]
impl Receipts for Sqlite {
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()> {
        let now = self.now();
        let added = self
            .write("note_report", Synced, move |connection| {
                note(connection, report, now)
            })
            .await?;
        self.meter.count_engagement(app, added);
        Ok(())
    }

    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>> {
        let sql = "SELECT variant, received, clicked FROM engagement WHERE broadcast = ?1";
        let read = move |connection: &Connection| {
            rows(connection, sql, [broadcast.to_string()], |row| {
                Ok((row.get(0)?, counts(row)?))
            })
        };
        Ok(self
            .read_short("engagement", read)
            .await?
            .into_iter()
            .collect())
    }

    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>> {
        let sql = "SELECT place, received_at, clicked_at, action FROM receipts
                   WHERE broadcast = ?1 AND batch = ?2";
        let params = (batch.broadcast.to_string(), BatchMark::of(batch).0);
        let placed = |row: &Row| Ok((usize::from(row.get::<_, u16>(0)?), seen(row)?));
        Ok(self
            .read("seen_in", move |connection| {
                rows(connection, sql, params, placed)
            })
            .await?
            .into_iter()
            .collect())
    }
}
