//! Devices' reports of receipts and clicks, and their counts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;

use super::connection::Connection;
use super::figures::add_uncounted;
use super::requests::Arrival;
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{BatchId, BatchMark, BroadcastId, DeviceReport, Engagement, Seen, Time};
use crate::store::error::Result;
use crate::store::traits::{Cluster, Receipts};

pub const INSERT_RECEIPTS: &str =
    "INSERT INTO receipts (broadcast, batch, place, received_at, clicked_at, action)
     VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";

/// Stores reports, and returns what each added to the counts.
pub fn note_all(connection: &dyn Connection, arrivals: &[Arrival]) -> Result<Vec<Engagement>> {
    let ids: Vec<_> = arrivals
        .iter()
        .map(|(report, _)| values![report.receipt.broadcast])
        .collect();
    let sql = "SELECT 1 FROM broadcasts WHERE id = ?1";
    let unpurged = connection.rows_of_each(sql, &ids, |_| Ok(()))?;
    let mut positions: Vec<_> = unpurged.into_iter().map(|(at, ())| at).collect();
    // In this order, two nodes lock the receipts alike and cannot wait for each other.
    positions.sort_by_key(|at| {
        let receipt = &arrivals[*at].0.receipt;
        (receipt.broadcast, receipt.batch, receipt.place, *at)
    });
    let mut added = vec![Engagement::default(); arrivals.len()];

    let mut receipts = Vec::new();
    for (DeviceReport { receipt, .. }, now) in positions.iter().map(|at| &arrivals[*at]) {
        let BatchMark(batch) = receipt.batch;
        let place = receipt.place;
        receipts.push(values![
            receipt.broadcast,
            batch,
            place,
            *now,
            None::<Time>,
            None::<&str>
        ]);
    }
    let are_new = connection.try_each(INSERT_RECEIPTS, &receipts)?;
    for (position, is_new) in positions.iter().zip(are_new) {
        added[*position].received = is_new.into();
    }

    positions.retain(|at| arrivals[*at].0.is_click);
    let mut clicks = Vec::new();
    for (report, now) in positions.iter().map(|at| &arrivals[*at]) {
        let receipt = &report.receipt;
        let action = report.action.as_ref();
        clicks.push(values![
            receipt.broadcast,
            receipt.batch.0,
            receipt.place,
            *now,
            action
        ]);
    }
    let sql = "UPDATE receipts SET clicked_at = ?4, action = ?5
               WHERE broadcast = ?1 AND batch = ?2 AND place = ?3 AND clicked_at IS NULL";
    for (position, is_new) in positions.iter().zip(connection.try_each(sql, &clicks)?) {
        added[*position].clicked = is_new.into();
    }

    let counts = arrivals.iter().zip(&added).map(|((report, _), added)| {
        let receipt = &report.receipt;
        (receipt.broadcast, receipt.variant, *added)
    });
    add_counts(connection, counts)?;
    let new_clicks = positions.iter().filter(|at| added[**at].clicked > 0);
    let receipts = new_clicks.map(|at| &arrivals[*at].0.receipt);
    add_uncounted(
        connection,
        receipts.map(|receipt| (receipt.broadcast, receipt.batch, 1)),
    )?;
    Ok(added)
}

/// Adds to the counts of broadcasts' variants.
pub fn add_counts(
    connection: &dyn Connection,
    counts: impl IntoIterator<Item = (BroadcastId, u8, Engagement)>,
) -> Result<()> {
    let mut sums = BTreeMap::<_, Engagement>::new();
    for (broadcast, variant, added) in counts {
        if added != Engagement::default() {
            let sum = sums.entry((broadcast, variant)).or_default();
            sum.received += added.received;
            sum.clicked += added.clicked;
        }
    }
    let rows: Vec<_> = sums
        .into_iter()
        .map(|((broadcast, variant), sum)| values![broadcast, variant, sum.received, sum.clicked])
        .collect();
    let sql = "INSERT INTO engagement (broadcast, variant, received, clicked)
               VALUES (?1, ?2, ?3, ?4) ON CONFLICT (broadcast, variant) DO UPDATE
               SET received = engagement.received + excluded.received,
                   clicked = engagement.clicked + excluded.clicked";
    connection.execute_each(sql, &rows)
}

/// Reads the second and third columns.
pub fn counts(row: &dyn Row) -> Result<Engagement> {
    Ok(Engagement {
        received: row.get(1)?,
        clicked: row.get(2)?,
    })
}

/// Reads the second to fourth columns.
pub fn seen(row: &dyn Row) -> Result<Seen> {
    Ok(Seen {
        received_at: row.get(1)?,
        clicked_at: row.get(2)?,
        action: row.get(3)?,
    })
}

#[async_trait]
impl Receipts for SqlStore {
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()> {
        let noting = self.reports.ask((report, self.now()));
        let added = self.meter.write("note_report", noting).await?;
        self.meter.count_engagement(app, added);
        Ok(())
    }

    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>> {
        let sql = "SELECT variant, received, clicked FROM engagement WHERE broadcast = ?1";
        let read = |row: &dyn Row| Ok((row.get(0)?, counts(row)?));
        let found = self.find("engagement", sql, values![broadcast], read);
        Ok(found.await?.into_iter().collect())
    }

    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>> {
        let sql = "SELECT place, received_at, clicked_at, action FROM receipts
                   WHERE broadcast = ?1 AND batch = ?2";
        let values = values![batch.broadcast, BatchMark::of(batch).0];
        let read = |row: &dyn Row| Ok((usize::from(row.get::<u16>(0)?), seen(row)?));
        let found = self.read("seen_in", move |connection| {
            connection.rows(sql, &values, read)
        });
        Ok(found.await?.into_iter().collect())
    }
}
