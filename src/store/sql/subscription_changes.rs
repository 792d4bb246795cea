//! Changing subscriptions, together with the indexes that are kept beside their rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::addresses;
use super::attributes::{Holder, Holders};
use super::connection::{Connection, chosen};
use super::subscription_rows::{INSERT, REPLACE, load, row_of, select, subscription};
use super::values::{Value, values};
use super::webhooks::insert_notices;
use crate::domain::{Attributes, Status, Subscription, SubscriptionKey, Time};
use crate::store::error::Result;
use crate::store::notices::Notice;
use crate::store::records::{Change, Deactivation};

/// One write stops at about this many changed rows, those of the topics' index included, so that
/// sends get their turn.
const ROWS_IN_A_WRITE: usize = 25_000;

/// Applies changes that different callers have asked for.
pub fn apply_all(connection: &dyn Connection, changes: &[Change]) -> Result<Vec<bool>> {
    let mut took_effect = Vec::new();
    while took_effect.len() < changes.len() {
        let rest = &changes[took_effect.len()..];
        took_effect.extend(apply(connection, rest, false)?);
    }
    Ok(took_effect)
}

/// Applies changes from the start of `changes` until they fill one write, and returns whether each
/// of those took effect. Deletions go first and inserts last, so an address that one change gives
/// up is free for another.
pub fn apply(
    connection: &dyn Connection,
    changes: &[Change],
    is_import: bool,
) -> Result<Vec<bool>> {
    let mut stored = lock_stored(connection, changes)?;
    let mut deletions = Vec::new();
    let mut replacements = Vec::new();
    let mut inserts = Vec::new();
    let mut took_effect = Vec::new();
    let mut rows = 0;
    for (position, change) in changes.iter().enumerate() {
        let mut take_stored = |key, revision| {
            // Taking it out makes a second change of the same subscription fail.
            let is_as_read = stored.get(&key)?.revision == revision;
            is_as_read.then(|| stored.remove(&key))?
        };
        match change {
            Change::Insert(new) => {
                rows += rows_of(new);
                inserts.push((position, new));
            }
            Change::Replace(new) => {
                if let Some(old) = take_stored(new.key, new.revision - 1) {
                    rows += rows_of(&old).max(rows_of(new));
                    replacements.push((position, old, new));
                }
            }
            Change::Delete(key, revision) => {
                if let Some(old) = take_stored(*key, *revision) {
                    rows += rows_of(&old);
                    deletions.push((position, old));
                }
            }
        }
        took_effect.push(false);
        if rows >= ROWS_IN_A_WRITE {
            break;
        }
    }

    let mut indexes = Indexes::new();
    delete(connection, deletions.iter().map(|(_, old)| old).collect())?;
    for (position, old) in &deletions {
        indexes.note(Some(old), None);
        took_effect[*position] = true;
    }
    let mut replaced = Vec::new();
    for (position, old, new) in &replacements {
        if move_address(connection, old, new)? {
            indexes.note(Some(old), Some(new));
            replaced.push((old, *new));
            took_effect[*position] = true;
        }
    }
    replace(connection, &replaced)?;
    for (position, new) in insert(connection, inserts, is_import)? {
        indexes.note(None, Some(new));
        took_effect[position] = true;
    }
    indexes.store(connection)?;
    Ok(took_effect)
}

/// Counts a subscription's own row, that of its address, and those of its topics.
fn rows_of(subscription: &Subscription) -> usize {
    2 + subscription.profile.topics.len()
}

/// Reads the subscriptions that are to be replaced or deleted. They are locked in key order, so two
/// nodes cannot wait for each other.
fn lock_stored(
    connection: &dyn Connection,
    changes: &[Change],
) -> Result<HashMap<SubscriptionKey, Subscription>> {
    let keys = changes.iter().filter_map(|change| match change {
        Change::Insert(_) => None,
        Change::Replace(new) => Some(new.key),
        Change::Delete(key, _) => Some(*key),
    });
    let keys = BTreeSet::from_iter(keys);
    let keys: Vec<_> = keys.into_iter().map(|key| values![key]).collect();
    let sql = select!("subscriptions WHERE key = ?1 FOR UPDATE");
    let found = connection.rows_of_each(sql, &keys, subscription)?;
    Ok(found.into_iter().map(|(_, old)| (old.key, old)).collect())
}

/// Runs a change of rows. If one of them had attributes, it leaves no trace of those.
fn overwriting<'a>(
    connection: &dyn Connection,
    mut old: impl Iterator<Item = &'a Subscription>,
    change: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if old.all(|old| old.profile.attributes.is_empty()) {
        change()
    } else {
        connection.leaving_no_trace(change)
    }
}

fn delete(connection: &dyn Connection, deleted: Vec<&Subscription>) -> Result<()> {
    let mut hashes = Vec::new();
    for old in &deleted {
        if old.has_lost_address() {
            addresses::remove_by_key(connection, old.key, &[])?;
        } else {
            hashes.push(old.address.hash(&old.app));
        }
    }
    addresses::remove(connection, &hashes)?;
    let keys: Vec<_> = deleted.iter().map(|old| values![old.key]).collect();
    overwriting(connection, deleted.into_iter(), || {
        connection.execute_each("DELETE FROM subscriptions WHERE key = ?1", &keys)
    })
}

/// Gives a subscription its new address in the index. Returns false if another one has that.
fn move_address(
    connection: &dyn Connection,
    old: &Subscription,
    new: &Subscription,
) -> Result<bool> {
    let is_same_address =
        old.address.text() == new.address.text() && old.address.channel() == new.address.channel();
    if is_same_address {
        return Ok(true);
    }
    let hash = new.address.hash(&new.app);
    if let Some(holder) = addresses::find(connection, hash)? {
        return Ok(holder == new.key);
    }
    if addresses::claim(connection, &[(hash, new.key)], false)? != [true] {
        return Ok(false);
    }
    if old.has_lost_address() {
        addresses::remove_by_key(connection, old.key, &hash.0)?;
    } else {
        addresses::remove(connection, &[old.address.hash(&old.app)])?;
    }
    Ok(true)
}

fn replace(connection: &dyn Connection, replaced: &[(&Subscription, &Subscription)]) -> Result<()> {
    let rows: Vec<_> = replaced.iter().map(|(_, new)| row_of(new)).collect();
    let old = replaced.iter().map(|(old, _)| *old);
    overwriting(connection, old, || connection.execute_each(REPLACE, &rows))
}

/// Returns those of `inserts` whose address and key were free.
fn insert<'a>(
    connection: &dyn Connection,
    inserts: Vec<(usize, &'a Subscription)>,
    is_import: bool,
) -> Result<Vec<(usize, &'a Subscription)>> {
    // Addresses are claimed in the order of their hashes, so that no page of their index is read
    // twice.
    let mut by_hash: Vec<_> = inserts
        .into_iter()
        .map(|(position, new)| (new.address.hash(&new.app), position, new))
        .collect();
    by_hash.sort_unstable_by_key(|(hash, position, _)| (*hash, *position));
    let claims: Vec<_> = by_hash
        .iter()
        .map(|(hash, _, new)| (*hash, new.key))
        .collect();
    let are_claimed = addresses::claim(connection, &claims, is_import)?;
    let mut claimed = chosen(by_hash, &are_claimed);
    claimed.sort_unstable_by_key(|(_, position, _)| *position);

    let rows: Vec<_> = claimed.iter().map(|(.., new)| row_of(new)).collect();
    let are_inserted = connection.try_each(INSERT, &rows)?;
    let mut inserted = Vec::new();
    let mut unused = Vec::new();
    for ((hash, position, new), is_inserted) in claimed.into_iter().zip(are_inserted) {
        if is_inserted {
            inserted.push((position, new));
        } else {
            unused.push(hash);
        }
    }
    addresses::remove(connection, &unused)?;
    Ok(inserted)
}

/// What one write changes in the index by topic, and in the counts of attributes.
struct Indexes<'a> {
    holders: Holders,
    /// The topics of these subscriptions may be what is damaged, so they are not known.
    damaged: Vec<[Value<'a>; 2]>,
    removed_topics: Vec<[Value<'a>; 3]>,
    written_topics: Vec<[Value<'a>; 4]>,
}

/// Returns each topic, and whether the subscription is active.
fn topic_entries(subscription: Option<&Subscription>) -> BTreeMap<&str, bool> {
    let Some(subscription) = subscription.filter(|known| known.status != Status::Damaged) else {
        return BTreeMap::new();
    };
    let is_active = subscription.status == Status::Active;
    let topics = subscription.profile.topics.iter();
    topics.map(|topic| (&*topic.0, is_active)).collect()
}

impl<'a> Indexes<'a> {
    fn new() -> Self {
        Self {
            holders: Holders::new(Holder::Device),
            damaged: Vec::new(),
            removed_topics: Vec::new(),
            written_topics: Vec::new(),
        }
    }

    fn note(&mut self, old: Option<&'a Subscription>, new: Option<&'a Subscription>) {
        let Some(Subscription { app, key, .. }) = new.or(old) else {
            return;
        };
        let before = old.map_or(Attributes::NONE, |old| &old.profile.attributes);
        let after = new.map_or(Attributes::NONE, |new| &new.profile.attributes);
        self.holders.note(app, before, after);

        if old.is_some_and(|old| old.status == Status::Damaged) {
            self.damaged.push(values![app, *key]);
        }
        let before = topic_entries(old);
        let after = topic_entries(new);
        for topic in before.keys().filter(|topic| !after.contains_key(*topic)) {
            self.removed_topics.push(values![app, *topic, *key]);
        }
        for (topic, is_active) in after {
            if before.get(topic) != Some(&is_active) {
                let entry = values![app, topic, *key, is_active];
                self.written_topics.push(entry);
            }
        }
    }

    fn store(self, connection: &dyn Connection) -> Result<()> {
        // This reads the app's whole index.
        let sql = "DELETE FROM subscription_topics WHERE app = ?1 AND key = ?2";
        connection.execute_each(sql, &self.damaged)?;
        let sql = "DELETE FROM subscription_topics WHERE app = ?1 AND topic = ?2 AND key = ?3";
        connection.execute_each(sql, &self.removed_topics)?;
        let sql =
            "INSERT INTO subscription_topics (app, topic, key, active) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (app, topic, key) DO UPDATE SET active = excluded.active";
        connection.execute_each(sql, &self.written_topics)?;
        self.holders.store(connection)
    }
}

/// A deactivation, the queues that get a notice of it, and its time.
pub type Death<'a> = (Deactivation, &'a [String], Time);

/// Deactivates subscriptions, except those that have been registered again.
pub fn deactivate(connection: &dyn Connection, mut deaths: Vec<Death>) -> Result<()> {
    deaths.sort_unstable_by_key(|(dead, ..)| dead.key);
    let changes: Vec<_> = deaths
        .iter()
        .map(|(dead, _, now)| {
            values![
                dead.key,
                dead.registered_at,
                <&str>::from(dead.status),
                *now
            ]
        })
        .collect();
    let sql = "UPDATE subscriptions SET status = ?3, inactive_since = ?4, revision = revision + 1
               WHERE key = ?1 AND registered_at = ?2 AND inactive_since IS NULL";
    let are_changed = connection.try_each(sql, &changes)?;
    let deaths = chosen(deaths, &are_changed);
    if deaths.is_empty() {
        return Ok(());
    }

    let keys: Vec<_> = deaths.iter().map(|(dead, ..)| dead.key).collect();
    let deactivated = load(connection, &keys)?;
    let mut entries = Vec::new();
    for Subscription {
        app, key, profile, ..
    } in &deactivated
    {
        entries.extend(profile.topics.iter().map(|topic| values![app, topic, *key]));
    }
    let sql =
        "UPDATE subscription_topics SET active = 0 WHERE app = ?1 AND topic = ?2 AND key = ?3";
    connection.execute_each(sql, &entries)?;

    let notices: Vec<_> = deaths
        .into_iter()
        .map(|(dead, queues, now)| (queues, Notice::of_deactivation(dead.key, now)))
        .collect();
    insert_notices(connection, &notices)
}
