//! Runs the scripts that a store still needs.

use super::connection::Connection;
use super::values::{Row, values};
use crate::store::error::Result;
use crate::store::migration::{self, Migration, StoredFormat};

/// The inner error says why this release cannot use the store.
pub fn run_migrations(
    connection: &dyn Connection,
    migrations: &[Migration],
) -> Result<anyhow::Result<()>> {
    connection.run_script(
        "CREATE TABLE IF NOT EXISTS format (version INTEGER PRIMARY KEY, oldest_reader INTEGER)",
    )?;
    let sql = "SELECT version, oldest_reader FROM format ORDER BY version DESC LIMIT 1";
    let read = |row: &dyn Row| {
        Ok(StoredFormat {
            version: row.get(0)?,
            oldest_reader: row.get(1)?,
        })
    };
    let stored = connection.row(sql, &[], read)?.unwrap_or_default();
    let pending = match migration::pending(migrations, stored) {
        Ok(pending) => pending,
        Err(refusal) => return Ok(Err(refusal)),
    };
    for Migration { format, script } in pending {
        connection.run_script(script)?;
        connection.execute("INSERT INTO format VALUES (?1, ?1)", &values![*format])?;
    }
    Ok(Ok(()))
}
