use std::time::Duration;

use mongodb::bson::{Document, doc};

use super::{MongoDb, was_unique};
use crate::store::Cluster;
use crate::store::migration::{self, Format, Migration};

/// Each script is a list of commands that are safe to repeat, since a node may die in the middle of one.
const MIGRATIONS: &[Migration] = &[
    Migration {
        format: Format { version: 1, oldest_reader: 1 },
        script: include_str!("../../../migrations/mongodb/0001_initial.json"),
    },
    Migration {
        format: Format { version: 2, oldest_reader: 1 },
        script: include_str!("../../../migrations/mongodb/0002_format_2.json"),
    },
];
const LOCK_TIME: Duration = Duration::from_secs(20);

impl MongoDb {
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        let meta = self.raw("meta");
        loop {
            let stored = self.collection::<Format>("meta").find_one(doc! {"_id": "format"}).await?;
            let Some(Migration { format, script }) = migration::pending(MIGRATIONS, stored.unwrap_or_default())?.next()
            else {
                return Ok(());
            };
            let (free, taken) = (
                doc! {"_id": "migration_lock", "until": {"$lt": self.now().0}},
                doc! {"$set": {"until": (self.now() + LOCK_TIME).0}},
            );
            if !was_unique(meta.update_one(free, taken).upsert(true).await)? {
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
            for command in serde_json::from_str::<Vec<Document>>(script)? {
                self.database.run_command(command).await?;
            }
            let reached = doc! {"$max": {"version": format.version, "oldest_reader": format.oldest_reader}};
            meta.update_one(doc! {"_id": "format"}, reached).upsert(true).await?;
            meta.delete_one(doc! {"_id": "migration_lock"}).await?;
        }
    }
}
