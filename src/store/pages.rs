//! A store's contents, in a form that belongs to neither kind. JSON and packed bytes stay as they
//! are stored.

use serde::{Deserialize, Serialize};

use super::notices::{Notice, QueueState};
use super::records::{DestinationRecord, Saved};
use crate::domain::{
    Additions, AuditEntry, BatchMark, BroadcastId, Category, Declarations, Engagement, Ownership,
    Person, Seen, StoredKey, Subscription, Time, User,
};

/// A page ends at this many rows or at `PAGE_BYTES`, whichever comes first.
pub const PAGE_ROWS: usize = 2000;
pub const PAGE_BYTES: usize = 4 << 20;

/// A `String` beside a record is its app, unless a comment says otherwise.
pub enum Page {
    /// Each secret is a name and its value.
    Secrets(Vec<(String, String)>),
    Subscriptions(Vec<Subscription>),
    Users(Vec<(String, User)>),
    FormerDevices(Vec<(String, Ownership)>),
    Categories(Vec<(String, Category)>),
    Declarations(Vec<(String, Declarations)>),
    Definitions(Vec<(String, Saved)>),
    Keys(Vec<StoredKey>),
    Trail(Vec<AuditEntry>),
    /// Each state comes with its queue's name.
    Queues(Vec<(String, QueueState)>),
    Rows(Rows),
}

/// The records that a copy restores directly, because no ordinary write of a store could put them
/// back as they were.
pub enum Rows {
    Broadcasts(Vec<(BroadcastRow, Option<Vec<Person>>)>),
    Batches(Vec<BatchRow>),
    Variables(Vec<VariablesRow>),
    Caps(Vec<CapRow>),
    /// Each receipt comes with its place in its batch.
    Receipts(Vec<(BroadcastId, BatchMark, u16, Seen)>),
    /// The counts are by variant, and are added to those already stored.
    Engagement(Vec<(BroadcastId, u8, Engagement)>),
    /// Each notice comes with its queue's name.
    Notices(Vec<(String, Notice)>),
    Destinations(Vec<DestinationRecord>),
    Figures(Additions),
    /// These are the clicks in each batch that are not in the figures yet.
    UncountedClicks(Vec<(BroadcastId, BatchMark, u64)>),
}

/// A stored broadcast, with the people whom it names. Its fields have the names that both stores
/// use.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BroadcastRow {
    #[serde(rename = "_id")]
    pub id: String,
    pub app: String,
    pub created_at: i64,
    /// When it enters the backlog. Under `local_time`, that is when its first recipient is due.
    pub starts_at: i64,
    pub cancelled: bool,
    pub paused: bool,
    pub rate: Option<f64>,
    pub resumed_at: i64,
    pub horizon: Option<i64>,
    pub cursor: i64,
    pub listed: bool,
    pub attend_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub totals: Option<String>,
    pub idempotency_key: Option<String>,
    pub fingerprint: Option<String>,
    pub spec: String,
    pub audience: Option<String>,
    pub recipients: Option<String>,
    pub name: Option<String>,
    pub category: Option<String>,
    pub personal: Option<bool>,
    pub author: Option<String>,
    pub first_due: Option<i64>,
    pub founder: Option<String>,
    pub position: Option<i64>,
    pub replaces: Option<String>,
    pub retry_of: Option<String>,
    pub reference: Option<String>,
    pub reference_owner: Option<String>,
    pub turn: Option<i64>,
    pub digest_count: Option<i64>,
}

/// A stored batch. Its fields have the names that both stores use.
#[derive(Serialize, Deserialize)]
pub struct BatchRow {
    pub broadcast: String,
    pub lane: String,
    pub seq: i64,
    pub small: bool,
    pub last: i64,
    pub due: Option<i64>,
    pub since: Option<i64>,
    pub leased: bool,
    pub epoch: i64,
    pub serial: i64,
    pub tally: String,
    pub members: bytes::Bytes,
    pub inline: Option<String>,
    pub ledger: bytes::Bytes,
}

pub struct VariablesRow {
    pub broadcast: String,
    pub app: String,
    pub user: String,
    pub variables: String,
}

pub struct CapRow {
    pub app: String,
    pub person: Person,
    pub category: String,
    pub forget_at: Time,
    pub counted: Vec<u8>,
}
