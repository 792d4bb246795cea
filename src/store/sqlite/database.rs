//! Opening the file, and the ways to read and write it.

use anyhow::Context;
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::Semaphore;

use super::migrate::migrate;
use super::worker::Worker;
use crate::config::shown_path;
use crate::domain::{LaneId, Time};
use crate::store::error::{Result, StoreError};
use crate::store::records::{Presence, Risk};
use crate::store::sql::{Access, Answer, Database, Durability, Job};

const READERS: usize = 4;

pub struct Sqlite {
    path: PathBuf,
    readers: Arc<Mutex<Vec<Connection>>>,
    idle_readers: Arc<Semaphore>,
    ping_connection: Arc<tokio::sync::Mutex<Connection>>,
    /// Look-ups that arrive together wake this thread once, and share a snapshot.
    short_reader: Worker,
    writer: Worker,
    _lock: File,
}

impl Sqlite {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::try_open(path).with_context(|| cannot_open(path))
    }

    fn try_open(path: &Path) -> anyhow::Result<Self> {
        let lock = create_private(&path.with_added_extension("lock"))?;
        lock.try_lock()
            .context("another Fanfare is using it; several nodes need PostgreSQL or MongoDB")?;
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
            _lock: lock,
        })
    }

    async fn look_up(&self, job: Job) -> Result<Answer> {
        // The job's result is wrapped in `Ok`, so that its failure does not fail the group.
        let wrapped: Job = Box::new(move |snapshot| Ok(Box::new(job(snapshot))));
        let answer = self.short_reader.run(wrapped, false).await?.downcast();
        *answer.expect("each job gets its own answer")
    }

    async fn on_reader(&self, job: Job) -> Result<Answer> {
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
            let in_snapshot = || job(&*connection.unchecked_transaction()?);
            // Even after a panic the connection goes back, since there are only a few.
            let result =
                catch_unwind(AssertUnwindSafe(in_snapshot)).unwrap_or(Err(StoreError::Closed));
            readers.lock().push(connection);
            drop(permit);
            result
        });
        on_thread.await.map_err(|_| StoreError::Closed)?
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn run(&self, access: Access, job: Job) -> Result<Answer> {
        match access {
            Access::LookUp => self.look_up(job).await,
            Access::Read | Access::Report => self.on_reader(job).await,
            Access::Write(Durability::Repeatable) => self.writer.run(job, false).await,
            Access::Write(_) | Access::Maintenance => self.writer.run(job, true).await,
        }
    }

    fn is_server(&self) -> bool {
        false
    }

    fn now(&self) -> Time {
        Time::system()
    }

    /// Uses a connection of its own, because a queue for the readers means that the store is busy,
    /// not that it is down.
    async fn ping(&self) -> Result<()> {
        let connection = self.ping_connection.clone().lock_owned().await;
        on_thread(move || {
            let mut statement = connection.prepare_cached("SELECT version FROM format")?;
            statement.exists([]).map(drop)
        })
        .await
    }

    /// Folds the log into the file, so that a copy of the file alone is whole.
    async fn close(&self) -> Result<()> {
        let path = self.path.clone();
        on_thread(move || connect(&path)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")).await
    }

    async fn risks(&self) -> Result<Vec<Risk>> {
        Ok(Vec::new())
    }

    // The lock on the file makes this the only node, so it has nobody to tell and no peers.
    async fn announce(&self, _: &Presence, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn peers(&self, _: &str) -> Result<Vec<Presence>> {
        Ok(Vec::new())
    }

    async fn served_until(&self, _: &LaneId) -> Result<Option<Time>> {
        Ok(None)
    }
}

async fn on_thread(work: impl FnOnce() -> rusqlite::Result<()> + Send + 'static) -> Result<()> {
    let done = tokio::task::spawn_blocking(work).await;
    Ok(done.map_err(|_| StoreError::Closed)??)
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
    let value = connection.query_row(sql, [name], |row| row.get(0));
    Ok(value.optional()?)
}

pub fn table_names(path: &Path) -> anyhow::Result<Vec<String>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
    let connection = connect_to_read(path)?;
    let mut statement = connection.prepare(sql)?;
    let names = statement.query_map([], |row| row.get(0))?;
    Ok(names.collect::<rusqlite::Result<_>>()?)
}

fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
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
