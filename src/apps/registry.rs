//! Finds an app by its name, or by one of its keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::app::App;
use super::keyring::Keyring;

pub struct Apps {
    by_name: BTreeMap<Arc<str>, Arc<App>>,
    pub keyring: Arc<Keyring>,
}

impl Apps {
    pub fn new(apps: Vec<App>, keyring: Arc<Keyring>) -> Self {
        let by_name = apps
            .into_iter()
            .map(|app| (app.name.clone(), Arc::new(app)))
            .collect();
        Self { by_name, keyring }
    }

    pub fn named(&self, name: &str) -> Option<&Arc<App>> {
        self.by_name.get(name)
    }
}
