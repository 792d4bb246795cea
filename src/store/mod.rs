//! Durable state. The traits hold only what differs between SQLite and MongoDB; what can be said once, such as
//! registering or walking an audience, is built on them in the files beside this one.

mod directory;
mod error;
mod failures;
mod history;
mod meter;
mod migration;
mod mongodb;
mod notices;
mod personal;
mod readers;
mod records;
mod search;
mod sqlite;
mod traits;
mod user_directory;
mod walk;

use std::sync::Arc;

pub use directory::{Directory, DirectoryError, OnConflict, Registered};
pub use error::{Result, StoreError};
pub use failures::Failures;
pub use history::{History, Received, seen_in};
pub use migration::FORMAT;
pub use notices::{Listeners, NOTICE_LIFE, Notice, QueueState, queue_name};
pub use personal::Personal;
pub use readers::Readers;
pub use records::{
    Advance, CapClaim, Change, Checkpoint, Claim, Deactivation, DestinationChange, DestinationRecord, End, Idempotency,
    NewBatch, NewBroadcast, Presence, PutOff, Remaining, Steer, Stored, Summary, Unreadable, Wanted,
};
pub use search::Search;
pub use traits::Store;
pub use user_directory::UserPatch;
pub use walk::Walk;

use crate::config::StoreUrl;
use crate::metrics::Metrics;

/// Opens the store and brings its format up to date.
pub async fn open(url: &StoreUrl, listeners: Listeners, metrics: &Metrics) -> anyhow::Result<Arc<dyn Store>> {
    Ok(match url {
        StoreUrl::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path, listeners, metrics)?),
        StoreUrl::MongoDb(url) => Arc::new(mongodb::MongoDb::open(url, listeners, metrics).await?),
    })
}

/// Changes nothing and takes no lock, so a service may be running on the store.
pub async fn read_secret(url: &StoreUrl, name: &str) -> anyhow::Result<Option<String>> {
    match url {
        StoreUrl::Sqlite(path) => sqlite::read_secret(path, name),
        StoreUrl::MongoDb(url) => mongodb::read_secret(url, name).await,
    }
}

#[cfg(test)]
mod tests;
