//! Changes to one app's subscriptions. Each reads, decides, and writes only if nothing changed in
//! between, so no store needs a transaction and no concurrent change is lost.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::names_in_use::NamesInUse;
use crate::domain::{
    AddressHash, Invalid, Locator, Name, Ownership, Profile, Registration, Status, Subscription,
    SubscriptionKey,
};
use crate::store::{Change, Index, Result, Store, StoreError, step_back};

#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(
    Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    #[default]
    Skip,
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registered {
    Created,
    Updated,
    /// The subscription was updated, and is active again.
    Revived,
    Skipped,
    /// The row was skipped, since it names a user who is not the device's.
    Stale,
}

#[derive(Clone)]
pub struct Directory {
    pub store: Arc<dyn Store>,
    pub app: Arc<str>,
    /// The fingerprint of the app's VAPID key.
    pub vapid_key: Arc<str>,
    /// The fingerprints of `webpush.old_keys`.
    pub old_vapid_keys: Arc<[String]>,
    pub names_in_use: Arc<NamesInUse>,
}

impl Registered {
    pub fn of(new: &Registration, known: Option<&Subscription>) -> Self {
        match known {
            None => Self::Created,
            Some(known) if known.status != Status::Active && new.status == Status::Active => {
                Self::Revived
            }
            Some(_) => Self::Updated,
        }
    }
}

#[derive(Default)]
pub struct Found {
    app: Arc<str>,
    by_hash: HashMap<AddressHash, Subscription>,
}

impl Found {
    pub fn get(&self, locator: &Locator) -> Option<&Subscription> {
        // Most rows of an import are new, so this often saves computing the hash.
        if self.by_hash.is_empty() {
            return None;
        }
        self.by_hash.get(&locator.hash(&self.app))
    }
}

impl Directory {
    pub async fn get(&self, key: SubscriptionKey) -> Result<Option<Subscription>> {
        let stored = self.store.subscriptions(vec![key]).await?.pop();
        Ok(stored.filter(|subscription| subscription.app == self.app))
    }

    pub async fn has_topic(&self, topic: &Name) -> Result<bool> {
        let index = Index::Topics(vec![topic.clone()]);
        let first = self
            .store
            .page(&self.app, index, SubscriptionKey(0), 1)
            .await?;
        Ok(!first.is_empty())
    }

    pub async fn find(&self, locator: &Locator) -> Result<Option<Subscription>> {
        Ok(self.look_up([locator]).await?.get(locator).cloned())
    }

    pub async fn look_up(&self, locators: impl IntoIterator<Item = &Locator>) -> Result<Found> {
        let hashes: Vec<_> = locators
            .into_iter()
            .map(|locator| locator.hash(&self.app))
            .collect();
        let stored = self.store.subscriptions_by_hash(hashes.clone()).await?;
        let has_lost_address = stored.iter().any(Subscription::has_lost_address);
        let mut by_hash: HashMap<_, _> = stored
            .into_iter()
            .map(|known| (known.address.hash(&self.app), known))
            .collect();
        // A damaged address cannot be hashed to match it to its request, so each hash that is still
        // unanswered is looked up alone.
        if has_lost_address {
            for hash in hashes {
                if let Entry::Vacant(place) = by_hash.entry(hash)
                    && let Some(damaged) = self.store.subscriptions_by_hash(vec![hash]).await?.pop()
                {
                    place.insert(damaged);
                }
            }
        }
        Ok(Found {
            app: self.app.clone(),
            by_hash,
        })
    }

    /// Returns whether each change took effect. Each comes with the subscription as it was read. An
    /// installation's tokens of Live Activities follow its device.
    pub(super) async fn commit_all(&self, changes: Vec<Pending<'_>>) -> Result<Vec<bool>> {
        let followed = self.before_devices_change(&changes).await?;
        let took_effect = self.write_all(changes).await?;
        let following = followed.iter().map(|id| self.align_activities(id, None));
        futures::future::try_join_all(following).await?;
        Ok(took_effect)
    }

    /// A user who loses a device is noted first. If the change then fails, the note only repeats
    /// what the subscription says.
    pub(super) async fn write_all(&self, changes: Vec<Pending<'_>>) -> Result<Vec<bool>> {
        let ended = changes.iter().filter_map(|(change, before)| {
            let after = if let Change::Replace(after) = change {
                Some(after)
            } else {
                None
            };
            Ownership::ended((*before)?, after, self.store.now())
        });
        let ended: Vec<_> = ended.collect();
        let has_changed_hands = !ended.is_empty();
        if has_changed_hands {
            self.store.note_former_devices(&self.app, ended).await?;
        }
        let took_effect = self
            .store
            .change_subscriptions(changes.into_iter().map(|(change, _)| change).collect())
            .await?;
        if has_changed_hands {
            // Times are in milliseconds, and a send that follows this answer must count as later
            // than the change.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(took_effect)
    }

    pub(super) async fn commit(&self, change: Pending<'_>) -> Result<bool> {
        Ok(self.commit_all(vec![change]).await? == [true])
    }

    fn old_key_of<'a>(&self, subscription: &'a Subscription) -> Option<&'a String> {
        subscription
            .vapid_key
            .as_ref()
            .filter(|key| self.old_vapid_keys.contains(key))
    }

    /// An endpoint stays under the key that it was made with, however often it is registered.
    fn vapid_key_for<'a>(
        &'a self,
        new: &'a Registration,
        stored: Option<&'a Subscription>,
    ) -> &'a str {
        let kept = stored
            .filter(|stored| stored.address.text() == new.address.text())
            .and_then(|same| self.old_key_of(same));
        new.vapid_key
            .as_ref()
            .or(kept)
            .map_or(&self.vapid_key, String::as_str)
    }

    pub async fn register(
        &self,
        registration: &Registration,
    ) -> Result<(Subscription, Registered), DirectoryError> {
        let mut round = 0;
        loop {
            let locators = [&registration.locator]
                .into_iter()
                .chain(&registration.previous);
            let found = self.look_up(locators).await?;
            let known = found.get(&registration.locator);
            let previous = registration
                .previous
                .as_ref()
                .and_then(|previous| found.get(previous));
            let previous =
                previous.filter(|previous| Some(previous.key) != known.map(|known| known.key));
            // A new address takes over its predecessor's subscription, so that messages which wait
            // for it still arrive.
            let (stored, superseded) = match (known, previous) {
                (None, Some(previous))
                    if previous.address.channel() == registration.locator.channel =>
                {
                    (Some(previous), None)
                }
                _ => (known, previous),
            };
            let inherited = superseded.map(|superseded| &superseded.profile);
            let new = registration.apply(
                &self.app,
                self.vapid_key_for(registration, stored),
                stored,
                inherited,
                self.store.now(),
            )?;
            if self.commit(upsert(new.clone(), stored)).await? {
                // The old one is deleted second, so that a failure in between leaves two
                // subscriptions rather than none.
                if let Some(superseded) = superseded {
                    self.delete(superseded.key).await?;
                }
                return Ok((new, Registered::of(registration, known)));
            }
            round += 1;
            step_back(round).await?;
        }
    }

    /// Registers an import's rows. The result is as if they came one after the other, but it takes
    /// as few writes as repeated addresses allow. `previous` is ignored. With `likely_new`, only
    /// the rows whose insert fails are looked up.
    pub async fn register_many(
        &self,
        registrations: &[Registration],
        on_conflict: OnConflict,
        mut likely_new: bool,
    ) -> Result<Vec<Result<Registered, Invalid>>, DirectoryError> {
        let hashes: Vec<_> = registrations
            .iter()
            .map(|registration| registration.address.hash(&self.app))
            .collect();
        let mut results = vec![Ok(Registered::Skipped); registrations.len()];
        let mut left: Vec<usize> = (0..registrations.len()).collect();
        let mut round = 0;
        while !left.is_empty() {
            let found = if likely_new {
                Found::default()
            } else {
                let locators: Vec<_> = left
                    .iter()
                    .map(|index| &registrations[*index].locator)
                    .collect();
                self.look_up(locators).await?
            };
            likely_new = false;
            let mut seen = HashSet::with_capacity(left.len());
            let mut changes = Vec::with_capacity(left.len());
            let mut written = Vec::new();
            let mut repeated = Vec::new();
            for index in left {
                let registration = &registrations[index];
                let known = found.get(&registration.locator);
                if known.is_some_and(|known| registration.is_stale_for(known)) {
                    results[index] = Ok(Registered::Stale);
                } else if known.is_some() && on_conflict == OnConflict::Skip {
                    results[index] = Ok(Registered::Skipped);
                } else if seen.insert(hashes[index]) {
                    let vapid_key = self.vapid_key_for(registration, known);
                    match registration.apply(&self.app, vapid_key, known, None, self.store.now()) {
                        Ok(new) => {
                            results[index] = Ok(Registered::of(registration, known));
                            changes.push(upsert(new, known));
                            written.push(index);
                        }
                        Err(invalid) => results[index] = Err(invalid),
                    }
                } else {
                    repeated.push(index);
                }
            }
            let took_effect = self.commit_all(changes).await?;
            left = written
                .into_iter()
                .zip(took_effect)
                .filter(|(_, done)| !done)
                .map(|(index, _)| index)
                .collect();
            if !left.is_empty() {
                round += 1;
                step_back(round).await?;
            }
            left.extend(repeated);
        }
        Ok(results)
    }

    /// Returns `None` if there is no such subscription.
    pub async fn edit(
        &self,
        key: SubscriptionKey,
        edit: impl Fn(&mut Profile) -> Result<(), Invalid>,
    ) -> Result<Option<Subscription>, DirectoryError> {
        let mut round = 0;
        while let Some(stored) = self.get(key).await? {
            if stored.status == Status::Damaged {
                let detail = "the subscription's stored record is damaged; register the device \
                              again, or delete it";
                return Err(Invalid::whole("damaged_record", detail).into());
            }
            let mut profile = stored.profile.clone();
            edit(&mut profile)?;
            let mut subscription = stored.next_revision();
            subscription.set_profile(profile, self.store.now());
            let change = upsert(subscription.clone(), Some(&stored));
            if self.commit(change).await? {
                return Ok(Some(subscription));
            }
            round += 1;
            step_back(round).await?;
        }
        Ok(None)
    }

    /// Returns false if there was no such subscription.
    pub async fn delete(&self, key: SubscriptionKey) -> Result<bool> {
        let mut round = 0;
        while let Some(subscription) = self.get(key).await? {
            let change = Change::delete(&subscription);
            if self.commit((change, Some(&subscription))).await? {
                return Ok(true);
            }
            round += 1;
            step_back(round).await?;
        }
        Ok(false)
    }
}

/// A change, and the subscription as it was read.
pub(super) type Pending<'a> = (Change, Option<&'a Subscription>);

pub(super) fn upsert(new: Subscription, stored: Option<&Subscription>) -> Pending<'_> {
    let change = if stored.is_some() {
        Change::Replace(new)
    } else {
        Change::Insert(new)
    };
    (change, stored)
}
