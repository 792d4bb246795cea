//! Records that cannot be read. Each is set aside where it is decoded, so that it costs nobody
//! else. It is named in the log, counted, and remembered for the doctor.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::time::Instant;

use super::error::StoreError;
use crate::domain::{
    Address, Attributes, BroadcastId, InstallationId, Mutes, Name, Profile, Status, Subscription,
    SubscriptionKey, Time, User, UserMark,
};
use crate::metrics::Metrics;

const MOST_REMEMBERED: usize = 1000;
/// A record that is met again within this time is neither logged nor counted again.
const REPEAT_AFTER: Duration = Duration::from_mins(30);
/// This is longer than an hour, because a damaged broadcast is met only once an hour.
const REMEMBER_FOR: Duration = Duration::from_mins(100);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damaged {
    Subscription { app: Arc<str>, key: SubscriptionKey },
    User { app: Arc<str>, name: Name },
    Category { app: Arc<str>, name: Name },
    AuditEntry { app: Arc<str>, id: String },
    Key { id: String },
    Broadcast(BroadcastId),
    Batch(BroadcastId),
}

impl Damaged {
    /// Returns the record's label in the metrics.
    fn kind(&self) -> &'static str {
        match self {
            Self::Subscription { .. } => "subscription",
            Self::User { .. } => "user",
            Self::Category { .. } => "category",
            Self::AuditEntry { .. } => "audit_entry",
            Self::Key { .. } => "key",
            Self::Broadcast(_) => "broadcast",
            Self::Batch(_) => "batch",
        }
    }

    /// Returns `None` if the app is in the part that cannot be read.
    pub fn app(&self) -> Option<&str> {
        match self {
            Self::Subscription { app, .. }
            | Self::User { app, .. }
            | Self::Category { app, .. }
            | Self::AuditEntry { app, .. } => Some(app),
            Self::Key { .. } | Self::Broadcast(_) | Self::Batch(_) => None,
        }
    }
}

impl fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Subscription { key, .. } => write!(formatter, "the subscription {key}"),
            Self::User { name, .. } => write!(formatter, "the user `{}`", name.0.escape_debug()),
            Self::Category { name, .. } => {
                write!(formatter, "the category `{}`", name.0.escape_debug())
            }
            Self::AuditEntry { id, .. } => write!(formatter, "the audit entry {id}"),
            Self::Key { id } => write!(formatter, "the key {id}"),
            Self::Broadcast(id) => write!(formatter, "the broadcast {id}"),
            Self::Batch(id) => write!(formatter, "a batch of the broadcast {id}"),
        }
    }
}

/// The damaged records that this node has met lately.
pub struct DamageLog {
    counter: IntCounterVec,
    met_at: Mutex<BTreeMap<Damaged, Instant>>,
}

impl DamageLog {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            counter: metrics.unreadable.clone(),
            met_at: Mutex::default(),
        }
    }

    pub fn note(&self, record: Damaged) {
        let mut met_at = self.met_at.lock();
        if met_at
            .get(&record)
            .is_some_and(|at| at.elapsed() < REPEAT_AFTER)
        {
            return;
        }
        self.counter.with_label_values(&[record.kind()]).inc();
        tracing::error!(
            app = record.app(),
            %record,
            "a stored record is damaged, and is set aside"
        );
        met_at.insert(record, Instant::now());
        if met_at.len() > MOST_REMEMBERED {
            met_at.pop_first();
        }
    }

    /// Forgets a record that has been mended or deleted. Returns false if it was not known to be
    /// damaged.
    pub fn forget(&self, record: &Damaged) -> bool {
        self.met_at.lock().remove(record).is_some()
    }

    pub fn records(&self) -> Vec<Damaged> {
        let mut met_at = self.met_at.lock();
        met_at.retain(|_, at| at.elapsed() < REMEMBER_FOR);
        met_at.keys().cloned().collect()
    }

    pub(super) fn note_subscriptions(&self, found: &[Subscription]) {
        for subscription in found
            .iter()
            .filter(|subscription| subscription.status == Status::Damaged)
        {
            self.note(Damaged::Subscription {
                app: subscription.app.clone(),
                key: subscription.key,
            });
        }
    }

    pub(super) fn note_users<'a>(&self, app: &str, found: impl IntoIterator<Item = &'a User>) {
        for user in found.into_iter().filter(|user| user.is_damaged()) {
            self.note(Damaged::User {
                app: app.into(),
                name: user.name.clone(),
            });
        }
    }

    /// Passes on a record that has no safe default. If it is damaged this fails, so whatever needs
    /// it waits until it is mended.
    pub(super) fn required<T>(
        &self,
        mut found: Vec<Result<T, Damaged>>,
    ) -> Result<Option<T>, StoreError> {
        found.pop().transpose().map_err(|damaged| {
            let error = StoreError::Unreadable(damaged.to_string());
            self.note(damaged);
            error
        })
    }

    /// Returns the records that could be read, and notes the others.
    pub(super) fn readable<T>(
        &self,
        found: impl IntoIterator<Item = Result<T, Damaged>>,
    ) -> Vec<T> {
        found
            .into_iter()
            .filter_map(|record| record.map_err(|damaged| self.note(damaged)).ok())
            .collect()
    }
}

/// What can still be read of a damaged subscription. It is enough to find it, erase it, or register
/// it again.
pub(super) struct Salvage {
    pub key: SubscriptionKey,
    pub app: Arc<str>,
    pub address: Option<Address>,
    pub user: Option<Name>,
    pub last_user: Option<UserMark>,
    pub lost_user_at: Option<Time>,
    pub topics: Option<Vec<Name>>,
    pub attributes: Option<Attributes>,
    pub muted: Option<Mutes>,
    pub installation: Option<InstallationId>,
    pub revision: i64,
}

impl From<Salvage> for Subscription {
    fn from(salvage: Salvage) -> Self {
        let address = salvage.address.unwrap_or(Address::Token(String::new()));
        Self {
            profile: Profile {
                user: salvage.user,
                last_user: salvage.last_user,
                topics: salvage.topics.unwrap_or_default(),
                attributes: salvage
                    .attributes
                    .filter(Attributes::is_whole)
                    .unwrap_or_default(),
                muted: salvage.muted.unwrap_or_default(),
                ..Profile::default()
            },
            status: Status::Damaged,
            lost_user_at: salvage.lost_user_at,
            installation: salvage.installation,
            revision: salvage.revision,
            ..Self::new(salvage.key, salvage.app, address, salvage.key.created_at())
        }
    }
}
