//! Changes to one app's subscriptions. Each reads, decides, and writes only if nothing changed in between, so no store
//! needs a transaction and no concurrent change is lost.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Change, Index, Result, Store, StoreError};
use crate::domain::{Invalid, Locator, Name, Profile, Registration, Subscription, SubscriptionKey};

/// Some writer wins each round, so this many may race for one subscription.
const ROUNDS: u64 = 200;

#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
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
    Skipped,
}

#[derive(Clone)]
pub struct Directory {
    pub store: Arc<dyn Store>,
    pub app: Arc<str>,
    /// The fingerprint of the app's VAPID key.
    pub vapid_key: Arc<str>,
}

/// Spreads out writers that lost a race.
async fn step_back(round: u64) -> Result<()> {
    if round >= ROUNDS {
        return Err(StoreError::Contended);
    }
    tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=round.min(20)))).await;
    Ok(())
}

impl Directory {
    pub async fn get(&self, key: SubscriptionKey) -> Result<Option<Subscription>> {
        Ok(self.store.subscriptions(vec![key]).await?.pop().filter(|subscription| subscription.app == self.app))
    }

    pub async fn find(&self, locator: &Locator) -> Result<Option<Subscription>> {
        Ok(self.store.subscriptions_by_hash(vec![locator.hash(&self.app)]).await?.pop())
    }

    async fn commit(&self, change: Change) -> Result<bool> {
        Ok(self.store.change_subscriptions(vec![change]).await? == [true])
    }

    pub async fn register(&self, registration: &Registration) -> Result<(Subscription, Registered), DirectoryError> {
        let hash = registration.address.hash(&self.app);
        let rotated = match &registration.previous {
            Some(previous) if previous.hash(&self.app) != hash => self.find(previous).await?,
            _ => None,
        };
        let mut round = 0;
        loop {
            let stored = self.store.subscriptions_by_hash(vec![hash]).await?.pop();
            let inherited = rotated.as_ref().map(|rotated| &rotated.profile);
            let new = registration.apply(&self.app, &self.vapid_key, stored.as_ref(), inherited, self.store.now())?;
            let (change, registered) = upsert(new.clone(), stored.is_some());
            if self.commit(change).await? {
                // Second, so that a failure in between leaves two subscriptions rather than none.
                if let Some(rotated) = rotated {
                    self.delete(rotated.key).await?;
                }
                return Ok((new, registered));
            }
            round += 1;
            step_back(round).await?;
        }
    }

    /// As if one after the other, but in as few writes as repeated addresses allow. `previous` is not looked at.
    /// With `likely_new`, only those whose insert fails are looked up.
    pub async fn register_many(
        &self,
        registrations: &[Registration],
        on_conflict: OnConflict,
        mut likely_new: bool,
    ) -> Result<Vec<Registered>, DirectoryError> {
        let hashes: Vec<_> = registrations.iter().map(|registration| registration.address.hash(&self.app)).collect();
        let mut results = vec![Registered::Skipped; registrations.len()];
        let mut left: Vec<usize> = (0..registrations.len()).collect();
        let mut round = 0;
        while !left.is_empty() {
            let found = match std::mem::take(&mut likely_new) {
                true => Vec::new(),
                false => self.store.subscriptions_by_hash(left.iter().map(|at| hashes[*at]).collect()).await?,
            };
            let stored: HashMap<_, _> = found.iter().map(|known| (known.address.hash(&self.app), known)).collect();
            let (mut seen, mut changes, mut written, mut again) = (HashSet::new(), Vec::new(), Vec::new(), Vec::new());
            for at in left {
                let known = stored.get(&hashes[at]).copied();
                if known.is_some() && on_conflict == OnConflict::Skip {
                    results[at] = Registered::Skipped;
                } else if seen.insert(hashes[at]) {
                    let new = registrations[at].apply(&self.app, &self.vapid_key, known, None, self.store.now())?;
                    let (change, registered) = upsert(new, known.is_some());
                    results[at] = registered;
                    changes.push(change);
                    written.push(at);
                } else {
                    again.push(at);
                }
            }
            let took_effect = self.store.change_subscriptions(changes).await?;
            left = written.into_iter().zip(took_effect).filter(|(_, done)| !done).map(|(at, _)| at).collect();
            if !left.is_empty() {
                round += 1;
                step_back(round).await?;
            }
            left.extend(again);
        }
        Ok(results)
    }

    /// `None` if there is no such subscription.
    pub async fn edit(
        &self,
        key: SubscriptionKey,
        edit: impl Fn(&mut Profile) -> Result<(), Invalid>,
    ) -> Result<Option<Subscription>, DirectoryError> {
        let mut round = 0;
        while let Some(mut subscription) = self.get(key).await? {
            edit(&mut subscription.profile)?;
            subscription.revision += 1;
            if self.commit(Change::Replace(subscription.clone())).await? {
                return Ok(Some(subscription));
            }
            round += 1;
            step_back(round).await?;
        }
        Ok(None)
    }

    /// False if there was no such subscription.
    pub async fn delete(&self, key: SubscriptionKey) -> Result<bool> {
        let mut round = 0;
        while let Some(subscription) = self.get(key).await? {
            if self.commit(Change::delete(&subscription)).await? {
                return Ok(true);
            }
            round += 1;
            step_back(round).await?;
        }
        Ok(false)
    }

    /// Returns how many subscriptions the user had.
    pub async fn erase(&self, user: Name) -> Result<usize> {
        let mut deleted = 0;
        for round in 0.. {
            let found = self.store.page(&self.app, Index::Users(vec![user.clone()]), SubscriptionKey(0), 1000).await?;
            if found.is_empty() {
                break;
            }
            match self
                .store
                .change_subscriptions(found.iter().map(Change::delete).collect())
                .await?
                .iter()
                .filter(|done| **done)
                .count()
            {
                0 => step_back(round).await?,
                count => deleted += count,
            }
        }
        Ok(deleted)
    }
}

fn upsert(new: Subscription, known: bool) -> (Change, Registered) {
    if known { (Change::Replace(new), Registered::Updated) } else { (Change::Insert(new), Registered::Created) }
}
