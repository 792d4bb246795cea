//! All of a node's webhooks: one poll wakes the couriers that have work, and keeps the queues
//! within their bounds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::courier::{Courier, MOST_ITEMS};
use super::receiver::{CALL_TIMEOUT, Receiver};
use crate::flow::Backoff;
use crate::store::{NOTICE_LIFE, Result, Store, unsorted_queue};
use crate::supervisor::Supervisor;

const POLL: Duration = Duration::from_millis(500);
const TRIM_EVERY: Duration = Duration::from_mins(1);
const MOST_NOTICES_IN_A_QUEUE: u64 = 1_000_000;
/// A lease is this much longer than a call, to cover the store's work before and after it.
const LEASE_BEYOND_A_CALL: Duration = Duration::from_secs(3);

pub struct Webhooks {
    pub(super) store: Arc<dyn Store>,
    /// The webhooks in the settings, by app and name.
    running: Mutex<BTreeMap<(Arc<str>, String), Running>>,
    backoff: Backoff,
    supervisor: Supervisor,
    stopping: CancellationToken,
    couriers: TaskTracker,
}

/// One webhook's couriers.
struct Running {
    receiver: Arc<Receiver>,
    /// Each queue's courier is woken through one of these.
    wakers: HashMap<String, Arc<Notify>>,
    stopping: CancellationToken,
    couriers: TaskTracker,
}

impl Webhooks {
    pub fn start(
        store: Arc<dyn Store>,
        receivers: Vec<Receiver>,
        backoff: Backoff,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let webhooks = Arc::new(Self {
            store,
            running: Mutex::default(),
            backoff,
            supervisor: supervisor.clone(),
            stopping: CancellationToken::new(),
            couriers: TaskTracker::new(),
        });
        for receiver in receivers {
            webhooks.set(receiver);
        }
        let polled = webhooks.clone();
        supervisor.keep_running("webhook_poll", &webhooks.stopping, move || {
            polled.clone().keep_polling()
        });
        let trimmed = webhooks.clone();
        supervisor.keep_running("webhook_trim", &webhooks.stopping, move || {
            trimmed.clone().keep_trimming()
        });
        webhooks
    }

    /// Starts calling a webhook. If it replaces one of the same name, it takes that one's queues
    /// over once the calls under way have finished.
    pub fn set(&self, receiver: Receiver) {
        let receiver = Arc::new(receiver);
        let key = (receiver.app.clone(), receiver.name.clone());
        let mut running = self.running.lock();
        let earlier_couriers = running.remove(&key).map(|earlier| {
            earlier.stopping.cancel();
            earlier.couriers
        });
        let mut new = Running {
            receiver: receiver.clone(),
            wakers: HashMap::new(),
            stopping: self.stopping.child_token(),
            couriers: TaskTracker::new(),
        };
        for (&event, queue) in receiver.events.iter().zip(receiver.queues()) {
            let has_notices = new.wakers.entry(queue.clone()).or_default().clone();
            let courier = Courier {
                store: self.store.clone(),
                receiver: receiver.clone(),
                event,
                queue,
                backoff: self.backoff,
                lease: CALL_TIMEOUT + LEASE_BEYOND_A_CALL,
                most_items: MOST_ITEMS,
            };
            let earlier_couriers = earlier_couriers.clone();
            let stopping = new.stopping.clone();
            let delivering = new.couriers.track_future(async move {
                if let Some(couriers) = earlier_couriers {
                    couriers.wait().await;
                }
                courier.run(has_notices, stopping).await;
            });
            self.couriers
                .spawn(self.supervisor.vital("webhook_courier", delivering));
        }
        new.couriers.close();
        running.insert(key, new);
    }

    /// Stops calling the webhooks that `is_kept` does not name. It is given an app and a name.
    pub fn retain(&self, is_kept: impl Fn(&str, &str) -> bool) {
        let mut running = self.running.lock();
        for (_, gone) in running.extract_if(.., |(app, name), _| !is_kept(app, name)) {
            gone.stopping.cancel();
            gone.receiver.metrics.backlog.set(0);
            gone.receiver.metrics.backlog_age.set(0.0);
        }
    }

    /// Returns when the calls under way are answered and recorded.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.couriers.close();
        self.couriers.wait().await;
    }

    pub(super) fn receivers(&self) -> Vec<Arc<Receiver>> {
        let running = self.running.lock();
        running.values().map(|own| own.receiver.clone()).collect()
    }

    pub fn of(&self, app: &str) -> Vec<Arc<Receiver>> {
        let mut receivers = self.receivers();
        receivers.retain(|receiver| *receiver.app == *app);
        receivers
    }

    /// Polls the store, and wakes the couriers that have work. If a poll fails, the store logs that,
    /// and the next poll makes up for it.
    async fn keep_polling(self: Arc<Self>) {
        loop {
            let is_needed = !self.running.lock().is_empty();
            let has_gathered = is_needed && self.poll().await;
            sleep(if has_gathered { POLL / 25 } else { POLL }).await;
        }
    }

    /// Returns true if the store may have more notices to gather.
    async fn poll(&self) -> bool {
        let has_gathered = self.store.gather_notices().await.unwrap_or(false);
        let waiting = self.store.waiting_queues().await.unwrap_or_default();
        for running in self.running.lock().values() {
            for waker in waiting.iter().filter_map(|queue| running.wakers.get(queue)) {
                waker.notify_one();
            }
        }
        has_gathered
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
        let receivers = self.receivers();
        let subscribed = receivers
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
        let receivers = self.receivers();
        let receiver = receivers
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
