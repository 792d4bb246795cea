//! Brings the file to the present format. The caller holds its lock, so no other node is alive.

use rusqlite::{Connection, TransactionBehavior};

use super::format_3;
use super::rows::rows;
use crate::store::migration::{self, Migration, StoredFormat};

const MIGRATIONS: &[Migration] = &[
    Migration {
        format: 1,
        script: include_str!("../../../migrations/sqlite/0001_initial.sql"),
    },
    Migration {
        format: 2,
        script: include_str!("../../../migrations/sqlite/0002_format_2.sql"),
    },
    Migration {
        format: 3,
        script: include_str!("../../../migrations/sqlite/0003_format_3.sql"),
    },
];

pub fn migrate(connection: &mut Connection) -> anyhow::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute(
        "CREATE TABLE IF NOT EXISTS format (version INTEGER PRIMARY KEY, oldest_reader INTEGER)",
        [],
    )?;
    let newest = "SELECT version, oldest_reader FROM format ORDER BY version DESC LIMIT 1";
    let read = |row: &rusqlite::Row| {
        Ok(StoredFormat {
            version: row.get(0)?,
            oldest_reader: row.get(1)?,
        })
    };
    let stored = rows(&transaction, newest, [], read)?
        .pop()
        .unwrap_or_default();
    for Migration { format, script } in migration::pending(MIGRATIONS, stored)? {
        transaction.execute_batch(script)?;
        transaction.execute("INSERT INTO format VALUES (?1, ?1)", [format])?;
    }
    transaction.commit()?;
    Ok(format_3::rewrite_rows(connection)?)
}
