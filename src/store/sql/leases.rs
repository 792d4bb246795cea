//! Leasing batches. Rows that another node is leasing at that moment are passed over.

use super::connection::Connection;
use super::rows::{BATCH, batch, batch_id};
use super::values::{Row, Value, values};
use crate::domain::{Batch, BatchId, Time};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::records::{Wanted, written_off};

struct Candidate {
    id: BatchId,
    /// The error is the tally with which a damaged batch would be written off.
    batch: Result<Batch, String>,
}

fn candidate(row: &dyn Row) -> Result<Candidate> {
    Ok(Candidate {
        id: batch_id(row)?,
        batch: batch(row).map_err(|_| written_off(&row.text(8).unwrap_or_default())),
    })
}

/// Returns the part of the query that finds the batches, and its parameters from `?3` on. `?1` is
/// the present time.
fn condition(wanted: &Wanted) -> (&'static str, Vec<Value<'_>>) {
    match wanted {
        Wanted::Due {
            lane,
            small,
            except,
        } => (
            "INDEXED BY batches_due WHERE lane = ?3 AND small = ?4 AND due <= ?1
             AND broadcast NOT IN (SELECT value FROM json_each(?5)) ORDER BY due",
            values![lane, *small, Value::texts(except)].into(),
        ),
        Wanted::HeldBefore { lane, of } => (
            "INDEXED BY batches_open WHERE broadcast IN (SELECT value FROM json_each(?4))
             AND due <= ?1 AND lane = ?3 AND epoch > 0 ORDER BY due",
            values![lane, Value::texts(of)].into(),
        ),
        Wanted::Overdue {
            lane,
            since,
            except,
        } => (
            "INDEXED BY batches_due WHERE lane = ?3 AND small IN (0, 1) AND due <= ?1
             AND coalesce(since, 0) <= ?4 AND broadcast NOT IN (SELECT value FROM json_each(?5))",
            values![lane, *since, Value::texts(except)].into(),
        ),
        Wanted::Unheld(broadcast) => (
            "INDEXED BY batches_open WHERE broadcast = ?3 AND due IS NOT NULL
             AND (leased = 0 OR due <= ?1)",
            values![*broadcast].into(),
        ),
    }
}

pub fn lease(
    connection: &dyn Connection,
    wanted: &Wanted,
    now: Time,
    until: Time,
    limit: usize,
) -> Result<Vec<Result<Batch, Damaged>>> {
    let (condition, own_values) = condition(wanted);
    let sql =
        format!("SELECT {BATCH}, tally FROM batches {condition} LIMIT ?2 FOR UPDATE SKIP LOCKED");
    let mut values = Vec::from(values![now, limit]);
    values.extend(own_values);
    let candidates = connection.rows(&sql, &values, candidate)?;

    let sql = "UPDATE batches SET leased = 1, due = ?4, epoch = epoch + 1, serial = 0
               WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3";
    let leases: Vec<_> = candidates
        .iter()
        .map(|Candidate { id, .. }| values![id.broadcast, &id.lane, id.seq, until])
        .collect();
    connection.execute_each(sql, &leases)?;

    let is_settling = matches!(wanted, Wanted::Unheld(_));
    let mut leased = Vec::new();
    for Candidate { id, batch } in candidates {
        match batch {
            Ok(mut batch) => {
                batch.epoch += 1;
                leased.push(Ok(batch));
            }
            Err(tally) => {
                if is_settling {
                    write_off(connection, &id, &tally)?;
                }
                leased.push(Err(Damaged::Batch(id.broadcast)));
            }
        }
    }
    Ok(leased)
}

fn write_off(connection: &dyn Connection, id: &BatchId, tally: &str) -> Result<bool> {
    let sql = "UPDATE batches SET tally = ?4, due = NULL, leased = 0, inline = NULL
               WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3";
    connection.execute(sql, &values![id.broadcast, &id.lane, id.seq, tally])
}
