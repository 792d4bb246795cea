//! API keys and the audit trail.

use async_trait::async_trait;

use super::connection::Connection;
use super::database::Durability::{Repeatable, Synced};
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{AuditEntry, StoredKey, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::traits::Keys;

pub fn stored_key(row: &dyn Row) -> Result<StoredKey> {
    Ok(StoredKey {
        last_used_at: row.get(1)?,
        ..row.json(0)?
    })
}

pub fn insert_audit_entries<'a>(
    connection: &dyn Connection,
    entries: impl IntoIterator<Item = &'a AuditEntry>,
) -> Result<()> {
    let rows: Vec<_> = entries
        .into_iter()
        .map(|entry| values![&entry.app, &entry.id, entry.at, to_json(entry)])
        .collect();
    let sql = "INSERT INTO trail (app, id, at, entry) VALUES (?1, ?2, ?3, ?4)";
    connection.execute_each(sql, &rows)
}

#[async_trait]
impl Keys for SqlStore {
    async fn keys(&self) -> Result<Vec<StoredKey>> {
        let sql = "SELECT key, last_used_at, id FROM keys";
        let read = |row: &dyn Row| {
            let id = row.get(2)?;
            Ok(stored_key(row).map_err(|_| Damaged::Key { id }))
        };
        let found = self.read("keys", move |connection| connection.rows(sql, &[], read));
        Ok(self.meter.damage.readable(found.await?))
    }

    async fn add_key(&self, key: &StoredKey) -> Result<()> {
        let sql = "INSERT INTO keys (id, key, last_used_at) VALUES (?1, ?2, ?3)
                   ON CONFLICT (id) DO UPDATE SET key = ?2, last_used_at = ?3";
        let values = values![key.id().to_owned(), to_json(key), key.last_used_at];
        self.write("add_key", Synced, move |connection| {
            connection.execute(sql, &values).map(drop)
        })
        .await
    }

    async fn delete_key(&self, id: &str) -> Result<()> {
        let sql = "DELETE FROM keys WHERE id = ?1";
        let values = values![id.to_owned()];
        self.write("delete_key", Synced, move |connection| {
            connection.execute(sql, &values).map(drop)
        })
        .await
    }

    async fn note_key_use(&self, id: &str, at: Time) -> Result<()> {
        let sql =
            "UPDATE keys SET last_used_at = ?2 WHERE id = ?1 AND coalesce(last_used_at, 0) < ?2";
        let values = values![id.to_owned(), at];
        self.write("note_key_use", Repeatable, move |connection| {
            connection.execute(sql, &values).map(drop)
        })
        .await
    }

    async fn add_to_trail(&self, entries: Vec<AuditEntry>) -> Result<()> {
        self.write("add_to_trail", Synced, move |connection| {
            insert_audit_entries(connection, &entries)
        })
        .await
    }

    async fn trail(&self, app: &str, before: &str, limit: usize) -> Result<Vec<AuditEntry>> {
        let sql =
            "SELECT entry, app, id FROM trail WHERE app = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3";
        let values = values![app.to_owned(), before.to_owned(), limit];
        let read = |row: &dyn Row| {
            let damaged = Damaged::AuditEntry {
                app: row.get(1)?,
                id: row.get(2)?,
            };
            Ok(row.json(0).map_err(|_| damaged))
        };
        let found = self.read("trail", move |connection| {
            connection.rows(sql, &values, read)
        });
        Ok(self.meter.damage.readable(found.await?))
    }
}
