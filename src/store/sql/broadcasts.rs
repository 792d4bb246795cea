//! Reading broadcasts and their batches.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;

use super::connection::Connection;
use super::history;
use super::rows::{BATCH, batch, batch_id, broadcast, control, select_broadcast, select_control};
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, Person, Recipient, ReferenceKey, Relative,
    Time, Totals,
};
use crate::store::error::Result;
use crate::store::records::{Backlog, Relatives, Remaining, Summary, Turns, Unreadable};
use crate::store::search::{Search, upper_bound};
use crate::store::traits::Broadcasts;

/// Makes a query of one reference's broadcasts.
macro_rules! select_turns {
    ($rest:literal) => {
        concat!(
            select_broadcast!("NULL FROM broadcasts INDEXED BY broadcasts_by_reference"),
            " WHERE app = ?1 AND reference = ?2 AND reference_owner = ?3 ",
            $rest
        )
    };
}

const SUMMARIES: &str = "SELECT broadcast, lane, seq, last, tally FROM batches
                         WHERE broadcast = ?1 ORDER BY lane, seq";

/// A damaged tally reads as empty until the batch's next checkpoint writes it again.
fn summary(row: &dyn Row) -> Result<Summary> {
    Ok(Summary {
        id: batch_id(row)?,
        last: row.get(3)?,
        tally: row.json(4).unwrap_or_default(),
    })
}

pub fn summaries(connection: &dyn Connection, broadcast: BroadcastId) -> Result<Vec<Summary>> {
    connection.rows(SUMMARIES, &values![broadcast], summary)
}

pub fn remaining_of_all(
    connection: &dyn Connection,
    ids: &[BroadcastId],
) -> Result<Vec<Remaining>> {
    // Adding 0 keeps PostgreSQL from looking for the minimum in an index of all broadcasts.
    let sql = select_control!(
        ", listed, (SELECT min(due + 0) FROM batches INDEXED BY batches_open
                    WHERE broadcast = ?1 AND due IS NOT NULL)
         FROM broadcasts WHERE id = ?1 AND ended_at IS NULL"
    );
    let read = |row: &dyn Row| {
        let is_listed: bool = row.get(4)?;
        let earliest_due: Option<Time> = row.get(5)?;
        Ok(match earliest_due {
            _ if !is_listed => Remaining::Listing,
            Some(earliest_due) => Remaining::Batches { earliest_due },
            None => Remaining::Nothing {
                control: control(row)?,
                totals: Totals::default(),
            },
        })
    };
    let keys = Vec::from_iter(ids.iter().map(|id| values![*id]));
    let mut answers = Vec::from_iter(ids.iter().map(|_| Remaining::Ended));
    for (position, remaining) in connection.rows_of_each(sql, &keys, read)? {
        answers[position] = remaining;
    }

    let mut keys_of_done = Vec::new();
    let mut totals_of_done = Vec::new();
    for (id, answer) in ids.iter().zip(&mut answers) {
        if let Remaining::Nothing { totals, .. } = answer {
            keys_of_done.push(values![*id]);
            totals_of_done.push(totals);
        }
    }
    for (position, batch) in connection.rows_of_each(SUMMARIES, &keys_of_done, summary)? {
        totals_of_done[position].add(batch.id.lane.destination.channel(), &batch.tally);
    }
    Ok(answers)
}

/// It hops from app to app, so that it reads nothing outside the span.
fn backlogs(
    connection: &dyn Connection,
    starts: &RangeInclusive<Time>,
) -> Result<HashMap<Arc<str>, Backlog>> {
    let unfinished = "FROM broadcasts INDEXED BY broadcasts_backlog
                      WHERE ended_at IS NULL AND cancelled = 0";
    let in_span = format!("{unfinished} AND app = ?1 AND starts_at >= ?2 AND starts_at <= ?3");
    let next_app = format!("SELECT app {unfinished} AND app > ?1 ORDER BY app, starts_at LIMIT 1");
    let oldest = format!(
        "SELECT (SELECT count(*) {in_span}), id, starts_at {in_span} ORDER BY starts_at, id LIMIT 1"
    );
    let read = |row: &dyn Row| {
        Ok(Backlog {
            count: row.get(0)?,
            oldest: row.get(1)?,
            oldest_start: row.get(2)?,
        })
    };
    let mut backlogs = HashMap::new();
    let mut app = String::new();
    while let Some(next) = connection.row(&next_app, &values![app.clone()], |row| row.get(0))? {
        app = next;
        let span = values![&app, *starts.start(), *starts.end()];
        if let Some(backlog) = connection.row(&oldest, &span, read)? {
            backlogs.insert(app.as_str().into(), backlog);
        }
    }
    Ok(backlogs)
}

fn relative(row: &dyn Row) -> Result<Relative> {
    Ok(Relative {
        id: row.get(0)?,
        position: row.get(1)?,
        replaces: row.get(2)?,
        retry_of: row.get(3)?,
    })
}

#[async_trait]
impl Broadcasts for SqlStore {
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>> {
        let sql = select_broadcast!("audience FROM broadcasts WHERE id = ?1");
        let mut found = self.find("broadcast", sql, values![id], broadcast).await?;
        Ok(found.pop())
    }

    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>> {
        let sql = select_broadcast!(
            "audience, fingerprint FROM broadcasts WHERE app = ?1 AND idempotency_key = ?2"
        );
        let key = values![app.to_owned(), key.to_owned()];
        let read = |row: &dyn Row| Ok((broadcast(row)?, row.get(15)?));
        Ok(self.find("broadcast_by_key", sql, key, read).await?.pop())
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
        let (rest, after, limit) = match which {
            Relatives::After(position) => ("ORDER BY position", position, Relatives::MOST),
            Relatives::Newest => ("ORDER BY position DESC", 0, 1),
            Relatives::Unfinished => ("AND ended_at IS NULL ORDER BY position", 0, u32::MAX),
        };
        let sql = format!(
            "SELECT id, position, replaces, retry_of FROM broadcasts INDEXED BY broadcasts_by_family
             WHERE founder = ?1 AND position > ?2 {rest} LIMIT ?3"
        );
        self.read_short("relatives", move |connection| {
            connection.rows(&sql, &values![founder, after, limit], relative)
        })
        .await
    }

    async fn turns(&self, app: &str, key: &ReferenceKey, which: Turns) -> Result<Vec<Broadcast>> {
        let (sql, number) = match which {
            Turns::Newest(count) => (select_turns!("ORDER BY turn DESC LIMIT ?4"), count as i64),
            Turns::At(turn) => (select_turns!("AND turn = ?4"), turn),
            Turns::GoingOut => (
                select_turns!("AND ended_at IS NULL AND cancelled = ?4 ORDER BY turn DESC"),
                0,
            ),
        };
        let key = values![
            app.to_owned(),
            key.text.0.clone(),
            key.owner.clone(),
            number
        ];
        self.find("turns", sql, key, broadcast).await
    }

    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>> {
        let sql = "SELECT recipients FROM broadcasts WHERE id = ?1";
        let found = self.read("inline_recipients", move |connection| {
            connection.row(sql, &values![id], |row| row.optional_json(0))
        });
        Ok(found.await?.flatten().unwrap_or_default())
    }

    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<HashMap<BroadcastId, Control>> {
        let sql = select_control!(", id FROM broadcasts WHERE id = ?1 AND ended_at IS NULL");
        let keys = ids.into_iter().map(|id| values![id]).collect();
        let read = |row: &dyn Row| Ok((row.get(4)?, control(row)?));
        let found = self.look_up("controls", sql, keys, read).await?;
        Ok(found.into_iter().map(|(_, found)| found).collect())
    }

    async fn remaining(&self, id: BroadcastId) -> Result<Remaining> {
        self.meter.read("remaining", self.remaining.ask(id)).await
    }

    async fn backlogs(&self, starts: RangeInclusive<Time>) -> Result<HashMap<Arc<str>, Backlog>> {
        self.read("backlogs", move |connection| backlogs(connection, &starts))
            .await
    }

    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>> {
        let values = values![id.broadcast, &id.lane, id.seq];
        let sql =
            format!("SELECT {BATCH} FROM batches WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3");
        self.read("batch", move |connection| {
            connection.row(&sql, &values, batch)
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
