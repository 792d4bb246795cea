//! Applies changed settings to a running node.
//!
//! The files are polled, since Kubernetes swaps a mounted one by a symbolic link, which a watch on
//! the file would miss. Everything that can fail is done before anything is changed.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use strum::VariantArray;
use tokio::time::sleep;

use crate::apps::{AppParts, Apps, SettingsState, Workshop, api_keys};
use crate::config::{Changes, Settings, Snapshot};
use crate::domain::{Channel, KeyHash};
use crate::engine::Engine;
use crate::webhook::Webhooks;

const POLL: Duration = Duration::from_millis(1500);

/// Where the settings are read from.
#[derive(Clone)]
pub struct SettingsSource {
    pub file: Option<PathBuf>,
    pub environment: HashMap<String, String>,
}

impl SettingsSource {
    pub fn load(&self) -> anyhow::Result<Settings> {
        Settings::load(self.file.as_deref(), &self.environment)
    }
}

pub struct Reloader {
    pub source: SettingsSource,
    pub workshop: Workshop,
    pub apps: Arc<Apps>,
    pub engine: Arc<Engine>,
    pub webhooks: Arc<Webhooks>,
    pub show_key: fn(&str, &str),
}

/// What a poll has found: the settings, or why they cannot be read.
type Reading = Result<Snapshot, String>;

impl Reloader {
    pub async fn keep_reloading(self) {
        let mut in_force = self.workshop.settings.snapshot.clone();
        if self.source.file.is_none() && !in_force.names_files() {
            return;
        }
        let mut last_reading: Reading = Ok(in_force.clone());
        loop {
            sleep(POLL).await;
            let loaded = self.load().await;
            let reading = match &loaded {
                Ok(settings) => Ok(settings.snapshot.clone()),
                Err(fault) => Err(fault.clone()),
            };
            // A file that is being written may be cut short and still be valid. So a change counts
            // only once it has been read twice.
            if reading != last_reading {
                last_reading = reading;
                continue;
            }
            // A change that could not be applied is tried again, since the store may have been away.
            let applied = match loaded {
                Ok(settings) if settings.snapshot == in_force => Ok(()),
                Ok(settings) => {
                    let applied = self.apply(&settings, &in_force).await;
                    applied.map(|()| in_force = settings.snapshot)
                }
                Err(fault) => Err(fault),
            };
            let since_start = in_force.changes_since(&self.workshop.settings.snapshot);
            self.report(SettingsState {
                fault: applied.err(),
                needs_restart: since_start.of_service(),
            });
        }
    }

    async fn load(&self) -> Result<Settings, String> {
        let source = self.source.clone();
        // A mounted file can be slow to read.
        let loaded = tokio::task::spawn_blocking(move || source.load()).await;
        let loaded = loaded.map_err(|error| error.to_string())?;
        loaded.map_err(|error| format!("{error:#}"))
    }

    async fn apply(&self, settings: &Settings, in_force: &Snapshot) -> Result<(), String> {
        let changes = settings.snapshot.changes_since(in_force);
        let prepared = self.prepare(settings, &changes).await;
        let changed_apps = prepared.map_err(|error| format!("{error:#}"))?;

        self.engine.store.listeners().follow(settings);
        for (parts, keys) in changed_apps {
            let name = parts.app.name.clone();
            // Its lanes come first, so that nothing is accepted which has no way to go.
            self.engine.routing.set_app(parts.routes).await;
            for receiver in parts.receivers {
                if changes.has(&name, &format!("webhooks.{}", receiver.name)) {
                    self.webhooks.set(receiver);
                }
            }
            self.apps.set(parts.app);
            self.apps.keyring.set_settings_keys(&name, keys);
            tracing::info!(app = &*name, "an app's new settings are in force");
        }
        for name in self.apps.names() {
            if !settings.apps.contains_key(&*name) {
                self.apps.keyring.set_settings_keys(&name, Vec::new());
                self.apps.remove(&name);
                self.engine.routing.remove_app(&name);
                tracing::info!(app = &*name, "an app has left the settings");
            }
        }
        self.webhooks.retain(|app, name| {
            let app = settings.apps.get(app);
            app.is_some_and(|app| app.webhooks.contains_key(name))
        });
        Ok(())
    }

    /// Builds the apps that are new or have changed, and returns each with its keys.
    async fn prepare(
        &self,
        settings: &Settings,
        changes: &Changes,
    ) -> anyhow::Result<Vec<(AppParts, Vec<KeyHash>)>> {
        let mut built = Vec::new();
        for (name, app) in &settings.apps {
            let is_new = self.apps.named(name).is_none();
            if is_new || changes.has_app(name) {
                let mut channels = BTreeSet::from_iter(Channel::VARIANTS.iter().copied());
                channels.retain(|channel| is_new || changes.has_channel(name, *channel));
                built.push(self.workshop.build(name, app, channels).await?);
            }
        }
        // Keys are made last. A new key is shown only once, and a failure would waste that showing.
        let mut prepared = Vec::new();
        for parts in built {
            let name = &*parts.app.name;
            let store = &*self.workshop.store;
            let keys = api_keys(name, &settings.apps[name], store, self.show_key).await?;
            prepared.push((parts, keys));
        }
        Ok(prepared)
    }

    /// Shows the state to the doctor and the metrics, and logs what is new in it.
    fn report(&self, state: SettingsState) {
        let earlier = std::mem::replace(&mut *self.apps.settings_state.lock(), state.clone());
        let metrics = &self.workshop.metrics;
        metrics.settings_valid.set(state.fault.is_none().into());
        match &state.fault {
            _ if state.fault == earlier.fault => {}
            Some(error) => tracing::error!(
                error,
                "the changed settings are invalid, so the earlier ones stay in force"
            ),
            None => tracing::info!("the settings are valid again"),
        }
        if !state.needs_restart.is_empty() && state.needs_restart != earlier.needs_restart {
            let settings = state.needs_restart.join(", ");
            tracing::warn!(settings, "these changed settings need a restart");
        }
    }
}
