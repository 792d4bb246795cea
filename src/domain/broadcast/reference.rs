//! The broadcasts that have one reference, or that belong to one Live Activity, take turns. The
//! store allows one broadcast at each turn, so all nodes agree on which is the newest.
//!
//! A broadcast cancels the ones that it replaces before it is stored. So no crash can leave two of
//! them going out.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::id::BroadcastId;
use super::stored::{Broadcast, Spec};
use crate::domain::{Invalid, Name, hash_key, parse_duration};

const SHORTEST_DIGEST: Duration = Duration::from_secs(1);
const LONGEST_DIGEST: Duration = Duration::from_hours(24);
/// A digest remembers the idempotency keys of this many of the last requests that joined it.
const MOST_JOINERS: usize = 1000;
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
    joiners: Vec<[String; 2]>,
}

fn short_hash(text: &str) -> String {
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

impl Spec {
    /// Whether it cancels what is left of an earlier broadcast of its reference.
    fn takes_over_from(&self, earlier: &Self) -> bool {
        match (&self.live_activity, &earlier.live_activity) {
            (Some(own), Some(earlier)) => own.replaces(earlier),
            // A digest that is going out stands for requests that the next one does not count.
            _ => self.digest.is_none() || earlier.digest.is_none(),
        }
    }
}

impl Broadcast {
    pub fn is_going_out(&self) -> bool {
        self.ending.is_none() && !self.control.cancelled
    }

    /// Takes the turn after `newest`. `going_out` are all of the reference's broadcasts that are
    /// neither ended nor cancelled.
    pub fn follow(&mut self, newest: &Self, going_out: &[Self]) {
        let is_retry = self.spec.retry_of.is_some();
        let (replaced, spared): (Vec<_>, Vec<_>) = going_out
            .iter()
            .partition(|earlier| !is_retry && self.spec.takes_over_from(&earlier.spec));
        let spec = Arc::make_mut(&mut self.spec);
        if let (Some(own), Some(earlier)) = (&mut spec.reference, &newest.spec.reference) {
            own.turn = earlier.turn + 1;
            own.replaced = replaced.iter().map(|earlier| earlier.id).collect();
            own.spares_earlier = !spared.is_empty();
        }
        // A retry keeps its timestamp, since it says nothing new.
        if let (Some(own), Some(earlier)) = (&mut spec.live_activity, &newest.spec.live_activity)
            && !is_retry
        {
            own.timestamp = own.timestamp.max(earlier.timestamp + 1);
        }
    }

    /// Whether this digest's request joins `newest`, which must be a digest that has not started.
    pub fn can_join(&self, newest: &Self) -> bool {
        let is_open = newest.is_going_out() && newest.listing.horizon.is_none();
        self.spec.digest.is_some() && newest.spec.digest.is_some() && is_open
    }

    /// Becomes the new content of `digest`: it keeps its own message and audience, and takes that
    /// one's id, time and turn. `idempotency` is its request's key and fingerprint.
    pub fn join(&mut self, digest: &Self, idempotency: Option<[&str; 2]>) {
        self.id = digest.id;
        self.created_at = digest.created_at;
        self.control = digest.control;
        let spec = Arc::make_mut(&mut self.spec);
        spec.schedule.starts_at = digest.spec.schedule.starts_at;
        spec.reference.clone_from(&digest.spec.reference);
        spec.digest.clone_from(&digest.spec.digest);
        if let Some(Digest { count, joiners }) = &mut spec.digest {
            *count += 1;
            joiners.extend(idempotency.map(|texts| texts.map(short_hash)));
            joiners.drain(..joiners.len().saturating_sub(MOST_JOINERS));
        }
    }
}
