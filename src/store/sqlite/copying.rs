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

/// `into` is a table, with its columns unless the values are in their order.
fn insert(connection: &Connection, into: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
    let gaps = vec!["?"; values.len()].join(", ");
    execute(
        connection,
        &format!("INSERT INTO {into} VALUES ({gaps})"),
        values,
    )
    .map(drop)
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
    people.iter().flatten().try_for_each(|person| {
        insert(
            connection,
            "named_people",
            params![row.app, person.0, row.id],
        )
    })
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
        Rows::Broadcasts(all) => all
            .iter()
            .try_for_each(|one| insert_broadcast(connection, one)),
        Rows::Batches(all) => all.iter().try_for_each(|one| insert_batch(connection, one)),
        Rows::Variables(all) => all.iter().try_for_each(|one| {
            insert(
                connection,
                "variables",
                params![one.broadcast, one.app, one.user, one.variables],
            )
        }),
        Rows::Caps(all) => all.iter().try_for_each(|one| {
            insert(
                connection,
                "caps",
                params![
                    one.app,
                    one.person.0,
                    one.category,
                    one.forget_at.0,
                    one.counted
                ],
            )
        }),
        Rows::Receipts(all) => all.iter().try_for_each(|(broadcast, batch, place, seen)| {
            let id = broadcast.to_string();
            let clicked_at = seen.clicked_at.map(|time| time.0);
            insert(
                connection,
                "receipts",
                params![
                    id,
                    batch.0,
                    place,
                    seen.received_at.0,
                    clicked_at,
                    seen.action
                ],
            )
        }),
        Rows::Engagement(all) => all.iter().try_for_each(|(id, variant, counts)| {
            add_counts(connection, &id.to_string(), *variant, *counts).map(drop)
        }),
        Rows::Notices(all) => all
            .into_iter()
            .try_for_each(|(queue, notice)| insert_notice(connection, &[queue], &notice)),
        Rows::Destinations(all) => all.iter().try_for_each(|one| {
            insert(
                connection,
                "destinations",
                params![
                    one.lane.to_string(),
                    one.rate,
                    one.held,
                    one.released_at.0,
                    one.paused_until.0
                ],
            )
        }),
    }
}

#[async_trait]
impl Copying for Sqlite {
    async fn count_rows(&self) -> Result<u64> {
        let sql = format!(
            "SELECT {}",
            TABLES
                .map(|table| format!("(SELECT count(*) FROM {table})"))
                .join(" + ")
        );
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
        let sql = "UPDATE format SET oldest_reader = ?1 WHERE version = (SELECT max(version) FROM format)";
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
