//! One transaction on one connection. A job is ordinary blocking code, so this runs on a thread of
//! its own and waits for each answer.

use std::cell::Cell;
use std::pin::pin;

use futures::{TryStreamExt, try_join};
use tokio_postgres::Client;
use tokio_postgres::types::ToSql;
use tokio_util::sync::CancellationToken;

use super::cells::{Parameter, arrays, holds, parameter};
use super::statements::{self, TELLING_COLUMNS};
use crate::store::error::{Result, StoreError};
use crate::store::sql::{Connection, Each, ReadEach, ReadRow, Row, Value, values};

pub struct Session<'a> {
    client: &'a Client,
    /// This begins the transaction. It travels with the first statement, which saves a round trip.
    beginning: Cell<Option<&'a str>>,
    /// This is cancelled when the job's deadline has passed.
    gave_up: &'a CancellationToken,
}

impl<'a> Session<'a> {
    pub fn new(client: &'a Client, beginning: &'a str, gave_up: &'a CancellationToken) -> Self {
        Self {
            client,
            beginning: Cell::new(Some(beginning)),
            gave_up,
        }
    }

    /// Ends the transaction with `COMMIT` or `ROLLBACK`, if it has begun.
    pub fn finish(&self, command: &str) -> Result<()> {
        if self.beginning.take().is_some() {
            return Ok(());
        }
        self.run_script(command)
    }

    fn wait<T>(&self, statement: impl Future<Output = Result<T>>) -> Result<T> {
        let beginning = async {
            if let Some(script) = self.beginning.take() {
                self.client.batch_execute(script).await?;
            }
            Ok(())
        };
        // The driver sends requests in the order in which they are first polled.
        let both = async { try_join!(beginning, statement) };
        let answered = futures::executor::block_on(self.gave_up.run_until_cancelled(both));
        let ((), answer) = answered.ok_or(StoreError::Deadline)??;
        Ok(answer)
    }

    /// Runs a statement, and returns how many rows it has changed.
    fn send(
        &self,
        sql: &str,
        parameters: &[Parameter],
        mut read: impl FnMut(&dyn Row) -> Result<()>,
    ) -> Result<u64> {
        let parameters = parameters
            .iter()
            .map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        // This form of query prepares nothing that would outlast it.
        let mut rows =
            pin!(self.wait(async { Ok(self.client.query_typed_raw(sql, parameters).await?) })?);
        // Rows are read outside of `wait`, because reading may block too.
        while let Some(row) = self.wait(async { Ok(rows.try_next().await?) })? {
            read(&row)?;
        }
        Ok(rows.rows_affected().unwrap_or_default())
    }

    fn send_once(&self, sql: &str, values: &[Value], read: ReadRow) -> Result<u64> {
        let parameters: Vec<_> = values.iter().map(parameter).collect();
        self.send(&statements::single(sql), &parameters, read)
    }
}

/// Reads the position that a statement for each has put in a row's last column.
fn position_in(row: &dyn Row) -> Result<usize> {
    let nth: u64 = row.get(row.width() - 1)?;
    Ok(nth as usize - 1)
}

fn is_single(each: Each) -> bool {
    each.sets().len() == 1
}

impl Connection for Session<'_> {
    fn query(&self, sql: &str, values: &[Value], read: ReadRow) -> Result<()> {
        self.send_once(sql, values, read).map(drop)
    }

    fn query_each(&self, sql: &str, each: Each, read: ReadEach) -> Result<()> {
        if is_single(each) {
            return self.query(sql, each.values, &mut |row| read(0, row));
        }
        let sql = statements::for_each(sql, each.width);
        let read = |row: &dyn Row| read(position_in(row)?, row);
        self.send(&sql, &arrays(each), read).map(drop)
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(self.send_once(sql, values, &mut |_| Ok(()))? > 0)
    }

    fn change_each(&self, sql: &str, each: Each) -> Result<Vec<bool>> {
        if is_single(each) {
            return Ok(vec![self.execute(sql, each.values)?]);
        }
        let sets: Vec<_> = each.sets().collect();
        let mut have_changed = vec![false; sets.len()];
        let mut next = 0;
        let mut find_inserted = |row: &dyn Row| {
            let columns = 0..TELLING_COLUMNS.min(each.width);
            let cells = columns.map(|column| row.cell(column));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let is_this = |position: &usize| {
                let mut pairs = cells.iter().zip(sets[*position]);
                pairs.all(|(cell, value)| holds(cell, value))
            };
            // Rows usually come back in order, so the search starts after the last one.
            let found = (next..sets.len()).chain(0..next).find(is_this);
            let position = found.ok_or_else(|| StoreError::Unreadable("an inserted row".into()))?;
            next = position + 1;
            Ok(position)
        };
        let is_insert = statements::is_insert(sql);
        let sql = statements::for_each(sql, each.width) + &statements::returning(sql);
        self.send(&sql, &arrays(each), |row| {
            let position = if is_insert {
                find_inserted(row)
            } else {
                position_in(row)
            };
            have_changed[position?] = true;
            Ok(())
        })?;
        Ok(have_changed)
    }

    fn write_each(&self, sql: &str, each: Each) -> Result<()> {
        if is_single(each) {
            return self.execute(sql, each.values).map(drop);
        }
        let sql = statements::for_each(sql, each.width);
        self.send(&sql, &arrays(each), |_| Ok(())).map(drop)
    }

    fn run_script(&self, script: &str) -> Result<()> {
        self.wait(async { Ok(self.client.batch_execute(script).await?) })
    }

    fn lock(&self, name: &str) -> Result<()> {
        // The application that shares the database may use such locks too, hence the prefix.
        let sql = "SELECT pg_advisory_xact_lock(hashtextextended('fanfare/' || ?1, 0))";
        self.execute(sql, &values![name]).map(drop)
    }

    // The server's vacuum reuses the space of deleted rows when it sees fit.
    fn overwrite_freed_pages(&self, _: bool) -> Result<()> {
        Ok(())
    }

    fn prepare_for_import(&self) -> Result<()> {
        Ok(())
    }
}
