//! Running statements, and reading their rows.

use rusqlite::{Connection, Params, Row, params};

use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, Ending, LaneId, Ledger, Listing, Mutes,
    SubscriptionKey, Time, to_json,
};
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{Unreadable, checked_batch, from_json, unpack};

pub const CONTROL: &str = "cancelled, paused, rate, resumed_at";
/// A query must select the audience, or `NULL`, right after these columns.
pub const BROADCAST: &str = "cancelled, paused, rate, resumed_at, id, app, created_at, spec, \
    horizon, cursor, listed, ended_at, totals, first_due";
pub const BATCH: &str = "broadcast, lane, seq, small, members, inline, ledger, epoch";

pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    connection
        .prepare_cached(sql)?
        .query_and_then(params, read)?
        .collect()
}

/// Runs a statement, and returns whether it changed a row.
pub fn execute(connection: &Connection, sql: &str, params: impl Params) -> Result<bool> {
    Ok(connection.prepare_cached(sql)?.execute(params)? > 0)
}

pub fn optional_text<'a>(row: &'a Row, column: usize) -> Result<Option<&'a str>> {
    row.get_ref(column)?
        .as_str_or_null()
        .map_err(|error| StoreError::Unreadable(error.to_string()))
}

pub fn text<'a>(row: &'a Row, column: usize) -> Result<&'a str> {
    Ok(optional_text(row, column)?.unwrap_or_default())
}

pub fn optional_json<T: serde::de::DeserializeOwned>(
    row: &Row,
    column: usize,
) -> Result<Option<T>> {
    optional_text(row, column)?.map(from_json).transpose()
}

pub fn json_unless_empty(mutes: &Mutes) -> Option<String> {
    (!mutes.is_empty()).then(|| to_json(mutes))
}

pub fn broadcast_id(row: &Row, column: usize) -> Result<BroadcastId> {
    BroadcastId::parse(text(row, column)?)
        .ok_or_else(|| StoreError::Unreadable("a broadcast's id".into()))
}

/// Reads the first four columns.
pub fn control(row: &Row) -> Result<Control> {
    Ok(Control {
        cancelled: row.get(0)?,
        paused: row.get(1)?,
        rate: row.get(2)?,
        resumed_at: Time(row.get(3)?),
    })
}

pub fn broadcast(row: &Row) -> Result<Broadcast> {
    Ok(Broadcast {
        control: control(row)?,
        id: broadcast_id(row, 4)?,
        app: text(row, 5)?.into(),
        created_at: Time(row.get(6)?),
        spec: from_json(text(row, 7)?)?,
        listing: Listing {
            horizon: row.get::<_, Option<i64>>(8)?.map(SubscriptionKey),
            cursor: SubscriptionKey(row.get(9)?),
            complete: row.get(10)?,
            first_due: row.get::<_, Option<i64>>(13)?.map(Time),
        },
        ending: row
            .get::<_, Option<i64>>(11)?
            .zip(optional_json(row, 12)?)
            .map(|(at, totals)| Ending {
                at: Time(at),
                totals,
            }),
        audience: optional_json(row, 14)?,
    })
}

/// Reads the first three columns.
pub fn batch_id(row: &Row) -> Result<BatchId> {
    Ok(BatchId {
        broadcast: broadcast_id(row, 0)?,
        lane: LaneId::parse(text(row, 1)?),
        seq: row.get(2)?,
    })
}

pub fn batch(row: &Row) -> Result<Batch> {
    checked_batch(Batch {
        id: batch_id(row)?,
        small: row.get(3)?,
        members: unpack(&row.get::<_, Vec<u8>>(4)?)?,
        inline: optional_json(row, 5)?,
        ledger: Ledger::unpack(&row.get::<_, Vec<u8>>(6)?)?,
        epoch: row.get(7)?,
    })
}

pub fn broadcast_if_readable(row: &Row) -> Result<Result<Broadcast, Unreadable>> {
    let id = broadcast_id(row, 4)?;
    Ok(broadcast(row).map_err(|_| Unreadable { id }))
}

pub fn insert_notice(
    connection: &Connection,
    queues: &[String],
    Notice { at, source, item }: &Notice,
) -> Result<()> {
    let sql = "REPLACE INTO notices VALUES (?1, ?2, ?3, ?4)";
    for queue in queues {
        execute(connection, sql, params![queue, at.0, source, item])?;
    }
    Ok(())
}
