//! Copying a whole store out of SQLite, or into it.

use async_trait::async_trait;
use rusqlite::{Connection, params};
use tokio::sync::mpsc::Sender;

use super::database::{Sqlite, connect};
use super::dump::{BATCH_COLUMNS, BROADCAST_COLUMNS, TABLES, dump};
use super::receipts::add_counts;
use super::rows::execute;
use super::rows::insert_notice;
use super::worker::Durability::Synced;
use crate::domain::Person;
use crate::store::error::{Result, StoreError};
use crate::store::meter::REPORT_DEADLINE;
use crate::store::migration::{COPYING, FORMAT};
use crate::store::pages::{BatchRow, BroadcastRow, Page, Rows};
use crate::store::traits::Copying;

/// Inserts one row. `into` names the table, and also its columns unless `values` are in the table's
/// own order.
fn insert(connection: &Connection, into: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
    let placeholders = vec!["?"; values.len()].join(", ");
    let sql = format!("INSERT INTO {into} VALUES ({placeholders})");
    execute(connection, &sql, values)?;
    Ok(())
}

fn insert_broadcast(
    connection: &Connection,
    (row, people): &(BroadcastRow, Option<Vec<Person>>),
) -> Result<()> {
    let named = people.as_ref().map(|_| true);
    let values = params![
        row.id,
        row.app,
        row.created_at,
        row.starts_at,
        row.cancelled,
        row.paused,
        row.rate,
        row.resumed_at,
        row.horizon,
        row.cursor,
        row.listed,
        row.attend_at,
        row.ended_at,
        row.totals,
        row.idempotency_key,
        row.fingerprint,
        row.spec,
        row.audience,
        row.recipients,
        row.name,
        row.category,
        row.personal,
        row.author,
        row.first_due,
        row.founder,
        row.position,
        row.replaces,
        row.retry_of,
        named
    ];
    insert(
        connection,
        &format!("broadcasts ({BROADCAST_COLUMNS}, named)"),
        values,
    )?;
    for person in people.iter().flatten() {
        insert(
            connection,
            "named_people",
            params![row.app, person.0, row.id],
        )?;
    }
    Ok(())
}

fn insert_batch(connection: &Connection, row: &BatchRow) -> Result<()> {
    let members = &*row.members;
    let ledger = &*row.ledger;
    let values = params![
        row.broadcast,
        row.lane,
        row.seq,
        row.small,
        row.last,
        row.due,
        row.since,
        row.leased,
        row.epoch,
        row.serial,
        row.tally,
        members,
        row.inline,
        ledger
    ];
    insert(connection, &format!("batches ({BATCH_COLUMNS})"), values)
}

fn restore(connection: &Connection, rows: Rows) -> Result<()> {
    match rows {
        Rows::Broadcasts(broadcasts) => {
            for broadcast in &broadcasts {
                insert_broadcast(connection, broadcast)?;
            }
        }
        Rows::Batches(batches) => {
            for batch in &batches {
                insert_batch(connection, batch)?;
            }
        }
        Rows::Variables(variables) => {
            for row in &variables {
                let values = params![row.broadcast, row.app, row.user, row.variables];
                insert(connection, "variables", values)?;
            }
        }
        Rows::Caps(caps) => {
            for cap in &caps {
                let values = params![
                    cap.app,
                    cap.person.0,
                    cap.category,
                    cap.forget_at.0,
                    cap.counted
                ];
                insert(connection, "caps", values)?;
            }
        }
        Rows::Receipts(receipts) => {
            for (broadcast, batch, place, seen) in &receipts {
                let id = broadcast.to_string();
                let received_at = seen.received_at.0;
                let clicked_at = seen.clicked_at.map(|time| time.0);
                let values = params![id, batch.0, place, received_at, clicked_at, seen.action];
                insert(connection, "receipts", values)?;
            }
        }
        Rows::Engagement(engagement) => {
            for (id, variant, counts) in &engagement {
                add_counts(connection, &id.to_string(), *variant, *counts)?;
            }
        }
        Rows::Notices(notices) => {
            for (queue, notice) in notices {
                insert_notice(connection, &[queue], &notice)?;
            }
        }
        Rows::Destinations(destinations) => {
            for record in &destinations {
                let lane = record.lane.to_string();
                let values = params![
                    lane,
                    record.rate,
                    record.held,
                    record.released_at.0,
                    record.paused_until.0
                ];
                insert(connection, "destinations", values)?;
            }
        }
    }
    Ok(())
}

#[async_trait]
impl Copying for Sqlite {
    async fn count_rows(&self) -> Result<u64> {
        let counts = TABLES.map(|table| format!("(SELECT count(*) FROM {table})"));
        let sql = format!("SELECT {}", counts.join(" + "));
        let count = move |connection: &Connection| {
            Ok(connection.query_row(&sql, [], |row| row.get::<_, i64>(0))?)
        };
        Ok(self
            .read_within("count_rows", 10 * REPORT_DEADLINE, count)
            .await? as u64)
    }

    async fn dump(&self, pages: Sender<(usize, Page)>) -> Result<()> {
        let connection = connect(&self.path)?;
        tokio::task::spawn_blocking(move || dump(&connection, pages))
            .await
            .map_err(|_| StoreError::Closed)?
    }

    async fn restore(&self, rows: Rows) -> Result<()> {
        self.writer
            .submit(Synced, move |connection| restore(connection, rows))
            .await
    }

    async fn mark_as_partial(&self, is_partial: bool) -> Result<()> {
        let format = if is_partial { COPYING } else { FORMAT };
        let sql = "UPDATE format SET oldest_reader = ?1
                   WHERE version = (SELECT max(version) FROM format)";
        self.write("mark_as_partial", Synced, move |connection| {
            execute(connection, sql, [format]).map(drop)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::super::migrate::migrate;
    use super::super::rows::rows;
    use super::*;

    #[test]
    fn a_copy_leaves_out_no_table_and_no_column() {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection).unwrap();
        let names =
            |sql: &str| rows(&connection, sql, [], |row| Ok(row.get::<_, String>(0)?)).unwrap();
        let mut tables = names("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name");
        tables.retain(|table| {
            !TABLES
                .iter()
                .any(|dumped| dumped.split(' ').next() == Some(table))
        });
        let with_others = [
            "addresses",
            "attribute_holders",
            "attribute_names",
            "format",
            "named_people",
            "subscription_topics",
        ];
        assert_eq!(tables, with_others);
        let columns = |table: &str| {
            names(&format!(
                "SELECT name FROM pragma_table_info('{table}') WHERE name != 'named'"
            ))
            .join(", ")
        };
        assert_eq!(
            [columns("broadcasts"), columns("batches")],
            [BROADCAST_COLUMNS, BATCH_COLUMNS]
        );
    }
}
