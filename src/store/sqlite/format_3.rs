//! Migration 3's rewriting of rows. Each step is a transaction that also notes how far it got, so a
//! start that is cut off goes on from there.

use crate::domain::{Address, Attributes, Name, Status, SubscriptionKey, Time, UserMark};
use crate::store::error::{Result, StoreError};
use crate::store::migration::Progress;
use crate::store::migration::format_3::{OldBroadcast, respell, respelled, rewrite_ledger};
use crate::store::sql::addresses;
use crate::store::sql::attributes::{Holder, Holders};
use crate::store::sql::subscription_changes::apply;
use crate::store::sql::subscription_rows::load;
use rusqlite::types::Value;
use rusqlite::{Connection, Params, Row, params};

const ROWS_A_STEP: i64 = 1000;

struct Part {
    name: &'static str,
    table: &'static str,
    /// The rewriting goes through the table in the order of this column.
    order: &'static str,
    rewrite: fn(&Connection, &Value) -> Result<()>,
}

const PARTS: [Part; 5] = [
    Part {
        name: "subscriptions",
        table: "subscriptions",
        order: "key",
        rewrite: rewrite_subscription,
    },
    Part {
        name: "endpoints",
        table: "subscriptions",
        order: "key",
        rewrite: rewrite_endpoint,
    },
    Part {
        name: "users",
        table: "users",
        order: "rowid",
        rewrite: count_user,
    },
    Part {
        name: "broadcasts",
        table: "broadcasts",
        order: "id",
        rewrite: rewrite_broadcast,
    },
    Part {
        name: "batches",
        table: "batches",
        order: "rowid",
        rewrite: rewrite_batch,
    },
];

// These statements are SQLite's alone, and go through keys of any type. So they use its own
// interface.

fn rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    statement.query_and_then(params, read)?.collect()
}

/// Runs a statement, and returns whether it changed a row.
fn execute(connection: &Connection, sql: &str, params: impl Params) -> Result<bool> {
    Ok(connection.prepare_cached(sql)?.execute(params)? > 0)
}

fn optional_text<'a>(row: &'a Row, column: usize) -> Result<Option<&'a str>> {
    let text = row.get_ref(column)?.as_str_or_null();
    text.map_err(|error| StoreError::Unreadable(error.to_string()))
}

fn text<'a>(row: &'a Row, column: usize) -> Result<&'a str> {
    Ok(optional_text(row, column)?.unwrap_or_default())
}

pub fn rewrite_rows(connection: &mut Connection) -> Result<()> {
    if !connection.table_exists(None, "migration_progress")? {
        return Ok(());
    }
    for part in &PARTS {
        let mut progress = Progress::new(part.name);
        while let count @ 1.. = step(connection, part)? {
            progress.advance(count);
        }
    }
    // The dropped table held attributes, of which an erasure must leave no trace.
    Ok(connection.execute_batch(
        "PRAGMA secure_delete = ON;
         BEGIN;
         DROP TABLE subscription_extras;
         DROP TABLE migration_progress;
         COMMIT;
         PRAGMA secure_delete = FAST;",
    )?)
}

/// Rewrites the part's next rows in one transaction, and returns how many rows it went through.
fn step(
    connection: &mut Connection,
    Part {
        name,
        table,
        order,
        rewrite,
    }: &Part,
) -> Result<usize> {
    let transaction = connection.transaction()?;
    let first_column = |row: &Row| Ok(row.get::<_, Value>(0)?);
    let after = rows(
        &transaction,
        "SELECT after FROM migration_progress WHERE part = ?1",
        [name],
        first_column,
    )?
    .pop();
    // Every key and every text sorts after a negative number.
    let after = after.unwrap_or(Value::Integer(i64::MIN));
    let sql = format!("SELECT {order} FROM {table} WHERE {order} > ?1 ORDER BY {order} LIMIT ?2");
    let keys = rows(
        &transaction,
        &sql,
        params![after, ROWS_A_STEP],
        first_column,
    )?;
    for key in &keys {
        rewrite(&transaction, key)?;
    }
    if let Some(last) = keys.last() {
        execute(
            &transaction,
            "REPLACE INTO migration_progress VALUES (?1, ?2)",
            params![name, last],
        )?;
    }
    transaction.commit()?;
    Ok(keys.len())
}

/// Moves a subscription's extras into its own row, and notes when it last lost a user.
fn rewrite_subscription(connection: &Connection, key: &Value) -> Result<()> {
    // `since_of` is the user whom `user_since` is about, since a node of format 1 may have given it
    // to another.
    let sql = "UPDATE subscriptions
               SET attributes = extras.attributes, muted = extras.muted,
                   user_since = iif(extras.since_of IS subscriptions.user, extras.user_since, NULL)
               FROM subscription_extras AS extras WHERE extras.key = ?1 AND subscriptions.key = ?1";
    if execute(connection, sql, [key])? {
        count_attributes(
            connection,
            "SELECT app, attributes FROM subscriptions WHERE key = ?1",
            key,
            Holder::Device,
        )?;
    }
    let sql = "SELECT user, until FROM former_devices WHERE key = ?1 ORDER BY until DESC LIMIT 1";
    let last = rows(connection, sql, [key], |row| {
        Ok((Name(row.get(0)?), row.get::<_, i64>(1)?))
    })?
    .pop();
    if let Some((user, until)) = last {
        let sql = "UPDATE subscriptions
                   SET last_user = iif(user IS NULL, ?2, NULL), lost_user_at = ?3 WHERE key = ?1";
        execute(connection, sql, params![key, UserMark::of(&user).0, until])?;
    }
    Ok(())
}

fn count_user(connection: &Connection, rowid: &Value) -> Result<()> {
    count_attributes(
        connection,
        "SELECT app, attributes FROM users WHERE rowid = ?1",
        rowid,
        Holder::User,
    )
}

fn count_attributes(connection: &Connection, sql: &str, key: &Value, holder: Holder) -> Result<()> {
    let mut holders = Holders::new(holder);
    rows(connection, sql, [key], |row| {
        let attributes = Attributes(row.get(1).unwrap_or_default());
        holders.note(text(row, 0)?, Attributes::NONE, &attributes);
        Ok(())
    })?;
    holders.store(connection)
}

/// Gives a browser's endpoint its standard spelling, and merges the subscription with any other
/// that already has that spelling.
fn rewrite_endpoint(connection: &Connection, key: &Value) -> Result<()> {
    let read = |row: &Row| {
        let address = serde_json::from_str::<Address>(text(row, 1).unwrap_or_default()).ok();
        Ok((SubscriptionKey(row.get(0)?), address))
    };
    let found = rows(
        connection,
        "SELECT key, address FROM subscriptions WHERE key = ?1",
        [key],
        read,
    )?
    .pop();
    let Some((key, Some(address))) = found else {
        return Ok(());
    };
    let Some(plain) = respelled(&address) else {
        return Ok(());
    };
    let stored = load(connection, &[key])?.pop();
    let Some(stored) = stored.filter(|stored| stored.status != Status::Damaged) else {
        return Ok(());
    };
    let twin_key = addresses::find(connection, plain.hash(&stored.app))?;
    let twin = load(connection, twin_key.as_slice())?.pop();
    let changes = respell(stored, plain, twin, Time::system());
    apply(connection, &changes, false).map(drop)
}

fn rewrite_broadcast(connection: &Connection, id: &Value) -> Result<()> {
    let sql = "SELECT spec, audience, created_at, named IS NOT NULL, ended_at IS NOT NULL
               FROM broadcasts WHERE id = ?1";
    let read = |row: &Row| {
        let (Ok(spec), Ok(audience)) = (text(row, 0), optional_text(row, 1)) else {
            return Ok(None);
        };
        Ok(OldBroadcast::read(
            spec,
            audience,
            row.get(2)?,
            row.get(3)?,
            row.get(4)?,
        ))
    };
    let Some(mut old) = rows(connection, sql, [id], read)?.pop().flatten() else {
        return Ok(());
    };
    old.rewrite();
    let kinship = old.kinship();
    if let Some(parent) = kinship.parent() {
        // Broadcasts are rewritten oldest first, so the parent has its family by now.
        let sql = "SELECT family.founder,
                       (SELECT coalesce(max(position), 0) + 1 FROM broadcasts
                        WHERE founder = family.founder)
                   FROM (SELECT coalesce((SELECT founder FROM broadcasts WHERE id = ?1), ?1)
                         AS founder) AS family";
        let (founder, position): (String, i64) =
            connection.query_row(sql, [parent], |row| row.try_into())?;
        old.join_family(&founder, position);
        let sql = "UPDATE broadcasts SET founder = ?2, position = ?3, replaces = ?4, retry_of = ?5
                   WHERE id = ?1";
        execute(
            connection,
            sql,
            params![id, founder, position, kinship.replaces, kinship.retry_of],
        )?;
    }
    let sql = "UPDATE broadcasts
               SET spec = ?2, audience = ?3, first_due = iif(horizon IS NULL, NULL, ?4)
               WHERE id = ?1";
    execute(
        connection,
        sql,
        params![
            id,
            old.spec.to_string(),
            old.audience_text(),
            old.first_due()
        ],
    )
    .map(drop)
}

fn rewrite_batch(connection: &Connection, rowid: &Value) -> Result<()> {
    let sql = "SELECT ledger, coalesce(ended_at, starts_at, 0)
               FROM batches LEFT JOIN broadcasts ON id = broadcast
               WHERE batches.rowid = ?1";
    let read = |row: &Row| {
        Ok(rewrite_ledger(
            &row.get::<_, Vec<u8>>(0)?,
            Time(row.get(1)?),
        ))
    };
    if let Some(ledger) = rows(connection, sql, [rowid], read)?.pop().flatten() {
        execute(
            connection,
            "UPDATE batches SET ledger = ?2 WHERE rowid = ?1",
            params![rowid, ledger],
        )?;
    }
    Ok(())
}
