//! Deleting a few rows at a time from a table whose key has several columns.

use super::connection::Connection;
use super::values::{IntoValue, values};
use crate::store::error::Result;

pub struct Deletion {
    pub table: &'static str,
    /// The columns of the primary key, with commas between them.
    pub key: &'static str,
    /// It has one parameter, `?1`.
    pub condition: &'static str,
    /// One step deletes at most this many rows.
    pub limit: usize,
}

impl Deletion {
    /// Returns false if no row was left.
    pub fn step<'a>(&self, connection: &dyn Connection, value: impl IntoValue<'a>) -> Result<bool> {
        connection.execute(&self.sql(), &values![value, self.limit])
    }

    /// The keys are chosen in a query of their own. With `LIMIT` directly inside `IN`, SQLite
    /// reads the whole table to find them again.
    fn sql(&self) -> String {
        let Self {
            table,
            key,
            condition,
            ..
        } = self;
        format!(
            "DELETE FROM {table} WHERE ({key}) IN (
                 WITH chosen AS MATERIALIZED (SELECT {key} FROM {table} WHERE {condition} LIMIT ?2)
                 SELECT {key} FROM chosen)"
        )
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;

    #[test]
    fn a_step_does_not_read_the_whole_table() {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let schema = "CREATE TABLE entries (app, id, at, PRIMARY KEY (app, id)) WITHOUT ROWID;
                      CREATE INDEX entries_by_time ON entries (at);";
        connection.execute_batch(schema).unwrap();
        for id in 0..1000 {
            connection
                .execute("INSERT INTO entries VALUES ('shop', ?1, ?1)", [id])
                .unwrap();
        }
        let deletion = Deletion {
            table: "entries",
            key: "app, id",
            condition: "at < ?1",
            limit: 3,
        };
        let mut statement = connection.prepare(&deletion.sql()).unwrap();
        assert_eq!(statement.execute([10, 3]).unwrap(), 3);
        assert!(statement.get_status(StatementStatus::FullscanStep) < 10);
    }
}
