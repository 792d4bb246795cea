//! The traits that every kind of store implements. The tests in `contract/` check these promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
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
    Remaining, Risk, Saved, Steer, Stored, Summary, Turns, Unreadable, UserChange, Wanted,
};
use super::search::Search;
use crate::domain::{
    AddressHash, Attributes, AuditEntry, Batch, BatchId, Broadcast, BroadcastId, ByUser, Category,
    Control, Counts, Declarations, DeclaredType, DefinitionKind, DeviceReport, Engagement,
    EventType, InstallationId, LaneId, Name, Ownership, Person, Recipient, ReferenceKey, Relative,
    Seen, Spec, StoredKey, Subscription, SubscriptionKey, Time, User,
};

/// Makes every change to a broadcast and its batches. Changes that arrive during one write share
/// the next write.
#[async_trait]
pub trait Transitions {
    /// Stores a new broadcast. It is durable when this returns.
    async fn accept(&self, new: NewBroadcast) -> Result<Stored>;
    /// Replaces a digest's content with that of `new`, which has the same id and a count that is
    /// higher by one. Returns false if the digest has started, is cancelled, or has another count.
    async fn join(&self, new: NewBroadcast) -> Result<bool>;
    /// Replaces the spec of a broadcast that has started. Only its warnings may differ.
    async fn add_warnings(&self, id: BroadcastId, spec: &Spec) -> Result<()>;
    /// Takes broadcasts whose review is due, and starts those that have not started.
    async fn claim(&self, claim: Claim) -> Result<Vec<Result<Broadcast, Unreadable>>>;
    /// Stores more of a broadcast's listing. Returns `None` if the broadcast has ended, and fails
    /// with `Contended` if a batch's place in its chain is taken.
    async fn advance(&self, advance: Advance) -> Result<Option<Control>>;
    /// Changes a broadcast's control. A pause also puts off the batches that nobody holds, and a
    /// resume or a new rate makes them due. Returns `None` if the broadcast has ended.
    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>>;
    /// Leases up to `limit` batches, each under a new epoch, starting with the longest due. A
    /// damaged batch keeps its lease, which keeps it out of the others' way until the lease runs
    /// out. If its broadcast is being settled, it is written off instead.
    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>>;
    /// Stores a checkpoint, which is durable when this returns. Returns false if the batch has a
    /// newer epoch, or a later checkpoint of the same epoch.
    async fn record(&self, checkpoint: Checkpoint) -> Result<bool>;
    /// Ends a broadcast. Returns true only to the one caller that ended it.
    async fn end(&self, end: End) -> Result<bool>;
    /// Deletes a bounded part of what ended before `time`. A broadcast with an idempotency key is
    /// kept if it ended at `keys_from` or later. It also deletes some of the audit entries, caps
    /// and former devices that are no longer needed. Returns false when nothing was left.
    async fn purge(&self, time: Time, keys_from: Time) -> Result<bool>;
}

/// Reads broadcasts and their batches.
#[async_trait]
pub trait Broadcasts {
    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>>;
    /// Returns the broadcast that holds an idempotency key, and the fingerprint of its request.
    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>>;
    /// Returns the broadcasts that match, newest first and without their audiences.
    async fn broadcasts(
        &self,
        app: &str,
        search: Search,
        limit: usize,
    ) -> Result<Vec<Result<Broadcast, Unreadable>>>;

    /// Returns the broadcasts that name any of `people`, newest first.
    async fn broadcasts_naming(
        &self,
        app: &str,
        people: Vec<Person>,
        before: Option<BroadcastId>,
        limit: usize,
    ) -> Result<Vec<BroadcastId>>;
    async fn relatives(&self, founder: BroadcastId, which: Relatives) -> Result<Vec<Relative>>;
    /// Returns broadcasts of one reference, without their audiences.
    async fn turns(&self, app: &str, key: &ReferenceKey, which: Turns) -> Result<Vec<Broadcast>>;
    /// Returns the recipients that came with the request, or none once the listing is complete.
    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>>;
    /// Returns the controls of those broadcasts that have not ended.
    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<HashMap<BroadcastId, Control>>;
    async fn remaining(&self, id: BroadcastId) -> Result<Remaining>;
    /// Returns the backlog of each app that has one, of the broadcasts that start in this span.
    async fn backlogs(&self, starts: RangeInclusive<Time>) -> Result<HashMap<Arc<str>, Backlog>>;
    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>>;
    /// Returns a summary of each batch, in order of lane and `seq`.
    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>>;
}

#[async_trait]
pub trait Subscriptions {
    /// Returns the subscriptions with these keys, whatever their app, in key order.
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>>;
    async fn subscriptions_by_hash(&self, hashes: Vec<AddressHash>) -> Result<Vec<Subscription>>;
    /// Returns an installation's device and its tokens of Live Activities, in key order.
    async fn subscriptions_of(&self, installation: &InstallationId) -> Result<Vec<Subscription>>;
    /// Returns the first `limit` subscriptions in `index` with a key above `after`, in key order.
    async fn page(
        &self,
        app: &str,
        index: Index,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<Subscription>>;
    /// Returns the first `limit` keys above `after` of these users' subscriptions, in order.
    async fn keys_of_users(
        &self,
        app: &str,
        users: &BTreeSet<Name>,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<SubscriptionKey>>;
    /// Returns whether each change took effect. A change has no effect if the subscription is no
    /// longer as it was read.
    async fn change_subscriptions(&self, changes: Vec<Change>) -> Result<Vec<bool>>;
    async fn newest_key(&self) -> Result<SubscriptionKey>;
    /// Returns the topics after `after` in byte order, each with its count of active subscriptions.
    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>>;
    /// Returns the fingerprints of the keys that active browser subscriptions were made with.
    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>>;
    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>>;
}

/// A method that reads by `names` returns one answer for each name, in the same order. A name may
/// be repeated. A name that the store does not have gets `None`, or no attributes.
#[async_trait]
pub trait Users {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>>;
    /// Returns a page of users, in byte order of their names.
    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>>;
    /// Returns whether each change took effect. A change has no effect if the record is no longer
    /// as it was read.
    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>>;
    /// A later note of the same user, subscription and beginning replaces an earlier one.
    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()>;

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>>;

    /// Returns the ended ownerships of these subscriptions.
    async fn former_owners(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Ownership>>;

    /// Deletes the record, and the user's variables, caps, former devices and places in the index
    /// by person.
    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased>;
    /// Deletes the variables that any broadcast keeps for these names. Returns false if there were
    /// none.
    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool>;
    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser>;
    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()>;
    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>>;
    /// Counts the users and the subscriptions that have the attribute.
    async fn count_holders(&self, app: &str, name: &str) -> Result<HolderCounts>;
    async fn declarations(&self, app: &str) -> Result<Declarations>;
    /// Declares an attribute's type. `None` removes the declaration.
    async fn declare(&self, app: &str, name: &str, declared: Option<DeclaredType>) -> Result<()>;
    /// Returns the typed names in use between the two bounds, in byte order. They are spelled
    /// `app/name.type`.
    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>>;
}

#[async_trait]
pub trait Categories {
    async fn category(&self, app: &str, name: &Name) -> Result<Option<Category>>;

    /// Returns a page of categories, in byte order of their names.
    async fn categories_after(&self, app: &str, after: &str, limit: usize)
    -> Result<Vec<Category>>;

    /// Returns false, and writes nothing, if the stored category is not as `expected`.
    async fn put_category(
        &self,
        app: &str,
        category: &Category,
        expected: Expected<Category>,
    ) -> Result<bool>;

    /// Returns false if there was no such category.
    async fn delete_category(&self, app: &str, name: &Name) -> Result<bool>;

    /// Returns the people who are over the cap. The others have been counted when this returns,
    /// whatever other nodes do meanwhile.
    async fn claim_caps(&self, claim: CapClaim) -> Result<BTreeSet<Person>>;
}

/// Stored templates and saved segments.
#[async_trait]
pub trait Definitions {
    async fn definition(
        &self,
        app: &str,
        kind: DefinitionKind,
        name: &Name,
    ) -> Result<Option<Saved>>;

    /// Returns a page of one kind, in byte order of the names.
    async fn definitions_after(
        &self,
        app: &str,
        kind: DefinitionKind,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Saved>>;

    /// Returns false, and writes nothing, if the stored body is not as `expected`.
    async fn put_definition(
        &self,
        app: &str,
        saved: Saved,
        expected: Expected<String>,
    ) -> Result<bool>;

    /// Returns false if there was none.
    async fn delete_definition(&self, app: &str, kind: DefinitionKind, name: &Name)
    -> Result<bool>;
}

/// Each ended broadcast, and each click on it, is added to the daily figures exactly once.
#[async_trait]
pub trait Figures {
    /// Adds some of what is not in the figures yet. Returns true if more may be left.
    async fn gather_figures(&self) -> Result<bool>;

    /// Returns the first `limit` figures between these places, in order. Neither end is included.
    async fn figures(
        &self,
        app: &str,
        places: Range<String>,
        limit: usize,
    ) -> Result<Vec<(String, Counts)>>;
}

/// Receipts are kept apart from the ledgers, because a lease's holder overwrites a whole ledger.
#[async_trait]
pub trait Receipts {
    /// Stores a device's report, which is durable when this returns. A repeated report changes
    /// nothing, and neither does a report about a purged broadcast.
    async fn note_report(&self, app: &Arc<str>, report: DeviceReport) -> Result<()>;

    /// Returns the broadcast's engagement by variant.
    async fn engagement(&self, broadcast: BroadcastId) -> Result<BTreeMap<u8, Engagement>>;

    /// Returns what devices have reported, by their place in the batch.
    async fn seen_in(&self, batch: &BatchId) -> Result<HashMap<usize, Seen>>;
}

/// Each webhook has a queue of notices for each type of event. A notice is written with the change
/// that it tells of.
#[async_trait]
pub trait Webhooks {
    fn listeners(&self) -> &Listeners;

    /// Adds a notice of an event that changes nothing else in the store.
    async fn add_notice(&self, app: &str, event: EventType, notice: Notice) -> Result<()>;

    /// Some changes can only leave a mark on their own record. This turns some of those marks into
    /// notices. Returns false if no mark was left.
    async fn gather_notices(&self) -> Result<bool>;

    /// Returns the queues that hold a notice.
    async fn waiting_queues(&self) -> Result<Vec<String>>;

    /// Returns a queue's notices, oldest first.
    async fn notices(&self, queue: &str, limit: usize) -> Result<Vec<Notice>>;

    async fn count_notices(&self, queue: &str) -> Result<u64>;

    async fn remove_notices(&self, queue: &str, notices: &[Notice]) -> Result<()>;

    async fn queue_state(&self, queue: &str) -> Result<QueueState>;

    /// Returns false if the stored state is no longer the revision before `state`.
    async fn change_queue(&self, queue: &str, state: &QueueState) -> Result<bool>;
}

#[async_trait]
pub trait Keys {
    /// Returns the keys of all apps.
    async fn keys(&self) -> Result<Vec<StoredKey>>;

    /// Stores a key, replacing any key with the same id.
    async fn add_key(&self, key: &StoredKey) -> Result<()>;

    async fn delete_key(&self, id: &str) -> Result<()>;

    /// Records when a key was last used. The stored time only moves forward.
    async fn note_key_use(&self, id: &str, at: Time) -> Result<()>;

    /// Adds entries to the audit trail. They are durable when this returns.
    async fn add_to_trail(&self, entries: Vec<AuditEntry>) -> Result<()>;

    /// Returns the entries that are older than the one with the id `before`, newest first.
    async fn trail(&self, app: &str, before: &str, limit: usize) -> Result<Vec<AuditEntry>>;
}

/// Copies data out of or into a store that no node is using.
#[async_trait]
pub trait Copying {
    /// Counts the rows that `dump` reads.
    async fn count_rows(&self) -> Result<u64>;

    /// Sends everything that the store holds. Each page comes with the number of rows read for it.
    async fn dump(&self, pages: Sender<(usize, Page)>) -> Result<()>;

    /// Stores copied rows. They are durable when this returns.
    async fn restore(&self, rows: Rows) -> Result<()>;

    /// Sets or clears the mark of an unfinished copy. No release opens a store that has the mark.
    async fn mark_as_partial(&self, is_partial: bool) -> Result<()>;
}

#[async_trait]
pub trait Cluster {
    /// Returns the time by the store's clock, by which all nodes judge leases.
    fn now(&self) -> Time;
    /// Returns whether other nodes may be using the store.
    fn is_shared(&self) -> bool;
    async fn ping(&self) -> Result<()>;
    /// Fails while writes are failing. It tries a write of its own only after another has failed.
    async fn check_writes(&self) -> Result<()>;
    /// Returns the server's settings under which something accepted could be lost.
    async fn risks(&self) -> Result<Vec<Risk>>;
    /// Leaves the files of a store that is stopping in a state in which they can be backed up.
    async fn close(&self) -> Result<()>;
    async fn due_work(&self) -> Result<DueWork>;
    /// If the change is stored, `notice` is stored too, for the webhooks that listen for
    /// destinations.
    async fn change_destination(
        &self,
        lane: &LaneId,
        change: DestinationChange,
        notice: Option<Notice>,
    ) -> Result<DestinationRecord>;
    /// Makes the lane's batches due that have been leased before, and that nobody holds.
    async fn wake_lane(&self, lane: &LaneId) -> Result<()>;
    /// Tells the other nodes about this one. `lanes` are the lanes that it is configured for, and
    /// they are written only once.
    async fn announce(&self, presence: &Presence, lanes: &[String]) -> Result<()>;
    /// Returns the other nodes whose announcements have not run out.
    async fn peers(&self, node: &str) -> Result<Vec<Presence>>;
    /// Returns the end of the latest announcement by a node that is configured for the lane.
    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>>;
    fn damage(&self) -> &DamageLog;
    /// Stores `candidate` unless `name` already has a value. Returns the value that is now stored.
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
    + Definitions
    + Figures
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
        + Definitions
        + Figures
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
