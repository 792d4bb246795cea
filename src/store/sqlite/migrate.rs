//! Brings the file to the present format. The caller holds its lock, so no other node is alive.

use rusqlite::{Connection, TransactionBehavior};

use super::format_3;
use crate::store::migration::Migration;
use crate::store::sql::run_migrations;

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
    run_migrations(&*transaction, MIGRATIONS)??;
    transaction.commit()?;
    Ok(format_3::rewrite_rows(connection)?)
}

/// Makes an empty store that has no file.
#[cfg(test)]
pub fn in_memory() -> Connection {
    let mut connection = Connection::open_in_memory().unwrap();
    migrate(&mut connection).unwrap();
    connection
}
