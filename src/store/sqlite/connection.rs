//! Runs the shared statements on SQLite. Only one transaction writes at a time, so nothing needs a
//! lock.

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, ToSql, params_from_iter};

use super::imports;
use crate::domain::to_json;
use crate::store::error::{Result, StoreError};
use crate::store::sql::{Cell, Connection, Each, ReadEach, ReadRow, Row, Value};

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(number) => number.to_sql(parameter),
            Self::Real(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
            Self::Integers(list) => to_json(list).to_sql(parameter),
            Self::Texts(list) => to_json(list).to_sql(parameter),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn width(&self) -> usize {
        self.as_ref().column_count()
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        Ok(match self.get_ref(column)? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Real(number) => Cell::Real(number),
            ValueRef::Text(bytes) => {
                let text = str::from_utf8(bytes);
                let text = text.map_err(|error| StoreError::Unreadable(error.to_string()))?;
                Cell::Text(text.into())
            }
            ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
        })
    }
}

fn prepare<'a>(connection: &'a rusqlite::Connection, sql: &str) -> Result<CachedStatement<'a>> {
    let sql = sql.trim_end_matches(" SKIP LOCKED");
    Ok(connection.prepare_cached(sql.trim_end_matches("FOR UPDATE"))?)
}

impl Connection for rusqlite::Connection {
    fn query(&self, sql: &str, values: &[Value], read: ReadRow) -> Result<()> {
        let mut statement = prepare(self, sql)?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            read(row)?;
        }
        Ok(())
    }

    fn query_each(&self, sql: &str, each: Each, read: ReadEach) -> Result<()> {
        let mut statement = prepare(self, sql)?;
        for (position, values) in each.sets().enumerate() {
            let mut rows = statement.query(params_from_iter(values))?;
            while let Some(row) = rows.next()? {
                read(position, row)?;
            }
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(prepare(self, sql)?.execute(params_from_iter(values))? > 0)
    }

    fn change_each(&self, sql: &str, each: Each) -> Result<Vec<bool>> {
        let mut statement = prepare(self, sql)?;
        let change = |values| Ok(statement.execute(params_from_iter(values))? > 0);
        each.sets().map(change).collect()
    }

    fn run_script(&self, script: &str) -> Result<()> {
        Ok(self.execute_batch(script)?)
    }

    fn lock(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn overwrite_freed_pages(&self, is_wanted: bool) -> Result<()> {
        self.run_script(if is_wanted {
            "PRAGMA secure_delete = ON"
        } else {
            "PRAGMA secure_delete = FAST"
        })
    }

    fn prepare_for_import(&self) -> Result<()> {
        imports::prepare(self)
    }
}
