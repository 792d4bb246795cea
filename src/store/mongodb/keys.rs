//! API keys and the audit trail in MongoDB.

use async_trait::async_trait;
use mongodb::bson::{RawDocumentBuf, doc};

use super::client::MongoDb;
use super::commands::{encode, json_in};
use super::documents::{KEYS, TRAIL, key_in_app, split_key};
use crate::domain::{AuditEntry, StoredKey, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::traits::Keys;

pub fn stored_key(document: &RawDocumentBuf) -> Result<StoredKey> {
    Ok(StoredKey {
        last_used_at: document.get_i64("last_used_at").ok().map(Time),
        ..json_in(document, "key")?
    })
}

#[async_trait]
impl Keys for MongoDb {
    async fn keys(&self) -> Result<Vec<StoredKey>> {
        let found = self
            .meter
            .read("keys", self.commands.read(doc! {"find": KEYS}))
            .await?;
        let read = |document: &RawDocumentBuf| {
            stored_key(document).map_err(|_| Damaged::Key {
                id: document.get_str("_id").unwrap_or_default().into(),
            })
        };
        Ok(self.meter.damage.readable(found.iter().map(read)))
    }

    async fn add_key(&self, key: &StoredKey) -> Result<()> {
        let document =
            doc! {"key": to_json(key), "last_used_at": key.last_used_at.map(|time| time.0)};
        let insert = doc! {"q": {"_id": key.id()}, "u": document, "upsert": true};
        self.meter
            .write("add_key", self.commands.update(KEYS, insert))
            .await
            .map(drop)
    }

    async fn delete_key(&self, id: &str) -> Result<()> {
        self.meter
            .write("delete_key", self.commands.delete(KEYS, doc! {"_id": id}))
            .await
            .map(drop)
    }

    async fn note_key_use(&self, id: &str, Time(at): Time) -> Result<()> {
        let note = doc! {"q": {"_id": id}, "u": {"$max": {"last_used_at": at}}};
        self.meter
            .write("note_key_use", self.commands.update(KEYS, note))
            .await
            .map(drop)
    }

    async fn add_to_trail(&self, entries: Vec<AuditEntry>) -> Result<()> {
        let document = |one: &AuditEntry| {
            encode(
                &doc! {"_id": key_in_app(&one.app, &one.id), "at": one.at.0, "entry": to_json(one)},
            )
        };
        self.meter
            .write(
                "add_to_trail",
                self.commands
                    .insert_each(TRAIL, entries.iter().map(document).collect()),
            )
            .await
            .map(drop)
    }

    async fn trail(&self, app: &str, before: &str, limit: usize) -> Result<Vec<AuditEntry>> {
        let filter = doc! {"_id": {"$gt": key_in_app(app, ""), "$lt": key_in_app(app, before)}};
        let command =
            doc! {"find": TRAIL, "filter": filter, "sort": {"_id": -1}, "limit": limit as i64};
        let found = self
            .meter
            .read("trail", self.commands.read(command))
            .await?;
        let read = |document: &RawDocumentBuf| {
            let (app, id) = split_key(document);
            json_in(document, "entry").map_err(|_| Damaged::AuditEntry {
                app: app.into(),
                id: id.into(),
            })
        };
        Ok(self.meter.damage.readable(found.iter().map(read)))
    }
}

impl MongoDb {
    /// Takes back the entries of a broadcast that turned out not to be stored.
    pub(super) async fn remove_from_trail(&self, entries: &[AuditEntry]) -> Result<()> {
        for entry in entries {
            let delete = self
                .commands
                .delete(TRAIL, doc! {"_id": key_in_app(&entry.app, &entry.id)});
            self.meter.write("add_to_trail", delete).await?;
        }
        Ok(())
    }
}
