//! All of a node's webhooks: one poll wakes the couriers that have work, and keeps the queues
//! within their bounds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::courier::{Courier, MOST_ITEMS};
use super::receiver::{CALL_TIMEOUT, Receiver};
use crate::config::Settings;
use crate::store::{NOTICE_LIFE, Result, Store, unsorted_queue};
use crate::supervisor::Supervisor;

const POLL: Duration = Duration::from_millis(500);
const TRIM_EVERY: Duration = Duration::from_mins(1);
const MOST_NOTICES_IN_A_QUEUE: u64 = 1_000_000;
/// A lease is this much longer than a call, to cover the store's work before and after it.
const LEASE_BEYOND_A_CALL: Duration = Duration::from_secs(3);

pub struct Webhooks {
    pub(super) store: Arc<dyn Store>,
    pub(super) receivers: Vec<Arc<Receiver>>,
    stopping: CancellationToken,
    couriers: TaskTracker,
}

impl Webhooks {
    pub fn start(
        settings: &Settings,
        store: Arc<dyn Store>,
        receivers: Vec<Receiver>,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let receivers: Vec<_> = receivers.into_iter().map(Arc::new).collect();
        let stopping = CancellationToken::new();
        let couriers = TaskTracker::new();
        let mut wakers = HashMap::new();
        for receiver in &receivers {
            for (&event, queue) in receiver.events.iter().zip(receiver.queues()) {
                let has_notices = Arc::<Notify>::clone(wakers.entry(queue.clone()).or_default());
                let backoff = settings.retry.backoff();
                let lease = CALL_TIMEOUT + LEASE_BEYOND_A_CALL;
                let store = store.clone();
                let receiver = receiver.clone();
                let courier = Courier {
                    store,
                    receiver,
                    event,
                    queue,
                    backoff,
                    lease,
                    most_items: MOST_ITEMS,
                };
                let delivering = courier.run(has_notices, stopping.clone());
                couriers.spawn(supervisor.vital("webhook_courier", delivering));
            }
        }
        couriers.close();
        if !wakers.is_empty() {
            let store = store.clone();
            supervisor.keep_running("webhook_poll", &stopping, move || {
                keep_polling(store.clone(), wakers.clone())
            });
        }
        let webhooks = Arc::new(Self {
            store,
            receivers,
            stopping: stopping.clone(),
            couriers,
        });
        let trimmed = webhooks.clone();
        supervisor.keep_running("webhook_trim", &stopping, move || {
            trimmed.clone().keep_trimming()
        });
        webhooks
    }

    /// Returns when the calls under way are answered and recorded.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.couriers.wait().await;
    }

    pub fn of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Arc<Receiver>> {
        self.receivers
            .iter()
            .filter(move |receiver| *receiver.app == *app)
    }

    /// Trims every queue, including those of webhooks that have left the settings, which nobody
    /// empties.
    async fn keep_trimming(self: Arc<Self>) {
        self.sort_copied_notices().await.ok();
        loop {
            for queue in self.store.waiting_queues().await.unwrap_or_default() {
                self.trim(&queue).await.ok();
            }
            sleep(TRIM_EVERY).await;
        }
    }

    /// Moves the notices of a copied store into the queues of the webhooks that want them.
    async fn sort_copied_notices(&self) -> Result<()> {
        let store = &self.store;
        let waiting = self.store.waiting_queues().await?;
        let subscribed = self
            .receivers
            .iter()
            .flat_map(|receiver| receiver.events.iter().map(|event| (&receiver.app, *event)));
        for (app, event) in Vec::from_iter(subscribed) {
            let queue = unsorted_queue(app, event);
            if !waiting.contains(&queue) {
                continue;
            }
            loop {
                let notices = store.notices(&queue, MOST_ITEMS).await?;
                if notices.is_empty() {
                    break;
                }
                try_join_all(
                    notices
                        .iter()
                        .map(|notice| store.add_notice(app, event, notice.clone())),
                )
                .await?;
                store.remove_notices(&queue, &notices).await?;
            }
        }
        Ok(())
    }

    async fn trim(&self, queue: &str) -> Result<()> {
        let backlog = self.store.count_notices(queue).await?;
        let mut excess = backlog.saturating_sub(MOST_NOTICES_IN_A_QUEUE) as usize;
        let receiver = self
            .receivers
            .iter()
            .find(|receiver| receiver.queues().any(|own| own == queue));
        loop {
            let oldest = self.store.notices(queue, MOST_ITEMS).await?;
            let cutoff = self.store.now() - NOTICE_LIFE;
            let expired = oldest.partition_point(|notice| notice.at < cutoff);
            let count = expired.max(excess).min(oldest.len());
            if count == 0 {
                return Ok(());
            }
            self.store.remove_notices(queue, &oldest[..count]).await?;
            excess = excess.saturating_sub(count);
            if let Some(receiver) = receiver {
                receiver.metrics.dropped.inc_by(count as u64);
            }
            tracing::error!(
                queue,
                count,
                "a webhook's events are given up: they are too old, or too many"
            );
        }
    }
}

/// Polls the store, and wakes the couriers that have work. If a poll fails, the store logs that,
/// and the next poll makes up for it.
async fn keep_polling(store: Arc<dyn Store>, wakers: HashMap<String, Arc<Notify>>) {
    loop {
        let has_gathered = store.gather_notices().await.unwrap_or(false);
        let waiting = store.waiting_queues().await.unwrap_or_default();
        for queue in &waiting {
            if let Some(waker) = wakers.get(queue) {
                waker.notify_one();
            }
        }
        sleep(if has_gathered { POLL / 25 } else { POLL }).await;
    }
}
