//! Finding broadcasts by the list's filters, and by the people whom they name. Those people are an
//! indexed array in the broadcast's own document, so they need no write of their own, and are
//! purged with it.

use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use serde::Deserialize;

use super::commands::{Commands, decode_all, ids_of};
use super::documents::{
    BROADCASTS, FORMER_DEVICES, key_in_app, keys_under, person_prefix, split_person_key,
};
use crate::domain::{
    BroadcastId, Name, Ownership, Person, ReferenceKey, Relative, State, SubscriptionKey, Time,
};
use crate::store::error::{Result, StoreError};
use crate::store::records::{Relatives, Turns};
use crate::store::search::{Search, upper_bound};

/// Returns the command that finds the broadcasts that match.
pub fn search(app: &str, search: &Search, limit: usize) -> Document {
    let index = search.index();
    let in_state = |state| match state {
        // A broadcast that has started may still wait for its first local time.
        State::Scheduled => doc! {"paused": {"$ne": true}},
        State::Sending => doc! {"horizon": {"$ne": Bson::Null}},
        State::Paused => doc! {"paused": true},
        State::Finished => doc! {"ended_at": {"$exists": true}},
        State::Cancelled => doc! {"cancelled": true},
    };
    let [after, before] = search.bounds();
    let mut filter = doc! {"app": app, "_id": {"$gt": after, "$lt": before}};
    if let Some(state) = search.state {
        filter.extend(in_state(state));
    }
    if search.is_for_unfinished() {
        filter.insert("attend_at", doc! {"$gte": 0});
    }
    if search.only_campaigns {
        filter.insert("personal", Bson::Null);
    }
    if search.only_unnamed {
        filter.insert("named", doc! {"$exists": false});
    }
    if let Some(Name(name)) = &search.name {
        filter.insert("name", name);
    }
    if let Some(Name(category)) = &search.category {
        filter.insert("category", category);
    }
    if let Some(Name(reference)) = &search.reference {
        filter.insert("reference", reference);
    }
    if let Some(author) = &search.author {
        filter.insert("author", author);
    }
    doc! {
        "find": BROADCASTS,
        "filter": filter,
        "hint": index,
        "sort": {"_id": -1},
        "limit": limit as i64,
        "projection": {"recipients": 0, "audience": 0, "named": 0},
    }
}

/// Returns the command that finds broadcasts of one reference.
pub fn turns(app: &str, key: &ReferenceKey, which: Turns) -> Document {
    // A limit of 0 means that there is no limit.
    let (mut filter, limit) = match which {
        Turns::Newest(count) => (doc! {}, count as i64),
        Turns::At(turn) => (doc! {"turn": turn}, 1),
        Turns::GoingOut => (doc! {"backlog_of": {"$exists": true}}, 0),
    };
    filter.extend(doc! {"app": app, "reference": &key.text.0, "reference_owner": &key.owner});
    doc! {
        "find": BROADCASTS,
        "filter": filter,
        "hint": "by_reference",
        "sort": {"turn": -1},
        "limit": limit,
        "projection": {"recipients": 0, "audience": 0, "named": 0},
    }
}

pub async fn naming(
    commands: &Commands,
    app: &str,
    people: &[Person],
    before: Option<BroadcastId>,
    limit: usize,
) -> Result<Vec<BroadcastId>> {
    let keys = Vec::from_iter(people.iter().map(|person| key_in_app(app, &person.0)));
    let command = doc! {
        "find": BROADCASTS, "filter": {"named": {"$in": keys}, "_id": {"$lt": upper_bound(before)}},
        "hint": "by_person", "sort": {"_id": -1}, "limit": limit as i64, "projection": {"_id": 1},
    };
    Ok(ids_of(&commands.read(command).await?)
        .into_iter()
        .filter_map(BroadcastId::parse)
        .collect())
}

/// Returns the statement that stores a former device.
fn note_former_device(app: &str, ownership: &Ownership) -> Document {
    let Ownership {
        user,
        key,
        since,
        until,
    } = ownership;
    let id = format!(
        "{}{:016x}/{key}",
        person_prefix(app, &Person::user(user)),
        since.0
    );
    doc! {"q": {"_id": id}, "u": {"key": key.0, "since": since.0, "until": until.0}, "upsert": true}
}

pub async fn note_former_devices(
    commands: &Commands,
    app: &str,
    ended: &[Ownership],
) -> Result<()> {
    commands
        .update_all(
            FORMER_DEVICES,
            ended.iter().map(|owned| note_former_device(app, owned)),
        )
        .await
        .map(drop)
}

pub async fn former_devices(
    commands: &Commands,
    app: &str,
    user: &Name,
    limit: usize,
) -> Result<Vec<Ownership>> {
    #[derive(Deserialize)]
    struct Stored {
        key: SubscriptionKey,
        since: Time,
        until: Time,
    }
    let filter = doc! {"_id": keys_under(&person_prefix(app, &Person::user(user)))};
    let command =
        doc! {"find": FORMER_DEVICES, "filter": filter, "sort": {"_id": -1}, "limit": limit as i64};
    let device = |Stored { key, since, until }| Ownership {
        user: user.clone(),
        key,
        since,
        until,
    };
    Ok(decode_all(&commands.read(command).await?)?
        .into_iter()
        .map(device)
        .collect())
}

/// Deletes a person's former devices and their places in the index by person. Returns false if
/// there was nothing to delete.
pub async fn erase(commands: &Commands, app: &str, person: &Person) -> Result<bool> {
    let key = key_in_app(app, &person.0);
    let pull = doc! {
        "q": {"named": &key},
        "u": {"$pull": {"named": &key}},
        "multi": true,
        "hint": "by_person",
    };
    let namings = commands.update(BROADCASTS, pull).await?;
    let of_person = doc! {"_id": keys_under(&person_prefix(app, person))};
    let devices = commands.delete(FORMER_DEVICES, of_person).await?;
    Ok(namings + devices > 0)
}

pub async fn relatives(
    commands: &Commands,
    founder: BroadcastId,
    which: Relatives,
) -> Result<Vec<Relative>> {
    #[derive(Deserialize)]
    struct Stored {
        #[serde(rename = "_id")]
        id: BroadcastId,
        position: u32,
        replaces: Option<BroadcastId>,
        retry_of: Option<BroadcastId>,
    }
    // A limit of 0 means that there is no limit.
    let (mut filter, direction, limit) = match which {
        Relatives::After(position) => (doc! {"position": {"$gt": position}}, 1, Relatives::MOST),
        Relatives::Newest => (doc! {}, -1, 1),
        Relatives::Unfinished => (doc! {"ended_at": {"$exists": false}}, 1, 0),
    };
    filter.insert("founder", founder.to_string());
    let command = doc! {
        "find": BROADCASTS,
        "filter": filter,
        "hint": "by_family",
        "sort": {"position": direction},
        "limit": limit,
        "projection": {"position": 1, "replaces": 1, "retry_of": 1},
    };
    let relative = |stored: Stored| Relative {
        id: stored.id,
        position: stored.position,
        replaces: stored.replaces,
        retry_of: stored.retry_of,
    };
    Ok(decode_all(&commands.read(command).await?)?
        .into_iter()
        .map(relative)
        .collect())
}

/// Reads a former device, with its app.
pub fn former_device(document: &RawDocumentBuf) -> Result<(String, Ownership)> {
    let read = || {
        let (app, Person(person), _) = split_person_key(document.get_str("_id").ok()?)?;
        let [key, since, until] =
            ["key", "since", "until"].map(|member| document.get_i64(member).ok());
        let user = Name(person.strip_prefix("u/")?.into());
        Some((
            app,
            Ownership {
                user,
                key: SubscriptionKey(key?),
                since: Time(since?),
                until: Time(until?),
            },
        ))
    };
    read().ok_or_else(|| StoreError::Unreadable("a former device is not as expected".into()))
}
