//! A thread with a connection. Whatever queued up during one transaction goes into the next, so many writers share one
//! sync, and many readers one snapshot.

use std::thread::JoinHandle;

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::rows::execute;
use crate::store::error::{Result, StoreError};

const QUEUE: usize = 4096;
const GROUP: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// On disk before the caller hears of it.
    Synced,
    /// Survives a crash of the process. A power cut may undo it, so it is for work that is simply done again.
    Repeatable,
}

/// Hands a change's value to its caller, once it is committed.
type Reply = Box<dyn FnOnce() + Send>;
type Run = Box<dyn FnOnce(&Connection) -> Result<Reply> + Send>;

struct Job {
    durability: Durability,
    run: Run,
    failure: oneshot::Sender<StoreError>,
}

pub struct Worker {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn writer(connection: Connection) -> std::io::Result<Self> {
        Self::start("sqlite-writer", "BEGIN IMMEDIATE", connection)
    }

    pub fn reader(connection: Connection) -> std::io::Result<Self> {
        Self::start("sqlite-reader", "BEGIN", connection)
    }

    fn start(name: &str, begin: &'static str, connection: Connection) -> std::io::Result<Self> {
        let (jobs, mut queue) = mpsc::channel(QUEUE);
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let (mut group, mut mode) = (Vec::new(), None);
            while queue.blocking_recv_many(&mut group, GROUP) > 0 {
                commit(&connection, begin, &mut mode, std::mem::take(&mut group));
            }
        })?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    pub async fn submit<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((success, succeeded), (failure, failed)) = (oneshot::channel(), oneshot::channel());
        let run = Box::new(move |connection: &Connection| {
            let value = change(connection)?;
            Ok(Box::new(move || drop(success.send(value))) as Reply)
        });
        let jobs = self.jobs.as_ref().ok_or(StoreError::Closed)?;
        jobs.send(Job { durability, run, failure }).await.map_err(|_| StoreError::Closed)?;
        match succeeded.await {
            Ok(value) => Ok(value),
            Err(_) => Err(failed.await.unwrap_or(StoreError::Closed)),
        }
    }
}

impl Drop for Worker {
    // Lets the thread close its connection, which folds the log into the file.
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// Conflicts are ordinary results here, so an error means the disk, and it fails the whole group.
fn commit(connection: &Connection, begin: &str, mode: &mut Option<Durability>, mut group: Vec<Job>) {
    // A caller that gave up has reported a failure; doing its write now would only surprise it.
    group.retain(|job| !job.failure.is_closed());
    let synced = group.iter().any(|job| job.durability == Durability::Synced);
    let (wanted, pragma) = if synced { (Durability::Synced, "FULL") } else { (Durability::Repeatable, "NORMAL") };
    let (runs, failures): (Vec<_>, Vec<_>) = group.into_iter().map(|job| (job.run, job.failure)).unzip();
    let attempt = || {
        if *mode != Some(wanted) {
            connection.pragma_update(None, "synchronous", pragma)?;
            *mode = Some(wanted);
        }
        execute(connection, begin, [])?;
        let replies = runs.into_iter().map(|run| run(connection)).collect::<Result<Vec<_>>>()?;
        execute(connection, "COMMIT", [])?;
        Ok::<_, StoreError>(replies)
    };
    match attempt() {
        Ok(replies) => replies.into_iter().for_each(|reply| reply()),
        Err(error) => {
            // After some errors SQLite has rolled back by itself.
            if !connection.is_autocommit() {
                execute(connection, "ROLLBACK", []).ok();
            }
            failures.into_iter().for_each(|failure| drop(failure.send(error.clone())));
        }
    }
}
