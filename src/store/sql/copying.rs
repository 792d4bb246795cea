//! Copying a whole store out of a database, or into it.

use std::slice;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use super::categories::WRITE_CAPS;
use super::cluster::write_destination;
use super::connection::Connection;
use super::database::Access::Maintenance;
use super::dump::{TABLES, dump};
use super::figures::{add_figures, add_uncounted};
use super::receipts::{INSERT_RECEIPTS, add_counts};
use super::store::SqlStore;
use super::stored_rows::{insert_batches, insert_broadcasts};
use super::users::INSERT_VARIABLES;
use super::values::values;
use super::webhooks::insert_notices;
use crate::store::error::{Result, StoreError};
use crate::store::migration::{COPYING, FORMAT};
use crate::store::pages::{Page, Rows};
use crate::store::traits::Copying;

fn restore(connection: &dyn Connection, rows: &Rows) -> Result<()> {
    match rows {
        Rows::Broadcasts(broadcasts) => {
            let rows: Vec<_> = broadcasts.iter().map(|(row, named)| (row, named)).collect();
            if insert_broadcasts(connection, &rows)?.contains(&false) {
                return Err(StoreError::Contended);
            }
            Ok(())
        }
        Rows::Batches(batches) => insert_batches(connection, batches),
        Rows::Variables(variables) => {
            let rows: Vec<_> = variables
                .iter()
                .map(|row| values![&row.broadcast, &row.app, &row.user, &row.variables])
                .collect();
            connection.execute_each(INSERT_VARIABLES, &rows)
        }
        Rows::Caps(caps) => {
            let mut rows = Vec::new();
            for cap in caps {
                let counted = cap.counted.as_slice();
                rows.push(values![
                    &cap.app,
                    &cap.person,
                    &cap.category,
                    cap.forget_at,
                    counted
                ]);
            }
            connection.execute_each(WRITE_CAPS, &rows)
        }
        Rows::Receipts(receipts) => {
            let mut rows = Vec::new();
            for (broadcast, batch, place, seen) in receipts {
                rows.push(values![
                    *broadcast,
                    batch.0,
                    *place,
                    seen.received_at,
                    seen.clicked_at,
                    seen.action.as_ref(),
                ]);
            }
            connection.execute_each(INSERT_RECEIPTS, &rows)
        }
        Rows::Engagement(engagement) => add_counts(connection, engagement.iter().copied()),
        Rows::Figures(additions) => add_figures(connection, additions),
        Rows::UncountedClicks(clicks) => add_uncounted(connection, clicks.iter().copied()),
        Rows::Notices(notices) => {
            let notices: Vec<_> = notices
                .iter()
                .map(|(queue, notice)| (slice::from_ref(queue), notice.clone()))
                .collect();
            insert_notices(connection, &notices)
        }
        Rows::Destinations(destinations) => {
            for record in destinations {
                write_destination(connection, record)?;
            }
            Ok(())
        }
    }
}

#[async_trait]
impl Copying for SqlStore {
    async fn count_rows(&self) -> Result<u64> {
        let counts = TABLES.map(|table| format!("(SELECT count(*) FROM {table})"));
        let sql = format!("SELECT {}", counts.join(" + "));
        let count = self.database.submit(Maintenance, move |connection| {
            connection.row(&sql, &[], |row| row.get(0))
        });
        Ok(count.await?.unwrap_or_default())
    }

    async fn dump(&self, pages: Sender<(usize, Page)>) -> Result<()> {
        let job = move |connection: &dyn Connection| dump(connection, &pages);
        self.database.submit(Maintenance, job).await
    }

    async fn restore(&self, rows: Rows) -> Result<()> {
        let job = move |connection: &dyn Connection| restore(connection, &rows);
        self.database.submit(Maintenance, job).await
    }

    async fn mark_as_partial(&self, is_partial: bool) -> Result<()> {
        let format = if is_partial { COPYING } else { FORMAT };
        let sql = "UPDATE format SET oldest_reader = ?1
                   WHERE version = (SELECT max(version) FROM format)";
        let job = move |connection: &dyn Connection| connection.execute(sql, &values![format]);
        self.database.submit(Maintenance, job).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sql::stored_rows::{BATCH_COLUMNS, BROADCAST_COLUMNS};
    use crate::store::sqlite::in_memory;

    #[test]
    fn a_copy_leaves_out_no_table_and_no_column() {
        let connection: &dyn Connection = &in_memory();
        let names =
            |sql: &str| -> Vec<String> { connection.rows(sql, &[], |row| row.get(0)).unwrap() };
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
        for (table, columns) in [
            ("broadcasts", BROADCAST_COLUMNS),
            ("batches", BATCH_COLUMNS),
        ] {
            let mut copied: Vec<_> = columns.split(", ").collect();
            copied.sort_unstable();
            let sql = format!("SELECT name FROM pragma_table_info('{table}') ORDER BY name");
            assert_eq!(names(&sql), copied);
        }
    }
}
