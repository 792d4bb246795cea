//! Changing a saved thing only if it is still as its editor read it.

use serde::Serialize;

use super::errors::Result;
use crate::domain::{Refusal, RefusalKind, hash_key, to_json};
use crate::store::{self, Expected};

/// A condition on what is stored, which must hold for a change to go ahead.
pub enum Precondition {
    None,
    DoesNotExist,
    Exists,
    /// It must have one of these versions.
    HasVersion(Vec<String>),
}

/// A text that changes whenever the thing does.
pub fn version_of(thing: &impl Serialize) -> String {
    version_of_json(&to_json(thing))
}

pub(super) fn version_of_json(json: &str) -> String {
    format!("{:.32}", hash_key(json))
}

pub(super) fn edit_conflict(thing: &str) -> Refusal {
    let detail = format!(
        "the {thing} is no longer as you read it; read it again, and make your change to that"
    );
    Refusal::new(RefusalKind::EditConflict, "edit_conflict", detail)
}

impl Precondition {
    /// Returns what the store must still hold at the write. `stored` is read only if it matters.
    pub(super) async fn expected<T>(
        self,
        thing: &str,
        stored: impl Future<Output = store::Result<Option<T>>>,
        version: fn(&T) -> String,
    ) -> Result<Expected<T>> {
        if matches!(self, Self::None) {
            return Ok(Expected::Anything);
        }
        match (self, stored.await?) {
            (Self::DoesNotExist, None) => Ok(Expected::Nothing),
            (Self::Exists, Some(stored)) => Ok(Expected::Exactly(stored)),
            (Self::HasVersion(versions), Some(stored)) if versions.contains(&version(&stored)) => {
                Ok(Expected::Exactly(stored))
            }
            _ => Err(edit_conflict(thing)),
        }
    }
}
