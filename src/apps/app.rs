//! One app: what its settings say, and the way to its subscribers.

use std::num::NonZero;
use std::sync::Arc;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::public_rules::PublicRules;
use crate::channel::VapidKey;
use crate::config;
use crate::directory::{Directory, Walk};
use crate::domain::{Audience, Identities, PushHosts, Refusal, Status};
use crate::store::Store;

pub struct App {
    pub name: Arc<str>,
    pub hosts: Arc<PushHosts>,
    pub directory: Directory,
    pub vapid_public_key: String,
    pub vapid_subject: Option<String>,
    pub public: PublicRules,
    limiter: Option<DefaultDirectRateLimiter>,
}

pub(super) fn hosts_of(app: &config::App, vapid_keys: &[VapidKey]) -> PushHosts {
    let bundle_ids = app.apns.topic.iter().chain(&app.apns.extra_topics);
    let identities = Identities {
        bundle_ids: bundle_ids.cloned().collect(),
        vapid_keys: vapid_keys.iter().map(|key| key.public.clone()).collect(),
    };
    PushHosts::new(&app.webpush.extra_hosts).with_identities(identities)
}

impl App {
    /// Builds the app. The first of `vapid_keys` is the current key.
    pub fn new(
        name: &str,
        app: &config::App,
        intake: &config::Intake,
        vapid_keys: &[VapidKey],
        store: Arc<dyn Store>,
    ) -> Self {
        Self {
            name: name.into(),
            hosts: hosts_of(app, vapid_keys).into(),
            directory: Directory {
                store,
                app: name.into(),
                names_in_use: Arc::default(),
                vapid_key: vapid_keys[0].fingerprint().into(),
                old_vapid_keys: vapid_keys[1..]
                    .iter()
                    .map(|key| key.fingerprint().to_owned())
                    .collect(),
            },
            vapid_public_key: vapid_keys[0].public.clone(),
            vapid_subject: app.webpush.subject.clone(),
            public: PublicRules::new(name, &app.public),
            limiter: NonZero::new(intake.rate)
                .map(|rate| RateLimiter::direct(Quota::per_second(rate))),
        }
    }

    pub fn walk(&self, audience: Audience, status: Option<Status>) -> Walk {
        let store = self.directory.store.clone();
        Walk::new(
            store,
            self.name.clone(),
            self.hosts.clone(),
            Arc::new(audience),
            status,
        )
    }

    /// Counts a request against `intake.rate`.
    pub fn admit(&self) -> Result<(), Refusal> {
        let Some(limiter) = &self.limiter else {
            return Ok(());
        };
        limiter.check().map_err(|too_early| {
            let detail =
                "this app is making more requests a second than `intake.rate` allows; slow down";
            Refusal::rate_limited(detail, too_early.wait_time_from(limiter.clock().now()))
        })
    }
}
