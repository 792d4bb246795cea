//! What all of the engine's parts on one node share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::active::{ActiveBroadcast, ActiveBroadcasts};
use super::clock::Now;
use crate::directory::Walk;
use crate::domain::{
    Audience, Batch, Broadcast, Category, LaneId, Name, PushHosts, QuietHours, ReceiptKey,
    RecipientState, Rules, Status, Tally,
};
use crate::metrics::Metrics;
use crate::store::{Checkpoint, Damaged, Postponement, Result, Steer, Store, StoreError};
use crate::supervisor::Supervisor;

pub struct Node {
    pub store: Arc<dyn Store>,
    pub metrics: Arc<Metrics>,
    pub lease: Duration,
    /// It has an entry for each app in the settings.
    pub hosts: RwLock<BTreeMap<Arc<str>, Arc<PushHosts>>>,
    pub receipt_key: Arc<ReceiptKey>,
    pub active: ActiveBroadcasts,
    /// Wakes the planner: the store may have broadcasts whose review is due.
    pub reviews_due: Arc<Notify>,
    pub draining: CancellationToken,
    pub supervisor: Supervisor,
}

impl Node {
    pub fn now(&self) -> Now {
        Now {
            instant: Instant::now(),
            time: self.store.now(),
        }
    }

    /// Returns the app's push hosts. It also answers for an app that has left the settings, so that
    /// its recipients are still listed and get an outcome.
    pub fn hosts_of(&self, app: &str) -> Arc<PushHosts> {
        self.hosts
            .read()
            .get(app)
            .cloned()
            .unwrap_or_else(|| PushHosts::new(&[]).into())
    }

    /// Returns a walk over the app's active subscriptions that are in the audience.
    pub fn walk(&self, app: &Arc<str>, audience: Arc<Audience>) -> Walk {
        let store = self.store.clone();
        let hosts = self.hosts_of(app);
        Walk::new(store, app.clone(), hosts, audience, Some(Status::Active))
    }

    /// Runs work that ends with the drain, and that is made up for later if it does not finish.
    pub fn in_background(
        &self,
        name: &'static str,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        self.supervisor.run_once(name, &self.draining, work);
    }

    pub fn count_outcomes(&self, lane: &LaneId, before: &Tally, after: &Tally) {
        self.metrics
            .count_outcomes(&lane.app, lane.destination.channel(), before, after);
    }

    /// Pairs leased batches with their broadcasts. A batch whose broadcast is missing or unreadable
    /// goes back to the store.
    pub async fn with_broadcasts(
        &self,
        batches: Vec<Batch>,
    ) -> Result<Vec<(Batch, Arc<ActiveBroadcast>)>> {
        let pair = async |mut batch: Batch| {
            let id = batch.id.broadcast;
            let now = self.now();
            let stored = match self.active.get(id) {
                Some(active) => return Ok(Some((batch, active))),
                None => self.store.broadcast(id).await,
            };
            let postponement = match stored {
                Ok(Some(broadcast)) => {
                    return Ok(Some((batch, self.active.enter(broadcast, now.instant))));
                }
                Ok(None) => {
                    batch.ledger.forget_calls(now.time);
                    batch
                        .ledger
                        .settle(now.time, |_, _| Some(RecipientState::Cancelled(None)));
                    None
                }
                Err(StoreError::Unreadable(_)) => {
                    self.store.damage().note(Damaged::Broadcast(id));
                    Some(Postponement::set_aside(now.time))
                }
                Err(error) => return Err(error),
            };
            let checkpoint = Checkpoint::giving_back(&batch, postponement, now.time);
            self.store.record(checkpoint).await?;
            Ok(None)
        };
        let pairs = futures::future::try_join_all(batches.into_iter().map(pair)).await?;
        Ok(pairs.into_iter().flatten().collect())
    }

    /// Reads the rules of the broadcast's category as they are now.
    pub async fn rules_of(&self, broadcast: &Broadcast) -> Result<Option<Rules>> {
        let Some(name) = &broadcast.spec.category else {
            return Ok(None);
        };
        let own = self.category(&broadcast.app, name).await?;
        let parent = match &own.parent {
            Some(parent) => Some(self.category(&broadcast.app, parent).await?),
            None => None,
        };
        Ok(Some(Rules { own, parent }))
    }

    /// If a category was deleted just as a broadcast came in, its mutes still apply.
    async fn category(&self, app: &str, name: &Name) -> Result<Category> {
        let stored = self.store.category(app, name).await?;
        Ok(stored.unwrap_or_else(|| Category::without_rules(name.clone())))
    }

    pub async fn quiet_hours_of(&self, broadcast: &Broadcast) -> Result<Option<QuietHours>> {
        let rules = self.rules_of(broadcast).await?;
        Ok(rules.and_then(|rules| rules.quiet_hours()))
    }

    /// Wakes the broadcast if its category's quiet hours are no longer `hours`. Call it after
    /// storing a batch with recipients put off for those hours, because a change of the category
    /// wakes only the batches stored before it. If this fails, the recipients keep their due times.
    pub async fn wake_unless_quiet(&self, broadcast: &Broadcast, hours: Option<QuietHours>) {
        if hours.is_none() {
            return;
        }
        let current = self.quiet_hours_of(broadcast).await;
        if current.is_ok_and(|current| current != hours) {
            self.store.steer(broadcast.id, Steer::Wake).await.ok();
        }
    }
}
