//! What goes into and comes out of the store's traits, and the encodings that both stores share.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Result, StoreError};
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, LaneId, Name, Recipient, Status, Subscription, SubscriptionKey, Tally, Time,
};

#[derive(Clone)]
pub enum Index {
    All,
    Inactive,
    Topics(Vec<Name>),
    Users(Vec<Name>),
}

pub enum Change {
    Insert(Subscription),
    /// Replaces the revision before this one. Its address may be a new one that no other subscription has.
    Replace(Subscription),
    Delete(SubscriptionKey, i64),
}

impl Change {
    pub fn delete(subscription: &Subscription) -> Self {
        Self::Delete(subscription.key, subscription.revision)
    }
}

#[derive(Clone, Copy)]
pub struct Deactivation {
    pub key: SubscriptionKey,
    /// Of the registration that the provider's answer is about.
    pub registered_at: Time,
    pub status: Status,
}

#[derive(Clone)]
pub struct NewBroadcast {
    pub broadcast: Broadcast,
    pub recipients: Option<std::sync::Arc<Vec<Recipient>>>,
    /// The key, and the request's fingerprint.
    pub idempotency: Option<(String, String)>,
    pub attend_at: Time,
}

#[derive(Clone, Copy)]
pub enum Steer {
    Cancel,
    Pause,
    Resume,
    Rate(Option<f64>),
}

/// An app's broadcasts that are neither ended nor cancelled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub count: u64,
    /// The one with the earliest start, and that start.
    pub oldest: Option<(BroadcastId, Time)>,
}

pub struct Summary {
    pub id: BatchId,
    pub last: i64,
    pub tally: Tally,
}

#[derive(Clone)]
pub enum Wanted {
    /// Due batches of one size class, to send.
    Due { lane: LaneId, small: bool, except: Vec<BroadcastId> },
    /// Due batches in which somebody's clock for giving up started by `since`.
    Overdue { lane: LaneId, since: Time, except: Vec<BroadcastId> },
    /// A broadcast's open batches that nobody holds, due or not.
    Unheld(BroadcastId),
}

/// A batch's whole state.
#[derive(Clone)]
pub struct Checkpoint {
    pub id: BatchId,
    pub epoch: i64,
    /// Grows within an epoch, so that a write which timed out and lands late cannot undo a later one.
    pub serial: i64,
    pub ledger: Vec<u8>,
    pub tally: Tally,
    /// `None` once the batch is done.
    pub due: Option<Time>,
    pub since: Option<Time>,
    pub leased: bool,
}

impl Checkpoint {
    /// Keeps the lease until `keep_until`, or gives the batch back, to be due no sooner than `now`.
    pub fn of(batch: &Batch, serial: i64, keep_until: Option<Time>, now: Time) -> Self {
        let (earliest, tally) = (batch.ledger.earliest(), batch.ledger.tally());
        let next_turn = earliest.map_or(now, |(due, _)| due.max(now));
        Self {
            id: batch.id.clone(),
            epoch: batch.epoch,
            serial,
            ledger: pack(&batch.ledger),
            due: keep_until.or((tally.pending > 0).then_some(next_turn)),
            since: earliest.map(|(_, since)| since),
            leased: keep_until.is_some(),
            tally,
        }
    }
}

/// What operators and providers have said about a destination, for all nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct DestinationRecord {
    pub lane: LaneId,
    pub rate: Option<f64>,
    pub held: bool,
    pub released_at: Time,
    pub paused_until: Time,
}

#[derive(Clone, Copy)]
pub enum DestinationChange {
    Rate(Option<f64>),
    Hold,
    Release,
    /// Only ever extends a pause.
    PauseUntil(Time),
}

/// What a node tells the others about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    #[serde(rename = "_id")]
    pub node: String,
    pub until: Time,
    /// The lanes that it is configured for.
    pub lanes: Vec<String>,
    /// The lanes and paced broadcasts that it is sending to.
    pub busy: Vec<String>,
    /// The newest stored format that it knows. A node of format 1 does not say.
    #[serde(default)]
    pub format: u32,
}

pub(super) fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("ledgers and keys are plain data")
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| StoreError::Unreadable(error.to_string()))
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored records are plain data")
}

pub(super) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| StoreError::Unreadable(error.to_string()))
}
