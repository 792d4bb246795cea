//! The ways in which the store's methods reach their database.

use std::sync::Arc;

use super::connection::Connection;
use super::database::{Access, Database, Durability};
use super::grouping::{FoundRows, Grouped, LookUp};
use super::requests::{Arrival, Capped, Finish, Record, TimedClaim};
use super::stored_rows::Acceptance;
use super::values::{Cell, Row, Value};
use crate::domain::{BroadcastId, Engagement};
use crate::store::error::Result;
use crate::store::meter::Meter;
use crate::store::notices::Listeners;
use crate::store::records::{Change, Remaining, SHORT_READ, Stored};
use crate::store::shared::Shared;

pub struct SqlStore {
    pub(super) database: Arc<dyn Database>,
    pub(super) meter: Meter,
    pub(super) listeners: Listeners,
    pub(super) look_ups: Option<Arc<Shared<LookUp, FoundRows>>>,

    pub(super) remaining: Grouped<BroadcastId, Remaining>,
    pub(super) acceptances: Grouped<Acceptance, Stored>,
    pub(super) checkpoints: Grouped<Record, bool>,
    pub(super) ends: Grouped<Finish, bool>,
    pub(super) reports: Grouped<Arrival, Engagement>,
    pub(super) cap_claims: Grouped<TimedClaim, Capped>,
    pub(super) subscription_changes: Grouped<Change, bool>,
}

impl SqlStore {
    /// Runs a query for each of `keys`, and returns each row with the position of its key. On a
    /// server, short look-ups that arrive together share their statements.
    pub(super) async fn look_up<T: Send + 'static, const N: usize>(
        &self,
        operation: &str,
        sql: &'static str,
        keys: Vec<[Value<'static>; N]>,
        read: fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<(usize, T)>> {
        let count = keys.len();
        let Some(look_ups) = self.look_ups.as_ref().filter(|_| count <= SHORT_READ) else {
            let query =
                move |connection: &dyn Connection| connection.rows_of_each(sql, &keys, read);
            return self.read_some(operation, count, query).await;
        };
        let look_up = LookUp {
            sql,
            keys: keys.into_flattened(),
            width: N,
        };
        let found = self.meter.read(operation, look_ups.ask(look_up)).await?;
        let decode = |(position, row): &(usize, Vec<Cell<'static>>)| Ok((*position, read(row)?));
        found.iter().map(decode).collect()
    }

    /// Does the same for one key.
    pub(super) async fn find<T: Send + 'static, const N: usize>(
        &self,
        operation: &str,
        sql: &'static str,
        key: [Value<'static>; N],
        read: fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let found = self.look_up(operation, sql, vec![key], read).await?;
        Ok(found.into_iter().map(|(_, record)| record).collect())
    }

    /// Runs a query that takes microseconds.
    pub(super) fn read_short<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.read_some(operation, 1, query)
    }

    pub(super) fn read<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.read_some(operation, usize::MAX, query)
    }

    /// Runs a query of `count` rows, as a short read if they are few enough.
    pub(super) fn read_some<T: Send + 'static>(
        &self,
        operation: &str,
        count: usize,
        query: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        let access = if count <= SHORT_READ {
            Access::LookUp
        } else {
            Access::Read
        };
        self.meter
            .read(operation, self.database.submit(access, query))
    }

    /// Runs a query that reads a whole index.
    pub(super) async fn report<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let in_turn = |turn| {
            self.database.submit(Access::Report, move |connection| {
                // The query runs on if its caller hangs up, so the job itself holds the turn.
                let _held = &turn;
                query(connection)
            })
        };
        self.meter.report(operation, in_turn).await
    }

    pub(super) fn write<T: Send + 'static>(
        &self,
        operation: &str,
        durability: Durability,
        change: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        let writing = self.database.submit(Access::Write(durability), change);
        self.meter.write(operation, writing)
    }
}
