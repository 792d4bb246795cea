use async_trait::async_trait;
use rusqlite::types::Value;
use rusqlite::{Row, params, params_from_iter};

use super::Durability::{Repeatable, Synced};
use super::{Sqlite, broadcast_id, execute, optional_json, rows, text};
use crate::domain::{Batch, BatchId, BroadcastId, LaneId, Time};
use crate::store::records::{from_json, pack, to_json, unpack};
use crate::store::{Checkpoint, Cluster, Result, Summary, Wanted, Work};

const COLUMNS: &str = "broadcast, lane, seq, small, members, inline, ledger, epoch";

/// Reads the first three columns.
fn batch_id(row: &Row) -> Result<BatchId> {
    Ok(BatchId { broadcast: broadcast_id(row, 0)?, lane: LaneId::parse(text(row, 1)?), seq: row.get(2)? })
}

fn batch(row: &Row) -> Result<Batch> {
    Ok(Batch {
        id: batch_id(row)?,
        small: row.get(3)?,
        members: unpack(&row.get::<_, Vec<u8>>(4)?)?,
        inline: optional_json(row, 5)?,
        ledger: unpack(&row.get::<_, Vec<u8>>(6)?)?,
        epoch: row.get(7)?,
    })
}

#[async_trait]
impl Work for Sqlite {
    async fn insert_batch(&self, batch: &Batch) -> Result<bool> {
        let state = Checkpoint::of(batch, 0, None, self.now());
        let inline = batch.inline.as_ref().filter(|_| state.due.is_some()).map(to_json);
        let (small, last, members) = (batch.small, batch.members.last().copied(), pack(&batch.members));
        self.write("insert_batch", Repeatable, move |connection| {
            execute(
                connection,
                "INSERT INTO batches (broadcast, lane, seq, small, last, due, since, tally, members, inline, ledger)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO NOTHING",
                params![
                    state.id.broadcast.to_string(),
                    state.id.lane.to_string(),
                    state.id.seq,
                    small,
                    last,
                    state.due.map(|time| time.0),
                    state.since.map(|time| time.0),
                    to_json(&state.tally),
                    members,
                    inline,
                    state.ledger,
                ],
            )
        })
        .await
    }

    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>> {
        let params = (id.broadcast.to_string(), id.lane.to_string(), id.seq);
        let sql = format!("SELECT {COLUMNS} FROM batches WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3");
        self.read("batch", move |connection| Ok(rows(connection, &sql, params, batch)?.pop())).await
    }

    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>> {
        self.read("summaries", move |connection| {
            let sql = "SELECT broadcast, lane, seq, last, tally FROM batches WHERE broadcast = ?1 ORDER BY lane, seq";
            rows(connection, sql, [broadcast.to_string()], |row| {
                Ok(Summary { id: batch_id(row)?, last: row.get(3)?, tally: from_json(text(row, 4)?)? })
            })
        })
        .await
    }

    async fn has_open_batches(&self, broadcast: BroadcastId) -> Result<bool> {
        self.read("has_open_batches", move |connection| {
            let sql = "SELECT 1 FROM batches INDEXED BY batches_open WHERE broadcast = ?1 AND due IS NOT NULL";
            Ok(connection.prepare_cached(sql)?.exists([broadcast.to_string()])?)
        })
        .await
    }

    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>> {
        let (condition, values): (_, Vec<Value>) = match wanted {
            Wanted::Due { lane, small, except } => (
                "INDEXED BY batches_due WHERE lane = ?4 AND small = ?5 AND due <= ?1
                 AND broadcast NOT IN (SELECT value FROM json_each(?6)) ORDER BY due",
                vec![lane.to_string().into(), small.into(), to_json(&except).into()],
            ),
            Wanted::Overdue { lane, since, except } => (
                "INDEXED BY batches_due WHERE lane = ?4 AND small IN (0, 1) AND due <= ?1 AND coalesce(since, 0) <= ?5
                 AND broadcast NOT IN (SELECT value FROM json_each(?6))",
                vec![lane.to_string().into(), since.0.into(), to_json(&except).into()],
            ),
            Wanted::Unheld(broadcast) => (
                "INDEXED BY batches_open WHERE broadcast = ?4 AND due IS NOT NULL AND (NOT leased OR due <= ?1)",
                vec![broadcast.to_string().into()],
            ),
        };
        let sql = format!(
            "UPDATE batches SET leased = 1, due = ?2, epoch = epoch + 1, serial = 0
             WHERE rowid IN (SELECT rowid FROM batches {condition} LIMIT ?3) RETURNING {COLUMNS}"
        );
        let params = [self.now().0, until.0, limit as i64].map(Value::from).into_iter().chain(values);
        // A power cut that undoes a lease also ends its holder.
        self.write("lease", Repeatable, move |connection| rows(connection, &sql, params_from_iter(params), batch)).await
    }

    async fn checkpoint(&self, state: Checkpoint) -> Result<bool> {
        self.write("checkpoint", Synced, move |connection| {
            execute(
                connection,
                "UPDATE batches SET serial = ?5, ledger = ?6, tally = ?7, due = ?8, since = ?9, leased = ?10,
                     inline = iif(?8 IS NULL, NULL, inline)
                 WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3 AND epoch = ?4 AND serial < ?5",
                params![
                    state.id.broadcast.to_string(),
                    state.id.lane.to_string(),
                    state.id.seq,
                    state.epoch,
                    state.serial,
                    state.ledger,
                    to_json(&state.tally),
                    state.due.map(|time| time.0),
                    state.since.map(|time| time.0),
                    state.leased,
                ],
            )
        })
        .await
    }

    async fn due_lanes(&self) -> Result<Vec<LaneId>> {
        // Hops from lane to lane in the index, however many batches each has.
        let sql = "WITH RECURSIVE lanes (name) AS (
                       SELECT '' UNION ALL
                       SELECT (SELECT min(lane) FROM batches WHERE lane > name AND due IS NOT NULL) FROM lanes
                       WHERE name IS NOT NULL)
                   SELECT name FROM lanes
                   WHERE EXISTS (SELECT 1 FROM batches WHERE lane = name AND small IN (0, 1) AND due <= ?1)";
        let now = self.now();
        self.read("due_lanes", move |connection| rows(connection, sql, [now.0], |row| Ok(LaneId::parse(text(row, 0)?))))
            .await
    }
}
