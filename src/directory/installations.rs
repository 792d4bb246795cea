//! An installation's subscriptions: its device, and the tokens of Live Activities that follow it.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::subscriptions::{Directory, DirectoryError, Pending, upsert};
use crate::domain::{Address, InstallationChange, InstallationId, Subscription, SubscriptionKey};
use crate::store::{Change, Result, step_back};

/// What is stored of one installation.
pub struct Installed {
    pub device: Option<Subscription>,
    activities: Vec<Subscription>,
    /// Two first requests that race can each make a device. Only the newest counts.
    surplus: Vec<Subscription>,
}

fn deletion(subscription: &Subscription) -> Pending<'_> {
    (Change::delete(subscription), Some(subscription))
}

impl Directory {
    pub async fn installed(&self, id: &InstallationId) -> Result<Installed> {
        let all = self.store.subscriptions_of(id).await?;
        let (mut devices, activities): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|subscription| subscription.device_of().is_some());
        // A token whose address is damaged looks like a device, and must not displace the real one.
        devices.sort_by_key(|device| !device.address.text().is_empty());
        Ok(Installed {
            device: devices.pop(),
            activities,
            surplus: devices,
        })
    }

    /// Registers or updates an installation, and returns its device. `installed` is what was last
    /// read of it.
    pub async fn install(
        &self,
        change: &InstallationChange,
        mut installed: Installed,
    ) -> Result<Subscription, DirectoryError> {
        let mut round = 0;
        loop {
            let own = installed.device.as_ref();
            let other = self.other_holder_of_address(change, own).await?;
            let device = change.apply(&self.app, own, other.as_ref(), self.store.now())?;
            let activities = change.activities_of(&device);
            let listed = activities.as_deref();
            if own.is_some_and(|own| device.only_repeats(own)) {
                if self.try_aligning(&installed, listed).await? {
                    self.align_activities(&change.id, listed).await?;
                }
                return Ok(device);
            }
            // The installation keeps its own subscription, so the other one must give the address up.
            let is_address_free = match (own, &other) {
                (Some(_), Some(other)) => self.commit(deletion(other)).await?,
                _ => true,
            };
            let replaced = own.or(other.as_ref());
            if is_address_free && self.commit(upsert(device.clone(), replaced)).await? {
                self.align_activities(&change.id, listed).await?;
                return Ok(device);
            }
            round += 1;
            step_back(round).await?;
            installed = self.installed(&change.id).await?;
        }
    }

    async fn other_holder_of_address(
        &self,
        change: &InstallationChange,
        own: Option<&Subscription>,
    ) -> Result<Option<Subscription>> {
        let address = &change.registration.address;
        if own.is_some_and(|own| !change.has_address || own.address.text() == address.text()) {
            return Ok(None);
        }
        let holder = self.find(&change.registration.locator).await?;
        Ok(holder.filter(|holder| Some(holder.key) != own.map(|own| own.key)))
    }

    pub async fn uninstall(&self, id: &InstallationId) -> Result<()> {
        for subscription in self.store.subscriptions_of(id).await? {
            self.delete(subscription.key).await?;
        }
        Ok(())
    }

    /// Returns the installations whose tokens must follow these changes. Where a device is about to
    /// lose its user, its tokens lose the user first, so that no crash can leave them with that one.
    pub(super) async fn before_devices_change(
        &self,
        changes: &[Pending<'_>],
    ) -> Result<BTreeSet<InstallationId>> {
        let mut followed = BTreeSet::new();
        let mut logouts = Vec::new();
        for (change, before) in changes {
            let Some((before, id)) = before.and_then(|before| Some((before, before.device_of()?)))
            else {
                continue;
            };
            let after = match change {
                Change::Replace(after) if after.device_of() == Some(id) => Some(&after.profile),
                _ => None,
            };
            // This is done even if nothing has changed, so that repeating a request finishes one
            // that was broken off.
            followed.insert(id.clone());
            let user = before.profile.user.as_ref();
            if user.is_some() && after.is_none_or(|after| after.user.as_ref() != user) {
                logouts.push(self.log_activities_out(id));
            }
        }
        try_join_all(logouts).await?;
        Ok(followed)
    }

    async fn log_activities_out(&self, id: &InstallationId) -> Result<()> {
        let installed = self.installed(id).await?;
        let mut changes = Vec::new();
        for stored in &installed.activities {
            let mut profile = stored.profile.clone();
            profile.log_out();
            let mut logged_out = stored.next_revision();
            logged_out.set_profile(profile, self.store.now());
            changes.push(upsert(logged_out, Some(stored)));
        }
        self.write_all(changes).await.map(drop)
    }

    /// Gives an installation's tokens the profile of its device, or deletes them if it has none. If
    /// `listed` is given, those become its only tokens.
    pub(super) async fn align_activities(
        &self,
        id: &InstallationId,
        listed: Option<&[Address]>,
    ) -> Result<()> {
        // It ends only on a read that finds nothing to do, so of several writers the last one leaves
        // everything in order.
        let mut round = 0;
        while self
            .try_aligning(&self.installed(id).await?, listed)
            .await?
        {
            step_back(round).await?;
            round += 1;
        }
        Ok(())
    }

    /// Returns false if there was nothing to change.
    async fn try_aligning(
        &self,
        installed: &Installed,
        listed: Option<&[Address]>,
    ) -> Result<bool> {
        let now = self.store.now();
        let mut changes: Vec<_> = installed.surplus.iter().map(deletion).collect();
        let Some(device) = &installed.device else {
            changes.extend(installed.activities.iter().map(deletion));
            return self.write_any(changes).await;
        };
        let mut unstored = Vec::from_iter(listed.into_iter().flatten());
        for stored in &installed.activities {
            let is_this = |address: &mut &Address| address.text() == stored.address.text();
            let address = unstored.extract_if(.., is_this).next();
            if listed.is_some() && address.is_none() {
                changes.push(deletion(stored));
                continue;
            }
            // A token that Apple has called dead stays so, though the app may go on listing it.
            let changed_address = address.filter(|address| **address != stored.address);
            let new = stored
                .next_revision()
                .following(device, changed_address, now);
            if !new.only_repeats(stored) {
                changes.push(upsert(new, Some(stored)));
            }
        }

        let hashes = unstored.iter().map(|address| address.hash(&self.app));
        let holders = match unstored.is_empty() {
            true => Vec::new(),
            false => self.store.subscriptions_by_hash(hashes.collect()).await?,
        };
        for address in unstored {
            let is_at_address = |holder: &&Subscription| holder.address.text() == address.text();
            let holder = holders.iter().find(is_at_address);
            let token = match holder {
                // A device's own token cannot be turned into somebody's Live Activity.
                Some(holder) if holder.address.live_activity().is_none() => continue,
                Some(holder) => holder.next_revision(),
                None => {
                    let key = SubscriptionKey::generate(now);
                    Subscription::new(key, self.app.clone(), address.clone(), now)
                }
            };
            changes.push(upsert(token.following(device, Some(address), now), holder));
        }
        self.write_any(changes).await
    }

    async fn write_any(&self, changes: Vec<Pending<'_>>) -> Result<bool> {
        Ok(!self.write_all(changes).await?.is_empty())
    }
}
