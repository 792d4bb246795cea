//! API keys and the audit trail in SQLite.

use async_trait::async_trait;
use rusqlite::{Connection, Row, params};

use super::database::Sqlite;
use super::rows::{execute, rows, text};
use super::steps::Deletion;
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{AuditEntry, StoredKey, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::records::from_json;
use crate::store::traits::Keys;

/// Deletes some of the audit entries from before that time. Returns false if none was left.
pub fn purge_trail(connection: &Connection, before: Time, limit: i64) -> Result<bool> {
    let deletion = Deletion {
        table: "trail",
        key: "app, id",
        condition: "at < ?1",
    };
    deletion.step(connection, before.0, limit)
}

pub fn stored_key(row: &Row) -> Result<StoredKey> {
    Ok(StoredKey {
        last_used_at: row.get::<_, Option<i64>>(1)?.map(Time),
        ..from_json(text(row, 0)?)?
    })
}

#[async_trait]
impl Keys for Sqlite {
    async fn keys(&self) -> Result<Vec<StoredKey>> {
        let read = |row: &Row| {
            let id = row.get(2)?;
            Ok(stored_key(row).map_err(|_| Damaged::Key { id }))
        };
        let sql = "SELECT key, last_used_at, id FROM keys";
        let found = self
            .read("keys", move |connection| rows(connection, sql, [], read))
            .await?;
        Ok(self.meter.damage.readable(found))
    }

    async fn add_key(&self, key: &StoredKey) -> Result<()> {
        let sql = "REPLACE INTO keys VALUES (?1, ?2, ?3)";
        let params = (
            key.id().to_owned(),
            to_json(key),
            key.last_used_at.map(|time| time.0),
        );
        self.write("add_key", Synced, move |connection| {
            execute(connection, sql, params).map(drop)
        })
        .await
    }

    async fn delete_key(&self, id: &str) -> Result<()> {
        let sql = "DELETE FROM keys WHERE id = ?1";
        let params = [id.to_owned()];
        self.write("delete_key", Synced, move |connection| {
            execute(connection, sql, params).map(drop)
        })
        .await
    }

    async fn note_key_use(&self, id: &str, Time(at): Time) -> Result<()> {
        let sql = "UPDATE keys SET last_used_at = max(coalesce(last_used_at, 0), ?2) WHERE id = ?1";
        let params = (id.to_owned(), at);
        self.write("note_key_use", Repeatable, move |connection| {
            execute(connection, sql, params).map(drop)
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
        let params = (app.to_owned(), before.to_owned(), limit as i64);
        let read = |row: &Row| {
            let damaged = Damaged::AuditEntry {
                app: text(row, 1)?.into(),
                id: row.get(2)?,
            };
            Ok(text(row, 0).and_then(from_json).map_err(|_| damaged))
        };
        let found = self
            .read("trail", move |connection| {
                rows(connection, sql, params, read)
            })
            .await?;
        Ok(self.meter.damage.readable(found))
    }
}

pub fn insert_audit_entries(connection: &Connection, entries: &[AuditEntry]) -> Result<()> {
    for entry in entries {
        let sql = "INSERT INTO trail VALUES (?1, ?2, ?3, ?4)";
        execute(
            connection,
            sql,
            params![entry.app, entry.id, entry.at.0, to_json(entry)],
        )?;
    }
    Ok(())
}
