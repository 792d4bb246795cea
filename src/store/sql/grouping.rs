//! Requests that arrive together share their statements.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::connection::{Connection, Each};
use super::database::{Access, Database};
use super::values::{Cell, Value};
use crate::store::error::{Result, StoreError};
use crate::store::shared::Shared;

/// Answers each request, in their order.
type Serve<Q, A> = fn(&dyn Connection, &[Q]) -> Result<Vec<A>>;

pub fn share<Q: Send + Sync + 'static, A: Send + 'static>(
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

/// A kind of request of which many arrive together. On a server they share their statements. SQLite
/// needs no such groups, since it lets requests of all kinds share a transaction.
pub struct Grouped<Q, A> {
    database: Arc<dyn Database>,
    access: Access,
    serve: Serve<Q, A>,
    shared: Option<Arc<Shared<Q, A>>>,
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Grouped<Q, A> {
    pub fn new(database: &Arc<dyn Database>, access: Access, serve: Serve<Q, A>) -> Self {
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

pub struct LookUp {
    pub sql: &'static str,
    /// The keys' values, laid end to end.
    pub keys: Vec<Value<'static>>,
    pub width: usize,
}

/// Each row comes with the position of the key that found it.
pub type FoundRows = Vec<(usize, Vec<Cell<'static>>)>;

/// Runs each distinct statement once, for the keys of all the look-ups that have it.
pub fn look_up_all(connection: &dyn Connection, look_ups: &[LookUp]) -> Result<Vec<FoundRows>> {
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
