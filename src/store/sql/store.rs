//! The ways in which the store's methods reach their database.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::connection::{Connection, Each};
use super::database::{Access, Database, Durability};
use super::stored_rows::Acceptance;
use super::subscription_changes::apply_all;
use super::transitions::{Finish, Record, accept_all, end_all, record_all};
use super::values::{Cell, Row, Value};
use super::{categories, receipts};
use crate::domain::Engagement;
use crate::metrics::Metrics;
use crate::store::error::{Result, StoreError};
use crate::store::meter::Meter;
use crate::store::notices::Listeners;
use crate::store::records::{Change, SHORT_READ, Stored};
use crate::store::shared::Shared;

pub struct SqlStore {
    pub(super) database: Arc<dyn Database>,
    pub(super) meter: Meter,
    pub(super) listeners: Listeners,
    look_ups: Option<Arc<Shared<LookUp, FoundRows>>>,

    pub(super) acceptances: Grouped<Acceptance, Stored>,
    pub(super) checkpoints: Grouped<Record, bool>,
    pub(super) ends: Grouped<Finish, bool>,
    pub(super) reports: Grouped<receipts::Arrival, Engagement>,
    pub(super) cap_claims: Grouped<categories::TimedClaim, categories::Capped>,
    pub(super) subscription_changes: Grouped<Change, bool>,
}

impl SqlStore {
    pub fn new(database: Arc<dyn Database>, listeners: Listeners, metrics: &Metrics) -> Self {
        use Durability::{Confirmed, Repeatable, Synced};
        let look_ups = database
            .is_server()
            .then(|| share(&database, Access::LookUp, look_up_all));
        Self {
            meter: Meter::new(metrics),
            listeners,
            look_ups,
            acceptances: Grouped::new(&database, Confirmed, accept_all),
            checkpoints: Grouped::new(&database, Synced, record_all),
            ends: Grouped::new(&database, Repeatable, end_all),
            reports: Grouped::new(&database, Synced, receipts::note_all),
            // The checkpoint that records the calls syncs their claim too. If a power cut comes
            // first, both are repeated.
            cap_claims: Grouped::new(&database, Repeatable, categories::claim_all),
            subscription_changes: Grouped::new(&database, Synced, apply_all),
            database,
        }
    }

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

/// Answers each request, in their order.
type Serve<Q, A> = fn(&dyn Connection, &[Q]) -> Result<Vec<A>>;

fn share<Q: Send + Sync + 'static, A: Send + 'static>(
    database: &Arc<dyn Database>,
    access: Access,
    serve: Serve<Q, A>,
) -> Arc<Shared<Q, A>> {
    let database = database.clone();
    Shared::new(move |requests: Vec<Q>| {
        let database = database.clone();
        let job = move |connection: &dyn Connection| serve(connection, &requests);
        async move { database.submit(access, job).await }
    })
}

/// A kind of write of which many arrive together. On a server they share their statements. SQLite
/// needs no such groups, since its one writer lets writes of all kinds share a transaction.
pub(super) struct Grouped<Q, A> {
    database: Arc<dyn Database>,
    access: Access,
    serve: Serve<Q, A>,
    shared: Option<Arc<Shared<Q, A>>>,
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Grouped<Q, A> {
    fn new(database: &Arc<dyn Database>, durability: Durability, serve: Serve<Q, A>) -> Self {
        let access = Access::Write(durability);
        Self {
            database: database.clone(),
            access,
            serve,
            shared: database.is_server().then(|| share(database, access, serve)),
        }
    }

    pub async fn ask(&self, request: Q) -> Result<A> {
        if let Some(shared) = &self.shared {
            return shared.ask(request).await;
        }
        let serve = self.serve;
        let requests = [request];
        let job = move |connection: &dyn Connection| serve(connection, &requests);
        let mut answers = self.database.submit(self.access, job).await?;
        answers.pop().ok_or(StoreError::Closed)
    }
}

struct LookUp {
    sql: &'static str,
    /// The keys' values, laid end to end.
    keys: Vec<Value<'static>>,
    width: usize,
}

/// Each row comes with the position of the key that found it.
type FoundRows = Vec<(usize, Vec<Cell<'static>>)>;

/// Runs each distinct statement once, for the keys of all the look-ups that have it.
fn look_up_all(connection: &dyn Connection, look_ups: &[LookUp]) -> Result<Vec<FoundRows>> {
    let mut by_statement = BTreeMap::<_, Vec<usize>>::new();
    for (asker, look_up) in look_ups.iter().enumerate() {
        let statement = (look_up.sql, look_up.width);
        by_statement.entry(statement).or_default().push(asker);
    }
    let mut answers = vec![FoundRows::new(); look_ups.len()];
    for ((sql, width), askers) in by_statement {
        let mut values = Vec::new();
        let mut origins = Vec::new();
        for asker in askers {
            let keys = &look_ups[asker].keys;
            values.extend_from_slice(keys);
            origins.extend((0..keys.len() / width).map(|position| (asker, position)));
        }
        if values.is_empty() {
            continue;
        }
        let each = Each {
            values: &values,
            width,
        };
        connection.query_each(sql, each, &mut |key, row| {
            let cells = (0..row.width()).map(|column| row.cell(column).map(Cell::into_owned));
            let (asker, position) = origins[key];
            answers[asker].push((position, cells.collect::<Result<_>>()?));
            Ok(())
        })?;
    }
    Ok(answers)
}
