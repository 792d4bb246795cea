use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use rusqlite::{Connection, Row, params};

use super::addresses;
use super::attributes::{Holders, leaving_no_trace};
use super::database::Sqlite;
use super::rows::{execute, json_unless_empty, optional_json, rows, text};
use super::webhooks::insert_notice;
use super::worker::Durability::Synced;
use crate::domain::{
    AddressHash, Attributes, Mutes, Name, Profile, Status, Subscription, SubscriptionKey, Time, to_json,
};
use crate::store::error::{Result, StoreError};
use crate::store::meter::REPORT_DEADLINE;
use crate::store::notices::Notice;
use crate::store::records::{Change, Deactivation, Index, from_json};
use crate::store::traits::Subscriptions;

/// One write stops at about this many changed rows, those of the topics' index included, so that sends get their turn.
const ROWS_IN_A_WRITE: u64 = 25_000;
/// So many changes in one write are an import's.
const BULK: usize = 100;

macro_rules! select {
    ($rest:literal) => {
        select!("subscriptions", $rest)
    };
    ($from:literal, $rest:literal) => {
        concat!(
            "SELECT key, app, address, user, topics, locale, timezone, status, inactive_since, registered_at, ",
            "vapid_key, revision, attributes, muted, iif(since_of IS user, user_since, NULL) FROM ",
            $from,
            " LEFT JOIN subscription_extras USING (key) ",
            $rest
        )
    };
}

pub const ALL_SUBSCRIPTIONS: &str = select!("ORDER BY key");

pub fn subscription(row: &Row) -> Result<Subscription> {
    Ok(Subscription {
        key: SubscriptionKey(row.get(0)?),
        app: text(row, 1)?.into(),
        address: from_json(text(row, 2)?)?,
        profile: Profile {
            user: row.get::<_, Option<String>>(3)?.map(Name),
            topics: from_json(text(row, 4)?)?,
            locale: row.get(5)?,
            timezone: row.get(6)?,
            attributes: Attributes(text(row, 12)?.to_owned()),
            muted: optional_json(row, 13)?.unwrap_or_default(),
        },
        status: text(row, 7)?.parse().map_err(|_| StoreError::Unreadable("a subscription's status".into()))?,
        inactive_since: row.get::<_, Option<i64>>(8)?.map(Time),
        registered_at: Time(row.get(9)?),
        user_since: Time(row.get::<_, Option<i64>>(14)?.map_or_else(|| row.get(9), Ok)?),
        vapid_key: row.get(10)?,
        revision: row.get(11)?,
    })
}

/// In key order, each once.
fn load(connection: &Connection, mut keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
    keys.sort_unstable();
    keys.dedup();
    let sql = select!("(SELECT value AS key FROM json_each(?1)) CROSS JOIN subscriptions USING (key)", "");
    rows(connection, sql, [to_json(&keys)], subscription).map(in_key_order)
}

/// For rows that come so already, where SQLite cannot tell that and would sort them itself.
fn in_key_order(mut found: Vec<Subscription>) -> Vec<Subscription> {
    found.sort_unstable_by_key(|one| one.key);
    found
}

/// The smallest `limit` keys over one cursor for each name. Once there are enough, the rest need only beat the last.
fn merge(
    connection: &Connection,
    sql: &str,
    app: &str,
    names: &[Name],
    after: i64,
    limit: i64,
) -> Result<Vec<SubscriptionKey>> {
    let (mut keys, mut bound) = (BTreeSet::new(), i64::MAX);
    for name in names {
        keys.extend(rows(connection, sql, params![app, name.0, after, bound, limit], |row| Ok(row.get::<_, i64>(0)?))?);
        while keys.len() as i64 > limit {
            bound = keys.pop_last().unwrap_or(bound);
        }
    }
    Ok(keys.into_iter().map(SubscriptionKey).collect())
}

/// Writes only the entries that differ.
fn index_topics(connection: &Connection, old: Option<&Subscription>, new: Option<&Subscription>) -> Result<()> {
    fn entries(subscription: Option<&Subscription>) -> BTreeMap<&str, bool> {
        let of = |one: &'_ Subscription| one.status == Status::Active;
        subscription.iter().flat_map(|one| one.profile.topics.iter().map(move |topic| (&*topic.0, of(one)))).collect()
    }
    let Some(Subscription { app, key, .. }) = new.or(old) else { return Ok(()) };
    let (before, after) = (entries(old), entries(new));
    for topic in before.keys().filter(|topic| !after.contains_key(*topic)) {
        let sql = "DELETE FROM subscription_topics WHERE app = ?1 AND topic = ?2 AND key = ?3";
        execute(connection, sql, params![app, topic, key.0])?;
    }
    for (topic, active) in after.iter().filter(|(topic, active)| before.get(*topic) != Some(active)) {
        let sql = "INSERT OR REPLACE INTO subscription_topics VALUES (?1, ?2, ?3, ?4)";
        execute(connection, sql, params![app, topic, key.0, active])?;
    }
    Ok(())
}

type Extras<'a> = (&'a Attributes, &'a Mutes, Option<i64>, Option<&'a str>);

/// What format 2 adds to a subscription, if it has any of that.
fn extras(Subscription { profile, user_since, registered_at, .. }: &Subscription) -> Option<Extras<'_>> {
    let user_since = (user_since != registered_at).then_some(user_since.0);
    let has_any = !profile.attributes.is_empty() || !profile.muted.is_empty() || user_since.is_some();
    has_any.then_some((&profile.attributes, &profile.muted, user_since, profile.user.as_ref().map(|user| &*user.0)))
}

/// Writes what is kept beside a subscription's row.
fn index(
    connection: &Connection,
    holders: &mut Holders,
    old: Option<&Subscription>,
    new: Option<&Subscription>,
) -> Result<()> {
    let Some(Subscription { app, key, .. }) = new.or(old) else { return Ok(()) };
    let [before, after] = [old, new].map(|one| one.map_or(Attributes::NONE, |one| &one.profile.attributes));
    if before != after {
        holders.note(app, before, after);
    }
    let [before, after] = [old, new].map(|one| one.and_then(extras));
    if before.is_some() && before != after {
        leaving_no_trace(connection, || {
            execute(connection, "DELETE FROM subscription_extras WHERE key = ?1", [key.0])
        })?;
    }
    if let Some((attributes, muted, user_since, user)) = after.filter(|after| Some(after) != before.as_ref()) {
        let values = params![key.0, attributes.0, json_unless_empty(muted), user_since, user];
        execute(connection, "REPLACE INTO subscription_extras VALUES (?1, ?2, ?3, ?4, ?5)", values)?;
    }
    index_topics(connection, old, new)
}

fn insert_row(connection: &Connection, new: &Subscription) -> Result<bool> {
    let inserted = execute(
        connection,
        "INSERT INTO subscriptions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) ON CONFLICT DO NOTHING",
        params![
            new.key.0,
            new.app,
            to_json(&new.address),
            new.profile.user.as_ref().map(|user| &user.0),
            to_json(&new.profile.topics),
            new.profile.locale,
            new.profile.timezone,
            <&str>::from(new.status),
            new.inactive_since.map(|time| time.0),
            new.registered_at.0,
            new.vapid_key,
            new.revision,
        ],
    )?;
    Ok(inserted)
}

fn at_revision(connection: &Connection, key: SubscriptionKey, revision: i64) -> Result<Option<Subscription>> {
    Ok(rows(connection, select!("WHERE key = ?1 AND revision = ?2"), [key.0, revision], subscription)?.pop())
}

fn delete_row(connection: &Connection, key: SubscriptionKey) -> Result<bool> {
    execute(connection, "DELETE FROM subscriptions WHERE key = ?1", [key.0])
}

/// Its address has been claimed for it.
fn insert(connection: &Connection, holders: &mut Holders, new: &Subscription, hash: AddressHash) -> Result<bool> {
    if !insert_row(connection, new)? {
        return addresses::remove(connection, hash).map(|_| false);
    }
    index(connection, holders, None, Some(new)).map(|()| true)
}

fn replace(connection: &Connection, holders: &mut Holders, new: &Subscription) -> Result<bool> {
    let Some(old) = at_revision(connection, new.key, new.revision - 1)? else { return Ok(false) };
    if old.address.text() != new.address.text() {
        if !addresses::claim(connection, new.address.hash(&new.app), new.key, false)? {
            return Ok(false);
        }
        addresses::remove(connection, old.address.hash(&old.app))?;
    }
    index(connection, holders, Some(&old), Some(new))?;
    Ok(delete_row(connection, new.key)? && insert_row(connection, new)?)
}

fn delete(connection: &Connection, holders: &mut Holders, key: SubscriptionKey, revision: i64) -> Result<bool> {
    let Some(old) = at_revision(connection, key, revision)? else { return Ok(false) };
    index(connection, holders, Some(&old), None)?;
    addresses::remove(connection, old.address.hash(&old.app))?;
    delete_row(connection, key)
}

/// Applies the first of `changes`, as many as make one write. An insert's work is known, and an import bounds that.
fn apply(connection: &Connection, changes: &[Change], in_bulk: bool) -> Result<Vec<bool>> {
    let claim = |(at, change): (usize, &Change)| match change {
        Change::Insert(new) => Some((new.address.hash(&new.app), at, new.key)),
        _ => None,
    };
    // In the addresses' order, so that no page of their index is read twice.
    let mut claimed = BTreeMap::new();
    for (hash, at, key) in changes.iter().enumerate().filter_map(claim).collect::<BTreeSet<_>>() {
        claimed.extend(addresses::claim(connection, hash, key, in_bulk)?.then_some((at, hash)));
    }
    let (mut results, enough) = (Vec::new(), connection.total_changes() + ROWS_IN_A_WRITE);
    let mut holders = Holders::default();
    for (at, change) in changes.iter().enumerate() {
        results.push(match change {
            Change::Insert(new) => {
                claimed.remove(&at).map_or(Ok(false), |hash| insert(connection, &mut holders, new, hash))?
            }
            Change::Replace(new) => replace(connection, &mut holders, new)?,
            Change::Delete(key, revision) => delete(connection, &mut holders, *key, *revision)?,
        });
        if connection.total_changes() >= enough {
            break;
        }
    }
    claimed.into_values().try_for_each(|unused| addresses::remove(connection, unused).map(drop))?;
    holders.store(connection).map(|()| results)
}

/// Skips any that has been registered again. `queues` are told of the others.
pub fn deactivate(connection: &Connection, dead: &[Deactivation], queues: &[String], now: Time) -> Result<()> {
    for Deactivation { key, registered_at, status } in dead {
        let changed = execute(
            connection,
            "UPDATE subscriptions SET status = ?3, inactive_since = ?4, revision = revision + 1
             WHERE key = ?1 AND registered_at = ?2 AND inactive_since IS NULL",
            params![key.0, registered_at.0, <&str>::from(status), now.0],
        )?;
        if changed {
            index_topics(connection, None, load(connection, vec![*key])?.first())?;
            insert_notice(connection, queues, &Notice::of_deactivation(*key, now))?;
        }
    }
    Ok(())
}

#[async_trait]
impl Subscriptions for Sqlite {
    async fn subscriptions(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
        self.read_some("subscriptions", keys.len(), move |connection| load(connection, keys)).await
    }

    async fn subscriptions_by_hash(&self, mut hashes: Vec<AddressHash>) -> Result<Vec<Subscription>> {
        self.read_some("subscriptions_by_hash", hashes.len(), move |connection| {
            hashes.sort_unstable();
            let keys = hashes.into_iter().filter_map(|hash| addresses::find(connection, hash).transpose());
            load(connection, keys.collect::<Result<_>>()?)
        })
        .await
    }

    async fn page(&self, app: &str, index: Index, after: SubscriptionKey, limit: usize) -> Result<Vec<Subscription>> {
        let cursors = match &index {
            Index::Topics(names) | Index::Users(names) => names.len(),
            Index::All | Index::Inactive => 1,
        };
        let (app, size, limit) = (app.to_owned(), limit.max(cursors), limit as i64);
        self.read_some("page", size, move |connection| {
            let scan = |sql| rows(connection, sql, params![app, after.0, limit], subscription);
            let of_one =
                |sql, Name(name): &Name| rows(connection, sql, params![app, after.0, limit, name], subscription);
            let merged = |sql, names: &[Name]| load(connection, merge(connection, sql, &app, names, after.0, limit)?);
            match &index {
                Index::All => scan(select!(
                    "subscriptions INDEXED BY subscriptions_by_app",
                    "WHERE app = ?1 AND key > ?2 ORDER BY key LIMIT ?3"
                )),
                Index::Inactive => scan(select!(
                    "subscriptions INDEXED BY subscriptions_inactive",
                    "WHERE app = ?1 AND key > ?2 AND inactive_since IS NOT NULL ORDER BY key LIMIT ?3"
                )),
                Index::Topics(topics) if topics.len() == 1 => of_one(
                    select!(
                        "(SELECT key FROM subscription_topics WHERE app = ?1 AND topic = ?4 AND key > ?2
                          ORDER BY key LIMIT ?3)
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
        let sql = "SELECT own.key FROM json_each(?2) CROSS JOIN subscriptions AS own INDEXED BY subscriptions_by_user
                   WHERE app = ?1 AND user = value AND own.key > ?3 ORDER BY own.key LIMIT ?4";
        let params = (app.to_owned(), to_json(users), after.0, limit as i64);
        self.read("page", move |connection| rows(connection, sql, params, |row| Ok(SubscriptionKey(row.get(0)?)))).await
    }

    async fn change_subscriptions(&self, mut changes: Vec<Change>) -> Result<Vec<bool>> {
        let mut results = Vec::with_capacity(changes.len());
        while !changes.is_empty() {
            let bulk_turn = (changes.len() >= BULK).then(|| self.bulk_writes.fetch_add(1, Ordering::Relaxed));
            let write = self.write("change_subscriptions", Synced, move |connection| {
                if let Some(turn) = bulk_turn {
                    // In KiB. The import's next write needs most of these pages again.
                    connection.pragma_update(None, "cache_size", -8000)?;
                    addresses::settle(connection, turn)?;
                }
                apply(connection, &changes, bulk_turn.is_some()).map(|applied| (applied, changes))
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
            Ok(rows(connection, sql, [], |row| Ok(SubscriptionKey(row.get(0)?)))?.pop().unwrap_or_default())
        })
        .await
    }

    async fn topics(&self, app: &str, after: &str, limit: usize) -> Result<Vec<(Name, u64)>> {
        let (app, after) = (app.to_owned(), after.to_owned());
        self.read_within("topics", REPORT_DEADLINE, move |connection| {
            rows(
                connection,
                "SELECT topic, count(*) FROM subscription_topics WHERE app = ?1 AND topic > ?2 AND active
                 GROUP BY topic ORDER BY topic LIMIT ?3",
                params![app, after, limit as i64],
                |row| Ok((Name(row.get(0)?), row.get::<_, i64>(1)? as u64)),
            )
        })
        .await
    }

    async fn vapid_keys_in_use(&self, app: &str) -> Result<Vec<String>> {
        // Hops from key to key in the index.
        let sql = "WITH RECURSIVE used (name) AS (SELECT '' UNION ALL SELECT (
                   SELECT min(vapid_key) FROM subscriptions
                   WHERE app = ?1 AND vapid_key > name AND inactive_since IS NULL
               ) FROM used WHERE name IS NOT NULL) SELECT name FROM used WHERE name > ''";
        let app = [app.to_owned()];
        self.read("vapid_keys_in_use", move |connection| rows(connection, sql, app, |row| Ok(row.get(0)?))).await
    }

    async fn inactive_before(&self, time: Time, limit: usize) -> Result<Vec<Subscription>> {
        self.read("inactive_before", move |connection| {
            rows(connection, select!("WHERE inactive_since < ?1 LIMIT ?2"), [time.0, limit as i64], subscription)
        })
        .await
    }
}
