//! Durable state. The traits hold only what differs between SQLite and MongoDB; what can be said once, such as
//! registering or walking an audience, is built on them in `directory` and `walk`.

mod directory;
mod meter;
mod migration;
mod mongodb;
mod records;
mod sqlite;
mod walk;

use std::sync::Arc;

use async_trait::async_trait;

pub use directory::{Directory, DirectoryError, OnConflict, Registered};
pub use migration::FORMAT;
pub use records::{
    Backlog, Change, Checkpoint, Deactivation, DestinationChange, DestinationRecord, Index, NewBroadcast, Presence,
    Steer, Summary, Wanted,
};
pub use walk::Walk;

use crate::config::StoreUrl;
use crate::domain::{
    AddressHash, Batch, BatchId, Broadcast, BroadcastId, Control, Ending, LaneId, Listing, Name, Recipient,
    Subscription, SubscriptionKey, Time,
};
use crate::metrics::Metrics;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// After any of these, a write may or may not have happened.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store did not answer in time")]
    Deadline,
    #[error("the store is closed")]
    Closed,
    #[error("too many writers are changing the same record")]
    Contended,
    #[error("SQLite: {0}")]
    Sqlite(Arc<rusqlite::Error>),
    #[error("MongoDB: {}", .0.kind)]
    MongoDb(#[from] ::mongodb::error::Error),
    #[error("a stored record is unreadable: {0}")]
    Unreadable(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(Arc::new(error))
    }
}

#[async_trait]
pub trait Subscriptions {
    /// Those of `keys` that exist, of any app, in key order.
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>>;
    async fn subscriptions_by_hash(&self, hashes: Vec<AddressHash>) -> Result<Vec<Subscription>>;
    /// The first `limit` in `index` with a key above `after`, in key order.
    async fn page(&self, app: &str, index: Index, after: SubscriptionKey, limit: usize) -> Result<Vec<Subscription>>;
    /// Says of each change whether it took effect. It does not if the subscription is no longer as it was read.
    async fn change_subscriptions(&self, changes: Vec<Change>) -> Result<Vec<bool>>;
    /// Skips any that has been registered again.
    async fn deactivate(&self, dead: Vec<Deactivation>) -> Result<()>;
    async fn newest_key(&self) -> Result<SubscriptionKey>;
    /// Topics after `after`, in byte order, with their numbers of active subscriptions.
    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>>;
    /// Whether any active browser subscription came under another key.
    async fn has_other_vapid_key(&self, app: &str, fingerprint: &str) -> Result<bool>;
    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>>;
}

#[async_trait]
pub trait Broadcasts {
    /// Durable when it returns. False if the idempotency key is taken.
    async fn insert_broadcast(&self, new: NewBroadcast) -> Result<bool>;
    /// The holder of an idempotency key, and the fingerprint of its request.
    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>>;
    async fn release_key(&self, id: BroadcastId) -> Result<()>;
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>>;
    /// Empty once the listing is complete.
    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>>;
    /// Newest first, and without their audiences.
    async fn broadcasts(&self, app: &str, before: Option<BroadcastId>, limit: usize) -> Result<Vec<Broadcast>>;
    /// Of those that have not ended.
    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<Vec<(BroadcastId, Control)>>;
    /// `None` if the broadcast has ended.
    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>>;
    /// Takes broadcasts that are due for attention, and keeps others from them until `until`.
    async fn claim_broadcasts(&self, until: Time, limit: usize) -> Result<Vec<Broadcast>>;
    /// The horizon is set once, and the rest of `listing` only moves forward. `None` if the broadcast has ended.
    async fn note_progress(&self, id: BroadcastId, listing: Listing, attend_at: Time) -> Result<Option<Control>>;
    /// True for the one caller that ended it.
    async fn end(&self, id: BroadcastId, ending: &Ending) -> Result<bool>;
    async fn backlog(&self, app: &str) -> Result<Backlog>;
    /// Deletes a bounded part of what ended before `time`, but no broadcast that has held an idempotency key only
    /// since `keys_from`. False when nothing was left to delete.
    async fn purge_broadcasts(&self, time: Time, keys_from: Time) -> Result<bool>;
}

#[async_trait]
pub trait Work {
    /// False if a batch with that id exists.
    async fn insert_batch(&self, batch: &Batch) -> Result<bool>;
    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>>;
    /// In order of lane and `seq`.
    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>>;
    async fn has_open_batches(&self, broadcast: BroadcastId) -> Result<bool>;
    /// Takes up to `limit` batches, each under a new epoch, the longest due first.
    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>>;
    /// Durable when it returns. False if the batch has a newer epoch, or a later checkpoint of this one.
    async fn checkpoint(&self, checkpoint: Checkpoint) -> Result<bool>;
    async fn due_lanes(&self) -> Result<Vec<LaneId>>;
}

#[async_trait]
pub trait Cluster {
    /// The store's clock, by which all nodes judge leases.
    fn now(&self) -> Time;
    async fn ping(&self) -> Result<()>;
    /// Leaves the store as a backup would want to find it.
    async fn close(&self) -> Result<()>;
    async fn destinations(&self) -> Result<Vec<DestinationRecord>>;
    async fn change_destination(&self, lane: &LaneId, change: DestinationChange) -> Result<()>;
    async fn announce(&self, presence: &Presence) -> Result<()>;
    /// The other nodes whose announcement still stands.
    async fn peers(&self, node: &str) -> Result<Vec<Presence>>;
    /// Keeps binaries that know only an older format from opening the store.
    async fn require_reader(&self, format: u32) -> Result<()>;
    /// Stores `candidate` unless `name` has a value, and returns the value that stands.
    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String>;
}

pub trait Store: Subscriptions + Broadcasts + Work + Cluster + Send + Sync {}

impl<T: Subscriptions + Broadcasts + Work + Cluster + Send + Sync> Store for T {}

/// Opens the store and brings its format up to date.
pub async fn open(url: &StoreUrl, metrics: &Metrics) -> anyhow::Result<Arc<dyn Store>> {
    Ok(match url {
        StoreUrl::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path, metrics)?),
        StoreUrl::MongoDb(url) => Arc::new(mongodb::MongoDb::open(url, metrics).await?),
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
