//! Builds one app's providers and lanes from its settings and stored keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use strum::VariantArray;

use super::app::{App, hosts_of};
use super::keyring::new_key;
use crate::channel::{AppSetup, Network, Route, VapidKey, descriptor};
use crate::config::{self, Settings, describe, key_for, variable_for};
use crate::domain::{Channel, KeyHash, hash_key};
use crate::engine::AppRoutes;
use crate::metrics::Metrics;
use crate::store::{self, Store};
use crate::webhook::{CALL_TIMEOUT, Receiver};

/// An app that has been built, and is not in use yet.
pub struct AppParts {
    pub app: App,
    pub routes: AppRoutes,
    pub receivers: Vec<Receiver>,
}

/// What every app is built with.
pub struct Workshop {
    /// The settings that the node started with. Only the service's own are used.
    pub settings: Arc<Settings>,
    pub network: Network,
    pub metrics: Arc<Metrics>,
    pub store: Arc<dyn Store>,
}

impl Workshop {
    /// Builds an app, with its routes on `channels`.
    pub async fn build(
        &self,
        name: &str,
        settings: &config::App,
        channels: BTreeSet<Channel>,
    ) -> anyhow::Result<AppParts> {
        let store = &self.store;
        let vapid_private_key = match &settings.webpush.private_key {
            Some(given) => given.clone(),
            None => {
                let candidate = VapidKey::generate()?;
                store.keep_secret(&vapid_secret(name), &candidate).await?
            }
        };
        let vapid_keys = read_vapid_keys(name, settings, &vapid_private_key)?;
        let intake = &self.settings.intake;
        let app = App::new(name, settings, intake, &vapid_keys, store.clone());
        if channels.contains(&Channel::WebPush) && !settings.webpush.allow_key_change {
            refuse_lost_vapid_keys(&app, &**store).await?;
        }

        let setup = AppSetup {
            name,
            settings,
            hosts: &app.hosts,
            vapid_keys: &vapid_keys,
            network: &self.network,
            timeout: self.settings.send.timeout,
        };
        let routes = AppRoutes {
            app: app.name.clone(),
            hosts: app.hosts.clone(),
            routes: routes_on(&channels, &setup).await?,
            channels,
        };
        let mut receivers = Vec::new();
        for (webhook, own_settings) in &settings.webhooks {
            let client = self.network.client(CALL_TIMEOUT)?;
            let receiver = Receiver::new(name, webhook, own_settings, client, &self.metrics)?;
            receivers.push(receiver);
        }
        Ok(AppParts {
            app,
            routes,
            receivers,
        })
    }
}

async fn routes_on(channels: &BTreeSet<Channel>, app: &AppSetup<'_>) -> anyhow::Result<Vec<Route>> {
    let mut routes = Vec::new();
    for channel in channels {
        routes.extend((descriptor(*channel).routes)(app).await?);
    }
    Ok(routes)
}

/// Reads every app's keys and credentials as a start would, but with no store and no network.
pub async fn check_credentials(settings: &Settings, network: &Network) -> anyhow::Result<()> {
    for (name, app) in &settings.apps {
        let vapid_private_key = match &app.webpush.private_key {
            Some(given) => given.clone(),
            None => VapidKey::generate()?,
        };
        let vapid_keys = read_vapid_keys(name, app, &vapid_private_key)?;
        let mut channels = BTreeSet::from_iter(Channel::VARIANTS.iter().copied());
        // Default credentials belong to the machine on which the node will run.
        if app.fcm.uses_adc() {
            channels.remove(&Channel::Fcm);
        }
        let setup = AppSetup {
            name,
            settings: app,
            hosts: &hosts_of(app, &vapid_keys),
            vapid_keys: &vapid_keys,
            network,
            timeout: settings.send.timeout,
        };
        routes_on(&channels, &setup).await?;
    }
    Ok(())
}

fn vapid_secret(app: &str) -> String {
    format!("vapid_key/{app}")
}

/// The private key that Fanfare made for the app, if it has made one. The service may be running.
pub async fn made_vapid_key(settings: &Settings, app: &str) -> anyhow::Result<Option<String>> {
    store::read_secret(&settings.store, &vapid_secret(app))
        .await
        .with_context(|| describe("store"))
}

/// Reads the app's VAPID keys: the current one first, and then the old ones.
fn read_vapid_keys(
    name: &str,
    app: &config::App,
    private_key: &str,
) -> anyhow::Result<Vec<VapidKey>> {
    let setting = describe(&key_for(name, "webpush.private_key"));
    let old_setting = key_for(name, "webpush.old_keys");
    let mut keys = vec![VapidKey::parse(private_key).with_context(|| setting)?];
    for (number, text) in (1..).zip(&app.webpush.old_keys) {
        let key = VapidKey::parse(text)
            .with_context(|| format!("{}, key {number}", describe(&old_setting)))?;
        keys.extend(
            keys.iter()
                .all(|known| known.public != key.public)
                .then_some(key),
        );
    }
    Ok(keys)
}

async fn refuse_lost_vapid_keys(
    App { name, hosts, .. }: &App,
    store: &dyn Store,
) -> anyhow::Result<()> {
    ensure!(
        hosts
            .identities
            .lists_all(&store.vapid_keys_in_use(name).await?),
        "{}: active browser subscriptions were made under another VAPID key, and push services \
         would refuse every message to them; list that key in `{}`, or set `{}` to give them up",
        describe(&key_for(name, "webpush.private_key")),
        key_for(name, "webpush.old_keys"),
        key_for(name, "webpush.allow_key_change")
    );
    Ok(())
}

/// Returns the hashes of the app's keys in the settings. If there are none, a key is made at the
/// first start, and shown once.
pub async fn api_keys(
    name: &str,
    app: &config::App,
    store: &dyn Store,
    show_key: fn(&str, &str),
) -> anyhow::Result<Vec<KeyHash>> {
    if !app.api_key.is_empty() {
        return Ok(app.api_key.iter().map(|key| hash_key(key)).collect());
    }
    let candidate = new_key();
    let stored = store
        .keep_secret(&format!("api_key/{name}"), &hash_key(&candidate))
        .await?;
    if stored == hash_key(&candidate) {
        show_key(&variable_for(&key_for(name, "api_key")), &candidate);
    }
    Ok(vec![stored])
}
