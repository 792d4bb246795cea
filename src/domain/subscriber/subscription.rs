//! A registered device: its key, its status and its profile.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::address::Address;
use super::attributes::Attributes;
use super::installation_id::InstallationId;
use super::mutes::Mutes;
use super::user::UserMark;
use crate::domain::{Invalid, Name, Time};

const MAX_TOPICS: usize = 1000;
/// A key has this many low bits of sequence. The bits above them are its creation time in
/// milliseconds.
const SEQUENCE_BITS: u32 = 20;

/// Orders subscriptions by age. The random start in each millisecond keeps nodes apart and hides
/// how many there are.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct SubscriptionKey(pub i64);

impl SubscriptionKey {
    pub fn generate(now: Time) -> Self {
        static LAST: AtomicI64 = AtomicI64::new(0);
        let fresh = (now.0 << SEQUENCE_BITS) | fastrand::i64(0..1 << (SEQUENCE_BITS - 1));
        let next = |last: i64| fresh.max(last + 1);
        let previous = LAST.update(Ordering::Relaxed, Ordering::Relaxed, next);
        Self(next(previous))
    }

    pub fn parse(id: &str) -> Option<Self> {
        let key = Self(i64::from_str_radix(id.strip_prefix("sub_")?, 16).ok()?);
        (key.to_string() == id).then_some(key)
    }

    pub fn created_at(self) -> Time {
        Time(self.0 >> SEQUENCE_BITS)
    }
}

impl fmt::Display for SubscriptionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "sub_{:016x}", self.0)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    #[default]
    Active,
    Gone,
    Invalid,
    /// Its stored record cannot be read whole. It gets nothing until it registers again, and can be
    /// deleted.
    Damaged,
}

/// Whose a device is, and what it wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub user: Option<Name>,
    /// This marks the last user, and is set only while the device has no user.
    pub last_user: Option<UserMark>,
    pub topics: Vec<Name>,
    pub locale: Option<String>,
    pub timezone: Option<String>,
    pub attributes: Attributes,
    /// The device's own mutes. Its user's mutes apply as well.
    pub muted: Mutes,
}

impl Profile {
    /// Replaces the topics with `all` if that is given, then adds, and then removes.
    pub fn change_topics(
        &mut self,
        all: Option<Vec<Name>>,
        add: &[Name],
        remove: &[Name],
    ) -> Result<(), Invalid> {
        let mut topics = all.unwrap_or_else(|| self.topics.clone());
        let removed = HashSet::<_>::from_iter(remove);
        topics.extend_from_slice(add);
        topics.retain(|topic| !removed.contains(topic));
        self.set_topics(topics)
    }

    pub fn change_attributes(&mut self, changes: &Attributes) -> Result<(), Invalid> {
        if !changes.is_empty() {
            self.attributes = self.attributes.changed_by(changes)?;
        }
        Ok(())
    }

    pub fn set_topics(&mut self, topics: Vec<Name>) -> Result<(), Invalid> {
        self.topics = distinct_topics(topics)?;
        Ok(())
    }
}

pub(super) fn distinct_topics(mut topics: Vec<Name>) -> Result<Vec<Name>, Invalid> {
    let mut seen = HashSet::new();
    topics.retain(|topic| seen.insert(topic.clone()));
    if topics.len() > MAX_TOPICS {
        let detail = format!(
            "that makes {} topics; a subscription holds at most {MAX_TOPICS}",
            topics.len()
        );
        return Err(Invalid::new("too_many_topics", "topics", detail));
    }
    topics.shrink_to_fit();
    Ok(topics)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    pub key: SubscriptionKey,
    pub app: Arc<str>,
    pub address: Address,
    pub profile: Profile,
    pub status: Status,
    pub inactive_since: Option<Time>,
    /// This grows with every registration, so a provider's "gone" can be matched to the
    /// registration that it is about.
    pub registered_at: Time,
    /// The device has had its present user, or has had no user, since this time.
    pub user_since: Time,
    /// When it last lost a user.
    pub lost_user_at: Option<Time>,
    /// For a browser, the fingerprint of the VAPID key that it came under.
    pub vapid_key: Option<String>,
    /// It is this installation's device, or one of its tokens of Live Activities.
    pub installation: Option<InstallationId>,
    /// This grows with every write.
    pub revision: i64,
}

impl Subscription {
    /// Makes an active subscription that has no user.
    pub fn new(key: SubscriptionKey, app: Arc<str>, address: Address, now: Time) -> Self {
        Self {
            key,
            app,
            address,
            profile: Profile::default(),
            status: Status::Active,
            inactive_since: None,
            registered_at: now,
            user_since: now,
            lost_user_at: None,
            vapid_key: None,
            installation: None,
            revision: 0,
        }
    }

    /// Returns a copy that can be changed, and then stored over this one.
    pub fn next_revision(&self) -> Self {
        Self {
            revision: self.revision + 1,
            ..self.clone()
        }
    }

    /// Whether it is damaged so that its address cannot be read.
    pub fn has_lost_address(&self) -> bool {
        self.address.text().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_grow_even_when_the_clock_steps_back() {
        let now = Time::system();
        let keys = [now, now, Time(now.0 - 5000)].map(SubscriptionKey::generate);
        assert!(keys[0] < keys[1] && keys[1] < keys[2]);
    }

    #[test]
    fn an_id_has_one_spelling() {
        let key = SubscriptionKey(0xabc);
        assert_eq!(SubscriptionKey::parse(&key.to_string()), Some(key));
        assert_eq!(SubscriptionKey::parse("sub_abc"), None);
    }
}
