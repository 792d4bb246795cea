//! What differs between SQLite and PostgreSQL above a single statement.

use std::any::Any;

use async_trait::async_trait;

use super::connection::Connection;
use crate::domain::{LaneId, Time};
use crate::store::error::Result;
use crate::store::records::{Presence, Risk};

pub type Answer = Box<dyn Any + Send>;
/// A job runs in a transaction. It runs again if that was rolled back through no fault of its own,
/// as after a deadlock.
pub type Job = Box<dyn Fn(&dyn Connection) -> Result<Answer> + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A read that takes microseconds.
    LookUp,
    Read,
    /// A read of a whole index.
    Report,
    Write(Durability),
    /// Work on a store that no node is using. It has no deadline, and never runs twice.
    Maintenance,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// The change is on disk before the caller hears of it.
    Synced,
    /// It is synced, and the job recognises its own earlier work. So if the answer to its commit is
    /// lost, it runs again to find out what happened.
    Confirmed,
    /// A power cut that also stops every node may undo the change. This is for work that can simply
    /// be done again.
    Repeatable,
}

#[async_trait]
pub trait Database: Send + Sync {
    /// Runs the job. All statements of a read see one snapshot.
    async fn run(&self, access: Access, job: Job) -> Result<Answer>;

    /// Whether it is a server, which other nodes may use too, and for which each statement costs a
    /// round trip.
    fn is_server(&self) -> bool;

    // The methods below are those of `Cluster`.

    fn now(&self) -> Time;
    async fn ping(&self) -> Result<()>;
    async fn close(&self) -> Result<()>;
    async fn risks(&self) -> Result<Vec<Risk>>;
    async fn announce(&self, presence: &Presence, lanes: &[String]) -> Result<()>;
    async fn peers(&self, node: &str) -> Result<Vec<Presence>>;
    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>>;
}

impl dyn Database + '_ {
    /// Runs a job, and gives its answer its own type again.
    pub fn submit<T: Send + 'static>(
        &self,
        access: Access,
        job: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        let job: Job = Box::new(move |connection| Ok(Box::new(job(connection)?)));
        let running = self.run(access, job);
        async {
            let answer = running.await?.downcast();
            Ok(*answer.expect("each job gets its own answer"))
        }
    }
}
