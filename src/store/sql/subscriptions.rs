//! Finding and changing subscriptions.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::connection::Connection;
use super::database::Durability::Synced;
use super::store::SqlStore;
use super::subscription_changes::apply;
use super::subscription_rows::{in_key_order, load, select, subscription};
use super::values::values;
use crate::domain::{AddressHash, InstallationId, Name, Subscription, SubscriptionKey, Time};
use crate::store::error::Result;
use crate::store::records::{Change, Index, SHORT_READ};
use crate::store::traits::Subscriptions;

/// A write with at least this many changes is treated as part of an import.
const BULK: usize = 100;
/// This many topics or users are searched in one statement.
const NAMES_AT_ONCE: usize = 25;

const OF_USER: &str = select!(
    r#"subscriptions INDEXED BY subscriptions_by_user
       WHERE app = ?1 AND "user" = ?4 AND key > ?2 ORDER BY key LIMIT ?3"#
);

/// One page of an app's subscriptions.
struct PageQuery {
    app: String,
    after: SubscriptionKey,
    limit: usize,
}

impl PageQuery {
    fn read(&self, connection: &dyn Connection, index: &Index) -> Result<Vec<Subscription>> {
        let scan = |sql| {
            let values = values![&self.app, self.after, self.limit];
            connection.rows(sql, &values, subscription)
        };
        let of_one = |sql, name: &Name| {
            let values = values![&self.app, self.after, self.limit, name];
            connection
                .rows(sql, &values, subscription)
                .map(in_key_order)
        };
        match index {
            Index::All => scan(select!(
                "subscriptions INDEXED BY subscriptions_by_app
                 WHERE app = ?1 AND key > ?2 ORDER BY key LIMIT ?3"
            )),
            Index::Inactive => scan(select!(
                "subscriptions INDEXED BY subscriptions_inactive
                 WHERE app = ?1 AND key > ?2 AND inactive_since IS NOT NULL ORDER BY key LIMIT ?3"
            )),
            Index::Activity(token) => {
                let sql = select!(
                    "subscriptions INDEXED BY subscriptions_by_activity
                     WHERE app = ?1 AND activity = ?4 AND key > ?2 ORDER BY key LIMIT ?3"
                );
                of_one(sql, &Name(token.index_key()))
            }
            Index::Topics(topics) if topics.len() == 1 => {
                let sql = select!(
                    "(SELECT key AS member FROM subscription_topics
                      WHERE app = ?1 AND topic = ?4 AND key > ?2 ORDER BY key LIMIT ?3) AS members
                     CROSS JOIN subscriptions WHERE key = member"
                );
                of_one(sql, &topics[0])
            }
            Index::Topics(topics) => {
                let sql = "SELECT key FROM subscription_topics
                           WHERE app = ?1 AND topic = ?2 AND key > ?3 AND key < ?4
                           ORDER BY key LIMIT ?5";
                self.merge(connection, sql, topics)
            }
            Index::Users(users) if users.len() == 1 => of_one(OF_USER, &users[0]),
            Index::Users(users) => {
                let sql = r#"SELECT key FROM subscriptions INDEXED BY subscriptions_by_user
                             WHERE app = ?1 AND "user" = ?2 AND key > ?3 AND key < ?4
                             ORDER BY key LIMIT ?5"#;
                self.merge(connection, sql, users)
            }
        }
    }

    /// Returns the subscriptions with the smallest keys that `sql` finds for any of the names. Once
    /// there are enough keys, the remaining names are searched only for smaller ones.
    fn merge(
        &self,
        connection: &dyn Connection,
        sql: &str,
        names: &[Name],
    ) -> Result<Vec<Subscription>> {
        let mut keys = BTreeSet::new();
        let mut bound = SubscriptionKey(i64::MAX);
        // The first name goes alone, since it often sets a bound for all the others.
        let (first, others) = names.split_at(names.len().min(1));
        for names in [first].into_iter().chain(others.chunks(NAMES_AT_ONCE)) {
            let searches: Vec<_> = names
                .iter()
                .map(|name| values![&self.app, name, self.after, bound, self.limit])
                .collect();
            let found = connection.rows_of_each(sql, &searches, |row| row.get(0))?;
            keys.extend(found.into_iter().map(|(_, key): (_, SubscriptionKey)| key));
            while keys.len() > self.limit {
                keys.pop_last();
            }
            if keys.len() == self.limit {
                bound = keys.last().copied().unwrap_or(bound);
            }
        }
        load(connection, &Vec::from_iter(keys))
    }
}

impl SqlStore {
    /// Sorts subscriptions that were just read, and notes the damaged ones.
    fn checked(&self, found: impl IntoIterator<Item = Subscription>) -> Vec<Subscription> {
        let found = in_key_order(found);
        self.meter.damage.note_subscriptions(&found);
        found
    }
}

#[async_trait]
impl Subscriptions for SqlStore {
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
        if keys.len() > SHORT_READ {
            let found = self.read("subscriptions", move |connection| load(connection, &keys));
            return Ok(self.checked(found.await?));
        }
        let sql = select!("subscriptions WHERE key = ?1");
        let keys = keys.into_iter().map(|key| values![key]).collect();
        let found = self
            .look_up("subscriptions", sql, keys, subscription)
            .await?;
        Ok(self.checked(found.into_iter().map(|(_, found)| found)))
    }

    async fn subscriptions_by_hash(
        &self,
        mut hashes: Vec<AddressHash>,
    ) -> Result<Vec<Subscription>> {
        let sql = select!(
            "subscriptions
             WHERE key = (SELECT key FROM addresses WHERE recent IN (0, 1) AND hash = ?1)"
        );
        hashes.sort_unstable();
        let keys = hashes.iter().map(|hash| values![hash.0.to_vec()]).collect();
        let found = self.look_up("subscriptions_by_hash", sql, keys, subscription);
        Ok(self.checked(found.await?.into_iter().map(|(_, found)| found)))
    }

    async fn subscriptions_of(&self, installation: &InstallationId) -> Result<Vec<Subscription>> {
        let sql = select!("subscriptions WHERE installation = ?1");
        let key = values![installation.0.clone()];
        let found = self.find("subscriptions_of", sql, key, subscription);
        Ok(self.checked(found.await?))
    }

    async fn page(
        &self,
        app: &str,
        index: Index,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<Subscription>> {
        let app = app.to_owned();
        let cursors = match &index {
            // Most sends are to one user, so this read is the one that most needs sharing.
            Index::Users(users) if users.len() == 1 && limit <= SHORT_READ => {
                let key = values![app, after, limit, users[0].0.clone()];
                let found = self.find("page", OF_USER, key, subscription).await?;
                return Ok(self.checked(found));
            }
            Index::Topics(names) | Index::Users(names) => names.len(),
            Index::All | Index::Inactive | Index::Activity(_) => 1,
        };
        let query = PageQuery { app, after, limit };
        let found = self.read_some("page", limit.max(cursors), move |connection| {
            query.read(connection, &index)
        });
        Ok(self.checked(found.await?))
    }

    async fn keys_of_users(
        &self,
        app: &str,
        users: &BTreeSet<Name>,
        after: SubscriptionKey,
        limit: usize,
    ) -> Result<Vec<SubscriptionKey>> {
        // Each user is searched for alone. Given a join, PostgreSQL would compare every subscription
        // with every user until its statistics have caught up with an import.
        let sql = r#"SELECT key FROM subscriptions INDEXED BY subscriptions_by_user
                     WHERE app = ?1 AND "user" = ?2 AND key > ?3 ORDER BY key LIMIT ?4"#;
        let search = |user: &Name| values![app.to_owned(), user.0.clone(), after, limit];
        let searches = Vec::from_iter(users.iter().map(search));
        let found = self.read("page", move |connection| {
            connection.rows_of_each(sql, &searches, |row| row.get(0))
        });
        let mut keys = Vec::from_iter(found.await?.into_iter().map(|(_, key)| key));
        keys.sort_unstable();
        keys.truncate(limit);
        Ok(keys)
    }

    async fn change_subscriptions(&self, mut changes: Vec<Change>) -> Result<Vec<bool>> {
        let operation = "change_subscriptions";
        if changes.len() == 1 {
            let changing = self.subscription_changes.ask(changes.remove(0));
            return Ok(vec![self.meter.write(operation, changing).await?]);
        }
        let is_import = changes.len() >= BULK;
        let changes: Arc<[Change]> = changes.into();
        let mut took_effect = Vec::with_capacity(changes.len());
        // One write may not get through all the changes.
        while took_effect.len() < changes.len() {
            let changes = changes.clone();
            let done = took_effect.len();
            let write = self.write(operation, Synced, move |connection| {
                if is_import {
                    connection.prepare_for_import()?;
                }
                apply(connection, &changes[done..], is_import)
            });
            took_effect.extend(write.await?);
        }
        Ok(took_effect)
    }

    async fn newest_key(&self) -> Result<SubscriptionKey> {
        let sql = "SELECT key FROM subscriptions ORDER BY key DESC LIMIT ?1";
        let mut keys = self
            .find("newest_key", sql, values![1], |row| row.get(0))
            .await?;
        Ok(keys.pop().unwrap_or_default())
    }

    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>> {
        let sql = "SELECT topic, count(*) FROM subscription_topics
                   WHERE app = ?1 AND topic > ?2 AND active = 1
                   GROUP BY topic ORDER BY topic LIMIT ?3";
        let values = values![app.to_owned(), after.to_owned(), limit];
        self.report("topics", move |connection| {
            connection.rows(sql, &values, |row| Ok((row.get(0)?, row.get(1)?)))
        })
        .await
    }

    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>> {
        // The query hops from key to key in the index.
        let sql = "WITH RECURSIVE used (name) AS (
                SELECT min(vapid_key) FROM subscriptions
                WHERE app = ?1 AND vapid_key > '' AND inactive_since IS NULL
                UNION ALL SELECT (
                    SELECT min(vapid_key) FROM subscriptions
                    WHERE app = ?1 AND vapid_key > name AND inactive_since IS NULL
                ) FROM used WHERE name IS NOT NULL)
            SELECT name FROM used WHERE name IS NOT NULL";
        let values = values![app.to_owned()];
        self.read("vapid_keys_in_use", move |connection| {
            connection.rows(sql, &values, |row| row.get(0))
        })
        .await
    }

    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>> {
        let sql = select!("subscriptions WHERE inactive_since < ?1 LIMIT ?2");
        self.read("inactive_before", move |connection| {
            connection.rows(sql, &values![time, limit], subscription)
        })
        .await
    }
}
