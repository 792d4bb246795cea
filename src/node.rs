//! Puts the parts together, starts them, and stops them in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;

use tokio_util::sync::CancellationToken;

use crate::apps::{AppParts, Apps, Keyring, api_keys};
use crate::channel::Network;
use crate::config::{Settings, describe};
use crate::domain::{ReceiptKey, random_secret};
use crate::engine::{Engine, pause_all};
use crate::http::{self, Api, Server};
use crate::metrics::Metrics;
use crate::service::Services;
use crate::store::{self, BACKUP_MARK, Listeners, Store};
use crate::supervisor::Supervisor;
use crate::webhook::Webhooks;

/// A stop may take this much longer than `send.timeout`, to record the last answers.
const STOPPING_GRACE: Duration = Duration::from_secs(5);

pub struct RunningNode {
    pub address: SocketAddr,
    pub supervisor: Supervisor,
    engine: Arc<Engine>,
    webhooks: Arc<Webhooks>,
    keyring: Arc<Keyring>,
    server: Server,
    longest_stop: Duration,
}

impl RunningNode {
    /// Starts a node. `is_restored` says that the store comes from a backup which is not marked as
    /// one. `show_key` is given each API key that is made, with the variable that would set it. No
    /// other copy of the key is kept.
    pub async fn start(
        settings: &Settings,
        network: &Network,
        is_restored: bool,
        show_key: impl Fn(&str, &str),
    ) -> anyhow::Result<Self> {
        // A node needs many open files: ten connections for each destination, or a thousand where
        // a service has only HTTP/1.1.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        let listener = bind(settings.listen, "listen")?;
        let metrics_listener = match settings.metrics.listen {
            Some(address) => Some(bind(address, "metrics.listen")?),
            None => None,
        };
        let metrics = Arc::new(Metrics::new(settings.apps.keys().map(String::as_str)));
        let store = store::open(&settings.store, Listeners::of(settings), &metrics)
            .await
            .with_context(|| describe("store"))?;

        pause_if_restored(&*store, is_restored)
            .await
            .with_context(|| describe("store"))?;

        let mut apps = Vec::new();
        let mut lanes = Vec::new();
        let mut receivers = Vec::new();
        for name in settings.apps.keys() {
            let parts = AppParts::new(name, settings, network, &metrics, &store).await?;
            apps.push(parts.app);
            lanes.extend(parts.lanes);
            receivers.extend(parts.receivers);
        }
        let supervisor = Supervisor::default();
        let hosts = apps
            .iter()
            .map(|app| (app.name.clone(), app.hosts.clone()))
            .collect();
        let receipt_key = Arc::new(receipt_key(&*store).await?);
        let engine = Engine::start(
            settings,
            store.clone(),
            metrics.clone(),
            hosts,
            lanes,
            receipt_key,
            &supervisor,
        )
        .await?;
        let webhooks = Webhooks::start(settings, store.clone(), receivers, &supervisor);

        // Keys are made last. A new key is shown only once, and a start that then failed would
        // waste that showing.
        let mut keys = Vec::new();
        for app in &apps {
            let hashes =
                api_keys(&app.name, &settings.apps[&*app.name], &*store, &show_key).await?;
            keys.extend(hashes.into_iter().map(|hash| (hash, app.name.clone())));
        }
        let keyring = Keyring::load(store.clone(), keys).await?;
        let kept_current = keyring.clone();
        supervisor.keep_running("keys", &CancellationToken::new(), move || {
            kept_current.clone().keep_current()
        });

        let apps = Apps::new(apps, keyring.clone());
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
            longest_stop,
        })
    }

    /// Lets the calls and requests under way finish and records them, so that the next start
    /// repeats nothing.
    pub async fn stop(self) {
        tracing::info!("stopping: no new call starts, and those under way are awaited");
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
         `fanfare cancel --all`"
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
