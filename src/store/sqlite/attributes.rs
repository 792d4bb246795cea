//! What goes with writing attributes: counting their names, and leaving no trace of those that are deleted.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::rows::execute;
use crate::domain::Attributes;
use crate::store::error::Result;
use crate::store::records::typed_names;

/// How one write changes the numbers of those who have each attribute.
#[derive(Default)]
pub struct Holders(HashMap<String, i64>);

impl Holders {
    pub fn note(&mut self, app: &str, before: &Attributes, after: &Attributes) {
        for (attributes, change) in [(before, -1), (after, 1)] {
            typed_names(app, attributes).into_iter().for_each(|name| *self.0.entry(name).or_default() += change);
        }
    }

    pub fn store(self, connection: &Connection) -> Result<()> {
        for (name, change) in self.0.into_iter().filter(|(_, change)| *change != 0) {
            let sql = "INSERT INTO attribute_names VALUES (?1, ?2) ON CONFLICT DO UPDATE SET holders = holders + ?2";
            execute(connection, sql, params![name, change])?;
            execute(connection, "DELETE FROM attribute_names WHERE typed_name = ?1 AND holders <= 0", [name])?;
        }
        Ok(())
    }
}

/// Also overwrites the whole pages that `change` frees. For every write, that would cost too much.
pub fn leaving_no_trace<T>(connection: &Connection, change: impl FnOnce() -> Result<T>) -> Result<T> {
    connection.execute_batch("PRAGMA secure_delete = ON")?;
    let changed = change();
    connection.execute_batch("PRAGMA secure_delete = FAST")?;
    changed
}
