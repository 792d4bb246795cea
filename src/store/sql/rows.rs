//! Reading the rows of broadcasts and batches.

use super::values::Row;
use crate::domain::{Batch, BatchId, Broadcast, Control, Ending, Ledger, Listing, Time};
use crate::store::error::Result;
use crate::store::records::{Unreadable, checked_batch, unpack};

/// Makes a query of the columns that `control` reads.
macro_rules! select_control {
    ($rest:literal) => {
        concat!("SELECT cancelled, paused, rate, resumed_at", $rest)
    };
}

/// Makes a query of the columns that `broadcast` reads. `$rest` must begin with one more: the
/// audience, or `NULL`.
macro_rules! select_broadcast {
    ($rest:literal) => {
        concat!(
            "SELECT cancelled, paused, rate, resumed_at, id, app, created_at, spec, horizon, ",
            "cursor, listed, ended_at, totals, first_due, ",
            $rest
        )
    };
}

pub(super) use {select_broadcast, select_control};

pub const BATCH: &str = "broadcast, lane, seq, small, members, inline, ledger, epoch";

/// Reads the first four columns.
pub fn control(row: &dyn Row) -> Result<Control> {
    Ok(Control {
        cancelled: row.get(0)?,
        paused: row.get(1)?,
        rate: row.get(2)?,
        resumed_at: row.get(3)?,
    })
}

pub fn broadcast(row: &dyn Row) -> Result<Broadcast> {
    let ended_at: Option<Time> = row.get(11)?;
    let totals = row.optional_json(12)?;
    Ok(Broadcast {
        control: control(row)?,
        id: row.get(4)?,
        app: row.get(5)?,
        created_at: row.get(6)?,
        spec: row.json(7)?,
        listing: Listing {
            horizon: row.get(8)?,
            cursor: row.get(9)?,
            complete: row.get(10)?,
            first_due: row.get(13)?,
        },
        ending: ended_at
            .zip(totals)
            .map(|(at, totals)| Ending { at, totals }),
        audience: row.optional_json(14)?,
    })
}

pub fn broadcast_if_readable(row: &dyn Row) -> Result<Result<Broadcast, Unreadable>> {
    let id = row.get(4)?;
    Ok(broadcast(row).map_err(|_| Unreadable { id }))
}

/// Reads the first three columns.
pub fn batch_id(row: &dyn Row) -> Result<BatchId> {
    Ok(BatchId {
        broadcast: row.get(0)?,
        lane: row.get(1)?,
        seq: row.get(2)?,
    })
}

pub fn batch(row: &dyn Row) -> Result<Batch> {
    checked_batch(Batch {
        id: batch_id(row)?,
        small: row.get(3)?,
        members: unpack(&row.get::<Vec<u8>>(4)?)?,
        inline: row.optional_json(5)?,
        ledger: Ledger::unpack(&row.get::<Vec<u8>>(6)?)?,
        epoch: row.get(7)?,
    })
}
