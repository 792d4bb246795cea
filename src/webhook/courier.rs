//! Empties one queue into its receiver, a call at a time. Nodes take turns through the queue's
//! `due`, which is a lease during a call, and the backoff after one that failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest;
use reqwest::StatusCode;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::receiver::{Call, Failure, Receiver};
use crate::domain::{EventType, Status, SubscriptionKey, SubscriptionView};
use crate::flow::Backoff;
use crate::store::{Notice, QueueState, Result, Store};

pub const MOST_ITEMS: usize = 1000;
/// A call stays under the 100 KB that many frameworks take by default.
const MOST_BYTES: usize = 96_000;
/// A call that is not full waits this long for more.
const GATHER_FOR: Duration = Duration::from_millis(500);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Courier {
    pub store: Arc<dyn Store>,
    pub receiver: Arc<Receiver>,
    pub event: EventType,
    pub queue: String,
    pub backoff: Backoff,
    /// The lease must be longer than a call can take.
    pub lease: Duration,
    /// This is lowered for good when the receiver finds a call too large.
    pub most_items: usize,
}

impl Courier {
    /// Delivers the queue's notices each time that a poll signals `has_notices`. After `stopping`,
    /// it finishes and records the call under way, and returns.
    pub async fn run(mut self, has_notices: Arc<Notify>, stopping: CancellationToken) {
        if !self.store.is_shared() {
            // No other node uses this store, so any lease is left from this node's last run.
            make_due(&*self.store, &self.queue).await.ok();
        }
        while stopping
            .run_until_cancelled(has_notices.notified())
            .await
            .is_some()
        {
            // The store logs a failure, and the next poll makes up for it.
            while !stopping.is_cancelled() && self.deliver().await.unwrap_or(false) {}
        }
    }

    /// Makes one call, if one is due. Returns true if another call may follow at once.
    async fn deliver(&mut self) -> Result<bool> {
        let state = self.store.queue_state(&self.queue).await?;
        let now = self.store.now();
        if state.due > now || self.receiver.state(&*self.store).await?.is_disabled {
            return Ok(false);
        }
        let limit = state.unconfirmed.unwrap_or(MOST_ITEMS).min(self.most_items);
        let mut notices = self.store.notices(&self.queue, limit).await?;
        let waits_for_more = notices
            .first()
            .is_none_or(|oldest| notices.len() < limit && now < oldest.at + GATHER_FOR);
        if waits_for_more {
            return Ok(false);
        }
        let items = self.items_of(&mut notices).await?;
        let revision = state.revision + 1;
        let due = now + self.lease;
        let leased = QueueState {
            revision,
            due,
            is_calling: true,
            unconfirmed: Some(notices.len()),
            ..state
        };
        if !self.store.change_queue(&self.queue, &leased).await? {
            return Ok(false);
        }
        let mut after = QueueState {
            revision: revision + 1,
            due: now,
            is_calling: false,
            unconfirmed: None,
            ..leased
        };
        if items.is_empty() {
            self.store.remove_notices(&self.queue, &notices).await?;
            return self.store.change_queue(&self.queue, &after).await;
        }
        let at = notices.last().map_or(now, |newest| newest.at);
        let call = Call {
            id: self.id_of(&notices),
            event: self.event.name(),
            at,
            items: &items,
        };
        match self.receiver.call(call).await {
            Err(Failure {
                status: Some(StatusCode::PAYLOAD_TOO_LARGE),
                ..
            }) if notices.len() > 1 => {
                self.most_items = notices.len() / 2;
            }
            Err(failure) => {
                if failure.status == Some(StatusCode::GONE) {
                    self.receiver
                        .change_state(&*self.store, |state| state.is_disabled = true)
                        .await?;
                }
                // A call that has timed out twice may be too much work for the receiver, and would
                // never get through.
                let is_too_slow = failure.has_timed_out && after.failures > 0;
                let repeated = if is_too_slow {
                    notices.len().div_ceil(2)
                } else {
                    notices.len()
                };
                after = QueueState {
                    unconfirmed: Some(repeated),
                    ..self.after_failure(after, failure)
                }
            }
            Ok(_) => {
                after.failures = 0;
                after.last_error = None;
                after.last_success = Some(self.store.now());
                self.store.remove_notices(&self.queue, &notices).await?;
            }
        }
        self.store.change_queue(&self.queue, &after).await
    }

    fn after_failure(&self, state: QueueState, failure: Failure) -> QueueState {
        let Failure {
            retry_after, cause, ..
        } = failure;
        let failures = state.failures.saturating_add(1);
        let now = self.store.now();
        let retry_after = retry_after.map(|asked| asked.min(LONGEST_RETRY_AFTER));
        let wait = self
            .backoff
            .wait(failures, retry_after, Duration::MAX, fastrand::f64())
            .unwrap_or_default();
        let app = &*self.receiver.app;
        let webhook = &self.receiver.name;
        tracing::warn!(
            app,
            webhook,
            event = self.event.name(),
            failures,
            cause,
            "a webhook's call failed, and its events are kept"
        );
        QueueState {
            failures,
            due: now + wait,
            last_error: Some((now, cause)),
            ..state
        }
    }

    /// Cuts `notices` down to what one call holds. A subscription that is deleted or active again
    /// has no item.
    async fn items_of(&self, notices: &mut Vec<Notice>) -> Result<Vec<String>> {
        let keys: Vec<_> = notices
            .iter()
            .filter_map(|notice| SubscriptionKey::parse(&notice.source))
            .collect();
        let found = if keys.is_empty() {
            Vec::new()
        } else {
            self.store.subscriptions(keys).await?
        };
        let inactive = found
            .into_iter()
            .filter(|subscription| subscription.status != Status::Active);
        let mut inactive: HashMap<_, _> = inactive
            .map(|subscription| (subscription.key, subscription))
            .collect();
        let mut items = Vec::new();
        let mut bytes = 0;
        notices.retain(|notice| {
            if bytes >= MOST_BYTES {
                return false;
            }
            let subscription =
                SubscriptionKey::parse(&notice.source).and_then(|key| inactive.remove(&key));
            let shown = subscription
                .map(SubscriptionView::from)
                .and_then(|view| serde_json::to_string(&view).ok());
            let item = notice.item.clone().or(shown);
            bytes += item.as_ref().map_or(0, |item| item.len() + 1);
            let fits = bytes < MOST_BYTES || items.is_empty();
            if fits && let Some(item) = item {
                items.push(item);
            }
            fits
        });
        Ok(items)
    }

    fn id_of(&self, notices: &[Notice]) -> String {
        let named: String = notices
            .iter()
            .map(|Notice { at, source, .. }| format!("/{}/{source}", at.0))
            .collect();
        let hash = digest::digest(&digest::SHA256, [&*self.queue, &named].concat().as_bytes());
        format!("msg_{}", hex::encode(&hash.as_ref()[..16]))
    }
}

/// Makes the queue due now, which ends its backoff or its lease.
pub async fn make_due(store: &dyn Store, queue: &str) -> Result<()> {
    let state = store.queue_state(queue).await?;
    let now = store.now();
    if state.due > now {
        let due_now = QueueState {
            revision: state.revision + 1,
            due: now,
            ..state
        };
        store.change_queue(queue, &due_now).await?;
    }
    Ok(())
}
