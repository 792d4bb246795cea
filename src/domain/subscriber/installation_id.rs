//! What is stored of an installation's secret.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::domain::hash_key;

const SECRET_CHARS: RangeInclusive<usize> = 32..=512;

/// The first half of the hash of an app's name and an installation's secret. It is stored as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InstallationId(pub String);

impl InstallationId {
    /// Returns `None` if the secret is too short to be safe, or absurdly long.
    pub fn new(app: &str, secret: &str) -> Option<Self> {
        let hash = hash_key(&[app, secret].join("\0"));
        SECRET_CHARS
            .contains(&secret.len())
            .then(|| Self(hash[..32].to_owned()))
    }
}
