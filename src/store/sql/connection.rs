//! Runs statements inside a transaction.
//!
//! A statement is written once, in SQL that both databases understand. It may also use four
//! spellings that one of them lacks, and which that one's connection rewrites or leaves out: `?1`,
//! `INDEXED BY`, `json_each(?1)` for a list, and a closing `FOR UPDATE`.
//!
//! The methods for *each* take a statement about one row, and values for many. SQLite runs it for
//! one after the other. PostgreSQL turns it into a single statement, which saves the round trips.
//! So no two sets of values may change the same row, unless only one of them is meant to succeed.

use super::values::{Row, Value};
use crate::store::error::Result;

pub type ReadRow<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<()>;
/// It is also told which set of values found the row.
pub type ReadEach<'a> = &'a mut dyn FnMut(usize, &dyn Row) -> Result<()>;

/// Sets of values for one statement, laid end to end.
#[derive(Clone, Copy)]
pub struct Each<'a> {
    pub values: &'a [Value<'a>],
    pub width: usize,
}

impl<'a> Each<'a> {
    fn of<const N: usize>(sets: &'a [[Value<'a>; N]]) -> Self {
        Self {
            values: sets.as_flattened(),
            width: N,
        }
    }

    pub fn sets(self) -> impl ExactSizeIterator<Item = &'a [Value<'a>]> {
        self.values.chunks(self.width)
    }
}

pub trait Connection {
    /// Reads the rows as they arrive. `read` must not use the connection.
    fn query(&self, sql: &str, values: &[Value], read: ReadRow) -> Result<()>;

    fn query_each(&self, sql: &str, each: Each, read: ReadEach) -> Result<()>;

    /// Runs a statement, and returns whether it changed a row.
    fn execute(&self, sql: &str, values: &[Value]) -> Result<bool>;

    /// Returns whether each set of values changed a row. An `INSERT` must name its columns, and the
    /// first three must tell its rows apart.
    fn change_each(&self, sql: &str, each: Each) -> Result<Vec<bool>>;

    /// Does the same for a caller who need not know what was changed.
    fn write_each(&self, sql: &str, each: Each) -> Result<()> {
        self.change_each(sql, each).map(drop)
    }

    /// Runs several statements that have no parameters.
    fn run_script(&self, script: &str) -> Result<()>;

    /// Waits until no other transaction has the lock of this name, and keeps it to the end.
    fn lock(&self, name: &str) -> Result<()>;

    /// Says whether the pages that the next changes free must be overwritten, where that can be
    /// done.
    fn overwrite_freed_pages(&self, is_wanted: bool) -> Result<()>;

    /// Is called before each of an import's writes.
    fn prepare_for_import(&self) -> Result<()>;
}

impl dyn Connection + '_ {
    pub fn rows<T>(
        &self,
        sql: &str,
        values: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.query(sql, values, &mut |row| {
            found.push(read(row)?);
            Ok(())
        })?;
        Ok(found)
    }

    pub fn row<T>(
        &self,
        sql: &str,
        values: &[Value],
        read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, values, read)?.pop())
    }

    pub fn exists(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(self.row(sql, values, |_| Ok(()))?.is_some())
    }

    /// Returns each row with the position of the values that found it.
    pub fn rows_of_each<T, const N: usize>(
        &self,
        sql: &str,
        sets: &[[Value; N]],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<(usize, T)>> {
        let mut found = Vec::new();
        if !sets.is_empty() {
            self.query_each(sql, Each::of(sets), &mut |position, row| {
                found.push((position, read(row)?));
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Returns the one row that each set of values finds, if it finds one.
    pub fn row_of_each<T, const N: usize>(
        &self,
        sql: &str,
        sets: &[[Value; N]],
        read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        Ok(in_places(sets.len(), self.rows_of_each(sql, sets, read)?))
    }

    /// Returns whether each set of values changed a row.
    pub fn try_each<const N: usize>(&self, sql: &str, sets: &[[Value; N]]) -> Result<Vec<bool>> {
        if sets.is_empty() {
            return Ok(Vec::new());
        }
        self.change_each(sql, Each::of(sets))
    }

    pub fn execute_each<const N: usize>(&self, sql: &str, sets: &[[Value; N]]) -> Result<()> {
        if sets.is_empty() {
            return Ok(());
        }
        self.write_each(sql, Each::of(sets))
    }

    /// Runs `change` so that what it deletes is overwritten. Doing that for every write would cost
    /// too much.
    pub fn leaving_no_trace<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.overwrite_freed_pages(true)?;
        let changed = change();
        self.overwrite_freed_pages(false)?;
        changed
    }
}

/// Puts each answer at its position in a list of `count` places.
pub fn in_places<T>(count: usize, found: Vec<(usize, T)>) -> Vec<Option<T>> {
    let mut places = Vec::new();
    places.resize_with(count, || None);
    for (position, answer) in found {
        places[position] = Some(answer);
    }
    places
}

/// Returns the items whose flag is true.
pub fn chosen<T>(items: impl IntoIterator<Item = T>, flags: &[bool]) -> Vec<T> {
    let flagged = items.into_iter().zip(flags);
    flagged
        .filter_map(|(item, is_chosen)| is_chosen.then_some(item))
        .collect()
}
