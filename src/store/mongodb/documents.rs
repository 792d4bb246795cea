//! The collections, and the documents of the large ones.

use std::sync::Arc;

use mongodb::bson::raw::cstr;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, RawArrayBuf, RawDocument, RawDocumentBuf, doc, rawdoc};
use serde::Deserialize;

use super::commands::{append_some, decode, or_null};
use crate::domain::{
    Batch, BatchId, BatchMark, Broadcast, BroadcastId, Control, Ending, Kind, LaneId, Ledger,
    Listing, Person, Reference, SubscriptionKey, Time, to_json,
};
use crate::store::error::Result;
use crate::store::records::{
    NewBatch, NewBroadcast, Summary, Unreadable, checked_batch, from_json, unpack,
};

pub const BROADCASTS: &str = "broadcasts";
pub const BATCHES: &str = "batches";
pub const SUBSCRIPTIONS: &str = "subscriptions";
pub const RECEIPTS: &str = "receipts";
pub const USERS: &str = "users";
pub const VARIABLES: &str = "variables";
pub const FORMER_DEVICES: &str = "former_devices";
pub const DECLARATIONS: &str = "declarations";
pub const CATEGORIES: &str = "categories";
/// MongoDB itself deletes the documents whose `forget_at` has passed.
pub const CAPS: &str = "caps";
pub const NOTICES: &str = "notices";
pub const QUEUES: &str = "queues";
pub const KEYS: &str = "keys";
pub const TRAIL: &str = "trail";
pub const DESTINATIONS: &str = "destinations";
pub const SECRETS: &str = "secrets";
pub const DEFINITIONS: &str = "definitions";
pub const FIGURES: &str = "figures";

/// Returns a key for the name that is unique across all apps.
pub fn key_in_app(app: &str, user: &str) -> String {
    [app, "/", user].concat()
}

/// Returns the app and the name from a document whose `_id` is a `key_in_app`.
pub fn split_key(document: &RawDocument) -> (&str, &str) {
    document
        .get_str("_id")
        .unwrap_or_default()
        .split_once('/')
        .unwrap_or_default()
}

/// Returns how the keys of a person's records begin. It includes the name's length, so that one
/// name cannot be the beginning of another.
pub fn person_prefix(app: &str, Person(person): &Person) -> String {
    format!("{app}/{}/{person}/", person.len())
}

/// Splits a key that begins with a `person_prefix` into the app, the person and the rest.
pub fn split_person_key(key: &str) -> Option<(String, Person, String)> {
    let (app, rest) = key.split_once('/')?;
    let (length, rest) = rest.split_once('/')?;
    let (person, rest) = rest.split_at_checked(length.parse().ok()?)?;
    Some((
        app.into(),
        Person(person.into()),
        rest.strip_prefix('/')?.into(),
    ))
}

/// Returns a condition for the keys that begin with `prefix`, which must end in a `/`.
pub fn keys_under(prefix: &str) -> Document {
    // `0` is the byte after `/`.
    doc! {"$gt": prefix, "$lt": format!("{}0", &prefix[..prefix.len() - 1])}
}

/// Returns the command that reads a page of the documents under `prefix`, by their `_id`. It starts
/// after the one that has the name `after` there.
pub fn page_under(collection: &str, prefix: &str, after: &str, limit: usize) -> Document {
    let mut keys = keys_under(prefix);
    keys.insert("$gt", [prefix, after].concat());
    doc! {
        "find": collection,
        "filter": {"_id": keys},
        "hint": "_id_",
        "sort": {"_id": 1},
        "limit": limit as i64,
    }
}

pub fn binary(bytes: impl Into<Vec<u8>>) -> Binary {
    Binary {
        subtype: BinarySubtype::Generic,
        bytes: bytes.into(),
    }
}

pub fn any_of(ids: impl IntoIterator<Item = BroadcastId>) -> Document {
    doc! {"$in": ids.into_iter().map(String::from).collect::<Vec<_>>()}
}

/// Any projection of a broadcast's document. Callers' JSON is kept as text, where no key can mean
/// anything to MongoDB.
#[derive(Deserialize)]
pub struct BroadcastDocument {
    #[serde(rename = "_id")]
    pub id: BroadcastId,
    #[serde(default)]
    pub app: Arc<str>,
    #[serde(default)]
    created_at: Time,
    #[serde(default)]
    cancelled: bool,
    #[serde(default)]
    paused: bool,
    rate: Option<f64>,
    #[serde(default)]
    resumed_at: Time,
    horizon: Option<SubscriptionKey>,
    #[serde(default)]
    cursor: SubscriptionKey,
    #[serde(default)]
    pub listed: bool,
    first_due: Option<Time>,
    pub ended_at: Option<Time>,
    totals: Option<String>,
    pub fingerprint: Option<String>,
    #[serde(default)]
    spec: String,
    audience: Option<String>,
    pub recipients: Option<String>,
}

impl BroadcastDocument {
    pub fn control(&self) -> Control {
        Control {
            cancelled: self.cancelled,
            paused: self.paused,
            rate: self.rate,
            resumed_at: self.resumed_at,
        }
    }

    pub fn broadcast(&self) -> Result<Broadcast> {
        let totals = self.totals.as_deref().map(from_json).transpose()?;
        Ok(Broadcast {
            id: self.id,
            app: self.app.clone(),
            created_at: self.created_at,
            spec: from_json(&self.spec)?,
            audience: self.audience.as_deref().map(from_json).transpose()?,
            control: self.control(),
            listing: Listing {
                horizon: self.horizon,
                cursor: self.cursor,
                complete: self.listed,
                first_due: self.first_due,
            },
            ending: self
                .ended_at
                .zip(totals)
                .map(|(at, totals)| Ending { at, totals }),
        })
    }
}

pub fn broadcast_if_readable(document: &RawDocument) -> Result<Result<Broadcast, Unreadable>> {
    #[derive(Deserialize)]
    struct Identified {
        #[serde(rename = "_id")]
        id: BroadcastId,
    }
    match decode(document).and_then(|stored: BroadcastDocument| stored.broadcast()) {
        Ok(broadcast) => Ok(Ok(broadcast)),
        Err(_) => decode(document).map(|Identified { id }| Err(Unreadable { id })),
    }
}

pub fn new_broadcast(
    NewBroadcast {
        broadcast,
        recipients,
        named,
        idempotency,
        review_at,
        ..
    }: &NewBroadcast,
) -> RawDocumentBuf {
    let spec = &broadcast.spec;
    let mut document = rawdoc! {
        "_id": broadcast.id.to_string(),
        "app": &*broadcast.app,
        "backlog_of": &*broadcast.app,
        "created_at": broadcast.created_at.0,
        "starts_at": broadcast.enters_backlog_at().0,
        "rate": or_null(broadcast.control.rate),
        "horizon": or_null(broadcast.listing.horizon.map(|key| key.0)),
        "attend_at": review_at.0,
        "spec": to_json(spec),
        "audience": or_null(broadcast.audience.as_ref().map(to_json)),
        "recipients": or_null(recipients.as_ref().map(to_json)),
    };
    for (member, text) in [
        (cstr!("name"), spec.name.as_ref().map(|name| &name.0)),
        (
            cstr!("category"),
            spec.category.as_ref().map(|name| &name.0),
        ),
        (
            cstr!("author"),
            spec.author.as_ref().map(|author| &author.id),
        ),
        (
            cstr!("idempotency_key"),
            idempotency.as_ref().map(|idempotency| &idempotency.key),
        ),
        (
            cstr!("fingerprint"),
            idempotency
                .as_ref()
                .map(|idempotency| &idempotency.fingerprint),
        ),
    ] {
        append_some(&mut document, member, text.map(String::as_str));
    }
    append_some(
        &mut document,
        cstr!("first_due"),
        broadcast.listing.first_due.map(|time| time.0),
    );
    if let Some(Reference { key, turn, .. }) = &spec.reference {
        document.append(cstr!("reference"), key.text.0.as_str());
        document.append(cstr!("reference_owner"), key.owner.as_str());
        document.append(cstr!("turn"), *turn);
    }
    let digest_count = spec.digest_count().map(i64::from);
    append_some(&mut document, cstr!("digest_count"), digest_count);
    if let Some(family) = spec.family {
        document.append(cstr!("founder"), family.founder.to_string());
        document.append(cstr!("position"), i64::from(family.position));
        append_some(
            &mut document,
            cstr!("replaces"),
            spec.replaces.map(String::from),
        );
        append_some(
            &mut document,
            cstr!("retry_of"),
            spec.retry_of.as_ref().map(|retry| retry.source.to_string()),
        );
    }
    if let Some(people) = named {
        let keys = people
            .iter()
            .map(|person| key_in_app(&broadcast.app, &person.0));
        document.append(cstr!("named"), RawArrayBuf::from_iter(keys));
        append_some(
            &mut document,
            cstr!("personal"),
            (spec.kind() == Kind::Personal).then_some(true),
        );
    }
    document
}

#[derive(Deserialize)]
pub struct BatchDocument {
    broadcast: BroadcastId,
    lane: String,
    seq: u32,
    small: bool,
    last: i64,
    epoch: i64,
    tally: String,
    members: Option<Binary>,
    inline: Option<String>,
    ledger: Option<Binary>,
}

impl BatchDocument {
    /// A damaged tally reads as empty until the batch's next checkpoint writes it again.
    pub fn summary(&self) -> Summary {
        Summary {
            id: self.id(),
            last: self.last,
            tally: from_json(&self.tally).unwrap_or_default(),
        }
    }

    fn id(&self) -> BatchId {
        BatchId {
            broadcast: self.broadcast,
            lane: LaneId::parse(&self.lane),
            seq: self.seq,
        }
    }

    pub fn batch(&self) -> Result<Batch> {
        fn bytes(member: &Option<Binary>) -> &[u8] {
            member.as_ref().map_or(&[], |binary| &binary.bytes)
        }
        checked_batch(Batch {
            id: self.id(),
            small: self.small,
            members: unpack(bytes(&self.members))?,
            inline: self.inline.as_deref().map(from_json).transpose()?,
            ledger: Ledger::unpack(bytes(&self.ledger))?,
            epoch: self.epoch,
        })
    }
}

pub fn batch_key(id: &BatchId) -> String {
    format!("{}/{}/{}", id.broadcast, id.lane, id.seq)
}

pub fn receipts_key(broadcast: BroadcastId, BatchMark(batch): BatchMark) -> String {
    format!("{broadcast}/{batch:016x}")
}

pub fn new_batch(
    NewBatch {
        small,
        last,
        members,
        inline,
        state,
    }: NewBatch,
) -> RawDocumentBuf {
    let mut document = rawdoc! {
        "_id": batch_key(&state.id),
        "broadcast": state.id.broadcast.to_string(),
        "lane": state.id.lane.to_string(),
        "seq": i64::from(state.id.seq),
        "small": small,
        "last": last,
        "since": or_null(state.since.map(|time| time.0)),
        "leased": state.leased,
        "epoch": state.epoch,
        "serial": 0_i64,
        "tally": to_json(&state.tally),
        "members": binary(members),
        "ledger": binary(state.ledger),
    };
    append_some(&mut document, cstr!("due"), state.due.map(|due| due.0));
    append_some(&mut document, cstr!("inline"), inline);
    document
}
