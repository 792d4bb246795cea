//! What webhooks have yet to be told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::domain::{EventType, SubscriptionKey, Time};

pub const NOTICE_LIFE: Duration = Duration::from_hours(3 * 24);

/// One event that a webhook has yet to be told of. No two notices in a queue have the same time and
/// source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub at: Time,
    /// This is the id of what the notice is about.
    pub source: String,
    /// This is the item as JSON. A subscription is read only when the call is made, so that erasure
    /// leaves nothing of it here.
    pub item: Option<String>,
}

impl Notice {
    pub(super) fn of_deactivation(key: SubscriptionKey, at: Time) -> Self {
        Self {
            at,
            source: key.to_string(),
            item: None,
        }
    }
}

/// How the calls for one queue have gone, on any node. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueState {
    /// This is 0 until the state is first stored.
    pub revision: i64,
    /// No call starts before this time, because one is under way or the last one failed.
    pub due: Time,
    /// A call is under way, and `due` is the end of its lease.
    #[serde(default)]
    pub is_calling: bool,
    /// The receiver has answered 410, and wants no more calls. This is set only in the receiver's
    /// own state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_disabled: bool,
    /// This many calls have failed in a row.
    pub failures: u32,
    /// The call that must be repeated had this many notices.
    pub unconfirmed: Option<usize>,
    pub last_error: Option<(Time, String)>,
    pub last_success: Option<Time>,
}

pub fn queue_name(app: &str, webhook: &str, event: EventType) -> String {
    format!("{app}/{webhook}/{}", event.name())
}

/// Names the queue for the marks that a copy finds in MongoDB. A copy has no settings, and so knows
/// no webhook. A node sorts these notices into its webhooks' queues when it starts.
pub fn unsorted_queue(app: &str, event: EventType) -> String {
    queue_name(app, "", event)
}

type QueuesByEvent = BTreeMap<EventType, BTreeMap<String, Vec<String>>>;

/// The queues that this node's settings name, by type of event and app.
#[derive(Clone, Default)]
pub struct Listeners(Arc<RwLock<QueuesByEvent>>);

impl Listeners {
    pub fn of(settings: &Settings) -> Self {
        let listeners = Self::default();
        listeners.follow(settings);
        listeners
    }

    /// Replaces the queues with those that `settings` name.
    pub fn follow(&self, settings: &Settings) {
        let mut by_event = QueuesByEvent::new();
        for (app, app_settings) in &settings.apps {
            for (name, webhook) in &app_settings.webhooks {
                for event in webhook.events() {
                    let by_app = by_event.entry(event).or_default();
                    let queues = by_app.entry(app.clone()).or_default();
                    queues.push(queue_name(app, name, event));
                }
            }
        }
        *self.0.write() = by_event;
    }

    pub fn queues(&self, app: &str, event: EventType) -> Vec<String> {
        let by_event = self.0.read();
        let queues = by_event.get(&event).and_then(|apps| apps.get(app));
        queues.cloned().unwrap_or_default()
    }

    pub fn hear(&self, app: &str, event: EventType) -> bool {
        !self.queues(app, event).is_empty()
    }

    pub fn apps(&self, event: EventType) -> Vec<String> {
        let by_event = self.0.read();
        let apps = by_event.get(&event).into_iter().flat_map(BTreeMap::keys);
        apps.cloned().collect()
    }
}
