//! The ports that every kind of store implements. `contract/` holds them to what is said here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use super::damage::DamageLog;
use super::error::Result;
use super::notices::{Listeners, Notice, QueueState};
use super::pages::{Page, Rows};
use super::records::{
    Advance, Backlog, CapClaim, Change, Checkpoint, Claim, DestinationChange, DestinationRecord,
    DueWork, End, Erased, Expected, HolderCounts, Index, Keep, NewBroadcast, Presence, Relatives,
    Remaining, Steer, Stored, Summary, Unreadable, UserChange, Wanted,
};
use super::search::Search;
use crate::domain::{
    AddressHash, Attributes, AuditEntry, Batch, BatchId, Broadcast, BroadcastId, ByUser, Category,
    Control, Declarations, DeclaredType, DeviceReport, Engagement, EventType, LaneId, Name,
    Ownership, Person, Recipient, Relative, Seen, StoredKey, Subscription, SubscriptionKey, Time,
    User,
};

/// Every change to a broadcast and its batches. Those that arrive during one write share the next.
#[async_trait]
pub trait Transitions {
    /// Durable when it returns.
    async fn accept(&self, new: NewBroadcast) -> Result<Stored>;
    /// Takes broadcasts whose review is due, and starts those that have not started.
    async fn claim(&self, claim: Claim) -> Result<Vec<Result<Broadcast, Unreadable>>>;
    /// `None` if the broadcast has ended, and `Contended` if a batch's place in its chain is taken.
    async fn advance(&self, advance: Advance) -> Result<Option<Control>>;
    /// A pause also puts off the batches that nobody holds, and a resume or a new rate makes them
    /// due. `None` if the broadcast has ended.
    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>>;
    /// Takes up to `limit` batches, each under a new epoch, the longest due first. A damaged batch
    /// keeps its lease, and so is out of the others' way until that runs out. If its broadcast is
    /// being settled, it is written off instead.
    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>>;
    /// Durable when it returns. False if the batch has a newer epoch, or a later checkpoint of this
    /// one.
    async fn record(&self, checkpoint: Checkpoint) -> Result<bool>;
    /// True for the one caller that ended it.
    async fn end(&self, end: End) -> Result<bool>;
    /// Deletes a bounded part of what ended before `time`, but no broadcast with an idempotency key
    /// that ended at `keys_from` or later; and of the audit trail, the caps and the former devices
    /// that are no longer needed. False when nothing was left.
    async fn purge(&self, time: Time, keys_from: Time) -> Result<bool>;
}

/// Reading broadcasts and their batches.
#[async_trait]
pub trait Broadcasts {
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>>;
    /// The holder of an idempotency key, and the fingerprint of its request.
    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>>;
    /// Newest first, and without their audiences.
    async fn broadcasts(
        &self,
        app: &str,
        search: Search,
        limit: usize,
    ) -> Result<Vec<Result<Broadcast, Unreadable>>>;

    /// Those that name any of `people`, newest first.
    async fn broadcasts_naming(
        &self,
        app: &str,
        people: Vec<Person>,
        before: Option<BroadcastId>,
        limit: usize,
    ) -> Result<Vec<BroadcastId>>;
    async fn relatives(&self, founder: BroadcastId, which: Relatives) -> Result<Vec<Relative>>;
    /// Empty once the listing is complete.
    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>>;
    /// Of those that have not ended.
    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<HashMap<BroadcastId, Control>>;
    async fn remaining(&self, id: BroadcastId) -> Result<Remaining>;
    /// Of each app that has one.
    async fn backlogs(&self) -> Result<HashMap<Arc<str>, Backlog>>;
    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>>;
    /// In order of lane and `seq`.
    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>>;
}

#[async_trait]
pub trait Subscriptions {
    /// Those of `keys` that exist, of any app, in key order.
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>>;
    async fn subscriptions_by_hash(&self, hashes: Vec<AddressHash>) -> Result<Vec<Subscription>>;
    /// The first `limit` in `index` with a key above `after`, in key order.
    async fn page(
        &self,
        app: &str,
        index: Index,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<Subscription>>;
    /// The first `limit` keys above `after` of these users' subscriptions, in order.
    async fn keys_of_users(
        &self,
        app: &str,
        users: &BTreeSet<Name>,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<SubscriptionKey>>;
    /// Says of each change whether it took effect. It does not if the subscription is no longer as
    /// it was read.
    async fn change_subscriptions(&self, changes: Vec<Change>) -> Result<Vec<bool>>;
    async fn newest_key(&self) -> Result<SubscriptionKey>;
    /// Topics after `after`, in byte order, with their numbers of active subscriptions.
    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>>;
    /// The fingerprints of the keys that active browser subscriptions came under.
    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>>;
    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>>;
}

/// Where a method takes `names`, it answers for each in its place. A name may be repeated, and one
/// that the store does not have gets `None`, or no attributes.
#[async_trait]
pub trait Users {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>>;
    /// In byte order of their names.
    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>>;
    /// Says of each change whether it took effect. It does not if the record is no longer as it was
    /// read.
    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>>;
    /// A later note of the same user, subscription and beginning replaces an earlier one.
    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()>;

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>>;

    /// Deletes the record, and the user's variables, caps, former devices and places in the index
    /// by person.
    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased>;
    /// Deletes what any broadcast keeps under these names. False if there was nothing.
    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool>;
    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser>;
    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()>;
    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>>;
    /// How many users, and how many subscriptions, have the attribute.
    async fn count_holders(&self, app: &str, name: &str) -> Result<HolderCounts>;
    async fn declarations(&self, app: &str) -> Result<Declarations>;
    /// `None` takes the declaration back.
    async fn declare(&self, app: &str, name: &str, declared: Option<DeclaredType>) -> Result<()>;
    /// Those in use between the two bounds, in byte order. They are spelled `app/name.type`.
    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>>;
}

#[async_trait]
pub trait Categories {
    async fn category(&self, app: &str, name: &Name) -> Result<Option<Category>>;

    /// In byte order of their names.
    async fn categories_after(&self, app: &str, after: &str, limit: usize)
    -> Result<Vec<Category>>;

    /// False if what is stored is not as `expected`.
    async fn put_category(
        &self,
        app: &str,
        category: &Category,
        expected: Expected<Category>,
    ) -> Result<bool>;

    /// False if there was none.
    async fn delete_category(&self, app: &str, name: &Name) -> Result<bool>;

    /// Returns those who are over the cap. The others are counted when it returns, whatever other
    /// nodes do meanwhile.
    async fn claim_caps(&self, claim: CapClaim) -> Result<BTreeSet<Person>>;
}

/// They are kept beside the ledgers, which their holders write whole.
#[async_trait]
pub trait Receipts {
    /// Durable when it returns. A repeat changes nothing, and neither does a report of a broadcast
    /// that is purged.
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()>;

    /// By variant.
    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>>;

    /// By place in the batch.
    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>>;
}

/// Each webhook has a queue of notices for each type of event. A notice is written with the change
/// that it tells of.
#[async_trait]
pub trait Webhooks {
    fn listeners(&self) -> &Listeners;

    /// For an event that changes nothing in the store.
    async fn add_notice(&self, app: &str, event: EventType, notice: Notice) -> Result<()>;

    /// Where a change could only leave a mark on its own record, turns some marks into notices.
    /// False if none was left.
    async fn gather_notices(&self) -> Result<bool>;

    /// Those that have any notice.
    async fn waiting_queues(&self) -> Result<Vec<String>>;

    /// The oldest first.
    async fn notices(&self, queue: &str, limit: usize) -> Result<Vec<Notice>>;

    async fn count_notices(&self, queue: &str) -> Result<u64>;

    async fn remove_notices(&self, queue: &str, notices: &[Notice]) -> Result<()>;

    async fn queue_state(&self, queue: &str) -> Result<QueueState>;

    /// False if the queue has left the revision before this one.
    async fn change_queue(&self, queue: &str, state: &QueueState) -> Result<bool>;
}

#[async_trait]
pub trait Keys {
    /// Of all apps.
    async fn keys(&self) -> Result<Vec<StoredKey>>;

    /// It replaces a key with the same id.
    async fn add_key(&self, key: &StoredKey) -> Result<()>;

    async fn delete_key(&self, id: &str) -> Result<()>;

    /// The time only moves forward.
    async fn note_key_use(&self, id: &str, at: Time) -> Result<()>;

    /// Durable when it returns.
    async fn add_to_trail(&self, entries: Vec<AuditEntry>) -> Result<()>;

    /// Newest first, from before the entry with that id.
    async fn trail(&self, app: &str, before: &str, limit: usize) -> Result<Vec<AuditEntry>>;
}

/// For a store that no node is using.
#[async_trait]
pub trait Copying {
    /// How many rows `dump` reads.
    async fn count_rows(&self) -> Result<u64>;

    /// All that it holds, each page with the number of rows behind it.
    async fn dump(&self, pages: Sender<(usize, Page)>) -> Result<()>;

    /// Durable when it returns.
    async fn restore(&self, rows: Rows) -> Result<()>;

    /// No release opens a store that is marked as a part of a copy.
    async fn mark_as_partial(&self, is_partial: bool) -> Result<()>;
}

#[async_trait]
pub trait Cluster {
    /// The store's clock, by which all nodes judge leases.
    fn now(&self) -> Time;
    /// Whether other nodes may be using it.
    fn is_shared(&self) -> bool;
    async fn ping(&self) -> Result<()>;
    /// Fails while writes are failing. It writes something itself only after one has.
    async fn check_writes(&self) -> Result<()>;
    /// Leaves the store as a backup would want to find it.
    async fn close(&self) -> Result<()>;
    async fn due_work(&self) -> Result<DueWork>;
    /// If the change is stored, so is `notice`, for the webhooks that listen for destinations.
    async fn change_destination(
        &self,
        lane: &LaneId,
        change: DestinationChange,
        notice: Option<Notice>,
    ) -> Result<DestinationRecord>;
    /// `lanes` are those that the node is configured for. They are written once.
    async fn announce(&self, presence: &Presence, lanes: &[String]) -> Result<()>;
    /// The other nodes whose announcement still stands.
    async fn peers(&self, node: &str) -> Result<Vec<Presence>>;
    /// The end of the latest announcement by a node that is configured for the lane.
    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>>;
    fn damage(&self) -> &DamageLog;
    /// Stores `candidate` unless `name` has a value, and returns the value that stands.
    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String>;
    async fn has_secret(&self, name: &str) -> Result<bool>;
    async fn forget_secret(&self, name: &str) -> Result<()>;
}

pub trait Store:
    Transitions
    + Broadcasts
    + Subscriptions
    + Users
    + Categories
    + Receipts
    + Webhooks
    + Keys
    + Copying
    + Cluster
    + Send
    + Sync
{
}

impl<
    T: Transitions
        + Broadcasts
        + Subscriptions
        + Users
        + Categories
        + Receipts
        + Webhooks
        + Keys
        + Copying
        + Cluster
        + Send
        + Sync,
> Store for T
{
}
