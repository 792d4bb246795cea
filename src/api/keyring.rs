//! The keys that this node accepts. Checking one reads only memory. On a store that other nodes share, the keys are
//! read again twice a second, and one that has not been confirmed for two seconds is not trusted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use crate::domain::{Grant, KeyHash, StoredKey, Time, hash_key};
use crate::store::{Result, Store};

/// For secret scanners to match, with the 48 hexadecimal digits that follow.
pub const KEY_PREFIX: &str = "fanfare_sk_";
const POLL: Duration = Duration::from_millis(500);
const TRUST_FOR: Duration = Duration::from_secs(2);
/// A key that is in constant use costs one write in this time.
const NOTE_USE_EVERY: Duration = Duration::from_mins(1);

/// A key's app, and what it may do there.
pub type Holder = (Arc<str>, Arc<Grant>);

struct Known {
    key: StoredKey,
    holder: Holder,
    /// On this node.
    used_at: Arc<AtomicI64>,
}

pub struct Keyring {
    store: Arc<dyn Store>,
    of_settings: HashMap<KeyHash, Holder>,
    /// With the time at which their read began.
    made: RwLock<(HashMap<KeyHash, Known>, Option<Instant>)>,
    reading: tokio::sync::Mutex<()>,
}

impl Keyring {
    /// `of_settings` has each key's app.
    pub async fn load(store: Arc<dyn Store>, of_settings: Vec<(KeyHash, Arc<str>)>) -> Result<Arc<Self>> {
        let admin = Arc::new(Grant::of_settings());
        let of_settings = of_settings.into_iter().map(|(hash, app)| (hash, (app, admin.clone()))).collect();
        let keyring = Self { store, of_settings, made: RwLock::default(), reading: Default::default() };
        keyring.refresh().await.map(|()| keyring.into())
    }

    /// `None` if it is unknown, revoked or expired.
    pub(super) async fn find(&self, key: &str) -> Result<Option<Holder>> {
        let hash = hash_key(key);
        if let Some(holder) = self.of_settings.get(&hash) {
            return Ok(Some(holder.clone()));
        }
        if self.store.is_shared() && key.starts_with(KEY_PREFIX) {
            // Another node may have made it a moment ago.
            let allowed_age = if self.made.read().0.contains_key(&hash) { TRUST_FOR } else { Duration::ZERO };
            self.read_unless_since(Instant::now().checked_sub(allowed_age)).await?;
        }
        let (made, now) = (self.made.read(), self.store.now());
        let valid = made.0.get(&hash).filter(|known| known.key.grant.expires_at.is_none_or(|expiry| now < expiry));
        Ok(valid.inspect(|known| known.used_at.store(now.0, Relaxed)).map(|known| known.holder.clone()))
    }

    /// The app's, oldest first.
    pub(super) async fn list(&self, app: &str) -> Result<Vec<StoredKey>> {
        self.refresh().await?;
        let with_use = |Known { key, used_at, .. }: &Known| {
            let here = Some(Time(used_at.load(Relaxed))).filter(|time| time.0 > 0);
            StoredKey { last_used_at: key.last_used_at.max(here), ..key.clone() }
        };
        let mut keys = Vec::from_iter(self.made.read().0.values().filter(|known| known.key.app == app).map(with_use));
        keys.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(keys)
    }

    pub(super) async fn refresh(&self) -> Result<()> {
        self.read_unless_since(Some(Instant::now())).await
    }

    /// One read at a time, which serves all who waited for it.
    async fn read_unless_since(&self, since: Option<Instant>) -> Result<()> {
        let is_fresh = || self.made.read().1 > since;
        if is_fresh() {
            return Ok(());
        }
        let _turn = self.reading.lock().await;
        if is_fresh() {
            return Ok(());
        }
        let (began, stored) = (Instant::now(), self.store.keys().await?);
        let mut made = self.made.write();
        let know = |key: StoredKey| {
            let used_at = made.0.get(&key.hash).map(|known| known.used_at.clone()).unwrap_or_default();
            (key.hash.clone(), Known { holder: (key.app.as_str().into(), key.grant.clone().into()), key, used_at })
        };
        *made = (stored.into_iter().map(know).collect(), Some(began));
        Ok(())
    }

    /// The store logs a failure, and the next round makes up for it.
    pub async fn keep_current(self: Arc<Self>) {
        loop {
            sleep(POLL).await;
            let has_noted = self.note_uses(NOTE_USE_EVERY).await.unwrap_or(false);
            if has_noted || (self.store.is_shared() && !self.made.read().0.is_empty()) {
                self.refresh().await.ok();
            }
        }
    }

    /// Stores the uses that are more than `gap` after the stored ones. False if there were none.
    pub async fn note_uses(&self, gap: Duration) -> Result<bool> {
        let unnoted = |Known { key, used_at, .. }: &Known| {
            let used_at = Time(used_at.load(Relaxed));
            (used_at > key.last_used_at.unwrap_or_default() + gap).then(|| (key.id().to_owned(), used_at))
        };
        let uses = Vec::from_iter(self.made.read().0.values().filter_map(unnoted));
        futures::future::try_join_all(uses.iter().map(|(id, at)| self.store.note_key_use(id, *at))).await?;
        Ok(!uses.is_empty())
    }
}
