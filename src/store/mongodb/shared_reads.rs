//! Reads that answer many requests with one command. The answers are in the requests' order.

use std::collections::{BTreeMap, HashMap};

use mongodb::bson::{Document, RawDocumentBuf, doc};
use serde::Deserialize;

use super::commands::{Commands, decode, decode_all};
use super::documents::{
    BATCHES, BROADCASTS, BatchDocument, BroadcastDocument, SUBSCRIPTIONS, any_of,
};
use super::subscription_documents::subscriptions_in;
use crate::domain::{Broadcast, BroadcastId, Control, Name, Subscription, SubscriptionKey, Time};
use crate::store::error::Result;
use crate::store::records::{Remaining, SHORT_READ, Summary};

pub struct DevicesOf {
    pub app: String,
    pub users: Vec<Name>,
}

async fn find_broadcasts(commands: &Commands, filter: Document) -> Result<Vec<RawDocumentBuf>> {
    let command = doc! {
        "find": BROADCASTS,
        "filter": filter,
        "projection": {"recipients": 0, "named": 0},
    };
    commands.read(command).await
}

pub async fn broadcasts_by_id(
    commands: Commands,
    ids: Vec<BroadcastId>,
) -> Result<Vec<Result<Option<Broadcast>>>> {
    let found = find_broadcasts(&commands, doc! {"_id": any_of(ids.clone())}).await?;
    let by_id: HashMap<_, _> = found
        .iter()
        .filter_map(|document| {
            let id = BroadcastId::parse(document.get_str("_id").ok()?)?;
            Some((id, document))
        })
        .collect();
    let answer = |id: &BroadcastId| -> Result<Option<Broadcast>> {
        let Some(document) = by_id.get(id) else {
            return Ok(None);
        };
        let stored: BroadcastDocument = decode(document)?;
        Ok(Some(stored.broadcast()?))
    };
    Ok(ids.iter().map(answer).collect())
}

/// Each request is an app and an idempotency key.
pub async fn broadcasts_by_key(
    commands: Commands,
    keys: Vec<(String, String)>,
) -> Result<Vec<Result<Option<(Broadcast, String)>>>> {
    let mut by_app = BTreeMap::<_, Vec<_>>::new();
    for (app, key) in &keys {
        by_app.entry(app).or_default().push(key);
    }
    let of_app = |(app, keys)| doc! {"app": app, "idempotency_key": {"$in": keys, "$exists": true}};
    let alternatives: Vec<_> = by_app.into_iter().map(of_app).collect();
    let found = find_broadcasts(&commands, doc! {"$or": alternatives}).await?;
    let answer = |(app, key): &(String, String)| {
        let has = |document: &RawDocumentBuf, name, wanted: &str| {
            document.get_str(name).is_ok_and(|own| own == wanted)
        };
        let holder = found
            .iter()
            .find(|document| has(document, "idempotency_key", key) && has(document, "app", app));
        let Some(holder) = holder else {
            return Ok(None);
        };
        let holder: BroadcastDocument = decode(holder)?;
        Ok(Some((
            holder.broadcast()?,
            holder.fingerprint.unwrap_or_default(),
        )))
    };
    Ok(keys.iter().map(answer).collect())
}

/// Reads the broadcasts that have not ended, with only their controls and whether they are listed.
pub async fn unfinished(
    commands: &Commands,
    ids: &[BroadcastId],
) -> Result<HashMap<BroadcastId, BroadcastDocument>> {
    let filter = doc! {"_id": any_of(ids.iter().copied()), "ended_at": {"$exists": false}};
    let members = doc! {"cancelled": 1, "paused": 1, "rate": 1, "resumed_at": 1, "listed": 1};
    let found = commands
        .read(doc! {"find": BROADCASTS, "filter": filter, "hint": "_id_", "projection": members})
        .await?;
    Ok(decode_all::<BroadcastDocument>(&found)?
        .into_iter()
        .map(|broadcast| (broadcast.id, broadcast))
        .collect())
}

pub async fn controls(commands: Commands, ids: Vec<BroadcastId>) -> Result<Vec<Option<Control>>> {
    let found = unfinished(&commands, &ids).await?;
    Ok(ids
        .iter()
        .map(|id| found.get(id).map(BroadcastDocument::control))
        .collect())
}

pub async fn summaries(commands: &Commands, filter: Document) -> Result<Vec<Summary>> {
    let command = doc! {
        "find": BATCHES,
        "filter": filter,
        "projection": {"members": 0, "inline": 0, "ledger": 0},
    };
    let found = commands.read(command).await?;
    let batches = decode_all::<BatchDocument>(&found)?;
    Ok(batches.iter().map(BatchDocument::summary).collect())
}

/// Reads the broadcasts, then their open batches, and then their totals. The order matters: a
/// listed broadcast gets no new batch, and a batch that is done stays done.
pub async fn remaining(commands: Commands, ids: Vec<BroadcastId>) -> Result<Vec<Remaining>> {
    #[derive(Deserialize)]
    struct Open {
        #[serde(rename = "_id")]
        broadcast: BroadcastId,
        due: Time,
    }
    let broadcasts = unfinished(&commands, &ids).await?;
    let listed = || {
        broadcasts
            .values()
            .filter(|broadcast| broadcast.listed)
            .map(|broadcast| broadcast.id)
    };
    let pipeline = vec![
        doc! {"$match": {"broadcast": any_of(listed()), "due": {"$gte": 0}}},
        doc! {"$group": {"_id": "$broadcast", "due": {"$min": "$due"}}},
    ];
    let open = commands
        .read(doc! {"aggregate": BATCHES, "pipeline": pipeline, "hint": "by_broadcast"})
        .await?;
    let open: HashMap<_, _> = decode_all::<Open>(&open)?
        .into_iter()
        .map(|open| (open.broadcast, open.due))
        .collect();
    let done: Vec<_> = listed().filter(|id| !open.contains_key(id)).collect();
    let batches = if done.is_empty() {
        Vec::new()
    } else {
        summaries(&commands, doc! {"broadcast": any_of(done)}).await?
    };
    let answer = |id: &BroadcastId| match (broadcasts.get(id), open.get(id)) {
        (None, _) => Remaining::Ended,
        (Some(broadcast), _) if !broadcast.listed => Remaining::Listing,
        (_, Some(due)) => Remaining::Batches { earliest_due: *due },
        (Some(broadcast), None) => {
            let totals = Summary::totals(batches.iter().filter(|batch| batch.id.broadcast == *id));
            // The search for open batches can miss one whose due time moves meanwhile, so the
            // totals must confirm that nobody is pending.
            match totals.sum().pending {
                0 => Remaining::Nothing {
                    control: broadcast.control(),
                    totals,
                },
                _ => Remaining::Listing,
            }
        }
    };
    Ok(ids.iter().map(answer).collect())
}

pub async fn subscriptions_with_keys(
    commands: &Commands,
    keys: impl Iterator<Item = &SubscriptionKey>,
) -> Result<Vec<Subscription>> {
    let filter = doc! {"_id": {"$in": keys.map(|key| key.0).collect::<Vec<_>>()}};
    let command = doc! {
        "find": SUBSCRIPTIONS,
        "filter": filter,
        "hint": "_id_",
        "sort": {"_id": 1},
    };
    let found = commands.read(command).await?;
    subscriptions_in(&found)
}

pub async fn subscriptions_by_key(
    commands: Commands,
    requests: Vec<Vec<SubscriptionKey>>,
) -> Result<Vec<Vec<Subscription>>> {
    let keys: Vec<_> = requests.iter().flatten().copied().collect();
    let found = subscriptions_with_keys(&commands, keys.iter()).await?;
    let answer = |keys: &Vec<SubscriptionKey>| {
        let mut places: Vec<_> = keys
            .iter()
            .filter_map(|key| found.binary_search_by_key(key, |stored| stored.key).ok())
            .collect();
        places.sort_unstable();
        places.dedup();
        places
            .into_iter()
            .map(|place| found[place].clone())
            .collect()
    };
    Ok(requests.iter().map(answer).collect())
}

/// Returns all of each request's subscriptions, in key order. If the requests together have too
/// many, every answer is `None`.
pub async fn subscriptions_by_user(
    commands: Commands,
    requests: Vec<DevicesOf>,
) -> Result<Vec<Option<Vec<Subscription>>>> {
    let mut by_app = BTreeMap::<_, Vec<_>>::new();
    for DevicesOf { app, users } in &requests {
        by_app
            .entry(app)
            .or_default()
            .extend(users.iter().map(|user| &user.0));
    }
    let mut by_user = HashMap::<_, Vec<_>>::new();
    let most = requests.len() * SHORT_READ;
    for (app, users) in by_app {
        let filter = doc! {"app": app, "user": {"$in": users}};
        let command = doc! {
            "find": SUBSCRIPTIONS,
            "filter": filter,
            "hint": "by_user",
            "limit": most as i64,
        };
        let found = commands.read(command).await?;
        if found.len() == most {
            return Ok(vec![None; requests.len()]);
        }
        for subscription in subscriptions_in(&found)? {
            by_user
                .entry((app, subscription.profile.user.clone()))
                .or_default()
                .push(subscription);
        }
    }
    let answer = |DevicesOf { app, users }: &DevicesOf| {
        let mut own: Vec<_> = users
            .iter()
            .filter_map(|user| by_user.get(&(app, Some(user.clone()))))
            .flatten()
            .cloned()
            .collect();
        own.sort_by_key(|subscription| subscription.key);
        Some(own)
    };
    Ok(requests.iter().map(answer).collect())
}
