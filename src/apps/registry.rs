//! Finds an app by its name, or by one of its keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::app::App;
use super::keyring::Keyring;

pub struct Apps {
    by_name: RwLock<BTreeMap<Arc<str>, Arc<App>>>,
    pub keyring: Arc<Keyring>,
    pub settings_state: Mutex<SettingsState>,
}

/// How the settings in force differ from those that a restart would read.
#[derive(Clone, Default, PartialEq)]
pub struct SettingsState {
    /// This says why the latest change is not applied.
    pub fault: Option<String>,
    /// These settings of the service itself have changed since it started.
    pub needs_restart: Vec<String>,
}

impl Apps {
    pub fn new(keyring: Arc<Keyring>) -> Arc<Self> {
        Arc::new(Self {
            by_name: RwLock::default(),
            keyring,
            settings_state: Mutex::default(),
        })
    }

    pub fn named(&self, name: &str) -> Option<Arc<App>> {
        self.by_name.read().get(name).cloned()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.by_name.read().keys().cloned().collect()
    }

    /// Adds an app, or replaces it. Requests under way finish with the one that they have.
    pub fn set(&self, app: App) {
        self.by_name.write().insert(app.name.clone(), Arc::new(app));
    }

    pub fn remove(&self, name: &str) {
        self.by_name.write().remove(name);
    }
}
