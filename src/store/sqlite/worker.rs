//! A thread with a connection. Whatever queued up during one transaction goes into the next, so
//! many writers share one sync, and many readers one snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::store::error::{Result, StoreError};
use crate::store::shared::Shared;
use crate::store::sql::{Answer, Job};

struct Task {
    needs_sync: bool,
    job: Job,
}

pub struct Worker(Arc<Shared<Task, Answer>>);

impl Worker {
    pub fn writer(connection: Connection) -> std::io::Result<Self> {
        Self::start("sqlite-writer", "BEGIN IMMEDIATE", connection)
    }

    pub fn reader(connection: Connection) -> std::io::Result<Self> {
        Self::start("sqlite-reader", "BEGIN", connection)
    }

    fn start(name: &str, begin: &'static str, connection: Connection) -> std::io::Result<Self> {
        let (groups, queue) = mpsc::channel::<(_, oneshot::Sender<_>)>();
        let thread = std::thread::Builder::new()
            .name(name.into())
            .spawn(move || {
                let mut is_syncing = None;
                for (group, reply) in queue {
                    let answers = commit(&connection, begin, &mut is_syncing, group);
                    reply.send(answers).ok();
                }
            })?;
        // The tuple drops the sender first, which ends the thread, and then waits for the thread.
        let link = (groups, JoinOnDrop(Some(thread)));
        Ok(Self(Shared::new(move |group| {
            let (groups, _thread) = &link;
            let (reply, answers) = oneshot::channel();
            groups.send((group, reply)).ok();
            async { answers.await.unwrap_or(Err(StoreError::Closed)) }
        })))
    }

    pub async fn run(&self, job: Job, needs_sync: bool) -> Result<Answer> {
        self.0.ask(Task { needs_sync, job }).await
    }
}

/// Waits for the thread to close its connection, which folds the log into the file.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

/// Runs a group of jobs in one transaction. A conflict is an ordinary result, so an error means
/// that the disk has failed, and it fails the whole group.
fn commit(
    connection: &Connection,
    begin: &str,
    is_syncing: &mut Option<bool>,
    group: Vec<Task>,
) -> Result<Vec<Answer>> {
    let needs_sync = group.iter().any(|task| task.needs_sync);
    if *is_syncing != Some(needs_sync) {
        let level = if needs_sync { "FULL" } else { "NORMAL" };
        connection.pragma_update(None, "synchronous", level)?;
        *is_syncing = Some(needs_sync);
    }
    let execute = |sql| connection.prepare_cached(sql)?.execute([]);
    execute(begin)?;
    // A panic fails its group as an error does. It must not end the thread, which every later job
    // needs.
    let run = |task: Task| {
        catch_unwind(AssertUnwindSafe(|| (task.job)(connection))).unwrap_or(Err(StoreError::Closed))
    };
    let answers = group.into_iter().map(run).collect::<Result<Vec<_>>>();
    let committed = answers.and_then(|answers| {
        execute("COMMIT")?;
        Ok(answers)
    });
    // After some errors SQLite has rolled back by itself.
    if !connection.is_autocommit() {
        execute("ROLLBACK").ok();
    }
    committed
}
