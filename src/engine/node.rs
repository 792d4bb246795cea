//! What all of the engine's parts on one node share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::active::{ActiveBroadcast, ActiveBroadcasts, span_of};
use super::clock::Now;
use crate::domain::{Batch, BroadcastId, LaneId, PushHosts, RecipientState, Tally};
use crate::metrics::Metrics;
use crate::store::{Checkpoint, PutOff, Result, Store, StoreError};

pub struct Node {
    pub store: Arc<dyn Store>,
    pub metrics: Arc<Metrics>,
    pub lease: Duration,
    pub hosts: BTreeMap<Arc<str>, Arc<PushHosts>>,
    pub active: ActiveBroadcasts,
    /// Wakes the planner: the store may have broadcasts whose review is due.
    pub reviews_due: Arc<Notify>,
    pub draining: CancellationToken,
}

impl Node {
    pub fn now(&self) -> Now {
        Now { instant: Instant::now(), time: self.store.now() }
    }

    /// An app that has left the settings is still listed, so that its recipients get an outcome.
    pub fn hosts_of(&self, app: &str) -> Arc<PushHosts> {
        self.hosts.get(app).cloned().unwrap_or_else(|| PushHosts::new(&[]).into())
    }

    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(work));
    }

    pub fn count_outcomes(&self, lane: &LaneId, before: &Tally, after: &Tally) {
        self.metrics.count_outcomes(&lane.app, lane.destination.channel(), before, after);
    }

    /// Pairs leased batches with their broadcasts. Those that have none to be sent for go back to the store.
    pub async fn with_broadcasts(&self, batches: Vec<Batch>) -> Result<Vec<(Batch, Arc<ActiveBroadcast>)>> {
        let pair = async |mut batch: Batch| {
            let (id, now) = (batch.id.broadcast, self.now());
            let stored = match self.active.get(id) {
                Some(active) => return Ok(Some((batch, active))),
                None => self.store.broadcast(id).await,
            };
            let put_off = match stored {
                Ok(Some(broadcast)) => return Ok(Some((batch, self.active.enter(broadcast, now.instant)))),
                Ok(None) => {
                    batch.ledger.forget_calls();
                    batch.ledger.settle(|_, _| Some(RecipientState::Cancelled));
                    None
                }
                Err(StoreError::Unreadable(cause)) => {
                    self.report_unreadable(id, &cause);
                    Some(PutOff::set_aside(now.time))
                }
                Err(error) => return Err(error),
            };
            self.store.record(Checkpoint::giving_back(&batch, put_off, now.time)).await.map(|_| None)
        };
        Ok(futures::future::try_join_all(batches.into_iter().map(pair)).await?.into_iter().flatten().collect())
    }

    pub fn report_unreadable(&self, id: BroadcastId, cause: &str) {
        self.metrics.unreadable.with_label_values(&["broadcast"]).inc();
        tracing::error!(parent: span_of(id), broadcast = %id, cause, "a stored broadcast is unreadable, and is set aside");
    }
}
