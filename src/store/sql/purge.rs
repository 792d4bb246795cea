//! One step of the purge.

use super::connection::Connection;
use super::steps::Deletion;
use super::values::{Value, values};
use crate::domain::Time;
use crate::store::error::Result;

/// How many broadcasts, and how many batches, one step deletes.
const LARGE_ROWS: usize = 200;
const SMALL_ROWS: usize = 1000;

const OF_BROADCASTS: &str = "broadcast IN (SELECT value FROM json_each(?1))";

const BATCHES: Deletion = Deletion {
    table: "batches",
    key: "broadcast, lane, seq",
    condition: OF_BROADCASTS,
    limit: LARGE_ROWS,
};
const RECEIPTS: Deletion = Deletion {
    table: "receipts",
    key: "broadcast, batch, place",
    condition: OF_BROADCASTS,
    limit: SMALL_ROWS,
};
const VARIABLES: Deletion = Deletion {
    table: "variables",
    key: r#"broadcast, "user""#,
    condition: OF_BROADCASTS,
    limit: SMALL_ROWS,
};
const NAMED_PEOPLE: Deletion = Deletion {
    table: "named_people",
    key: "app, person, broadcast",
    condition: OF_BROADCASTS,
    limit: SMALL_ROWS,
};
const CAPS: Deletion = Deletion {
    table: "caps",
    key: "app, person, category",
    condition: "forget_at < ?1",
    limit: SMALL_ROWS,
};
const TRAIL: Deletion = Deletion {
    table: "trail",
    key: "app, id",
    condition: "at < ?1",
    limit: SMALL_ROWS,
};
const FORMER_DEVICES: Deletion = Deletion {
    table: "former_devices",
    key: r#"app, "user", since, key"#,
    condition: "until < ?1",
    limit: SMALL_ROWS,
};

/// Returns false when nothing was left.
pub fn step(connection: &dyn Connection, time: Time, keys_from: Time, now: Time) -> Result<bool> {
    // Nodes take turns, since they would all choose the same rows.
    connection.lock("purge")?;
    let had_broadcasts = purge_broadcasts(connection, time, keys_from)?;
    // The lock keeps a record from being renewed between being chosen and being deleted.
    connection.lock("caps")?;
    let had_caps = CAPS.step(connection, now)?;
    let had_entries = TRAIL.step(connection, time)?;
    let had_devices = FORMER_DEVICES.step(connection, time)?;
    Ok(had_broadcasts || had_caps || had_entries || had_devices)
}

fn purge_broadcasts(connection: &dyn Connection, time: Time, keys_from: Time) -> Result<bool> {
    let sql = "SELECT id FROM broadcasts INDEXED BY broadcasts_to_purge WHERE ended_at < ?2
               UNION ALL SELECT id FROM broadcasts INDEXED BY broadcasts_without_key
               WHERE ended_at >= ?2 AND ended_at < ?1 AND idempotency_key IS NULL LIMIT ?3";
    let bounds = values![time, keys_from.min(time), LARGE_ROWS];
    let ids: Vec<String> = connection.rows(sql, &bounds, |row| row.get(0))?;
    if ids.is_empty() {
        return Ok(false);
    }
    let ids = || Value::Texts(ids.clone());

    // A broadcast's other rows go first, because they can only be found through it.
    let sql = "DELETE FROM engagement WHERE broadcast IN (SELECT value FROM json_each(?1))";
    connection.execute(sql, &[ids()])?;
    let sql = "DELETE FROM uncounted_clicks WHERE broadcast IN (SELECT value FROM json_each(?1))";
    connection.execute(sql, &[ids()])?;
    let had_batches = BATCHES.step(connection, ids())?;
    let had_receipts = RECEIPTS.step(connection, ids())?;
    let had_variables = connection.leaving_no_trace(|| VARIABLES.step(connection, ids()))?;
    let had_names = NAMED_PEOPLE.step(connection, ids())?;
    if !had_batches && !had_receipts && !had_variables && !had_names {
        let sql = "DELETE FROM broadcasts WHERE id IN (SELECT value FROM json_each(?1))";
        connection.execute(sql, &[ids()])?;
    }
    Ok(true)
}
