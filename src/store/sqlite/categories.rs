//! Categories, and the records of their caps, in SQLite.

use std::collections::BTreeSet;

use async_trait::async_trait;
use rusqlite::{Connection, Row, params, params_from_iter};

use super::database::Sqlite;
use super::rows::{execute, rows, text};
use super::steps::Deletion;
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{Admission, Category, Counted, Name, Person, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::records::{CapClaim, Expected, from_json, pack, unpack};
use crate::store::traits::{Categories, Cluster};

fn category(row: &Row) -> Result<Result<Category, Damaged>> {
    let damaged = Damaged::Category {
        app: text(row, 1)?.into(),
        name: Name(row.get(2)?),
    };
    Ok(text(row, 0).and_then(from_json).map_err(|_| damaged))
}

/// Deletes some of the caps' records that have run out. Returns false if none was left.
pub fn purge_caps(connection: &Connection, now: Time, limit: i64) -> Result<bool> {
    let deletion = Deletion {
        table: "caps",
        key: "app, person, category",
        condition: "forget_at < ?1",
    };
    deletion.step(connection, now.0, limit)
}

#[async_trait]
impl Categories for Sqlite {
    async fn category(&self, app: &str, Name(name): &Name) -> Result<Option<Category>> {
        let sql = "SELECT category, app, name FROM categories WHERE app = ?1 AND name = ?2";
        let params = [app.to_owned(), name.clone()];
        let found = self
            .read_short("category", move |connection| {
                rows(connection, sql, params, category)
            })
            .await?;
        self.meter.damage.required(found)
    }

    async fn categories_after(
        &self,
        app: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Category>> {
        let sql = "SELECT category, app, name FROM categories
                   WHERE app = ?1 AND name > ?2 ORDER BY name LIMIT ?3";
        let params = (app.to_owned(), after.to_owned(), limit as i64);
        let found = self
            .read("categories", move |connection| {
                rows(connection, sql, params, category)
            })
            .await?;
        Ok(self.meter.damage.readable(found))
    }

    async fn put_category(
        &self,
        app: &str,
        category: &Category,
        expected: Expected<Category>,
    ) -> Result<bool> {
        let mut params = vec![app.to_owned(), category.name.0.clone(), to_json(category)];
        let sql = match expected {
            Expected::Anything => "REPLACE INTO categories VALUES (?1, ?2, ?3)",
            Expected::Nothing => {
                "INSERT INTO categories VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING"
            }
            Expected::Exactly(before) => {
                params.push(to_json(&before));
                "UPDATE categories SET category = ?3 WHERE app = ?1 AND name = ?2 AND category = ?4"
            }
        };
        self.write("put_category", Synced, move |connection| {
            execute(connection, sql, params_from_iter(params))
        })
        .await
    }

    async fn delete_category(&self, app: &str, Name(name): &Name) -> Result<bool> {
        let sql = "DELETE FROM categories WHERE app = ?1 AND name = ?2";
        let params = [app.to_owned(), name.clone()];
        self.write("delete_category", Synced, move |connection| {
            execute(connection, sql, params)
        })
        .await
    }

    async fn claim_caps(&self, claim: CapClaim) -> Result<BTreeSet<Person>> {
        let CapClaim {
            app,
            category,
            cap,
            broadcast,
            people,
        } = claim;
        let now = self.now();
        let admit = cap.rule(broadcast, now);
        let forget_at = cap.forget_at(now);
        // The checkpoint that records these calls syncs the claim too. If a power cut comes first,
        // both are repeated.
        let write = self.write("claim_caps", Repeatable, move |connection| {
            let sql = "SELECT counted FROM caps WHERE app = ?1 AND person = ?2 AND category = ?3";
            let mut read = connection.prepare_cached(sql)?;
            let sql = "INSERT INTO caps VALUES (?1, ?2, ?3, ?4, ?5)
                       ON CONFLICT DO UPDATE SET forget_at = ?4, counted = ?5";
            let mut write = connection.prepare_cached(sql)?;
            let mut capped = BTreeSet::new();
            for person in people {
                let stored = read
                    .query_map(params![app, person.0, category.0], |row| {
                        row.get::<_, Vec<u8>>(0)
                    })?
                    .next();
                // An error here would fail every write of its group, so an unreadable record starts
                // afresh.
                let mut counted: Counted = stored
                    .transpose()?
                    .and_then(|bytes| unpack(&bytes).ok())
                    .unwrap_or_default();
                match admit(&mut counted) {
                    Admission::New => {
                        let packed = pack(&counted);
                        write.execute(params![app, person.0, category.0, forget_at.0, packed])?;
                    }
                    Admission::Again => {}
                    Admission::Capped => {
                        capped.insert(person);
                    }
                }
            }
            Ok(capped)
        });
        write.await
    }
}
