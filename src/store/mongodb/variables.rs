//! A broadcast's variables: a document for each user, so that erasure can find them.
//!
//! They are stored before their broadcast, and deleted after its end unless somebody has failed. A
//! node may die in between. So a marker is stored first and deleted last, and the purge uses the
//! markers to find variables that nothing needs.

use std::fmt::Display;
use std::time::Duration;

use mongodb::bson::{Document, RawDocumentBuf, doc, rawdoc};
use serde::Deserialize;

use super::commands::{Commands, decode_all, encode, ids_of};
use super::documents::{BATCHES, BROADCASTS, VARIABLES, any_of, key_in_app, keys_under};
use super::shared_reads::broadcasts_by_id;
use crate::domain::{Attributes, Broadcast, BroadcastId, ByUser, Name, Time};
use crate::store::error::Result;
use crate::store::records::Keep;

const CHECK_AFTER: Duration = Duration::from_mins(10);

pub fn key(broadcast: BroadcastId, Name(user): &Name) -> String {
    format!("{broadcast}/{user}")
}

pub fn document(broadcast: &Broadcast, (user, variables): (Name, Attributes)) -> RawDocumentBuf {
    let id = key(broadcast.id, &user);
    encode(&doc! {"_id": id, "user": key_in_app(&broadcast.app, &user.0), "variables": variables.0})
}

fn of_broadcast(broadcast: impl Display) -> Document {
    doc! {"_id": keys_under(&format!("{broadcast}/"))}
}

pub fn marker(broadcast: &Broadcast) -> RawDocumentBuf {
    let check_at = broadcast.created_at + CHECK_AFTER;
    rawdoc! {"_id": broadcast.id.to_string(), "check_at": check_at.0}
}

pub fn by_user(documents: &[RawDocumentBuf]) -> Result<ByUser> {
    #[derive(Deserialize)]
    struct Stored {
        user: String,
        variables: Attributes,
    }
    let found: Vec<Stored> = decode_all(documents)?;
    let entry =
        |Stored { user, variables }| Some((Name(user.split_once('/')?.1.to_owned()), variables));
    Ok(found.into_iter().filter_map(entry).collect())
}

pub async fn read_all(commands: &Commands, broadcast: BroadcastId) -> Result<ByUser> {
    let command = doc! {"find": VARIABLES, "filter": of_broadcast(broadcast), "hint": "_id_"};
    by_user(&commands.read(command).await?)
}

/// Deletes these users' variables. Returns false if there were none.
pub async fn erase(commands: &Commands, app: &str, names: &[Name]) -> Result<bool> {
    let users = Vec::from_iter(names.iter().map(|name| key_in_app(app, &name.0)));
    let filter = doc! {"user": {"$in": &users}};
    // A digest carries the variables of its last join until they have documents of their own.
    let from_digests = doc! {
        "q": {"new_variables.user": {"$in": &users}},
        "u": {"$pull": {"new_variables": &filter}},
        "multi": true,
    };
    let carried = commands.update(BROADCASTS, from_digests).await?;
    let deleted = commands.delete(VARIABLES, filter).await?;
    Ok(deleted + carried > 0)
}

pub async fn keep(commands: &Commands, broadcast: &Broadcast, keep: Keep) -> Result<usize> {
    match keep {
        Keep::VariablesOf(users) => {
            let mut others = keys_under(&format!("{}/", broadcast.id));
            others.insert(
                "$nin",
                Vec::from_iter(users.iter().map(|user| key(broadcast.id, user))),
            );
            commands.delete(VARIABLES, doc! {"_id": others}).await
        }
        Keep::Recipients(recipients) => {
            let documents: Vec<_> = recipients
                .into_iter()
                .map(|entry| document(broadcast, entry))
                .collect();
            commands.insert_each(VARIABLES, documents).await?;
            let drop_inline = doc! {
                "q": of_broadcast(broadcast.id),
                "u": {"$unset": {"inline": 1}},
                "multi": true,
            };
            commands.update(BATCHES, drop_inline).await
        }
    }
}

/// Deletes the variables of broadcasts that are being purged.
pub async fn drop_kept(commands: &Commands, broadcasts: &[impl Display]) -> Result<usize> {
    let filters = Vec::from_iter(broadcasts.iter().map(of_broadcast));
    commands.delete(VARIABLES, doc! {"$or": filters}).await
}

/// Deletes the variables of these broadcasts, and then their markers.
pub async fn drop_variables(commands: &Commands, broadcasts: &[BroadcastId]) -> Result<usize> {
    drop_kept(commands, broadcasts).await?;
    let markers = doc! {"_id": any_of(broadcasts.iter().copied())};
    commands.delete(VARIABLES, markers).await
}

/// Checks whether one broadcast's variables are still needed. Returns false if no check was due.
pub async fn purge(commands: &Commands, now: Time) -> Result<bool> {
    let due = doc! {
        "find": VARIABLES,
        "filter": {"check_at": {"$lt": now.0}},
        "hint": "to_check",
        "limit": 1,
    };
    let markers = commands.read(due).await?;
    let Some(broadcast) = ids_of(&markers).pop().and_then(BroadcastId::parse) else {
        return Ok(false);
    };
    let later = doc! {
        "q": {"_id": broadcast.to_string()},
        "u": {"$set": {"check_at": (now + CHECK_AFTER).0}},
    };
    let stored = broadcasts_by_id(commands.clone(), vec![broadcast])
        .await?
        .pop()
        .unwrap_or(Ok(None));
    match stored.map(|stored| stored.map(|broadcast| broadcast.ending)) {
        // The broadcast has not ended, or cannot be read.
        Ok(Some(None)) | Err(_) => commands.update(VARIABLES, later).await?,
        // What is left is kept for a retry, and goes with its broadcast.
        Ok(Some(Some(ending))) if ending.totals.has_failures() => {
            commands
                .delete(VARIABLES, doc! {"_id": broadcast.to_string()})
                .await?
        }
        Ok(_) => drop_variables(commands, &[broadcast]).await?,
    };
    Ok(true)
}
