//! The daily figures. A broadcast's totals are added in the transaction that ends it. Its clicks
//! wait in a table of their own, since they may come before the day of its end is known.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;

use super::broadcasts::summaries;
use super::connection::Connection;
use super::database::Durability::Repeatable;
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{Additions, BatchMark, BroadcastId, Counts, Ended, Time};
use crate::store::error::{Result, StoreError};
use crate::store::records::Summary;
use crate::store::traits::Figures;

const ROWS_A_STEP: usize = 1000;

const OF_ENDED: &str = "
    SELECT broadcast, batch, clicks, app, category, ended_at
    FROM uncounted_clicks CROSS JOIN broadcasts
    WHERE id = broadcast AND ended_at IS NOT NULL ORDER BY broadcast, batch LIMIT ?1";

struct Uncounted {
    broadcast: BroadcastId,
    batch: i64,
    clicks: u64,
    app: String,
    category: Option<String>,
    ended_at: Time,
}

fn uncounted(row: &dyn Row) -> Result<Uncounted> {
    Ok(Uncounted {
        broadcast: row.get(0)?,
        batch: row.get(1)?,
        clicks: row.get(2)?,
        app: row.get(3)?,
        category: row.get(4)?,
        ended_at: row.get(5)?,
    })
}

/// Reads the first five columns.
pub fn figure(row: &dyn Row) -> Result<(String, Counts)> {
    let counts = Counts {
        success: row.get(1)?,
        failed: row.get(2)?,
        cancelled: row.get(3)?,
        clicked: row.get(4)?,
    };
    Ok((row.get(0)?, counts))
}

pub fn add_figures(connection: &dyn Connection, additions: &Additions) -> Result<()> {
    let mut rows = Vec::new();
    for ((app, place), counts) in &additions.0 {
        let Counts {
            success,
            failed,
            cancelled,
            clicked,
        } = *counts;
        rows.push(values![app, place, success, failed, cancelled, clicked]);
    }
    let sql = "INSERT INTO figures (app, place, success, failed, cancelled, clicked)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (app, place) DO UPDATE
               SET success = figures.success + excluded.success,
                   failed = figures.failed + excluded.failed,
                   cancelled = figures.cancelled + excluded.cancelled,
                   clicked = figures.clicked + excluded.clicked";
    connection.execute_each(sql, &rows)
}

pub fn add_uncounted(
    connection: &dyn Connection,
    clicks: impl IntoIterator<Item = (BroadcastId, BatchMark, u64)>,
) -> Result<()> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (broadcast, BatchMark(batch), count) in clicks {
        *sums.entry((broadcast, batch)).or_default() += count;
    }
    let rows: Vec<_> = sums
        .into_iter()
        .map(|((broadcast, batch), clicks)| values![broadcast, batch, clicks])
        .collect();
    let sql = "INSERT INTO uncounted_clicks (broadcast, batch, clicks) VALUES (?1, ?2, ?3)
               ON CONFLICT (broadcast, batch)
               DO UPDATE SET clicks = uncounted_clicks.clicks + excluded.clicks";
    connection.execute_each(sql, &rows)
}

fn gather(connection: &dyn Connection) -> Result<bool> {
    connection.lock("figures")?;
    let found = connection.rows(OF_ENDED, &values![ROWS_A_STEP], uncounted)?;
    let mut additions = Additions::default();
    for of_broadcast in found.chunk_by(|a, b| a.broadcast == b.broadcast) {
        let channels = match summaries(connection, of_broadcast[0].broadcast) {
            // A damaged broadcast must not hold up the others' clicks.
            Err(StoreError::Unreadable(_)) => continue,
            read => Summary::channels(&read?),
        };
        for row in of_broadcast {
            let ended = Ended {
                app: &row.app,
                category: row.category.as_deref(),
                at: row.ended_at,
            };
            if let Some(channel) = channels.get(&row.batch) {
                additions.add_clicks(&ended, *channel, row.clicks);
            }
        }
    }

    // More clicks may have come since the read, so only those that were read are taken off.
    let counted: Vec<_> = found
        .iter()
        .map(|row| values![row.broadcast, row.batch, row.clicks])
        .collect();
    let sql =
        "UPDATE uncounted_clicks SET clicks = clicks - ?3 WHERE broadcast = ?1 AND batch = ?2";
    connection.execute_each(sql, &counted)?;
    connection.execute("DELETE FROM uncounted_clicks WHERE clicks = 0", &[])?;
    add_figures(connection, &additions)?;
    Ok(found.len() == ROWS_A_STEP)
}

#[async_trait]
impl Figures for SqlStore {
    async fn gather_figures(&self) -> Result<bool> {
        let has_work = self.read("gather_figures", |connection| {
            connection.exists(OF_ENDED, &values![1_usize])
        });
        if !has_work.await? {
            return Ok(false);
        }
        self.write("gather_figures", Repeatable, gather).await
    }

    async fn figures(
        &self,
        app: &str,
        places: Range<String>,
        limit: usize,
    ) -> Result<Vec<(String, Counts)>> {
        let sql = "SELECT place, success, failed, cancelled, clicked FROM figures
                   WHERE app = ?1 AND place > ?2 AND place < ?3 ORDER BY place LIMIT ?4";
        let values = values![app.to_owned(), places.start, places.end, limit];
        self.read("figures", move |connection| {
            connection.rows(sql, &values, figure)
        })
        .await
    }
}
