//! Puts the parts together, starts them, and stops them in order.

mod reload;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use strum::VariantArray;
use tokio::net::TcpListener;

use tokio_util::sync::CancellationToken;

pub use reload::SettingsSource;

use crate::apps::{Apps, Keyring, Workshop, api_keys};
use crate::channel::Network;
use crate::config::{Settings, describe};
use crate::domain::{Channel, ReceiptKey, random_secret};
use crate::engine::{Engine, pause_all};
use crate::http::{self, Api, Server};
use crate::metrics::Metrics;
use crate::service::Services;
use crate::store::{self, BACKUP_MARK, Listeners, Store};
use crate::supervisor::Supervisor;
use crate::webhook::Webhooks;
use reload::Reloader;

/// A stop may take this much longer than `send.timeout`, to record the last answers.
const STOPPING_GRACE: Duration = Duration::from_secs(5);

pub struct RunningNode {
    pub address: SocketAddr,
    pub supervisor: Supervisor,
    engine: Arc<Engine>,
    webhooks: Arc<Webhooks>,
    keyring: Arc<Keyring>,
    server: Server,
    stop_reloading: CancellationToken,
    longest_stop: Duration,
}

impl RunningNode {
    /// Starts a node on `settings`, which were read from `source`. `is_restored` says that the store
    /// comes from a backup which is not marked as one. `show_key` is given each API key that is
    /// made, with the variable that would set it. No other copy of the key is kept.
    pub async fn start(
        source: SettingsSource,
        settings: Settings,
        network: Network,
        is_restored: bool,
        show_key: fn(&str, &str),
    ) -> anyhow::Result<Self> {
        let settings = Arc::new(settings);
        // A node needs many open files: ten connections for each destination, or a thousand where
        // a service has only HTTP/1.1.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        let listener = bind(settings.listen, "listen")?;
        let metrics_listener = match settings.metrics.listen {
            Some(address) => Some(bind(address, "metrics.listen")?),
            None => None,
        };
        let metrics = Arc::new(Metrics::new(settings.apps.keys().map(String::as_str)));
        let store = store::open(&settings.store, Listeners::of(&settings), &metrics)
            .await
            .with_context(|| describe("store"))?;

        pause_if_restored(&*store, is_restored)
            .await
            .with_context(|| describe("store"))?;

        let workshop = Workshop {
            settings: settings.clone(),
            network,
            metrics: metrics.clone(),
            store: store.clone(),
        };
        let mut built_apps = Vec::new();
        let mut routes = Vec::new();
        let mut receivers = Vec::new();
        for (name, app) in &settings.apps {
            let channels = BTreeSet::from_iter(Channel::VARIANTS.iter().copied());
            let parts = workshop.build(name, app, channels).await?;
            built_apps.push(parts.app);
            routes.push(parts.routes);
            receivers.extend(parts.receivers);
        }
        let supervisor = Supervisor::default();
        let receipt_key = Arc::new(receipt_key(&*store).await?);
        let engine = Engine::start(
            &settings,
            &workshop.network,
            store.clone(),
            metrics.clone(),
            routes,
            receipt_key,
            &supervisor,
        )
        .await?;
        let backoff = settings.retry.backoff();
        let webhooks = Webhooks::start(store.clone(), receivers, backoff, &supervisor);

        let keyring = Keyring::load(store.clone()).await?;
        let apps = Apps::new(keyring.clone());
        // Keys are made last. A new key is shown only once, and a start that then failed would
        // waste that showing.
        for app in built_apps {
            let name = &app.name;
            let keys = api_keys(name, &settings.apps[&**name], &*store, show_key).await?;
            keyring.set_settings_keys(name, keys);
            apps.set(app);
        }
        let kept_current = keyring.clone();
        supervisor.keep_running("keys", &CancellationToken::new(), move || {
            kept_current.clone().keep_current()
        });

        let reloader = Reloader {
            source,
            workshop,
            apps: apps.clone(),
            engine: engine.clone(),
            webhooks: webhooks.clone(),
            show_key,
        };
        let stop_reloading = CancellationToken::new();
        let reloading = supervisor.vital("reload", reloader.keep_reloading());
        tokio::spawn(stop_reloading.clone().run_until_cancelled_owned(reloading));
        let services = Services::new(
            engine.clone(),
            webhooks.clone(),
            apps,
            metrics.clone(),
            supervisor.clone(),
        );
        let api = Api::new(services, metrics, &settings.intake);
        let server = Server::default();
        let address = listener.local_addr()?;
        server.serve(
            listener,
            http::router(&api, metrics_listener.is_none()),
            &supervisor,
        );
        if let Some(listener) = metrics_listener {
            tracing::info!(address = %listener.local_addr()?, "serving metrics");
            server.serve(listener, http::metrics_router(&api), &supervisor);
        }
        tracing::info!(
            %address,
            version = env!("CARGO_PKG_VERSION"),
            "listening; the console is at http://{address}/"
        );
        let longest_stop = settings.send.timeout + STOPPING_GRACE;
        Ok(Self {
            address,
            supervisor,
            engine,
            webhooks,
            keyring,
            server,
            stop_reloading,
            longest_stop,
        })
    }

    /// Lets the calls and requests under way finish and records them, so that the next start
    /// repeats nothing.
    pub async fn stop(self) {
        tracing::info!("stopping: no new call starts, and those under way are awaited");
        self.stop_reloading.cancel();
        let (drained, ..) = tokio::join!(
            tokio::time::timeout(self.longest_stop, self.engine.drain()),
            tokio::time::timeout(STOPPING_GRACE, self.server.stop()),
            tokio::time::timeout(STOPPING_GRACE, self.webhooks.stop()),
        );
        self.keyring.note_uses(Duration::ZERO).await.ok();
        if drained.is_err() {
            tracing::warn!(
                "some answers could not be recorded; their recipients will be sent to again"
            );
        }
        if let Err(error) = self.engine.store.close().await {
            tracing::warn!(%error, "the store was not closed cleanly; nothing is lost");
        }
    }
}

/// Pauses the unfinished broadcasts of a restored store, since a backup does not know what was sent
/// or cancelled after it was made.
async fn pause_if_restored(store: &dyn Store, is_restored: bool) -> store::Result<()> {
    if !is_restored && !store.has_secret(BACKUP_MARK).await? {
        return Ok(());
    }
    let paused = pause_all(store).await?;
    store.forget_secret(BACKUP_MARK).await?;
    tracing::warn!(
        paused,
        "the store is restored from a backup, so every unfinished broadcast is paused; look at \
         them with `fanfare status --state paused`, and decide with `fanfare resume --all` or \
         `fanfare cancel --all --paused`"
    );
    Ok(())
}

/// Returns the key that signs receipts. It is kept in the store, so that every node can check what
/// any node has issued.
async fn receipt_key(store: &dyn Store) -> store::Result<ReceiptKey> {
    let secret = store.keep_secret("receipt_key", &random_secret()).await?;
    Ok(ReceiptKey::new(&secret))
}

fn bind(address: SocketAddr, key: &str) -> anyhow::Result<TcpListener> {
    http::listen(address).with_context(|| format!("{}: cannot listen on {address}", describe(key)))
}
