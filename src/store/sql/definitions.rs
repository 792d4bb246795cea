//! Stored templates and saved segments.

use async_trait::async_trait;

use super::database::Durability::Synced;
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{DefinitionKind, Name};
use crate::store::error::{Result, StoreError};
use crate::store::records::{Expected, Saved};
use crate::store::traits::Definitions;

/// Reads the first three columns.
pub fn saved(row: &dyn Row) -> Result<Saved> {
    let kind = row.get::<String>(0)?.parse();
    Ok(Saved {
        kind: kind.map_err(|_| StoreError::Unreadable("a definition's kind is unknown".into()))?,
        name: row.get(1)?,
        body: row.get(2)?,
    })
}

#[async_trait]
impl Definitions for SqlStore {
    async fn definition(
        &self,
        app: &str,
        kind: DefinitionKind,
        Name(name): &Name,
    ) -> Result<Option<Saved>> {
        let sql = "SELECT kind, name, body FROM definitions
                   WHERE app = ?1 AND kind = ?2 AND name = ?3";
        let key = values![app.to_owned(), kind.to_string(), name.clone()];
        Ok(self.find("definition", sql, key, saved).await?.pop())
    }

    async fn definitions_after(
        &self,
        app: &str,
        kind: DefinitionKind,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Saved>> {
        let sql = "SELECT kind, name, body FROM definitions
                   WHERE app = ?1 AND kind = ?2 AND name > ?3 ORDER BY name LIMIT ?4";
        let values = values![app.to_owned(), kind.to_string(), after.to_owned(), limit];
        self.read("definitions", move |connection| {
            connection.rows(sql, &values, saved)
        })
        .await
    }

    async fn put_definition(
        &self,
        app: &str,
        Saved { kind, name, body }: Saved,
        expected: Expected<String>,
    ) -> Result<bool> {
        let mut values = Vec::from(values![app.to_owned(), kind.to_string(), name.0, body]);
        let sql = match expected {
            Expected::Anything => {
                "INSERT INTO definitions (app, kind, name, body) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (app, kind, name) DO UPDATE SET body = excluded.body"
            }
            Expected::Nothing => {
                "INSERT INTO definitions (app, kind, name, body) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO NOTHING"
            }
            Expected::Exactly(before) => {
                values.extend(values![before]);
                "UPDATE definitions SET body = ?4
                 WHERE app = ?1 AND kind = ?2 AND name = ?3 AND body = ?5"
            }
        };
        // A segment may name users, of whom a later erasure must leave no trace.
        self.write("put_definition", Synced, move |connection| {
            connection.leaving_no_trace(|| connection.execute(sql, &values))
        })
        .await
    }

    async fn delete_definition(
        &self,
        app: &str,
        kind: DefinitionKind,
        Name(name): &Name,
    ) -> Result<bool> {
        let sql = "DELETE FROM definitions WHERE app = ?1 AND kind = ?2 AND name = ?3";
        let values = values![app.to_owned(), kind.to_string(), name.clone()];
        self.write("delete_definition", Synced, move |connection| {
            connection.leaving_no_trace(|| connection.execute(sql, &values))
        })
        .await
    }
}
