//! The broadcasts that have one reference, or that belong to one Live Activity, take turns. The
//! store allows one broadcast at each turn, so all nodes agree on which is the newest.
//!
//! A broadcast cancels the ones that it replaces before it is stored. So no crash can leave two of
//! them going out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::id::BroadcastId;
use crate::domain::{Invalid, Name, hash_key, parse_duration};

const SHORTEST_DIGEST: Duration = Duration::from_secs(1);
const LONGEST_DIGEST: Duration = Duration::from_hours(24);
/// No key has this id, so an activity never shares its turns with a caller's reference.
const OWNER_OF_ACTIVITIES: &str = "activity";

/// What the broadcasts that take turns have in common. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReferenceKey {
    pub text: Name,
    /// This is the id of a limited key, whose references are its own. It is empty for the others.
    pub owner: String,
}

impl ReferenceKey {
    pub fn of_activity(id: &Name) -> Self {
        Self {
            text: id.clone(),
            owner: OWNER_OF_ACTIVITIES.into(),
        }
    }
}

/// A broadcast's place among those of its reference. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub key: ReferenceKey,
    pub turn: i64,
    /// These broadcasts were cancelled for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<BroadcastId>,
    /// It left an earlier broadcast going out. Otherwise all earlier ones are cancelled or ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spares_earlier: bool,
}

impl Reference {
    pub fn first(key: ReferenceKey) -> Self {
        Self {
            key,
            turn: 0,
            replaced: Vec::new(),
            spares_earlier: false,
        }
    }
}

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// This many requests are in it.
    pub count: u32,
    /// Each is the short hash of an idempotency key, and that of its request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) joiners: Vec<[String; 2]>,
}

pub(super) fn short_hash(text: &str) -> String {
    hash_key(text)[..16].to_owned()
}

impl Digest {
    pub fn new() -> Self {
        Self {
            count: 1,
            joiners: Vec::new(),
        }
    }

    /// Reads how long a digest holds its send back.
    pub fn delay(text: &str) -> Result<Duration, Invalid> {
        let delay = parse_duration(text);
        let delay = delay.filter(|delay| (SHORTEST_DIGEST..=LONGEST_DIGEST).contains(delay));
        let detail = "`digest` must be a duration from 1s to 24h, such as 60s";
        delay.ok_or_else(|| Invalid::new("invalid_digest", "digest", detail))
    }

    /// Returns `None` unless a request with this idempotency key has joined, and otherwise whether
    /// it had this fingerprint.
    pub fn has_joiner(&self, key: &str, fingerprint: &str) -> Option<bool> {
        let key = short_hash(key);
        let [_, known] = self.joiners.iter().find(|[known, _]| *known == key)?;
        Some(*known == short_hash(fingerprint))
    }
}
