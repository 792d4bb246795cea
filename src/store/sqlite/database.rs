//! Opening the file, and the ways to read and write it.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::Semaphore;

use super::migrate::migrate;
use super::rows::rows;
use super::worker::{Durability, Worker};
use crate::config::shown_path;
use crate::domain::Time;
use crate::metrics::Metrics;
use crate::store::error::{Result, StoreError};
use crate::store::meter::{DEADLINE, Meter};
use crate::store::notices::Listeners;
use crate::store::records::SHORT_READ;

const READERS: usize = 4;

pub struct Sqlite {
    pub(super) path: PathBuf,
    readers: Arc<Mutex<Vec<Connection>>>,
    idle_readers: Arc<Semaphore>,
    pub(super) ping_connection: Arc<tokio::sync::Mutex<Connection>>,
    short_reader: Worker,
    pub(super) writer: Worker,
    pub(super) bulk_writes: AtomicU8,
    pub(super) meter: Meter,
    pub(super) listeners: Arc<Listeners>,
    _lock: File,
}

impl Sqlite {
    pub fn open(path: &Path, listeners: Listeners, metrics: &Metrics) -> anyhow::Result<Self> {
        Self::try_open(path, listeners, metrics).with_context(|| cannot_open(path))
    }

    fn try_open(path: &Path, listeners: Listeners, metrics: &Metrics) -> anyhow::Result<Self> {
        let lock = create_private(&path.with_added_extension("lock"))?;
        lock.try_lock()
            .context("another Fanfare is using it; several nodes need MongoDB")?;
        // The file will hold device tokens and the VAPID key, so it is private. SQLite gives its
        // other files the same mode.
        drop(create_private(path)?);

        let mut connection = connect(path)?;
        // The cache holds a large write until its commit, and then keeps little, unless an import
        // has enlarged it. Both sizes are in KiB.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA journal_size_limit = 67108864;
             PRAGMA wal_autocheckpoint = 8000;
             PRAGMA cache_spill = -16000;
             PRAGMA cache_size = -1000;
             PRAGMA secure_delete = FAST;",
        )?;
        migrate(&mut connection)?;
        // Holding the lock proves that whoever held a lease is gone, so nothing need wait for it to
        // run out.
        if let Err(error) = release_leases_and_claims(&connection) {
            tracing::warn!(%error, "unfinished work will resume when its leases run out");
        }

        let readers = (0..READERS)
            .map(|_| connect(path))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            path: path.to_owned(),
            readers: Arc::new(Mutex::new(readers)),
            idle_readers: Arc::new(Semaphore::new(READERS)),
            ping_connection: Arc::new(connect(path)?.into()),
            short_reader: Worker::reader(connect(path)?)?,
            writer: Worker::writer(connection)?,
            bulk_writes: fastrand::u8(..).into(),
            meter: Meter::new(metrics),
            listeners: listeners.into(),
            _lock: lock,
        })
    }

    /// Runs a look-up that takes microseconds. Look-ups that arrive together wake the thread once,
    /// and share a snapshot.
    pub(super) async fn read_short<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // The query's result is wrapped in `Ok`, so that its failure does not fail the group.
        let call = async {
            self.short_reader
                .submit(Durability::Repeatable, move |snapshot| Ok(query(snapshot)))
                .await?
        };
        self.meter.read(operation, call).await
    }

    /// Runs a query of `count` rows, as a short read if they are few enough.
    pub(super) async fn read_some<T: Send + 'static>(
        &self,
        operation: &str,
        count: usize,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if count <= SHORT_READ {
            self.read_short(operation, query).await
        } else {
            self.read(operation, query).await
        }
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_within(operation, DEADLINE, query).await
    }

    pub(super) async fn read_within<T: Send + 'static>(
        &self,
        operation: &str,
        deadline: Duration,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.meter
            .read_within(operation, deadline, self.on_reader(query))
            .await
    }

    /// Runs a query that reads a whole index.
    pub(super) async fn report<T: Send + 'static>(
        &self,
        operation: &str,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_turn = |turn| {
            self.on_reader(move |connection| {
                let result = query(connection);
                // The query runs on if its caller hangs up, so it holds the turn until it ends.
                drop(turn);
                result
            })
        };
        self.meter.report(operation, in_turn).await
    }

    async fn on_reader<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self
            .idle_readers
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| StoreError::Closed)?;
        let readers = self.readers.clone();
        let on_thread = tokio::task::spawn_blocking(move || {
            let connection = readers.lock().pop().ok_or(StoreError::Closed)?;
            // All of the query's statements see one snapshot, and share one round of file locks.
            let in_snapshot = || query(&*connection.unchecked_transaction()?);
            // Even after a panic the connection goes back, since there are only a few.
            let result =
                catch_unwind(AssertUnwindSafe(in_snapshot)).unwrap_or(Err(StoreError::Closed));
            readers.lock().push(connection);
            drop(permit);
            result
        });
        on_thread.await.map_err(|_| StoreError::Closed)?
    }

    pub(super) fn write<T: Send + 'static>(
        &self,
        operation: &str,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.meter
            .write(operation, self.writer.submit(durability, change))
    }
}

/// Makes the work that an earlier process held due now.
fn release_leases_and_claims(connection: &Connection) -> rusqlite::Result<()> {
    let now = Time::system().0;
    let sql = "UPDATE batches INDEXED BY batches_open SET leased = 0, due = ?1
               WHERE due IS NOT NULL AND leased";
    connection.execute(sql, [now])?;
    let sql = "UPDATE broadcasts SET attend_at = ?1
               WHERE attend_at > ?1 AND (horizon IS NOT NULL OR cancelled)";
    connection.execute(sql, [now])?;
    Ok(())
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open the SQLite file: {}", shown_path(path))
}

pub(super) fn connect_to_read(path: &Path) -> anyhow::Result<Connection> {
    // SQLite's own error would repeat the path.
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .ok()
        .with_context(|| cannot_open(path))
}

pub fn read_secret(path: &Path, name: &str) -> anyhow::Result<Option<String>> {
    let sql = "SELECT value FROM secrets WHERE name = ?1";
    let connection = connect_to_read(path)?;
    let mut values = rows(&connection, sql, [name], |row| Ok(row.get(0)?))?;
    Ok(values.pop())
}

pub fn table_names(path: &Path) -> anyhow::Result<Vec<String>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
    let connection = connect_to_read(path)?;
    Ok(rows(&connection, sql, [], |row| Ok(row.get(0)?))?)
}

fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(160);
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    // The size is in KiB. It is small because every write empties a reader's cache, and the
    // system's cache has the pages too.
    connection.pragma_update(None, "cache_size", -256)?;
    // Otherwise SQLite prepares a statement again whenever a bound value might allow another plan.
    connection.set_db_config(
        rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG,
        true,
    )?;
    Ok(connection)
}
