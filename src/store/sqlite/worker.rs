//! A thread with a connection. Whatever queued up during one transaction goes into the next, so
//! many writers share one sync, and many readers one snapshot.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use futures::TryFutureExt;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::rows::execute;
use crate::store::error::{Result, StoreError};
use crate::store::shared::Shared;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// The change is on disk before the caller hears of it.
    Synced,
    /// The change survives a crash of the process. A power cut may undo it, so this is for work
    /// that can simply be done again.
    Repeatable,
}

type Answer = Box<dyn Any + Send>;
type Run = Box<dyn FnOnce(&Connection) -> Result<Answer> + Send>;

struct Job {
    durability: Durability,
    run: Run,
}

pub struct Worker(Arc<Shared<Job, Answer>>);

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
                let mut mode = None;
                for (group, reply) in queue {
                    let answers = commit(&connection, begin, &mut mode, group);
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

    /// This is not an `async fn`, because its future would then hold all that `change` has
    /// captured, and so would every future around it.
    pub fn submit<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let run =
            Box::new(move |connection: &Connection| Ok(Box::new(change(connection)?) as Answer));
        self.0
            .ask(Job { durability, run })
            .map_ok(|answer| *answer.downcast().expect("each job gets its own answer"))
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
    mode: &mut Option<Durability>,
    group: Vec<Job>,
) -> Result<Vec<Answer>> {
    let synced = group.iter().any(|job| job.durability == Durability::Synced);
    let (wanted, pragma) = if synced {
        (Durability::Synced, "FULL")
    } else {
        (Durability::Repeatable, "NORMAL")
    };
    if *mode != Some(wanted) {
        connection.pragma_update(None, "synchronous", pragma)?;
        *mode = Some(wanted);
    }
    execute(connection, begin, [])?;
    // A panic fails its group as an error does. It must not end the thread, which every later job
    // needs.
    let run = |job: Job| {
        catch_unwind(AssertUnwindSafe(|| (job.run)(connection))).unwrap_or(Err(StoreError::Closed))
    };
    let answers = group.into_iter().map(run).collect::<Result<Vec<_>>>();
    let committed = answers.and_then(|answers| {
        execute(connection, "COMMIT", [])?;
        Ok(answers)
    });
    // After some errors SQLite has rolled back by itself.
    if !connection.is_autocommit() {
        execute(connection, "ROLLBACK", []).ok();
    }
    committed
}
