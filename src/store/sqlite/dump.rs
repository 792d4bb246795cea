//! Reads the whole file, a page at a time, on a thread of its own.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use tokio::sync::mpsc::Sender;

use super::cluster::{DESTINATION, destination};
use super::keys::stored_key;
use super::receipts::{counts, seen};
use super::rows::{broadcast_id, rows, text};
use super::subscription_rows::{ALL_SUBSCRIPTIONS, subscription};
use super::users::{declaration, user};
use super::webhooks::notice;
use crate::domain::{BatchMark, Declarations, Name, Ownership, Person, SubscriptionKey, Time};
use crate::store::error::{Result, StoreError};
use crate::store::pages::{
    BatchRow, BroadcastRow, CapRow, PAGE_BYTES, PAGE_ROWS, Page, Rows, VariablesRow,
};
use crate::store::records::from_json;

pub const BROADCAST_COLUMNS: &str = "id, app, created_at, starts_at, cancelled, paused, rate, \
    resumed_at, horizon, cursor, listed, attend_at, ended_at, totals, idempotency_key, \
    fingerprint, spec, audience, recipients, name, category, personal, author, first_due, \
    founder, position, replaces, retry_of";
pub const BATCH_COLUMNS: &str = "broadcast, lane, seq, small, last, due, since, leased, epoch, \
    serial, tally, members, inline, ledger";

/// These are the tables that `dump` reads, each written as it would follow `FROM`. The other tables
/// are indexes, which a restore builds again.
pub const TABLES: [&str; 17] = [
    "secrets WHERE name != 'write_check'",
    "subscriptions",
    "users",
    "former_devices",
    "categories",
    "declarations",
    "keys",
    "trail",
    "queues",
    "broadcasts",
    "batches",
    "variables",
    "caps",
    "receipts",
    "engagement",
    "notices",
    "destinations",
];

struct Dump<'a> {
    connection: &'a Connection,
    pages: Sender<(usize, Page)>,
}

impl Dump<'_> {
    fn table<T>(
        &self,
        sql: &str,
        read: impl Fn(&Row) -> Result<T>,
        page: impl Fn(Vec<T>) -> Page,
    ) -> Result<()> {
        let mut statement = self.connection.prepare(sql)?;
        let columns = statement.column_count();
        let mut found = statement.query([])?;
        loop {
            let mut records = Vec::new();
            let mut bytes = 0;
            while records.len() < PAGE_ROWS
                && bytes < PAGE_BYTES
                && let Some(row) = found.next()?
            {
                records.push(read(row)?);
                let values = (0..columns).flat_map(|column| row.get_ref(column));
                bytes += values
                    .map(|value| ValueRef::as_bytes(&value).map_or(0, <[u8]>::len))
                    .sum::<usize>();
            }
            if records.is_empty() {
                return Ok(());
            }
            self.pages
                .blocking_send((records.len(), page(records)))
                .map_err(|_| StoreError::Closed)?;
        }
    }

    fn rows<T>(
        &self,
        sql: &str,
        read: impl Fn(&Row) -> Result<T>,
        rows: fn(Vec<T>) -> Rows,
    ) -> Result<()> {
        self.table(sql, read, |records| Page::Rows(rows(records)))
    }
}

pub fn dump(connection: &Connection, pages: Sender<(usize, Page)>) -> Result<()> {
    let dump = Dump { connection, pages };
    dump.table(
        &format!("SELECT name, value FROM {}", TABLES[0]),
        |row| Ok((row.get(0)?, row.get(1)?)),
        Page::Secrets,
    )?;
    dump.table(ALL_SUBSCRIPTIONS, subscription, Page::Subscriptions)?;
    let sql = "SELECT name, attributes, revision, muted, app FROM users ORDER BY app, name";
    dump.table(sql, |row| Ok((row.get(4)?, user(row)?)), Page::Users)?;
    dump.table(
        "SELECT app, user, key, since, until FROM former_devices",
        former_device,
        Page::FormerDevices,
    )?;
    dump.table(
        "SELECT app, category FROM categories",
        named_json,
        Page::Categories,
    )?;
    let declared = |row: &Row| {
        Ok((
            row.get(2)?,
            Declarations(declaration(row)?.into_iter().collect()),
        ))
    };
    dump.table(
        "SELECT name, type, app FROM declarations",
        declared,
        Page::Declarations,
    )?;
    dump.table("SELECT key, last_used_at FROM keys", stored_key, Page::Keys)?;
    dump.table(
        "SELECT entry FROM trail",
        |row| from_json(text(row, 0)?),
        Page::Trail,
    )?;
    dump.table("SELECT queue, state FROM queues", named_json, Page::Queues)?;

    let with_people = |row: &Row| Ok((broadcast(row)?, named_in(connection, row)?));
    dump.rows(
        &format!("SELECT {BROADCAST_COLUMNS}, named FROM broadcasts"),
        with_people,
        Rows::Broadcasts,
    )?;
    dump.rows(
        &format!("SELECT {BATCH_COLUMNS} FROM batches"),
        batch,
        Rows::Batches,
    )?;
    dump.rows(
        "SELECT broadcast, app, user, variables FROM variables",
        variables,
        Rows::Variables,
    )?;
    dump.rows(
        "SELECT app, person, category, forget_at, counted FROM caps",
        cap,
        Rows::Caps,
    )?;
    let sql = "SELECT place, received_at, clicked_at, action, broadcast, batch FROM receipts";
    dump.rows(
        sql,
        |row| {
            Ok((
                broadcast_id(row, 4)?,
                BatchMark(row.get(5)?),
                row.get(0)?,
                seen(row)?,
            ))
        },
        Rows::Receipts,
    )?;
    let sql = "SELECT variant, received, clicked, broadcast FROM engagement";
    dump.rows(
        sql,
        |row| Ok((broadcast_id(row, 3)?, row.get(0)?, counts(row)?)),
        Rows::Engagement,
    )?;
    dump.rows(
        "SELECT at, source, item, queue FROM notices",
        |row| Ok((row.get(3)?, notice(row)?)),
        Rows::Notices,
    )?;
    dump.rows(
        &format!("SELECT {DESTINATION} FROM destinations"),
        destination,
        Rows::Destinations,
    )
}

fn named_json<T: serde::de::DeserializeOwned>(row: &Row) -> Result<(String, T)> {
    Ok((row.get(0)?, from_json(text(row, 1)?)?))
}

fn former_device(row: &Row) -> Result<(String, Ownership)> {
    let user = Name(row.get(1)?);
    let key = SubscriptionKey(row.get(2)?);
    Ok((
        row.get(0)?,
        Ownership {
            user,
            key,
            since: Time(row.get(3)?),
            until: Time(row.get(4)?),
        },
    ))
}

fn named_in(connection: &Connection, broadcast: &Row) -> Result<Option<Vec<Person>>> {
    let sql = "SELECT person FROM named_people WHERE broadcast = ?1";
    let id = text(broadcast, 0)?;
    broadcast
        .get::<_, Option<bool>>("named")?
        .map(|_| rows(connection, sql, [id], |row| Ok(Person(row.get(0)?))))
        .transpose()
}

fn broadcast(row: &Row) -> Result<BroadcastRow> {
    Ok(BroadcastRow {
        id: row.get(0)?,
        app: row.get(1)?,
        created_at: row.get(2)?,
        starts_at: row.get(3)?,
        cancelled: row.get(4)?,
        paused: row.get(5)?,
        rate: row.get(6)?,
        resumed_at: row.get(7)?,
        horizon: row.get(8)?,
        cursor: row.get(9)?,
        listed: row.get(10)?,
        attend_at: row.get(11)?,
        ended_at: row.get(12)?,
        totals: row.get(13)?,
        idempotency_key: row.get(14)?,
        fingerprint: row.get(15)?,
        spec: row.get(16)?,
        audience: row.get(17)?,
        recipients: row.get(18)?,
        name: row.get(19)?,
        category: row.get(20)?,
        personal: row.get(21)?,
        author: row.get(22)?,
        first_due: row.get(23)?,
        founder: row.get(24)?,
        position: row.get(25)?,
        replaces: row.get(26)?,
        retry_of: row.get(27)?,
    })
}

fn batch(row: &Row) -> Result<BatchRow> {
    Ok(BatchRow {
        broadcast: row.get(0)?,
        lane: row.get(1)?,
        seq: row.get(2)?,
        small: row.get(3)?,
        last: row.get(4)?,
        due: row.get(5)?,
        since: row.get(6)?,
        leased: row.get(7)?,
        epoch: row.get(8)?,
        serial: row.get(9)?,
        tally: row.get(10)?,
        members: row.get::<_, Vec<u8>>(11)?.into(),
        inline: row.get(12)?,
        ledger: row.get::<_, Vec<u8>>(13)?.into(),
    })
}

fn variables(row: &Row) -> Result<VariablesRow> {
    Ok(VariablesRow {
        broadcast: row.get(0)?,
        app: row.get(1)?,
        user: row.get(2)?,
        variables: row.get(3)?,
    })
}

fn cap(row: &Row) -> Result<CapRow> {
    let person = Person(row.get(1)?);
    let forget_at = Time(row.get(3)?);
    Ok(CapRow {
        app: row.get(0)?,
        person,
        category: row.get(2)?,
        forget_at,
        counted: row.get(4)?,
    })
}
