//! The keys that this node accepts. Checking one reads only memory.
//!
//! On a store that other nodes share, the keys are read again twice a second. A key that has not
//! been confirmed for two seconds is not trusted, so a revoked key cannot outlast an outage of the
//! store.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use crate::domain::{Grant, KeyHash, StoredKey, Time, hash_key, random_secret};
use crate::store::{Result, Store};

/// Every key is this prefix and 48 hexadecimal digits, so that secret scanners can recognise it.
const KEY_PREFIX: &str = "fanfare_sk_";
const POLL: Duration = Duration::from_millis(500);
const TRUST_FOR: Duration = Duration::from_secs(2);
/// A key's last use is written to the store at most this often.
const NOTE_USE_EVERY: Duration = Duration::from_mins(1);

pub fn new_key() -> String {
    format!("{KEY_PREFIX}{}", random_secret())
}

/// A key's app, and what the key may do there.
#[derive(Clone)]
pub struct Holder {
    pub app: Arc<str>,
    pub grant: Arc<Grant>,
}

struct KnownKey {
    stored: StoredKey,
    holder: Holder,
    /// When it was last used on this node, or 0.
    used_at: Arc<AtomicI64>,
}

/// The keys that were made at run time, as they were last read.
#[derive(Default)]
struct Snapshot {
    keys: HashMap<KeyHash, KnownKey>,
    /// When the read of these keys began.
    read_at: Option<Instant>,
}

pub struct Keyring {
    store: Arc<dyn Store>,
    from_settings: RwLock<HashMap<KeyHash, Holder>>,
    snapshot: RwLock<Snapshot>,
    reading: tokio::sync::Mutex<()>,
}

impl Keyring {
    /// Reads the keys that were made at run time.
    pub async fn load(store: Arc<dyn Store>) -> Result<Arc<Self>> {
        let keyring = Self {
            store,
            from_settings: RwLock::default(),
            snapshot: RwLock::default(),
            reading: Default::default(),
        };
        keyring.refresh().await?;
        Ok(Arc::new(keyring))
    }

    /// Replaces the keys that an app has in the settings.
    pub fn set_settings_keys(&self, app: &Arc<str>, hashes: Vec<KeyHash>) {
        let holder = Holder {
            app: app.clone(),
            grant: Arc::new(Grant::of_settings()),
        };
        let mut keys = self.from_settings.write();
        keys.retain(|_, earlier| earlier.app != *app);
        keys.extend(hashes.into_iter().map(|hash| (hash, holder.clone())));
    }

    /// Returns `None` if the key is unknown, revoked or expired.
    pub async fn find(&self, key: &str) -> Result<Option<Holder>> {
        let hash = hash_key(key);
        if let Some(holder) = self.from_settings.read().get(&hash) {
            return Ok(Some(holder.clone()));
        }
        if self.store.is_shared() && key.starts_with(KEY_PREFIX) {
            // A key that is unknown here may have been made on another node a moment ago.
            let is_known = self.snapshot.read().keys.contains_key(&hash);
            let allowed_age = if is_known { TRUST_FOR } else { Duration::ZERO };
            self.read_unless_since(Instant::now().checked_sub(allowed_age))
                .await?;
        }
        let now = self.store.now();
        let snapshot = self.snapshot.read();
        let is_valid = |known: &&KnownKey| {
            known
                .stored
                .grant
                .expires_at
                .is_none_or(|expiry| now < expiry)
        };
        let Some(known) = snapshot.keys.get(&hash).filter(is_valid) else {
            return Ok(None);
        };
        known.used_at.store(now.0, Relaxed);
        Ok(Some(known.holder.clone()))
    }

    /// The app's keys, oldest first.
    pub async fn list(&self, app: &str) -> Result<Vec<StoredKey>> {
        self.refresh().await?;
        let with_last_use = |KnownKey {
                                 stored, used_at, ..
                             }: &KnownKey| {
            let used_here = Some(Time(used_at.load(Relaxed))).filter(|time| time.0 > 0);
            StoredKey {
                last_used_at: stored.last_used_at.max(used_here),
                ..stored.clone()
            }
        };
        let snapshot = self.snapshot.read();
        let mut keys: Vec<_> = snapshot
            .keys
            .values()
            .filter(|known| known.stored.app == app)
            .map(with_last_use)
            .collect();
        keys.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(keys)
    }

    pub async fn refresh(&self) -> Result<()> {
        self.read_unless_since(Some(Instant::now())).await
    }

    /// Reads the keys from the store, unless a read began after `since`. Only one read runs at a
    /// time, and it serves all who waited for it.
    async fn read_unless_since(&self, since: Option<Instant>) -> Result<()> {
        let is_fresh = || self.snapshot.read().read_at > since;
        if is_fresh() {
            return Ok(());
        }
        let _one_at_a_time = self.reading.lock().await;
        if is_fresh() {
            return Ok(());
        }
        let began = Instant::now();
        let stored_keys = self.store.keys().await?;
        let mut snapshot = self.snapshot.write();
        let mut keys = HashMap::new();
        for stored in stored_keys {
            let used_at = snapshot
                .keys
                .get(&stored.hash)
                .map(|known| known.used_at.clone())
                .unwrap_or_default();
            let holder = Holder {
                app: stored.app.as_str().into(),
                grant: Arc::new(stored.grant.clone()),
            };
            keys.insert(
                stored.hash.clone(),
                KnownKey {
                    stored,
                    holder,
                    used_at,
                },
            );
        }
        *snapshot = Snapshot {
            keys,
            read_at: Some(began),
        };
        Ok(())
    }

    /// Keeps storing the keys' last uses, and reading the keys again. If a round fails, the store
    /// logs that, and the next round makes up for it.
    pub async fn keep_current(self: Arc<Self>) {
        loop {
            sleep(POLL).await;
            let has_noted_uses = self.note_uses(NOTE_USE_EVERY).await.unwrap_or(false);
            let others_may_revoke = self.store.is_shared() && !self.snapshot.read().keys.is_empty();
            if has_noted_uses || others_may_revoke {
                self.refresh().await.ok();
            }
        }
    }

    /// Stores each last use that is more than `gap` after the stored one. Returns false if there
    /// was none.
    pub async fn note_uses(&self, gap: Duration) -> Result<bool> {
        let unnoted_use = |KnownKey {
                               stored, used_at, ..
                           }: &KnownKey| {
            let used_at = Time(used_at.load(Relaxed));
            (used_at > stored.last_used_at.unwrap_or_default() + gap)
                .then(|| (stored.id().to_owned(), used_at))
        };
        let uses: Vec<_> = self
            .snapshot
            .read()
            .keys
            .values()
            .filter_map(unnoted_use)
            .collect();
        futures::future::try_join_all(uses.iter().map(|(id, at)| self.store.note_key_use(id, *at)))
            .await?;
        Ok(!uses.is_empty())
    }
}
