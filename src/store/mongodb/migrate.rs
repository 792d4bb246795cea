//! Brings the database to the present format. One node does that, under a lock, and only while no
//! other is alive.

use std::time::Duration;

use anyhow::ensure;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Document, doc};
use tokio::time::{Instant, sleep};

use super::client::MongoDb;
use super::commands::{decode_all, if_unique};
use super::format_3;
use crate::store::error::Result;
use crate::store::migration::{self, FORMAT, Migration, StoredFormat};
use crate::store::records::NODES_GONE_WITHIN;
use crate::store::traits::Cluster;

/// Each script is a list of commands that are safe to repeat, since a node may die in the middle of
/// one.
const MIGRATIONS: &[Migration] = &[
    Migration {
        format: 1,
        script: include_str!("../../../migrations/mongodb/0001_initial.json"),
    },
    Migration {
        format: 2,
        script: include_str!("../../../migrations/mongodb/0002_format_2.json"),
    },
    Migration {
        format: 3,
        script: include_str!("../../../migrations/mongodb/0003_format_3.json"),
    },
];
const LOCK_TIME: Duration = Duration::from_secs(10);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub async fn migrate(store: &MongoDb) -> anyhow::Result<()> {
    let holder = ObjectId::new();
    let began = Instant::now();
    loop {
        if migration::pending(MIGRATIONS, stored_format(store).await?)?
            .next()
            .is_none()
        {
            return Ok(());
        }
        if !store.peers("").await?.is_empty() {
            // It may be a node of this release that has just finished the migration.
            let is_migrated = stored_format(store).await?.version >= FORMAT;
            ensure!(
                is_migrated || began.elapsed() < NODES_GONE_WITHIN,
                "the store must be migrated to format {FORMAT}, and a node of an earlier release \
                 is still running on it; stop all nodes, and then start this one"
            );
        } else if take_lock(store, holder).await? {
            let migrated = tokio::select! {
                migrated = run_pending(store) => migrated,
                error = keep_lock(store, holder) => Err(error),
            };
            store
                .commands
                .delete("meta", doc! {"_id": "migration_lock", "holder": holder})
                .await?;
            return migrated;
        }
        sleep(LOOK_AGAIN_AFTER).await;
    }
}

async fn stored_format(store: &MongoDb) -> Result<StoredFormat> {
    let found = store
        .commands
        .read(doc! {"find": "meta", "filter": {"_id": "format"}})
        .await?;
    Ok(decode_all(&found)?.pop().unwrap_or_default())
}

/// Takes or renews the migration's lock. Returns false if another node has it.
async fn take_lock(store: &MongoDb, holder: ObjectId) -> Result<bool> {
    let now = store.now();
    let is_free =
        doc! {"_id": "migration_lock", "$or": [{"until": {"$lt": now.0}}, {"holder": holder}]};
    let take = doc! {
        "q": is_free,
        "u": {"$set": {"until": (now + LOCK_TIME).0, "holder": holder}},
        "upsert": true,
    };
    Ok(if_unique(store.commands.update("meta", take).await)?.is_some())
}

/// Keeps renewing the lock, and returns only if it is lost.
async fn keep_lock(store: &MongoDb, holder: ObjectId) -> anyhow::Error {
    loop {
        sleep(LOCK_TIME / 4).await;
        match take_lock(store, holder).await {
            Ok(true) => {}
            Ok(false) => {
                return anyhow::anyhow!(
                    "another node has taken the migration over; start this one again"
                );
            }
            Err(error) => return error.into(),
        }
    }
}

async fn run_pending(store: &MongoDb) -> anyhow::Result<()> {
    let stored = stored_format(store).await?;
    let is_replica_set = store
        .commands
        .run(&doc! {"hello": 1})
        .await?
        .get_str("setName")
        .is_ok();
    raise(store, doc! {"oldest_reader": FORMAT}).await?;
    for Migration { format, script } in migration::pending(MIGRATIONS, stored)? {
        if stored.version > 0 {
            tracing::info!("migrating the store to format {format}, which begins with its indexes");
        }
        for mut command in serde_json::from_str::<Vec<Document>>(script)? {
            // By default an index waits for every voting member, so one that is down would hang the
            // start. A standalone server refuses this option.
            if is_replica_set && command.contains_key("createIndexes") {
                command.insert("commitQuorum", "majority");
            }
            store.commands.run(&command).await?;
        }
        if *format == 3 {
            format_3::rewrite_documents(store).await?;
        }
        raise(store, doc! {"version": format}).await?;
    }
    Ok(())
}

async fn raise(store: &MongoDb, members: Document) -> Result<()> {
    let statement = doc! {"q": {"_id": "format"}, "u": {"$max": members}, "upsert": true};
    store.commands.update("meta", statement).await.map(drop)
}
