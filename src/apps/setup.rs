//! Builds one app's providers and lanes from its settings and stored keys.

use std::sync::Arc;

use anyhow::{Context, ensure};
use strum::VariantArray;

use super::app::App;
use super::keyring::new_key;
use crate::channel::{AppSetup, Network, VapidKey, descriptor};
use crate::config::{self, Settings, describe, key_for, variable_for};
use crate::domain::{Channel, KeyHash, hash_key};
use crate::engine::{Inbox, Lane};
use crate::metrics::Metrics;
use crate::store::{self, Store};
use crate::webhook::{CALL_TIMEOUT, Receiver};

pub struct AppParts {
    pub app: App,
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
        let own_settings = &settings.apps[name];
        let vapid_private_key = match &own_settings.webpush.private_key {
            Some(given) => given.clone(),
            None => {
                store
                    .keep_secret(&vapid_secret(name), &VapidKey::generate()?)
                    .await?
            }
        };
        let vapid_keys = read_vapid_keys(name, own_settings, &vapid_private_key)?;
        let app = App::new(
            name,
            own_settings,
            &settings.intake,
            &vapid_keys,
            store.clone(),
        );
        if !own_settings.webpush.allow_key_change {
            refuse_lost_vapid_keys(&app, &**store).await?;
        }

        let setup = AppSetup {
            name,
            settings: own_settings,
            hosts: &app.hosts,
            vapid_keys: &vapid_keys,
            network,
            timeout: settings.send.timeout,
        };
        let mut lanes = Vec::new();
        for channel in Channel::VARIANTS {
            let routes = (descriptor(*channel).routes)(&setup).await?;
            lanes.extend(
                routes
                    .into_iter()
                    .map(|route| Lane::new(name, route, settings, network, metrics)),
            );
        }
        let mut receivers = Vec::new();
        for (webhook, webhook_settings) in &own_settings.webhooks {
            let client = network.client(CALL_TIMEOUT)?;
            receivers.push(Receiver::new(
                name,
                webhook,
                webhook_settings,
                client,
                metrics,
            )?);
        }
        Ok(Self {
            app,
            lanes,
            receivers,
        })
    }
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
    show_key: impl Fn(&str, &str),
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
