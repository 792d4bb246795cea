//! From one app's settings and stored keys to its providers and lanes.

use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::api::{KeyHash, Tenant, hash_key};
use crate::config::{App, Settings, describe, key_for, variable_for};
use crate::domain::{Destination, LaneId};
use crate::engine::Lane;
use crate::metrics::Metrics;
use crate::provider::{Apns, Fcm, Network, Provider, VapidKey, WebPush};
use crate::store::{self, Store};

const PLACEHOLDER_SUBJECT: &str = "mailto:fanfare@example.com";

pub struct AppParts {
    pub tenant: Tenant,
    pub lanes: Vec<Lane>,
}

impl AppParts {
    pub async fn new(
        name: &str,
        settings: &Settings,
        network: &Network,
        metrics: &Metrics,
        store: &Arc<dyn Store>,
    ) -> anyhow::Result<Self> {
        let (app, setting) = (&settings.apps[name], |key| describe(&key_for(name, key)));
        let lane = |destination, provider: Arc<dyn Provider>, pace| {
            Lane::new(LaneId { app: name.into(), destination }, provider, pace, settings, network, metrics)
        };
        let mut lanes = Vec::new();
        if let Some(fcm) =
            Fcm::new(&app.fcm, network, settings.send.timeout).with_context(|| setting("fcm.credentials"))?
        {
            lanes.push(lane(Destination::fcm(), Arc::new(fcm), Some(&app.fcm)));
        }
        let apns_key = if app.apns.key.is_some() { "apns.key" } else { "apns.key_file" };
        for (environment, apns) in Apns::environments(&app.apns).with_context(|| setting(apns_key))? {
            lanes.push(lane(Destination::apns(environment), Arc::new(apns), None));
        }

        let vapid = vapid_key(name, app, &**store).await?;
        let tenant = Tenant::new(name, app, &settings.intake, &vapid, store.clone());
        let subject = app.webpush.subject.as_deref().unwrap_or_else(|| {
            tracing::warn!("{} is not set, so push services cannot tell you of trouble", setting("webpush.subject"));
            PLACEHOLDER_SUBJECT
        });
        let webpush = Arc::new(WebPush::new(vapid, subject.to_owned()));
        lanes.extend(tenant.hosts.services().iter().map(|service| lane(service.clone(), webpush.clone(), None)));
        Ok(Self { tenant, lanes })
    }
}

fn vapid_secret(app: &str) -> String {
    format!("vapid_key/{app}")
}

/// The private key that Fanfare made for the app, if it has made one. The service may be running.
pub async fn made_vapid_key(settings: &Settings, app: &str) -> anyhow::Result<Option<String>> {
    store::read_secret(&settings.store, &vapid_secret(app)).await.with_context(|| describe("store"))
}

async fn vapid_key(name: &str, app: &App, store: &dyn Store) -> anyhow::Result<VapidKey> {
    let setting = describe(&key_for(name, "webpush.private_key"));
    let key = match &app.webpush.private_key {
        Some(given) => VapidKey::parse(given).with_context(|| setting.clone())?,
        None => VapidKey::parse(&store.keep_secret(&vapid_secret(name), &VapidKey::generate()?).await?)?,
    };
    ensure!(
        app.webpush.allow_key_change || !store.has_other_vapid_key(name, key.fingerprint()).await?,
        "{setting}: active browser subscriptions were made under another VAPID key, and push services would refuse \
         every message to them; go back to that key, or set `{}` to give them up",
        key_for(name, "webpush.allow_key_change")
    );
    Ok(key)
}

pub async fn api_keys(
    name: &str,
    app: &App,
    store: &dyn Store,
    show_key: impl Fn(&str, &str),
) -> anyhow::Result<Vec<KeyHash>> {
    if !app.api_key.is_empty() {
        return Ok(app.api_key.iter().map(|key| hash_key(key)).collect());
    }
    let candidate = make_api_key()?;
    let stored = store.keep_secret(&format!("api_key/{name}"), &hash_key(&candidate)).await?;
    if stored == hash_key(&candidate) {
        show_key(&variable_for(&key_for(name, "api_key")), &candidate);
    }
    Ok(vec![stored])
}

fn make_api_key() -> anyhow::Result<String> {
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret)?;
    Ok(format!("ff_{}", hex::encode(secret)))
}
