//! The limit on an app's attribute names. A client that puts ids into names would otherwise grow
//! the store's index of names without end, and every send would wait behind those writes.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::domain::{Attributes, Invalid, excerpt};

pub const MAX_NAMES: usize = 5000;
/// An app at its limit reads its names again this often, since some may have gone.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub type NamesInUse = tokio::sync::Mutex<KnownNames>;

/// The names that were last read from the store, and those that this node has admitted since.
#[derive(Default)]
pub struct KnownNames {
    names: HashSet<String>,
    read_at: Option<Instant>,
}

impl KnownNames {
    /// Returns the names that the changes set, and that are not known yet. Removing an attribute
    /// needs no room.
    pub(super) fn new_among(&self, changes: &Attributes) -> Vec<String> {
        let changes: HashMap<String, &RawValue> =
            serde_json::from_str(&changes.0).unwrap_or_default();
        let is_new = |(name, value): &(String, &RawValue)| {
            value.get() != "null" && !self.names.contains(name)
        };
        changes
            .into_iter()
            .filter(is_new)
            .map(|(name, _)| name)
            .collect()
    }

    pub(super) fn needs_reading_for(&self, more: usize) -> bool {
        let is_full = self.names.len() + more > MAX_NAMES;
        self.read_at
            .is_none_or(|read_at| is_full && read_at.elapsed() >= READ_AGAIN_AFTER)
    }

    pub(super) fn replace(&mut self, stored: impl Iterator<Item = String>) {
        self.names = stored.collect();
        self.read_at = Some(Instant::now());
    }

    /// Returns true if the store may have names that were not read.
    pub(super) fn is_incomplete(&self) -> bool {
        self.names.len() > MAX_NAMES
    }

    pub(super) fn add(&mut self, new_names: Vec<String>) -> Result<(), Invalid> {
        let is_over_limit = self.names.len() + new_names.len() > MAX_NAMES;
        if is_over_limit && let Some(name) = new_names.first() {
            let detail = format!(
                "an app can have {MAX_NAMES} attribute names, and there is no room for `{}`; put \
                 ids into a list instead of into names, or remove the attributes that you no \
                 longer use",
                excerpt(name)
            );
            return Err(Invalid::new("too_many_attributes", "attributes", detail));
        }
        self.names.extend(new_names);
        Ok(())
    }
}
