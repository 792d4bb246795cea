//! The categories that a reader has muted, and changes to them.

use std::collections::BTreeSet;

use crate::domain::{Invalid, Name};

const MAX_MUTES: usize = 200;

/// The categories that a user or a subscription is not sent.
pub type Mutes = BTreeSet<Name>;

/// A request's `muted`, `add_muted` and `remove_muted`, which apply in that order.
#[derive(Clone, Default)]
pub struct MuteChanges {
    pub all: Option<Vec<Name>>,
    pub add: Vec<Name>,
    pub remove: Vec<Name>,
}

impl MuteChanges {
    pub fn new(all: Option<Vec<Name>>, add: Option<Vec<Name>>, remove: Option<Vec<Name>>) -> Self {
        Self {
            all,
            add: add.unwrap_or_default(),
            remove: remove.unwrap_or_default(),
        }
    }

    /// The categories that it mutes, each with the member that names it.
    pub fn added(&self) -> impl Iterator<Item = (&'static str, &Name)> {
        let all = self.all.iter().flatten().map(|name| ("muted", name));
        all.chain(self.add.iter().map(|name| ("add_muted", name)))
    }

    pub fn apply(&self, mutes: &mut Mutes) -> Result<(), Invalid> {
        if self.all.is_some() {
            mutes.clear();
        }
        mutes.extend(self.added().map(|(_, name)| name.clone()));
        for name in &self.remove {
            mutes.remove(name);
        }
        if mutes.len() > MAX_MUTES {
            let detail = format!(
                "that mutes {} categories, and the most is {MAX_MUTES}",
                mutes.len()
            );
            return Err(Invalid::new("too_many_muted", "muted", detail));
        }
        Ok(())
    }
}
