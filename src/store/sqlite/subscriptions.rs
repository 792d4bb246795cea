//! Finding and changing subscriptions in SQLite.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use rusqlite::{Connection, params};

use super::addresses;
use super::database::Sqlite;
use super::rows::rows;
use super::subscription_rows::{apply, in_key_order, load, select, subscription};
use super::worker::Durability::Synced;
use crate::domain::{AddressHash, Name, Subscription, SubscriptionKey, Time, to_json};
use crate::store::error::Result;
use crate::store::records::{Change, Index};
use crate::store::traits::Subscriptions;

/// A write with at least this many changes is treated as part of an import.
const BULK: usize = 100;

/// Returns the smallest `limit` keys that `sql` finds for any of the names. Once there are enough
/// keys, the remaining names are searched only for smaller ones.
fn merge(
    connection: &Connection,
    sql: &str,
    app: &str,
    names: &[Name],
    after: i64,
    limit: i64,
) -> Result<Vec<SubscriptionKey>> {
    let mut keys = BTreeSet::new();
    let mut bound = i64::MAX;
    for name in names {
        let values = params![app, name.0, after, bound, limit];
        let found = rows(connection, sql, values, |row| Ok(row.get::<_, i64>(0)?))?;
        keys.extend(found);
        while keys.len() as i64 > limit {
            bound = keys.pop_last().unwrap_or(bound);
        }
    }
    Ok(keys.into_iter().map(SubscriptionKey).collect())
}

impl Sqlite {
    /// Runs a query of about `count` rows, and notes any damaged subscription that it finds.
    async fn read_subscriptions(
        &self,
        operation: &str,
        count: usize,
        query: impl FnOnce(&Connection) -> Result<Vec<Subscription>> + Send + 'static,
    ) -> Result<Vec<Subscription>> {
        let found = self.read_some(operation, count, query).await?;
        self.meter.damage.note_subscriptions(&found);
        Ok(found)
    }
}

#[async_trait]
impl Subscriptions for Sqlite {
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
        self.read_subscriptions("subscriptions", keys.len(), move |connection| {
            load(connection, keys)
        })
        .await
    }

    async fn subscriptions_by_hash(
        &self,
        mut hashes: Vec<AddressHash>,
    ) -> Result<Vec<Subscription>> {
        self.read_subscriptions("subscriptions_by_hash", hashes.len(), move |connection| {
            hashes.sort_unstable();
            let keys = hashes
                .into_iter()
                .filter_map(|hash| addresses::find(connection, hash).transpose());
            load(connection, keys.collect::<Result<_>>()?)
        })
        .await
    }

    async fn page(
        &self,
        app: &str,
        index: Index,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<Subscription>> {
        let cursors = match &index {
            Index::Topics(names) | Index::Users(names) => names.len(),
            Index::All | Index::Inactive => 1,
        };
        let app = app.to_owned();
        let size = limit.max(cursors);
        let limit = limit as i64;
        self.read_subscriptions("page", size, move |connection| {
            let scan = |sql| rows(connection, sql, params![app, after.0, limit], subscription);
            let of_one = |sql, Name(name): &Name| {
                let values = params![app, after.0, limit, name];
                rows(connection, sql, values, subscription)
            };
            let merged = |sql, names: &[Name]| {
                let keys = merge(connection, sql, &app, names, after.0, limit)?;
                load(connection, keys)
            };
            match &index {
                Index::All => scan(select!(
                    "subscriptions INDEXED BY subscriptions_by_app",
                    "WHERE app = ?1 AND key > ?2 ORDER BY key LIMIT ?3"
                )),
                Index::Inactive => scan(select!(
                    "subscriptions INDEXED BY subscriptions_inactive",
                    "WHERE app = ?1 AND key > ?2 AND inactive_since IS NOT NULL
                     ORDER BY key LIMIT ?3"
                )),
                Index::Topics(topics) if topics.len() == 1 => of_one(
                    select!(
                        "(SELECT key FROM subscription_topics
                          WHERE app = ?1 AND topic = ?4 AND key > ?2 ORDER BY key LIMIT ?3)
                         CROSS JOIN subscriptions USING (key)",
                        ""
                    ),
                    &topics[0],
                )
                .map(in_key_order),
                Index::Topics(topics) => merged(
                    "SELECT key FROM subscription_topics
                     WHERE app = ?1 AND topic = ?2 AND key > ?3 AND key < ?4 ORDER BY key LIMIT ?5",
                    topics,
                ),
                Index::Users(users) if users.len() == 1 => of_one(
                    select!(
                        "subscriptions INDEXED BY subscriptions_by_user",
                        "WHERE app = ?1 AND user = ?4 AND key > ?2 ORDER BY key LIMIT ?3"
                    ),
                    &users[0],
                ),
                Index::Users(users) => merged(
                    "SELECT key FROM subscriptions INDEXED BY subscriptions_by_user
                     WHERE app = ?1 AND user = ?2 AND key > ?3 AND key < ?4 ORDER BY key LIMIT ?5",
                    users,
                ),
            }
        })
        .await
    }

    async fn keys_of_users(
        &self,
        app: &str,
        users: &BTreeSet<Name>,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<SubscriptionKey>> {
        let sql = "SELECT own.key FROM json_each(?2)
                   CROSS JOIN subscriptions AS own INDEXED BY subscriptions_by_user
                   WHERE app = ?1 AND user = value AND own.key > ?3 ORDER BY own.key LIMIT ?4";
        let params = (app.to_owned(), to_json(users), after.0, limit as i64);
        self.read("page", move |connection| {
            rows(connection, sql, params, |row| {
                Ok(SubscriptionKey(row.get(0)?))
            })
        })
        .await
    }

    async fn change_subscriptions(&self, mut changes: Vec<Change>) -> Result<Vec<bool>> {
        let mut results = Vec::with_capacity(changes.len());
        while !changes.is_empty() {
            let bulk_turn =
                (changes.len() >= BULK).then(|| self.bulk_writes.fetch_add(1, Ordering::Relaxed));
            let write = self.write("change_subscriptions", Synced, move |connection| {
                if let Some(turn) = bulk_turn {
                    // The size is in KiB. The import's next write needs most of these pages again.
                    connection.pragma_update(None, "cache_size", -8000)?;
                    addresses::settle(connection, turn)?;
                }
                let applied = apply(connection, &changes, bulk_turn.is_some())?;
                // One write may not get through all the changes, so they are handed back.
                Ok((applied, changes))
            });
            let applied: Vec<_>;
            (applied, changes) = write.await?;
            changes.drain(..applied.len());
            results.extend(applied);
        }
        Ok(results)
    }

    async fn newest_key(&self) -> Result<SubscriptionKey> {
        self.read_short("newest_key", |connection| {
            let sql = "SELECT key FROM subscriptions ORDER BY key DESC LIMIT 1";
            let mut keys = rows(connection, sql, [], |row| Ok(SubscriptionKey(row.get(0)?)))?;
            Ok(keys.pop().unwrap_or_default())
        })
        .await
    }

    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>> {
        let app = app.to_owned();
        let after = after.to_owned();
        self.report("topics", move |connection| {
            rows(
                connection,
                "SELECT topic, count(*) FROM subscription_topics
                 WHERE app = ?1 AND topic > ?2 AND active
                 GROUP BY topic ORDER BY topic LIMIT ?3",
                params![app, after, limit as i64],
                |row| Ok((Name(row.get(0)?), row.get::<_, i64>(1)? as u64)),
            )
        })
        .await
    }

    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>> {
        // The query hops from key to key in the index.
        let sql = "WITH RECURSIVE used (name) AS (SELECT '' UNION ALL SELECT (
                   SELECT min(vapid_key) FROM subscriptions
                   WHERE app = ?1 AND vapid_key > name AND inactive_since IS NULL
               ) FROM used WHERE name IS NOT NULL) SELECT name FROM used WHERE name > ''";
        let app = [app.to_owned()];
        self.read("vapid_keys_in_use", move |connection| {
            rows(connection, sql, app, |row| Ok(row.get(0)?))
        })
        .await
    }

    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>> {
        self.read("inactive_before", move |connection| {
            rows(
                connection,
                select!("WHERE inactive_since < ?1 LIMIT ?2"),
                [time.0, limit as i64],
                subscription,
            )
        })
        .await
    }
}
