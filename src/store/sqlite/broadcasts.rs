//! Reading broadcasts and their batches from SQLite.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::Connection;

use super::database::Sqlite;
use super::history;
use super::rows::{
    BATCH, BROADCAST, CONTROL, batch, batch_id, broadcast, broadcast_id, control, optional_json,
    rows, text,
};
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, Person, Recipient, Relative, Time, to_json,
};
use crate::store::error::Result;
use crate::store::records::{Backlog, Relatives, Remaining, Summary, Unreadable, from_json};
use crate::store::search::{Search, upper_bound};
use crate::store::traits::Broadcasts;

/// A damaged tally reads as empty until the batch's next checkpoint writes it again.
fn summaries(connection: &Connection, broadcast: BroadcastId) -> Result<Vec<Summary>> {
    let sql = "SELECT broadcast, lane, seq, last, tally FROM batches
               WHERE broadcast = ?1 ORDER BY lane, seq";
    rows(connection, sql, [broadcast.to_string()], |row| {
        Ok(Summary {
            id: batch_id(row)?,
            last: row.get(3)?,
            tally: from_json(text(row, 4)?).unwrap_or_default(),
        })
    })
}

#[async_trait]
impl Broadcasts for Sqlite {
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>> {
        let sql = format!("SELECT {BROADCAST}, audience FROM broadcasts WHERE id = ?1");
        self.read_short("broadcast", move |connection| {
            Ok(rows(connection, &sql, [id.to_string()], broadcast)?.pop())
        })
        .await
    }

    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>> {
        let sql = format!(
            "SELECT {BROADCAST}, audience, fingerprint FROM broadcasts
             WHERE app = ?1 AND idempotency_key = ?2"
        );
        let params = [app.to_owned(), key.to_owned()];
        self.read_short("broadcast_by_key", move |connection| {
            let mut found = rows(connection, &sql, params, |row| {
                Ok((broadcast(row)?, row.get(15)?))
            })?;
            Ok(found.pop())
        })
        .await
    }

    async fn broadcasts(
        &self,
        app: &str,
        search: Search,
        limit: usize,
    ) -> Result<Vec<Result<Broadcast, Unreadable>>> {
        let app = app.to_owned();
        self.read("broadcasts", move |connection| {
            history::search(connection, &app, &search, limit)
        })
        .await
    }

    async fn broadcasts_naming(
        &self,
        app: &str,
        people: Vec<Person>,
        before: Option<BroadcastId>,
        limit: usize,
    ) -> Result<Vec<BroadcastId>> {
        let app = app.to_owned();
        let before = upper_bound(before);
        self.read("broadcasts_naming", move |connection| {
            history::naming(connection, &app, &people, &before, limit)
        })
        .await
    }

    async fn relatives(&self, founder: BroadcastId, which: Relatives) -> Result<Vec<Relative>> {
        // A negative limit means that there is no limit.
        let (rest, after, limit) = match which {
            Relatives::After(position) => {
                ("ORDER BY position", position, i64::from(Relatives::MOST))
            }
            Relatives::Newest => ("ORDER BY position DESC", 0, 1),
            Relatives::Unfinished => ("AND ended_at IS NULL ORDER BY position", 0, -1),
        };
        let sql = format!(
            "SELECT id, position, replaces, retry_of FROM broadcasts INDEXED BY broadcasts_by_family
             WHERE founder = ?1 AND position > ?2 {rest} LIMIT ?3"
        );
        let read = |row: &rusqlite::Row| {
            Ok(Relative {
                id: broadcast_id(row, 0)?,
                position: row.get(1)?,
                replaces: BroadcastId::parse(text(row, 2)?),
                retry_of: BroadcastId::parse(text(row, 3)?),
            })
        };
        let params = (founder.to_string(), after, limit);
        self.read_short("relatives", move |connection| {
            rows(connection, &sql, params, read)
        })
        .await
    }

    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>> {
        self.read("inline_recipients", move |connection| {
            let sql = "SELECT recipients FROM broadcasts WHERE id = ?1";
            let mut found = rows(connection, sql, [id.to_string()], |row| {
                optional_json(row, 0)
            })?;
            let recipients: Option<Vec<Recipient>> = found.pop().flatten();
            Ok(recipients.unwrap_or_default())
        })
        .await
    }

    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<HashMap<BroadcastId, Control>> {
        let sql = format!(
            "SELECT {CONTROL}, id FROM broadcasts
             WHERE id IN (SELECT value FROM json_each(?1)) AND ended_at IS NULL"
        );
        let read = move |connection: &Connection| {
            rows(connection, &sql, [to_json(&ids)], |row| {
                Ok((broadcast_id(row, 4)?, control(row)?))
            })
        };
        Ok(self.read("controls", read).await?.into_iter().collect())
    }

    async fn remaining(&self, id: BroadcastId) -> Result<Remaining> {
        let sql = format!(
            "SELECT {CONTROL}, listed,
                 (SELECT min(due) FROM batches INDEXED BY batches_open
                  WHERE broadcast = ?1 AND due IS NOT NULL)
             FROM broadcasts WHERE id = ?1 AND ended_at IS NULL"
        );
        self.read_short("remaining", move |connection| {
            let mut found = rows(connection, &sql, [id.to_string()], |row| {
                let is_listed: bool = row.get(4)?;
                let earliest_due: Option<i64> = row.get(5)?;
                Ok((control(row)?, is_listed, earliest_due))
            })?;
            let Some((control, is_listed, earliest_due)) = found.pop() else {
                return Ok(Remaining::Ended);
            };
            if !is_listed {
                return Ok(Remaining::Listing);
            }
            if let Some(due) = earliest_due {
                return Ok(Remaining::Batches {
                    earliest_due: Time(due),
                });
            }
            let totals = Summary::totals(&summaries(connection, id)?);
            Ok(Remaining::Nothing { control, totals })
        })
        .await
    }

    async fn backlogs(&self) -> Result<HashMap<Arc<str>, Backlog>> {
        // When a query selects `min`, SQLite takes `id` from the row that has the minimum.
        let sql =
            "SELECT app, count(*), id, min(starts_at) FROM broadcasts INDEXED BY broadcasts_backlog
                   WHERE ended_at IS NULL AND cancelled = 0 GROUP BY app";
        let backlog = |row: &rusqlite::Row| {
            let count = row.get::<_, i64>(1)? as u64;
            let oldest = broadcast_id(row, 2)?;
            Ok((
                text(row, 0)?.into(),
                Backlog {
                    count,
                    oldest,
                    oldest_start: Time(row.get(3)?),
                },
            ))
        };
        Ok(self
            .read("backlogs", move |connection| {
                rows(connection, sql, [], backlog)
            })
            .await?
            .into_iter()
            .collect())
    }

    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>> {
        let params = (id.broadcast.to_string(), id.lane.to_string(), id.seq);
        let sql =
            format!("SELECT {BATCH} FROM batches WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3");
        self.read("batch", move |connection| {
            Ok(rows(connection, &sql, params, batch)?.pop())
        })
        .await
    }

    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>> {
        self.read("summaries", move |connection| {
            summaries(connection, broadcast)
        })
        .await
    }
}
