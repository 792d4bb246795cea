//! Reads the whole store, a page at a time.

use std::collections::HashMap;

use tokio::sync::mpsc::Sender;

use super::cluster::{DESTINATIONS, destination};
use super::connection::Connection;
use super::definitions::saved;
use super::figures::figure;
use super::keys::stored_key;
use super::receipts::{counts, seen};
use super::stored_rows::{BATCH_COLUMNS, BROADCAST_COLUMNS, batch_row, broadcast_row};
use super::subscription_rows::{select, subscription};
use super::users::{declaration, ownership, user};
use super::values::{Row, Value, values};
use super::webhooks::notice;
use crate::domain::{Additions, BatchMark, Counts, Declarations, Person};
use crate::store::error::{Result, StoreError};
use crate::store::pages::{CapRow, PAGE_BYTES, PAGE_ROWS, Page, Rows, VariablesRow};

/// The people whom this many broadcasts name are in memory together.
const BROADCASTS_AT_ONCE: usize = 500;

/// These are the tables that `dump` reads, each written as it would follow `FROM`. The other tables
/// are indexes, which a restore builds again.
pub const TABLES: [&str; 20] = [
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
    "definitions",
    "figures",
    "uncounted_clicks",
];

struct Dump<'a> {
    connection: &'a dyn Connection,
    pages: &'a Sender<(usize, Page)>,
}

impl Dump<'_> {
    fn query<T>(
        &self,
        sql: &str,
        values: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
        page: impl Fn(Vec<T>) -> Page,
    ) -> Result<()> {
        let send = |records: Vec<T>| {
            let sent = self.pages.blocking_send((records.len(), page(records)));
            sent.map_err(|_| StoreError::Closed)
        };
        let mut records = Vec::new();
        let mut bytes = 0;
        self.connection.query(sql, values, &mut |row| {
            records.push(read(row)?);
            let cells = (0..row.width()).flat_map(|column| row.cell(column));
            bytes += cells.map(|cell| cell.size()).sum::<usize>();
            if records.len() >= PAGE_ROWS || bytes >= PAGE_BYTES {
                bytes = 0;
                send(std::mem::take(&mut records))?;
            }
            Ok(())
        })?;
        if records.is_empty() {
            return Ok(());
        }
        send(records)
    }

    fn table<T>(
        &self,
        sql: &str,
        read: fn(&dyn Row) -> Result<T>,
        page: fn(Vec<T>) -> Page,
    ) -> Result<()> {
        self.query(sql, &[], read, page)
    }

    fn rows<T>(
        &self,
        sql: &str,
        read: fn(&dyn Row) -> Result<T>,
        rows: fn(Vec<T>) -> Rows,
    ) -> Result<()> {
        self.query(sql, &[], read, |records| Page::Rows(rows(records)))
    }

    fn broadcasts(&self) -> Result<()> {
        let mut after = String::new();
        loop {
            let sql = "SELECT id FROM broadcasts WHERE id > ?1 ORDER BY id LIMIT ?2";
            let step = values![&after, BROADCASTS_AT_ONCE];
            let mut ids: Vec<String> = self.connection.rows(sql, &step, |row| row.get(0))?;
            let Some(last) = ids.pop() else {
                return Ok(());
            };
            let bounds = values![&after, &last];

            let mut named = HashMap::<String, Vec<Person>>::new();
            let sql = "SELECT broadcast, person FROM named_people
                       WHERE broadcast > ?1 AND broadcast <= ?2 ORDER BY broadcast, person";
            self.connection.query(sql, &bounds, &mut |row| {
                named.entry(row.get(0)?).or_default().push(row.get(1)?);
                Ok(())
            })?;
            let with_people = |row: &dyn Row| {
                let (broadcast, is_named) = broadcast_row(row)?;
                let people = is_named.then(|| named.remove(&broadcast.id).unwrap_or_default());
                Ok((broadcast, people))
            };
            let sql =
                format!("SELECT {BROADCAST_COLUMNS} FROM broadcasts WHERE id > ?1 AND id <= ?2");
            let page = |records| Page::Rows(Rows::Broadcasts(records));
            self.query(&sql, &bounds, with_people, page)?;
            after = last;
        }
    }
}

pub fn dump(connection: &dyn Connection, pages: &Sender<(usize, Page)>) -> Result<()> {
    let dump = Dump { connection, pages };
    let sql = format!("SELECT name, value FROM {}", TABLES[0]);
    dump.table(&sql, |row| Ok((row.get(0)?, row.get(1)?)), Page::Secrets)?;
    let sql = select!("subscriptions ORDER BY key");
    dump.table(sql, subscription, Page::Subscriptions)?;
    let sql = "SELECT name, attributes, revision, muted, app FROM users ORDER BY app, name";
    dump.table(sql, |row| Ok((row.get(4)?, user(row)?)), Page::Users)?;
    let sql = r#"SELECT "user", key, since, until, app FROM former_devices"#;
    let former_device = |row: &dyn Row| Ok((row.get(4)?, ownership(row)?));
    dump.table(sql, former_device, Page::FormerDevices)?;
    let sql = "SELECT app, category FROM categories";
    dump.table(sql, named_json, Page::Categories)?;
    let sql = "SELECT name, type, app FROM declarations";
    dump.table(sql, declared, Page::Declarations)?;
    dump.table("SELECT key, last_used_at FROM keys", stored_key, Page::Keys)?;
    dump.table("SELECT entry FROM trail", |row| row.json(0), Page::Trail)?;
    dump.table("SELECT queue, state FROM queues", named_json, Page::Queues)?;

    dump.broadcasts()?;
    let sql = format!("SELECT {BATCH_COLUMNS} FROM batches");
    dump.rows(&sql, batch_row, Rows::Batches)?;
    let sql = r#"SELECT broadcast, app, "user", variables FROM variables"#;
    dump.rows(sql, variables, Rows::Variables)?;
    let sql = "SELECT app, person, category, forget_at, counted FROM caps";
    dump.rows(sql, cap, Rows::Caps)?;
    let sql = "SELECT place, received_at, clicked_at, action, broadcast, batch FROM receipts";
    let receipt =
        |row: &dyn Row| Ok((row.get(4)?, BatchMark(row.get(5)?), row.get(0)?, seen(row)?));
    dump.rows(sql, receipt, Rows::Receipts)?;
    let sql = "SELECT variant, received, clicked, broadcast FROM engagement";
    let engagement = |row: &dyn Row| Ok((row.get(3)?, row.get(0)?, counts(row)?));
    dump.rows(sql, engagement, Rows::Engagement)?;
    let sql = "SELECT at, source, item, queue FROM notices";
    dump.rows(sql, |row| Ok((row.get(3)?, notice(row)?)), Rows::Notices)?;
    let sql = "SELECT kind, name, body, app FROM definitions";
    dump.table(sql, |row| Ok((row.get(3)?, saved(row)?)), Page::Definitions)?;
    let sql = "SELECT place, success, failed, cancelled, clicked, app FROM figures";
    let additions = |figures: Vec<_>| Rows::Figures(Additions(figures.into_iter().collect()));
    dump.rows(sql, figure_of_app, additions)?;
    let sql = "SELECT broadcast, batch, clicks FROM uncounted_clicks";
    let clicks = |row: &dyn Row| Ok((row.get(0)?, BatchMark(row.get(1)?), row.get(2)?));
    dump.rows(sql, clicks, Rows::UncountedClicks)?;
    dump.rows(DESTINATIONS, destination, Rows::Destinations)
}

fn figure_of_app(row: &dyn Row) -> Result<((String, String), Counts)> {
    let (place, counts) = figure(row)?;
    Ok(((row.get(5)?, place), counts))
}

fn named_json<T: serde::de::DeserializeOwned>(row: &dyn Row) -> Result<(String, T)> {
    Ok((row.get(0)?, row.json(1)?))
}

fn declared(row: &dyn Row) -> Result<(String, Declarations)> {
    let declarations = Declarations(declaration(row)?.into_iter().collect());
    Ok((row.get(2)?, declarations))
}

fn variables(row: &dyn Row) -> Result<VariablesRow> {
    Ok(VariablesRow {
        broadcast: row.get(0)?,
        app: row.get(1)?,
        user: row.get(2)?,
        variables: row.get(3)?,
    })
}

fn cap(row: &dyn Row) -> Result<CapRow> {
    Ok(CapRow {
        app: row.get(0)?,
        person: row.get(1)?,
        category: row.get(2)?,
        forget_at: row.get(3)?,
        counted: row.get(4)?,
    })
}
