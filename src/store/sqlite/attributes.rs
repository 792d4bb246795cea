//! What goes with writing attributes: counting their names, and leaving no trace of those that are
//! deleted.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::rows::execute;
use crate::domain::{AttributeType, Attributes};
use crate::store::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    User,
    Device,
}

/// Collects how one write changes the number of holders of each attribute.
pub struct Holders {
    holder: Holder,
    /// These changes are keyed by app and name.
    of_name: HashMap<String, i64>,
    /// These changes are keyed by app, name and type.
    of_type: HashMap<String, i64>,
}

fn add(counts: &mut HashMap<String, i64>, name: &str, change: i64) {
    match counts.get_mut(name) {
        Some(count) => *count += change,
        None => drop(counts.insert(name.to_owned(), change)),
    }
}

impl Holders {
    pub fn new(holder: Holder) -> Self {
        Self {
            holder,
            of_name: HashMap::new(),
            of_type: HashMap::new(),
        }
    }

    pub fn note(&mut self, app: &str, before: &Attributes, after: &Attributes) {
        if before != after {
            self.count(app, before, -1);
            self.count(app, after, 1);
        }
    }

    fn count(&mut self, app: &str, attributes: &Attributes, change: i64) {
        for (name, value) in attributes.values() {
            let name = [app, "/", &name].concat();
            for kind in AttributeType::all_in(&value) {
                add(
                    &mut self.of_type,
                    &[&name, ".", kind.into()].concat(),
                    change,
                );
            }
            add(&mut self.of_name, &name, change);
        }
    }

    pub fn store(self, connection: &Connection) -> Result<()> {
        for (name, change) in self.of_type.into_iter().filter(|(_, change)| *change != 0) {
            let sql = "INSERT INTO attribute_names VALUES (?1, ?2)
                       ON CONFLICT DO UPDATE SET holders = holders + ?2";
            execute(connection, sql, params![name, change])?;
            execute(
                connection,
                "DELETE FROM attribute_names WHERE typed_name = ?1 AND holders <= 0",
                [name],
            )?;
        }
        for (name, change) in self.of_name.into_iter().filter(|(_, change)| *change != 0) {
            let sql = "INSERT INTO attribute_holders VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE
                       SET users = users + ?2, subscriptions = subscriptions + ?3";
            let (users, subscriptions) = if self.holder == Holder::User {
                (change, 0)
            } else {
                (0, change)
            };
            execute(connection, sql, params![name, users, subscriptions])?;
            let sql = "DELETE FROM attribute_holders
                       WHERE name = ?1 AND users <= 0 AND subscriptions <= 0";
            execute(connection, sql, [name])?;
        }
        Ok(())
    }
}

/// Runs `change`, and also overwrites the whole pages that it frees. Doing that for every write
/// would cost too much.
pub fn leaving_no_trace<T>(
    connection: &Connection,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    connection.execute_batch("PRAGMA secure_delete = ON")?;
    let changed = change();
    connection.execute_batch("PRAGMA secure_delete = FAST")?;
    changed
}
