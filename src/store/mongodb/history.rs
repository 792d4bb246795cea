//! Finding broadcasts: by the list's filters, and by the people whom they name. Those are an
//! indexed array in the broadcast's own document, so they cost no write of their own, and go when
//! it is purged.

use mongodb::bson::{Bson, Document, doc};
use serde::Deserialize;

use super::commands::{Commands, decode_all, ids_of};
use super::documents::{BROADCASTS, FORMER_DEVICES, key_in_app, keys_under, person_prefix};
use crate::domain::{BroadcastId, Name, Ownership, Person, Relative, State, SubscriptionKey, Time};
use crate::store::error::Result;
use crate::store::records::Relatives;
use crate::store::search::{Search, SearchIndex, upper_bound};

/// The command that finds them.
pub fn search(app: &str, search: &Search, limit: usize) -> Document {
    let index = match search.index() {
        SearchIndex::Author => "by_author",
        SearchIndex::Campaigns => "campaigns",
        SearchIndex::Name => "by_name",
        SearchIndex::Unfinished => "to_attend",
        SearchIndex::Cancelled => "cancelled",
        SearchIndex::Category => "by_category",
        SearchIndex::All => "by_app",
    };
    let state = |state| match state {
        // One that has started may still wait for its first local time.
        State::Scheduled => doc! {"paused": {"$ne": true}},
        State::Sending => doc! {"horizon": {"$ne": Bson::Null}},
        State::Paused => doc! {"paused": true},
        State::Finished => doc! {"ended_at": {"$exists": true}},
        State::Cancelled => doc! {"cancelled": true},
    };
    let conditions = [
        search.state.map(state),
        search
            .is_for_unfinished()
            .then(|| doc! {"attend_at": {"$gte": 0}}),
        search.only_campaigns.then(|| doc! {"personal": Bson::Null}),
        search
            .only_unnamed
            .then(|| doc! {"named": {"$exists": false}}),
        search.name.as_ref().map(|Name(name)| doc! {"name": name}),
        search
            .category
            .as_ref()
            .map(|Name(name)| doc! {"category": name}),
        search.author.as_ref().map(|id| doc! {"author": id}),
    ];
    let [after, before] = search.bounds();
    let mut filter = doc! {"app": app, "_id": {"$gt": after, "$lt": before}};
    filter.extend(conditions.into_iter().flatten().flatten());
    doc! {
        "find": BROADCASTS, "filter": filter, "hint": index, "sort": {"_id": -1}, "limit": limit as i64,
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

/// The statement that stores it.
fn note_former_device(
    app: &str,
    Ownership {
        user,
        key,
        since,
        until,
    }: &Ownership,
) -> Document {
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
            ended.iter().map(|one| note_former_device(app, one)),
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

/// False if there was nothing.
pub async fn erase(commands: &Commands, app: &str, person: &Person) -> Result<bool> {
    let key = key_in_app(app, &person.0);
    let pull = doc! {"q": {"named": &key}, "u": {"$pull": {"named": &key}}, "multi": true, "hint": "by_person"};
    let namings = commands.update(BROADCASTS, pull).await?;
    let devices = commands
        .delete(
            FORMER_DEVICES,
            doc! {"_id": keys_under(&person_prefix(app, person))},
        )
        .await?;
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
    // A limit of 0 is none.
    let (mut filter, direction, limit) = match which {
        Relatives::After(position) => (doc! {"position": {"$gt": position}}, 1, Relatives::MOST),
        Relatives::Newest => (doc! {}, -1, 1),
        Relatives::Unfinished => (doc! {"ended_at": {"$exists": false}}, 1, 0),
    };
    filter.insert("founder", founder.to_string());
    let command = doc! {
        "find": BROADCASTS, "filter": filter, "hint": "by_family", "sort": {"position": direction}, "limit": limit,
        "projection": {"position": 1, "replaces": 1, "retry_of": 1},
    };
    let relative = |Stored {
                        id,
                        position,
                        replaces,
                        retry_of,
                    }| Relative {
        id,
        position,
        replaces,
        retry_of,
    };
    Ok(decode_all(&commands.read(command).await?)?
        .into_iter()
        .map(relative)
        .collect())
}
