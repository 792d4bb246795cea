//! A broadcast's variables: a document for each user, so that erasure can find them.
//!
//! They are stored before their broadcast and deleted after its end, and a node may die in between. So a marker is
//! stored first and deleted last, by which the purge finds those that have no broadcast to serve.

use std::time::Duration;

use mongodb::bson::doc;
use serde::Deserialize;

use super::commands::{Commands, decode_all, encode, ids_of};
use super::documents::{VARIABLES, key_in_app, keys_under};
use super::shared_reads::unfinished;
use crate::domain::{Attributes, Broadcast, BroadcastId, ByUser, Name, Time};
use crate::store::error::Result;
use crate::store::meter::Meter;

const USERS_A_WRITE: usize = 1000;
const CHECK_AFTER: Duration = Duration::from_mins(10);

fn key(broadcast: BroadcastId, Name(user): &Name) -> String {
    format!("{broadcast}/{user}")
}

pub async fn insert(commands: &Commands, meter: &Meter, broadcast: &Broadcast, by_user: ByUser) -> Result<()> {
    let marker = doc! {"_id": broadcast.id.to_string(), "check_at": (broadcast.created_at + CHECK_AFTER).0};
    let document = |(user, variables): (Name, Attributes)| {
        let (id, user) = (key(broadcast.id, &user), key_in_app(&broadcast.app, &user.0));
        encode(&doc! {"_id": id, "user": user, "variables": variables.0})
    };
    let (mut rest, mut next) = (by_user.into_iter(), vec![encode(&marker)]);
    while !next.is_empty() {
        meter.write("accept_variables", commands.insert_each(VARIABLES, next)).await?;
        next = rest.by_ref().take(USERS_A_WRITE).map(document).collect();
    }
    Ok(())
}

pub async fn read(commands: &Commands, broadcast: BroadcastId, names: &[Name]) -> Result<Vec<Attributes>> {
    #[derive(Deserialize)]
    struct Stored {
        user: String,
        variables: Attributes,
    }
    let keys = Vec::from_iter(names.iter().map(|name| key(broadcast, name)));
    let found =
        decode_all(&commands.read(doc! {"find": VARIABLES, "filter": {"_id": {"$in": keys}}, "hint": "_id_"}).await?)?;
    let entry = |Stored { user, variables }| Some((Name(user.split_once('/')?.1.to_owned()), variables));
    let found: ByUser = found.into_iter().filter_map(entry).collect();
    Ok(names.iter().map(|name| found.get(name).cloned().unwrap_or_default()).collect())
}

pub async fn erase(commands: &Commands, user: &str) -> Result<usize> {
    commands.delete(VARIABLES, doc! {"user": user}).await
}

pub async fn drop_all(commands: &Commands, broadcast: BroadcastId) -> Result<usize> {
    commands.delete(VARIABLES, doc! {"_id": keys_under(&format!("{broadcast}/"))}).await?;
    commands.delete(VARIABLES, doc! {"_id": broadcast.to_string()}).await
}

/// Checks one broadcast's. False if none was due.
pub async fn purge(commands: &Commands, now: Time) -> Result<bool> {
    let due = doc! {"find": VARIABLES, "filter": {"check_at": {"$lt": now.0}}, "hint": "to_check", "limit": 1};
    let Some(broadcast) = ids_of(&commands.read(due).await?).pop().and_then(BroadcastId::parse) else {
        return Ok(false);
    };
    let later = doc! {"q": {"_id": broadcast.to_string()}, "u": {"$set": {"check_at": (now + CHECK_AFTER).0}}};
    match unfinished(commands, &[broadcast]).await?.is_empty() {
        true => drop_all(commands, broadcast).await?,
        false => commands.update(VARIABLES, later).await?,
    };
    Ok(true)
}
