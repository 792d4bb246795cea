//! What the settings and the files that they name held at one moment, so that a change can be told.

use std::collections::{BTreeMap, BTreeSet};

use config::{Value, ValueKind};

use super::{Settings, key_for};
use crate::domain::Channel;

/// The keys of the default app begin with one of these.
const OF_AN_APP: [&str; 7] = [
    "api_key",
    "api_key_file",
    "apns",
    "fcm",
    "public",
    "webhooks",
    "webpush",
];

/// It has the value of each key that is given. It holds secrets, and is never shown.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot {
    values: BTreeMap<String, String>,
    /// A file that cannot be read has no content.
    files: BTreeMap<String, Option<Vec<u8>>>,
}

impl Snapshot {
    pub(super) fn of_values(root: &Value) -> Self {
        let mut snapshot = Self::default();
        snapshot.add("", root);
        snapshot
    }

    fn add(&mut self, key: &str, value: &Value) {
        let ValueKind::Table(table) = &value.kind else {
            self.values.insert(key.to_owned(), value.to_string());
            return;
        };
        for (name, value) in table {
            let path = [key, name].join(".");
            self.add(path.trim_start_matches('.'), value);
        }
    }

    pub(super) fn read_files(&mut self, settings: &Settings) {
        let mut files = Vec::new();
        files.extend(
            settings
                .ca_file
                .clone()
                .map(|path| ("ca_file".into(), path)),
        );
        for (name, app) in &settings.apps {
            files.extend(app.files().map(|(key, path)| (key_for(name, key), path)));
        }
        for (key, path) in files {
            self.files.insert(key, std::fs::read(path).ok());
        }
    }

    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn changes_since(&self, earlier: &Self) -> Changes {
        let mut keys = differing(&self.values, &earlier.values);
        keys.extend(differing(&self.files, &earlier.files));
        Changes(keys)
    }
}

fn differing<T: PartialEq>(a: &BTreeMap<String, T>, b: &BTreeMap<String, T>) -> BTreeSet<String> {
    let keys = a.keys().chain(b.keys());
    keys.filter(|key| a.get(*key) != b.get(*key))
        .cloned()
        .collect()
}

/// The keys whose value, or whose file, has changed.
pub struct Changes(BTreeSet<String>);

impl Changes {
    /// Whether the app's setting or table of that name has changed.
    pub fn has(&self, app: &str, key: &str) -> bool {
        self.has_under(&key_for(app, key))
    }

    fn has_under(&self, table: &str) -> bool {
        self.0.iter().any(|key| {
            let rest = key.strip_prefix(table);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    pub fn has_channel(&self, app: &str, channel: Channel) -> bool {
        self.has(app, channel.name())
    }

    pub fn has_app(&self, app: &str) -> bool {
        OF_AN_APP.iter().any(|key| self.has(app, key))
    }

    /// Returns the keys that belong to no app.
    pub fn of_service(&self) -> Vec<String> {
        let is_of_an_app = |key: &str| {
            let first = key.split('.').next().unwrap_or_default();
            first == "apps" || OF_AN_APP.contains(&first)
        };
        let keys = self.0.iter().filter(|key| !is_of_an_app(key));
        keys.cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::config::DEFAULT_APP;

    fn snapshot_of(variables: &[(&str, &str)]) -> Snapshot {
        let named = |(name, value): &(&str, &str)| (format!("FANFARE_{name}"), value.to_string());
        let environment: HashMap<_, _> = variables.iter().map(named).collect();
        Settings::load(None, &environment).unwrap().snapshot
    }

    #[test]
    fn a_change_belongs_to_one_app_or_to_the_service() {
        let before = snapshot_of(&[("APPS__SHOP__FCM__RATE", "5"), ("LEASE", "5s")]);
        let after = snapshot_of(&[("APPS__SHOP__FCM__RATE", "6"), ("SEND__TIMEOUT", "5s")]);
        let changes = after.changes_since(&before);
        assert!(changes.has_channel("shop", Channel::Fcm));
        assert!(!changes.has_channel("shop", Channel::Apns));
        assert!(!changes.has_app(DEFAULT_APP) && !changes.has_app("sho"));
        assert_eq!(changes.of_service(), ["lease", "send.timeout"]);
    }
}
