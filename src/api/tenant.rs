//! One app, as the API sees it.

use std::num::NonZero;
use std::sync::Arc;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::gate::Gate;
use super::problem::{Problem, Reply};
use crate::config;
use crate::domain::{
    Audience, Category, Declarations, Identities, MuteChanges, Mutes, Name, PushHosts, Registration, Status,
};
use crate::provider::VapidKey;
use crate::store::{Directory, Store, Walk};

pub struct Tenant {
    pub name: Arc<str>,
    pub hosts: Arc<PushHosts>,
    pub(super) directory: Directory,
    pub(super) vapid_public_key: String,
    pub(super) vapid_subject: Option<String>,
    pub(super) gate: Gate,
    limiter: Option<DefaultDirectRateLimiter>,
}

impl Tenant {
    /// `vapid_keys` has the current one first.
    pub fn new(
        name: &str,
        app: &config::App,
        intake: &config::Intake,
        vapid_keys: &[VapidKey],
        store: Arc<dyn Store>,
    ) -> Self {
        let identities = Identities {
            bundle_ids: app.apns.topic.iter().chain(&app.apns.extra_topics).cloned().collect(),
            vapid_keys: vapid_keys.iter().map(|key| key.public.clone()).collect(),
        };
        Self {
            name: name.into(),
            hosts: PushHosts::new(&app.webpush.extra_hosts).with_identities(identities).into(),
            directory: Directory {
                store,
                app: name.into(),
                vapid_key: vapid_keys[0].fingerprint().into(),
                old_vapid_keys: vapid_keys[1..].iter().map(|key| key.fingerprint().to_owned()).collect(),
            },
            vapid_public_key: vapid_keys[0].public.clone(),
            vapid_subject: app.webpush.subject.clone(),
            gate: Gate::new(&app.public),
            limiter: NonZero::new(intake.rate).map(|rate| RateLimiter::direct(Quota::per_second(rate))),
        }
    }

    pub(super) fn walk(&self, audience: Arc<Audience>, status: Option<Status>) -> Walk {
        Walk::new(self.directory.store.clone(), self.name.clone(), self.hosts.clone(), audience, status)
    }

    /// The app's, if they are `needed`. Reading them costs a call to the store.
    pub(super) async fn declarations_if(&self, needed: bool) -> Reply<Declarations> {
        Ok(if needed { self.directory.store.declarations(&self.name).await? } else { Declarations::default() })
    }

    pub(super) async fn check_category(&self, field: &str, name: Option<&Name>) -> Reply<()> {
        let Some(name) = name else { return Ok(()) };
        Ok(self
            .directory
            .store
            .category(&self.name, name)
            .await?
            .map(drop)
            .ok_or_else(|| Category::unknown(field, name))?)
    }

    /// A misspelt mute would not be honoured. One that is `held` already may be of a category that was deleted since.
    pub(super) async fn check_mutes(
        &self,
        changes: &MuteChanges,
        held: impl Future<Output = crate::store::Result<Mutes>>,
    ) -> Reply<()> {
        if changes.added().next().is_none() {
            return Ok(());
        }
        let mut checked = held.await?;
        for (field, name) in Vec::from_iter(changes.added()) {
            if checked.insert(name.clone()) {
                self.check_category(field, Some(name)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn check_mutes_of(&self, registration: &Registration) -> Reply<()> {
        let held = async {
            Ok(self.directory.find(&registration.locator).await?.map(|known| known.profile.muted).unwrap_or_default())
        };
        self.check_mutes(&registration.mutes, held).await
    }

    pub(super) fn admit(&self) -> Result<(), Problem> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        limiter.check().map_err(|refusal| {
            let detail = "this app is making more requests a second than `intake.rate` allows; slow down";
            Problem::busy("rate_limited", detail, refusal.wait_time_from(limiter.clock().now()))
        })
    }
}
