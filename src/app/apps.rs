//! From one app's settings and stored keys to its providers and lanes.

use std::sync::Arc;

use anyhow::{Context, ensure};
use strum::VariantArray;

use crate::api::{KeyHash, Tenant, hash_key};
use crate::config::{App, Settings, describe, key_for, variable_for};
use crate::domain::{Channel, ReceiptKey};
use crate::engine::{Inbox, Lane};
use crate::metrics::Metrics;
use crate::provider::{AppSetup, Network, VapidKey, descriptor};
use crate::store::{self, Store};
use crate::webhook::Receiver;

pub struct AppParts {
    pub tenant: Tenant,
    pub lanes: Vec<(Lane, Inbox)>,
    pub receivers: Vec<Receiver>,
}

impl AppParts {
    pub async fn new(
        name: &str,
        settings: &Settings,
        network: &Network,
        metrics: &Metrics,
        store: &Arc<dyn Store>,
    ) -> anyhow::Result<Self> {
        let app = &settings.apps[name];
        let vapid_private_key = &match &app.webpush.private_key {
            Some(given) => given.clone(),
            None => store.keep_secret(&vapid_secret(name), &VapidKey::generate()?).await?,
        };
        let vapid = check_vapid_key(name, app, vapid_private_key, &**store).await?;
        let tenant = Tenant::new(name, app, &settings.intake, &vapid, store.clone());
        let setup = AppSetup {
            name,
            settings: app,
            hosts: &tenant.hosts,
            vapid_private_key,
            network,
            timeout: settings.send.timeout,
        };
        let mut lanes = Vec::new();
        for channel in Channel::VARIANTS {
            let routes = (descriptor(*channel).routes)(&setup)?;
            lanes.extend(routes.into_iter().map(|route| Lane::new(name, route, settings, network, metrics)));
        }
        let receiver = |(webhook, own): (&String, _)| {
            Receiver::new(name, webhook, own, network.client(settings.send.timeout)?, metrics)
        };
        Ok(Self { tenant, lanes, receivers: app.webhooks.iter().map(receiver).collect::<anyhow::Result<_>>()? })
    }
}

fn vapid_secret(app: &str) -> String {
    format!("vapid_key/{app}")
}

/// The private key that Fanfare made for the app, if it has made one. The service may be running.
pub async fn made_vapid_key(settings: &Settings, app: &str) -> anyhow::Result<Option<String>> {
    store::read_secret(&settings.store, &vapid_secret(app)).await.with_context(|| describe("store"))
}

async fn check_vapid_key(name: &str, app: &App, private_key: &str, store: &dyn Store) -> anyhow::Result<VapidKey> {
    let setting = describe(&key_for(name, "webpush.private_key"));
    let key = VapidKey::parse(private_key).with_context(|| setting.clone())?;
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
    let candidate = format!("ff_{}", random_hex()?);
    let stored = store.keep_secret(&format!("api_key/{name}"), &hash_key(&candidate)).await?;
    if stored == hash_key(&candidate) {
        show_key(&variable_for(&key_for(name, "api_key")), &candidate);
    }
    Ok(vec![stored])
}

/// It is kept in the store, so that every node reads what any node has issued.
pub async fn receipt_key(store: &dyn Store) -> anyhow::Result<ReceiptKey> {
    Ok(ReceiptKey::new(&store.keep_secret("receipt_key", &random_hex()?).await?))
}

fn random_hex() -> anyhow::Result<String> {
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret)?;
    Ok(hex::encode(secret))
}
