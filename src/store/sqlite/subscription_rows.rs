//! Reading and writing a subscription's row, with the indexes that are kept beside it.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Row, params};

use super::addresses;
use super::attributes::{Holder, Holders, leaving_no_trace};
use super::rows::{execute, insert_notice, json_unless_empty, optional_json, rows, text};
use crate::domain::{
    AddressHash, Attributes, Name, Profile, Status, Subscription, SubscriptionKey, Time, UserMark,
    to_json,
};
use crate::store::damage::Salvage;
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{Change, Deactivation, from_json};

/// One write stops at about this many changed rows, those of the topics' index included, so that
/// sends get their turn.
const ROWS_IN_A_WRITE: u64 = 25_000;

macro_rules! select {
    ($rest:literal) => {
        select!("subscriptions", $rest)
    };
    ($from:literal, $rest:literal) => {
        concat!(
            "SELECT key, app, address, user, topics, locale, timezone, status, inactive_since, ",
            "registered_at, vapid_key, revision, attributes, muted, user_since, last_user, ",
            "lost_user_at FROM ",
            $from,
            " ",
            $rest
        )
    };
}

pub(super) use select;

pub const ALL_SUBSCRIPTIONS: &str = select!("ORDER BY key");

pub fn subscription(row: &Row) -> Result<Subscription> {
    whole_subscription(row).or_else(|_| salvage(row).map(Subscription::from))
}

fn time(row: &Row, column: usize) -> Result<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time))
}

fn salvage(row: &Row) -> Result<Salvage> {
    Ok(Salvage {
        key: SubscriptionKey(row.get(0)?),
        app: text(row, 1)?.into(),
        address: optional_json(row, 2).unwrap_or_default(),
        user: row.get(3).ok().map(Name),
        last_user: row.get(15).ok().map(UserMark),
        lost_user_at: time(row, 16)?,
        topics: optional_json(row, 4).unwrap_or_default(),
        attributes: row.get(12).ok().map(Attributes),
        muted: optional_json(row, 13).unwrap_or_default(),
        revision: row.get(11)?,
    })
}

fn whole_subscription(row: &Row) -> Result<Subscription> {
    let attributes = Attributes(text(row, 12)?.to_owned());
    if !attributes.is_whole() {
        return Err(StoreError::Unreadable("a subscription's attributes".into()));
    }
    let registered_at = Time(row.get(9)?);
    Ok(Subscription {
        key: SubscriptionKey(row.get(0)?),
        app: text(row, 1)?.into(),
        address: from_json(text(row, 2)?)?,
        profile: Profile {
            user: row.get::<_, Option<String>>(3)?.map(Name),
            topics: from_json(text(row, 4)?)?,
            locale: row.get(5)?,
            timezone: row.get(6)?,
            attributes,
            last_user: row.get::<_, Option<i32>>(15)?.map(UserMark),
            muted: optional_json(row, 13)?.unwrap_or_default(),
        },
        status: text(row, 7)?
            .parse()
            .map_err(|_| StoreError::Unreadable("a subscription's status".into()))?,
        inactive_since: time(row, 8)?,
        registered_at,
        user_since: time(row, 14)?.unwrap_or(registered_at),
        lost_user_at: time(row, 16)?,
        vapid_key: row.get(10)?,
        revision: row.get(11)?,
    })
}

/// Returns the subscriptions with these keys, each once and in key order.
pub fn load(connection: &Connection, mut keys: Vec<SubscriptionKey>) -> Result<Vec<Subscription>> {
    keys.sort_unstable();
    keys.dedup();
    let sql = select!(
        "(SELECT value AS key FROM json_each(?1)) CROSS JOIN subscriptions USING (key)",
        ""
    );
    rows(connection, sql, [to_json(&keys)], subscription).map(in_key_order)
}

/// Sorts rows that should already be in key order. SQLite cannot tell that they are, so an `ORDER
/// BY` would make it sort them itself.
pub fn in_key_order(mut found: Vec<Subscription>) -> Vec<Subscription> {
    found.sort_unstable_by_key(|subscription| subscription.key);
    found
}

/// Updates the index by topic, writing only the entries that differ.
fn index_topics(
    connection: &Connection,
    old: Option<&Subscription>,
    new: Option<&Subscription>,
) -> Result<()> {
    fn entries(subscription: Option<&Subscription>) -> BTreeMap<&str, bool> {
        let Some(subscription) = subscription else {
            return BTreeMap::new();
        };
        let is_active = subscription.status == Status::Active;
        let topics = subscription.profile.topics.iter();
        topics.map(|topic| (&*topic.0, is_active)).collect()
    }
    let Some(Subscription { app, key, .. }) = new.or(old) else {
        return Ok(());
    };
    let mut before = entries(old);
    let after = entries(new);
    if old.is_some_and(|old| old.status == Status::Damaged) {
        // Its topics may be what is damaged, so this reads the app's whole index.
        execute(
            connection,
            "DELETE FROM subscription_topics WHERE app = ?1 AND key = ?2",
            params![app, key.0],
        )?;
        before.clear();
    }
    for topic in before.keys().filter(|topic| !after.contains_key(*topic)) {
        let sql = "DELETE FROM subscription_topics WHERE app = ?1 AND topic = ?2 AND key = ?3";
        execute(connection, sql, params![app, topic, key.0])?;
    }
    for (topic, active) in after
        .iter()
        .filter(|(topic, active)| before.get(*topic) != Some(active))
    {
        let sql = "INSERT OR REPLACE INTO subscription_topics VALUES (?1, ?2, ?3, ?4)";
        execute(connection, sql, params![app, topic, key.0, active])?;
    }
    Ok(())
}

/// Writes what is kept beside a subscription's row.
fn index(
    connection: &Connection,
    holders: &mut Holders,
    old: Option<&Subscription>,
    new: Option<&Subscription>,
) -> Result<()> {
    let Some(Subscription { app, .. }) = new.or(old) else {
        return Ok(());
    };
    let before = old.map_or(Attributes::NONE, |old| &old.profile.attributes);
    let after = new.map_or(Attributes::NONE, |new| &new.profile.attributes);
    holders.note(app, before, after);
    index_topics(connection, old, new)
}

fn insert_row(connection: &Connection, new: &Subscription) -> Result<bool> {
    let inserted = execute(
        connection,
        "INSERT INTO subscriptions
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)
         ON CONFLICT DO NOTHING",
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
            new.profile.attributes.0,
            json_unless_empty(&new.profile.muted),
            (new.user_since != new.registered_at).then_some(new.user_since.0),
            new.profile.last_user.map(|mark| mark.0),
            new.lost_user_at.map(|time| time.0),
        ],
    )?;
    Ok(inserted)
}

fn at_revision(
    connection: &Connection,
    key: SubscriptionKey,
    revision: i64,
) -> Result<Option<Subscription>> {
    let sql = select!("WHERE key = ?1 AND revision = ?2");
    Ok(rows(connection, sql, [key.0, revision], subscription)?.pop())
}

fn delete_row(connection: &Connection, old: &Subscription) -> Result<bool> {
    let sql = "DELETE FROM subscriptions WHERE key = ?1";
    let delete = || execute(connection, sql, [old.key.0]);
    if old.profile.attributes.is_empty() {
        delete()
    } else {
        leaving_no_trace(connection, delete)
    }
}

fn remove_address(connection: &Connection, old: &Subscription) -> Result<bool> {
    if old.has_lost_address() {
        addresses::remove_by_key(connection, old.key)
    } else {
        addresses::remove(connection, old.address.hash(&old.app))
    }
}

/// Inserts a subscription whose address has already been claimed for it.
fn insert(
    connection: &Connection,
    holders: &mut Holders,
    new: &Subscription,
    hash: AddressHash,
) -> Result<bool> {
    if !insert_row(connection, new)? {
        addresses::remove(connection, hash)?;
        return Ok(false);
    }
    index(connection, holders, None, Some(new))?;
    Ok(true)
}

fn replace(connection: &Connection, holders: &mut Holders, new: &Subscription) -> Result<bool> {
    let Some(old) = at_revision(connection, new.key, new.revision - 1)? else {
        return Ok(false);
    };
    if old.address.text() != new.address.text() {
        let hash = new.address.hash(&new.app);
        if addresses::find(connection, hash)?.is_some_and(|holder| holder != new.key) {
            return Ok(false);
        }
        remove_address(connection, &old)?;
        addresses::claim(connection, hash, new.key, false)?;
    }
    index(connection, holders, Some(&old), Some(new))?;
    Ok(delete_row(connection, &old)? && insert_row(connection, new)?)
}

fn delete(
    connection: &Connection,
    holders: &mut Holders,
    key: SubscriptionKey,
    revision: i64,
) -> Result<bool> {
    let Some(old) = at_revision(connection, key, revision)? else {
        return Ok(false);
    };
    index(connection, holders, Some(&old), None)?;
    remove_address(connection, &old)?;
    delete_row(connection, &old)
}

/// Applies changes from the start of `changes` until they fill one write, and returns whether each
/// of those took effect. The addresses of all inserts are claimed first. That work is known in
/// advance, and an import bounds it.
pub fn apply(connection: &Connection, changes: &[Change], in_bulk: bool) -> Result<Vec<bool>> {
    let mut inserts = BTreeSet::new();
    for (position, change) in changes.iter().enumerate() {
        if let Change::Insert(new) = change {
            inserts.insert((new.address.hash(&new.app), position, new.key));
        }
    }
    // Addresses are claimed in the order of their hashes, so that no page of their index is read
    // twice.
    let mut claimed = BTreeMap::new();
    for (hash, position, key) in inserts {
        if addresses::claim(connection, hash, key, in_bulk)? {
            claimed.insert(position, hash);
        }
    }
    let mut results = Vec::new();
    let enough = connection.total_changes() + ROWS_IN_A_WRITE;
    let mut holders = Holders::new(Holder::Device);
    for (position, change) in changes.iter().enumerate() {
        let took_effect = match change {
            Change::Insert(new) => match claimed.remove(&position) {
                Some(hash) => insert(connection, &mut holders, new, hash)?,
                None => false,
            },
            Change::Replace(new) => replace(connection, &mut holders, new)?,
            Change::Delete(key, revision) => delete(connection, &mut holders, *key, *revision)?,
        };
        results.push(took_effect);
        if connection.total_changes() >= enough {
            break;
        }
    }
    for unused in claimed.into_values() {
        addresses::remove(connection, unused)?;
    }
    holders.store(connection)?;
    Ok(results)
}

/// Deactivates subscriptions, except those that have been registered again. Each deactivation adds
/// a notice to `queues`.
pub fn deactivate(
    connection: &Connection,
    dead: &[Deactivation],
    queues: &[String],
    now: Time,
) -> Result<()> {
    for Deactivation {
        key,
        registered_at,
        status,
    } in dead
    {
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
