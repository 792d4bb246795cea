//! What goes into and comes out of the store's traits, and the encodings that all stores share.

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{Result, StoreError};
use crate::domain::{
    ActivityToken, Attributes, AuditEntry, Batch, BatchId, BatchMark, Broadcast, BroadcastId,
    ByUser, Cap, Channel, Control, DefinitionKind, Ending, LaneId, Listing, Name, Person,
    Recipient, Status, Subscription, SubscriptionKey, Tally, Time, Totals, User, to_json,
};

/// A node that has stopped is still announced for at most this long.
pub(super) const NODES_GONE_WITHIN: Duration = Duration::from_secs(4);
/// The store remembers for this long which lanes a node has served.
pub(super) const FORGET_NODES_AFTER: Duration = Duration::from_hours(1);
/// A resume makes its batches due at once. If it is interrupted before it has done so, they wait at
/// most this long.
const PUT_OFF_WHILE_PAUSED: Duration = Duration::from_hours(1);
const SET_ASIDE_FOR: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub enum Index {
    All,
    Inactive,
    Topics(Vec<Name>),
    Users(Vec<Name>),
    Activity(ActivityToken),
}

/// A read of at most this many subscriptions, or of this many users' subscriptions, shares a call
/// with other reads.
pub const SHORT_READ: usize = 101;

pub enum Change {
    Insert(Subscription),
    /// Replaces the subscription if its stored revision is one lower than this one's. The address
    /// may change, if no other subscription has the new one.
    Replace(Subscription),
    Delete(SubscriptionKey, i64),
}

impl Change {
    pub fn delete(subscription: &Subscription) -> Self {
        Self::Delete(subscription.key, subscription.revision)
    }
}

pub struct UserChange {
    pub user: User,
    /// This is the revision that the change replaces, or `None` for a new record.
    pub replaces: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HolderCounts {
    pub users: u64,
    pub subscriptions: u64,
}

/// Returns the attributes' typed names, spelled as in `Users::typed_names`.
pub(super) fn typed_names(app: &str, attributes: &Attributes) -> Vec<String> {
    attributes
        .typed_names()
        .iter()
        .map(|name| [app, "/", name].concat())
        .collect()
}

/// Asks to count a broadcast against each person's cap.
pub struct CapClaim {
    pub app: Arc<str>,
    pub category: Name,
    pub cap: Cap,
    pub broadcast: BroadcastId,
    pub people: BTreeSet<Person>,
    /// It only asks who is over the cap, and counts nothing.
    pub is_trial: bool,
}

#[derive(Clone, Copy)]
pub struct Deactivation {
    pub key: SubscriptionKey,
    /// This is the time of the registration that the provider's answer is about.
    pub registered_at: Time,
    pub status: Status,
}

#[derive(Clone)]
pub struct Idempotency {
    pub key: String,
    /// This is the fingerprint of the request.
    pub fingerprint: String,
    /// This broadcast has held the key for so long that it must give the key up.
    pub expired_holder: Option<BroadcastId>,
}

pub struct NewBroadcast {
    pub broadcast: Broadcast,
    pub recipients: Option<Vec<Recipient>>,
    pub variables: ByUser,
    /// The index by person lists the broadcast under these people. It is `None` if the broadcast
    /// names nobody.
    pub named: Option<Vec<Person>>,
    pub idempotency: Option<Idempotency>,
    pub audit_entries: Vec<AuditEntry>,
    pub review_at: Time,
    /// A small send comes with its whole listing, which is one batch for each destination.
    pub batches: Option<Vec<NewBatch>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Whole,
    /// The broadcast and all its batches are stored, but it is not yet marked as listed.
    Unlisted,
    /// The broadcast is stored, and some of its batches may not be.
    WithoutBatches,
    /// Another broadcast has its idempotency key, its position in the family, or its turn.
    KeyTaken,
}

/// Selects which of a family's retries and corrections to read. They come oldest first.
#[derive(Clone, Copy)]
pub enum Relatives {
    /// Reads the first `MOST` relatives after this position.
    After(u32),
    Newest,
    Unfinished,
}

impl Relatives {
    /// This exceeds the number of retries that a broadcast can have, so a read also reaches the
    /// correction that follows them.
    pub const MOST: u32 = 128;
}

/// Selects which broadcasts of one reference to read. They come newest first.
#[derive(Clone, Copy)]
pub enum Turns {
    Newest(usize),
    At(i64),
    /// Reads those that are neither ended nor cancelled.
    GoingOut,
}

/// What a broadcast with failures keeps until it is purged.
pub enum Keep {
    /// The variables of all other users are deleted.
    VariablesOf(BTreeSet<Name>),
    /// These recipients are stored among the broadcast's variables, and the inline recipients of
    /// its batches are dropped.
    Recipients(ByUser),
}

/// What an erasure found of a user, beside their subscriptions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Erased {
    pub had_record: bool,
    /// The user had deliveries, former devices or variables.
    pub had_history: bool,
}

/// What the store must currently hold for a conditional write to take effect.
pub enum Expected<T> {
    Anything,
    Nothing,
    Exactly(T),
}

pub struct NewBatch {
    pub small: bool,
    pub last: i64,
    pub members: Vec<u8>,
    pub inline: Option<String>,
    pub state: Checkpoint,
}

impl NewBatch {
    pub fn waiting(batch: &Batch, now: Time) -> Self {
        Self::of(batch, Checkpoint::giving_back(batch, None, now))
    }

    pub fn leased(batch: &Batch, until: Time) -> Self {
        Self::of(batch, Checkpoint::holding(batch, until))
    }

    fn of(batch: &Batch, state: Checkpoint) -> Self {
        let inline = batch
            .inline
            .as_ref()
            .filter(|_| state.keeps_inline())
            .map(to_json);
        let last = batch.members.last().copied().unwrap_or_default();
        Self {
            small: batch.small,
            last,
            members: pack(&batch.members),
            inline,
            state,
        }
    }
}

pub struct Claim {
    pub due_by: Time,
    /// This is the key of the newest subscription, read after `due_by`. It becomes the horizon of
    /// the broadcasts that start now.
    pub horizon: SubscriptionKey,
    /// Nobody else can claim the same broadcasts until this time.
    pub until: Time,
    pub except_apps: Vec<Arc<str>>,
    pub limit: usize,
}

/// A stored broadcast that cannot be parsed. It must not hold up any other broadcast.
#[derive(Debug, PartialEq)]
pub struct Unreadable {
    pub id: BroadcastId,
}

impl Unreadable {
    pub fn id_of(stored: &Result<Broadcast, Self>) -> BroadcastId {
        match stored {
            Ok(broadcast) => broadcast.id,
            Err(unreadable) => unreadable.id,
        }
    }
}

pub struct Advance {
    pub broadcast: BroadcastId,
    /// The batches of each chain are in order.
    pub batches: Vec<NewBatch>,
    /// The stored cursor and completion only move forward, and the first due time only moves back.
    pub listing: Listing,
    pub review_at: Time,
}

/// A change to a broadcast's control. `review_at` applies only to a broadcast that is listed. Any
/// other is still reviewed when its claim runs out, or at its start.
#[derive(Clone, Copy)]
pub enum Steer {
    Cancel,
    Pause {
        review_at: Time,
    },
    Resume {
        review_at: Time,
    },
    Rate(Option<f64>),
    /// Makes the batches due without changing the control. It is used after an interrupted resume,
    /// and for new quiet hours.
    Wake,
}

pub struct End {
    /// The daily figures count it under its app and its category.
    pub app: Arc<str>,
    pub category: Option<Name>,
    pub broadcast: BroadcastId,
    pub ending: Ending,
    /// The broadcast ends only if its stored `cancelled` has this value.
    pub cancelled: bool,
    /// The totals cover only the batches that the broadcast was accepted with, so it ends only if
    /// no review can have added another.
    pub as_accepted: bool,
    /// The broadcast has variables, and no failed recipient needs them for a retry.
    pub drops_variables: bool,
    /// If a webhook listens, this holds the app and the item of the notice.
    pub notice: Option<(Arc<str>, String)>,
}

/// What keeps a broadcast from ending.
#[derive(Clone, Debug, PartialEq)]
pub enum Remaining {
    Listing,
    Batches {
        earliest_due: Time,
    },
    Nothing {
        control: Control,
        totals: Totals,
    },
    /// The broadcast has already ended, or has been purged.
    Ended,
}

/// This span has every broadcast's start.
pub const EVER: std::ops::RangeInclusive<Time> = Time(i64::MIN)..=Time(i64::MAX);

/// A template or a segment, as it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub kind: DefinitionKind,
    pub name: Name,
    /// This is JSON.
    pub body: String,
}

/// Some of an app's broadcasts that are neither ended nor cancelled.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    pub count: u64,
    /// This is the broadcast with the earliest start.
    pub oldest: BroadcastId,
    pub oldest_start: Time,
}

pub struct Summary {
    pub id: BatchId,
    pub last: i64,
    pub tally: Tally,
}

impl Summary {
    /// Returns the channel of each batch, by the mark that its receipts have.
    pub fn channels(all: &[Self]) -> HashMap<i64, Channel> {
        let channel = |Self { id, .. }: &Self| (BatchMark::of(id).0, id.lane.destination.channel());
        all.iter().map(channel).collect()
    }
    pub fn totals<'a>(all: impl IntoIterator<Item = &'a Self>) -> Totals {
        let mut totals = Totals::default();
        for batch in all {
            totals.add(batch.id.lane.destination.channel(), &batch.tally);
        }
        totals
    }
}

#[derive(Clone)]
pub enum Wanted {
    /// Asks for the due batches of one size class, in order to send them.
    Due {
        lane: LaneId,
        small: bool,
        except: Vec<BroadcastId>,
    },
    /// Asks for these broadcasts' due batches that were leased before, and so may have retries.
    HeldBefore { lane: LaneId, of: Vec<BroadcastId> },
    /// Asks for the due batches in which somebody's clock for giving up started by `since`.
    Overdue {
        lane: LaneId,
        since: Time,
        except: Vec<BroadcastId>,
    },
    /// Asks for a broadcast's open batches that nobody holds, whether or not they are due.
    Unheld(BroadcastId),
}

/// Keeps all of a broadcast's unheld batches on a lane from being due before `until`.
#[derive(Clone, Copy)]
pub struct Postponement {
    pub until: Time,
    /// If this is set, the postponement holds only while the broadcast still has this control.
    pub control: Option<Control>,
}

impl Postponement {
    pub fn if_paused(control: Control, now: Time) -> Option<Self> {
        (control.paused && !control.cancelled).then_some(Self {
            until: now + PUT_OFF_WHILE_PAUSED,
            control: Some(control),
        })
    }

    pub fn set_aside(now: Time) -> Self {
        Self {
            until: now + SET_ASIDE_FOR,
            control: None,
        }
    }

    pub fn holds_under(&self, current: Option<Control>) -> bool {
        self.control.is_none() || self.control == current
    }
}

/// A batch's whole state.
#[derive(Clone)]
pub struct Checkpoint {
    pub id: BatchId,
    pub epoch: i64,
    /// The serial grows within an epoch, so that a write which timed out and lands late cannot undo
    /// a later one.
    pub serial: i64,
    pub ledger: Vec<u8>,
    pub tally: Tally,
    /// This is `None` once the batch is done.
    pub due: Option<Time>,
    pub since: Option<Time>,
    pub leased: bool,
    /// These subscriptions are deactivated first, unless they have been registered again.
    pub dead: Vec<Deactivation>,
    pub put_off: Option<Postponement>,
}

impl Checkpoint {
    /// A done batch keeps its inline recipients only if some have failed, and only until its
    /// broadcast ends.
    pub fn keeps_inline(&self) -> bool {
        self.due.is_some() || !self.tally.failures.is_empty()
    }

    pub fn holding(batch: &Batch, until: Time) -> Self {
        Self {
            due: Some(until),
            leased: true,
            ..Self::giving_back(batch, None, until)
        }
    }

    pub fn giving_back(batch: &Batch, put_off: Option<Postponement>, now: Time) -> Self {
        let earliest = batch.ledger.earliest();
        let tally = batch.ledger.tally();
        Self {
            id: batch.id.clone(),
            epoch: batch.epoch,
            serial: 1,
            ledger: batch.ledger.pack(),
            due: (tally.pending > 0).then_some(earliest.map_or(now, |(due, _)| due.max(now))),
            since: earliest.map(|(_, since)| since),
            leased: false,
            tally,
            dead: Vec::new(),
            put_off,
        }
    }
}

/// What a poll finds.
pub struct DueWork {
    pub due_lanes: Vec<LaneId>,
    pub has_due_reviews: bool,
    pub destinations: Vec<DestinationRecord>,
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
    /// This can extend a pause, but never shortens one.
    PauseUntil(Time),
}

/// A setting of the database's server that endangers what is stored.
pub struct Risk {
    pub detail: &'static str,
    pub cure: &'static str,
}

/// What a node tells the others about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    #[serde(rename = "_id")]
    pub node: String,
    pub until: Time,
    /// The node is sending to these lanes and paced broadcasts.
    pub busy: Vec<String>,
}

/// Returns the tally to store for a damaged batch, in which the pending count as failed.
pub(super) fn written_off(tally: &str) -> String {
    let mut tally: Tally = from_json(tally).unwrap_or_default();
    tally.write_off();
    to_json(&tally)
}

/// Checks that the ledger has one entry for each member, since an entry is found by its place.
pub(super) fn checked_batch(batch: Batch) -> Result<Batch> {
    if batch.members.len() != batch.ledger.entries.len() {
        return Err(StoreError::Unreadable(
            "a batch's ledger does not fit its members".into(),
        ));
    }
    Ok(batch)
}

pub(super) fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("keys and counts are plain data")
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(postcard::from_bytes(bytes)?)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // The parser's own words may quote an address.
        StoreError::Unreadable(format!(
            "its JSON is not as expected at column {}",
            error.column()
        ))
    })
}
