//! Categories, and the records of their caps.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::connection::Connection;
use super::database::Durability::Synced;
use super::requests::{Capped, TimedClaim};
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{Admission, Category, Counted, Name, Person, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::records::{CapClaim, Expected, pack, unpack};
use crate::store::traits::{Categories, Cluster};

fn category(row: &dyn Row) -> Result<Result<Category, Damaged>> {
    let damaged = Damaged::Category {
        app: row.get(1)?,
        name: row.get(2)?,
    };
    Ok(row.json(0).map_err(|_| damaged))
}

pub const WRITE_CAPS: &str = "INSERT INTO caps (app, person, category, forget_at, counted)
    VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (app, person, category)
    DO UPDATE SET forget_at = excluded.forget_at, counted = excluded.counted";

#[derive(Default)]
struct CapRecord {
    counted: Counted,
    /// This is set once the record has changed.
    forget_at: Option<Time>,
}

pub fn claim_all(connection: &dyn Connection, claims: &[TimedClaim]) -> Result<Vec<Capped>> {
    // A person's first record has no row that could be locked, so nodes take turns with all claims.
    connection.lock("caps")?;
    let mut records = BTreeMap::<_, CapRecord>::new();
    for (claim, _) in claims {
        for person in &claim.people {
            records
                .entry((&claim.app, person, &claim.category))
                .or_default();
        }
    }
    let keys: Vec<_> = records
        .keys()
        .map(|(app, person, category)| values![*app, *person, *category])
        .collect();
    let sql = "SELECT counted FROM caps WHERE app = ?1 AND person = ?2 AND category = ?3";
    let stored = connection.row_of_each(sql, &keys, |row| row.get::<Vec<u8>>(0))?;
    for (record, packed) in records.values_mut().zip(stored) {
        // An error here would fail every write of its group, so an unreadable record starts afresh.
        let counted = packed.and_then(|packed| unpack(&packed).ok());
        record.counted = counted.unwrap_or_default();
    }

    let mut answers = Vec::new();
    for (claim, now) in claims {
        let admit = claim.cap.rule(claim.broadcast, *now);
        let forget_at = claim.cap.forget_at(*now);
        let mut capped = Capped::new();
        for person in &claim.people {
            let key = (&claim.app, person, &claim.category);
            let record = records.entry(key).or_default();
            let admission = if claim.is_trial {
                admit(&mut record.counted.clone())
            } else {
                admit(&mut record.counted)
            };
            match admission {
                Admission::New if claim.is_trial => {}
                Admission::New => record.forget_at = Some(forget_at),
                Admission::Again => {}
                Admission::Capped => {
                    capped.insert(person.clone());
                }
            }
        }
        answers.push(capped);
    }

    let mut changed = Vec::new();
    for ((app, person, category), record) in records {
        if let Some(forget_at) = record.forget_at {
            let counted = pack(&record.counted);
            changed.push(values![app, person, category, forget_at, counted]);
        }
    }
    connection.execute_each(WRITE_CAPS, &changed)?;
    Ok(answers)
}

#[async_trait]
impl Categories for SqlStore {
    async fn category(&self, app: &str, Name(name): &Name) -> Result<Option<Category>> {
        let sql = "SELECT category, app, name FROM categories WHERE app = ?1 AND name = ?2";
        let key = values![app.to_owned(), name.clone()];
        let found = self.find("category", sql, key, category).await?;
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
        let values = values![app.to_owned(), after.to_owned(), limit];
        let found = self.find("categories", sql, values, category);
        Ok(self.meter.damage.readable(found.await?))
    }

    async fn put_category(
        &self,
        app: &str,
        category: &Category,
        expected: Expected<Category>,
    ) -> Result<bool> {
        let name = category.name.0.clone();
        let mut values = Vec::from(values![app.to_owned(), name, to_json(category)]);
        let sql = match expected {
            Expected::Anything => {
                "INSERT INTO categories (app, name, category) VALUES (?1, ?2, ?3)
                 ON CONFLICT (app, name) DO UPDATE SET category = excluded.category"
            }
            Expected::Nothing => {
                "INSERT INTO categories (app, name, category) VALUES (?1, ?2, ?3)
                 ON CONFLICT DO NOTHING"
            }
            Expected::Exactly(before) => {
                values.extend(values![to_json(&before)]);
                "UPDATE categories SET category = ?3 WHERE app = ?1 AND name = ?2 AND category = ?4"
            }
        };
        self.write("put_category", Synced, move |connection| {
            connection.execute(sql, &values)
        })
        .await
    }

    async fn delete_category(&self, app: &str, Name(name): &Name) -> Result<bool> {
        let sql = "DELETE FROM categories WHERE app = ?1 AND name = ?2";
        let values = values![app.to_owned(), name.clone()];
        self.write("delete_category", Synced, move |connection| {
            connection.execute(sql, &values)
        })
        .await
    }

    async fn claim_caps(&self, claim: CapClaim) -> Result<BTreeSet<Person>> {
        let claiming = self.cap_claims.ask((claim, self.now()));
        self.meter.write("claim_caps", claiming).await
    }
}
