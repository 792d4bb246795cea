use std::time::Duration;

use mongodb::bson::{Document, doc};

use super::commands::{Commands, decode_all, if_unique};
use crate::domain::Time;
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

pub async fn migrate(commands: &Commands, now: impl Fn() -> Time) -> anyhow::Result<()> {
    loop {
        let stored = decode_all(&commands.read(doc! {"find": "meta", "filter": {"_id": "format"}}).await?)?.pop();
        let Some(Migration { format, script }) = migration::pending(MIGRATIONS, stored.unwrap_or_default())?.next()
        else {
            return Ok(());
        };
        let free = doc! {"_id": "migration_lock", "until": {"$lt": now().0}};
        let lock = doc! {"q": free, "u": {"$set": {"until": (now() + LOCK_TIME).0}}, "upsert": true};
        if if_unique(commands.update("meta", lock).await)?.is_none() {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        }
        for command in serde_json::from_str::<Vec<Document>>(script)? {
            commands.run(&command).await?;
        }
        let reached = doc! {"$max": {"version": format.version, "oldest_reader": format.oldest_reader}};
        commands.update("meta", doc! {"q": {"_id": "format"}, "u": reached, "upsert": true}).await?;
        commands.delete("meta", doc! {"_id": "migration_lock"}).await?;
    }
}
