//! Migration 3's rewriting of documents. It notes how far it has got after each page, and a page is
//! safe to repeat.

use std::collections::HashMap;

use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};

use super::client::MongoDb;
use super::commands::decode;
use super::documents::{
    BATCHES, BROADCASTS, FORMER_DEVICES, RECEIPTS, SUBSCRIPTIONS, USERS, binary, split_person_key,
};
use super::subscription_documents::subscriptions_in;
use crate::domain::{Attributes, Name, Status, Time, UserMark};
use crate::store::error::Result;
use crate::store::migration::Progress;
use crate::store::migration::format_3::{OldBroadcast, respell, respelled, rewrite_ledger};
use crate::store::records::typed_names;
use crate::store::traits::Subscriptions;

const DOCUMENTS_A_PAGE: i64 = 500;
const PROGRESS: &str = "migration_progress";

pub async fn rewrite_documents(store: &MongoDb) -> Result<()> {
    for collection in [
        FORMER_DEVICES,
        SUBSCRIPTIONS,
        USERS,
        BROADCASTS,
        BATCHES,
        RECEIPTS,
    ] {
        let mut progress = Progress::new(collection);
        while let count @ 1.. = step(store, collection).await? {
            progress.advance(count);
        }
    }
    store
        .commands
        .delete("meta", doc! {"_id": PROGRESS})
        .await
        .map(drop)
}

/// Rewrites the collection's next page, and returns how many documents that page had.
async fn step(store: &MongoDb, collection: &str) -> Result<usize> {
    let commands = &store.commands;
    let progress = commands
        .read(doc! {"find": "meta", "filter": {"_id": PROGRESS}})
        .await?
        .pop();
    let mut progress: Document = progress.map_or(Ok(Document::new()), |found| decode(&found))?;
    let filter = progress
        .remove(collection)
        .map(|after| doc! {"_id": {"$gt": after}})
        .unwrap_or_default();
    // A page is one reply, which the server ends at 16 MiB.
    let find = doc! {
        "find": collection,
        "filter": filter,
        "sort": {"_id": 1},
        "limit": DOCUMENTS_A_PAGE,
        "singleBatch": true,
    };
    let page = commands.read(find).await?;
    let Some(last) = page.last() else {
        return Ok(0);
    };
    match collection {
        FORMER_DEVICES => {
            write(
                store,
                SUBSCRIPTIONS,
                page.iter().filter_map(note_last_user).collect(),
            )
            .await?
        }
        SUBSCRIPTIONS => {
            write(
                store,
                SUBSCRIPTIONS,
                page.iter().filter_map(index_attributes).collect(),
            )
            .await?;
            rewrite_endpoints(store, &page).await?;
        }
        USERS => {
            write(
                store,
                USERS,
                page.iter().filter_map(index_attributes).collect(),
            )
            .await?
        }
        BROADCASTS => rewrite_broadcasts(store, &page).await?,
        RECEIPTS => {
            write(
                store,
                RECEIPTS,
                page.iter().filter_map(mark_clicks).collect(),
            )
            .await?
        }
        _ => rewrite_batches(store, &page).await?,
    }
    let reached =
        doc! {"q": {"_id": PROGRESS}, "u": {"$set": {collection: id_of(last)}}, "upsert": true};
    commands.update("meta", reached).await?;
    Ok(page.len())
}

/// The daily figures begin with the clicks that are still kept.
fn mark_clicks(receipts: &RawDocumentBuf) -> Option<Document> {
    let clicks = receipts.get_document("clicked_at").ok()?.iter().count();
    Some(set(receipts, doc! {"uncounted": clicks as i64}))
}

fn id_of(document: &RawDocumentBuf) -> Bson {
    let id = document.get("_id").ok().flatten();
    id.and_then(|id| id.try_into().ok()).unwrap_or(Bson::MaxKey)
}

fn set(document: &RawDocumentBuf, members: Document) -> Document {
    doc! {"q": {"_id": id_of(document)}, "u": {"$set": members}}
}

/// Sends the statements in several commands, since they may be larger than the documents that they
/// come from.
async fn write(store: &MongoDb, collection: &str, statements: Vec<Document>) -> Result<()> {
    let in_one_command = if collection == BROADCASTS { 4 } else { 100 };
    let writes: Vec<_> = statements
        .chunks(in_one_command)
        .map(|some| store.commands.update_all(collection, some.iter().cloned()))
        .collect();
    futures::future::try_join_all(writes).await.map(drop)
}

/// Returns the statement that notes on a subscription when it lost this user, unless it already
/// notes a later loss.
fn note_last_user(former_device: &RawDocumentBuf) -> Option<Document> {
    let (_, person, _) = split_person_key(former_device.get_str("_id").ok()?)?;
    let user = Name(person.0.strip_prefix("u/")?.into());
    let key = former_device.get_i64("key").ok()?;
    let until = former_device.get_i64("until").ok()?;
    let last_user =
        doc! {"$cond": [{"$ifNull": ["$user", false]}, "$$REMOVE", UserMark::of(&user).0]};
    Some(doc! {
        "q": {"_id": key, "lost_user_at": {"$not": {"$gt": until}}},
        "u": [{"$set": {"lost_user_at": until, "last_user": last_user}}],
    })
}

/// Returns the statement that updates a document's `typed_names`, if they have changed. They may
/// have, because format 3 reads more texts as times.
fn index_attributes(document: &RawDocumentBuf) -> Option<Document> {
    let attributes = Attributes(document.get_str("attributes").ok()?.into());
    let app = document
        .get_str("app")
        .ok()
        .or_else(|| Some(document.get_str("_id").ok()?.split_once('/')?.0))?;
    let names = typed_names(app, &attributes);
    let stored = document
        .get_array("typed_names")
        .ok()?
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_str());
    (!stored.eq(names.iter().map(String::as_str)))
        .then(|| set(document, doc! {"typed_names": names}))
}

async fn rewrite_endpoints(store: &MongoDb, page: &[RawDocumentBuf]) -> Result<()> {
    for stored in subscriptions_in(page)?
        .into_iter()
        .filter(|stored| stored.status != Status::Damaged)
    {
        let Some(plain) = respelled(&stored.address) else {
            continue;
        };
        let twin = store
            .subscriptions_by_hash(vec![plain.hash(&stored.app)])
            .await?
            .pop();
        for change in respell(stored, plain, twin, Time::system()) {
            store.change_subscriptions(vec![change]).await?;
        }
    }
    Ok(())
}

async fn rewrite_broadcasts(store: &MongoDb, page: &[RawDocumentBuf]) -> Result<()> {
    let mut statements = Vec::new();
    for document in page {
        let spec = document.get_str("spec").unwrap_or_default();
        let created_at = document.get_i64("created_at").unwrap_or_default();
        let is_indexed = document.get_array("named").is_ok();
        let has_ended = document.get_i64("ended_at").is_ok();
        let audience = document.get_str("audience").ok();
        let Some(mut old) = OldBroadcast::read(spec, audience, created_at, is_indexed, has_ended)
        else {
            continue;
        };
        old.rewrite();
        let mut members = Document::new();
        let kinship = old.kinship();
        // If the page is being repeated, it may have its family already.
        let parent = kinship
            .parent()
            .filter(|_| document.get_str("founder").is_err());
        if let Some(parent) = parent {
            let (founder, position) = next_in_family(store, parent).await?;
            old.join_family(&founder, position);
            members = doc! {"founder": founder, "position": position};
            members.extend(
                kinship
                    .replaces
                    .as_ref()
                    .map(|id| ("replaces".to_owned(), id.into())),
            );
            members.extend(
                kinship
                    .retry_of
                    .as_ref()
                    .map(|id| ("retry_of".to_owned(), id.into())),
            );
        }
        members.insert("spec", old.spec.to_string());
        if has_ended {
            members.insert("uncounted", true);
        }
        if let Some(audience) = old.audience_text() {
            members.insert("audience", audience);
        }
        if let Some(first_due) = old
            .first_due()
            .filter(|_| document.get_i64("horizon").is_ok())
        {
            members.insert("first_due", first_due);
        }
        if parent.is_some() {
            // This is written at once, because the family's next member reads its position.
            store
                .commands
                .update(BROADCASTS, set(document, members))
                .await?;
        } else {
            statements.push(set(document, members));
        }
    }
    write(store, BROADCASTS, statements).await
}

/// Returns the founder of the parent's family, and the next free position in it. Broadcasts are
/// rewritten oldest first, so the parent has its family by now.
async fn next_in_family(store: &MongoDb, parent: &str) -> Result<(String, i64)> {
    let find = doc! {"find": BROADCASTS, "filter": {"_id": parent}, "projection": {"founder": 1}};
    let found = store.commands.read(find).await?;
    let founder = found
        .first()
        .and_then(|stored| stored.get_str("founder").ok())
        .unwrap_or(parent);
    let find = doc! {
        "find": BROADCASTS, "filter": {"founder": founder}, "sort": {"position": -1}, "limit": 1,
        "projection": {"position": 1},
    };
    let newest = store
        .commands
        .read(find)
        .await?
        .pop()
        .and_then(|stored| stored.get_i64("position").ok());
    Ok((founder.to_owned(), newest.unwrap_or(0) + 1))
}

async fn rewrite_batches(store: &MongoDb, page: &[RawDocumentBuf]) -> Result<()> {
    let ids = Vec::from_iter(
        page.iter()
            .filter_map(|batch| batch.get_str("broadcast").ok()),
    );
    let find = doc! {
        "find": BROADCASTS,
        "filter": {"_id": {"$in": ids}},
        "projection": {"ended_at": 1, "starts_at": 1},
    };
    let broadcasts = store.commands.read(find).await?;
    let mut nearest_times = HashMap::new();
    for broadcast in &broadcasts {
        let time = broadcast
            .get_i64("ended_at")
            .or_else(|_| broadcast.get_i64("starts_at"));
        nearest_times.insert(
            broadcast.get_str("_id").unwrap_or_default(),
            Time(time.unwrap_or_default()),
        );
    }
    let rewrite = |batch: &RawDocumentBuf| {
        let nearest_time = nearest_times
            .get(batch.get_str("broadcast").ok()?)
            .copied()
            .unwrap_or_default();
        let ledger = rewrite_ledger(batch.get_binary("ledger").ok()?.bytes, nearest_time)?;
        Some(set(batch, doc! {"ledger": binary(ledger)}))
    };
    write(store, BATCHES, page.iter().filter_map(rewrite).collect()).await
}
