//! Accepting a broadcast, within the app's limit on unfinished ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use crate::config::Overflow;
use crate::domain::{Broadcast, BroadcastId, Recipient};
use crate::store::{NewBroadcast, Result, Steer, StoreError};

const MEASURE_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    #[error("the app has {0} unfinished broadcasts, which is `intake.backlog`; wait for some to end, or cancel some")]
    BacklogFull(u64),
    #[error(
        "a node of an earlier release is still running on this store, and would send this broadcast wrongly; upgrade \
         it, or leave out what that release does not know"
    )]
    OlderNode,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Counting costs as much as the backlog is long, so it is done only periodically and when the limit seems reached.
#[derive(Default)]
pub struct BacklogCount {
    estimate: tokio::sync::Mutex<Estimate>,
    /// Each admitted broadcast holds a clone until it is stored.
    unstored: Arc<()>,
}

#[derive(Default)]
struct Estimate {
    /// The last count, plus those admitted since.
    at_most: u64,
    counted_at: Option<Instant>,
    oldest: Option<BroadcastId>,
}

impl Engine {
    /// Returns the broadcast once it is durable, or `None` if the idempotency key is taken.
    pub async fn accept(
        self: Arc<Self>,
        mut broadcast: Broadcast,
        recipients: Option<Vec<Recipient>>,
        idempotency: Option<(String, String)>,
    ) -> Result<Option<Broadcast>, AcceptError> {
        self.keep_older_nodes_out(broadcast.spec.oldest_reader()).await?;
        let admitted = self.admit(&broadcast.app).await?;
        let (now, starts_at) = (self.store.now(), broadcast.spec.schedule.starts_at);
        let mut attendant = None;
        if starts_at <= now {
            broadcast.listing.horizon = Some(self.store.newest_key().await?);
            attendant = self.attendants.clone().try_acquire_owned().ok().filter(|_| !self.is_draining());
        }
        let attend_at = if attendant.is_some() { now + self.lease } else { starts_at };
        let recipients = recipients.map(Arc::new);
        let new = NewBroadcast { broadcast: broadcast.clone(), recipients, idempotency, attend_at };
        if !self.store.insert_broadcast(new).await? {
            return Ok(None);
        }
        drop(admitted);
        self.metrics.broadcasts.with_label_values(&[&*broadcast.app, "accepted"]).inc();
        // The planner does this too, in case the node dies here.
        self.cancel_replaced(&broadcast).await.ok();
        if let Some(permit) = attendant {
            self.attend_in_background(broadcast.clone(), permit);
        }
        Ok(Some(broadcast))
    }

    /// An older node ignores what it does not know in a broadcast, such as whom to leave out.
    async fn keep_older_nodes_out(&self, format: u32) -> Result<(), AcceptError> {
        if format > self.oldest_reader.load(Ordering::Relaxed) {
            let check_peers = async || match self.store.peers("").await?.iter().all(|peer| peer.format >= format) {
                true => Ok(()),
                false => Err(AcceptError::OlderNode),
            };
            check_peers().await?;
            self.store.require_reader(format).await?;
            // One may have started in between.
            check_peers().await?;
            self.oldest_reader.fetch_max(format, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(super) async fn cancel_replaced(&self, broadcast: &Broadcast) -> Result<()> {
        match broadcast.spec.replaces {
            Some(id) => self.cancel(id).await,
            None => Ok(()),
        }
    }

    async fn cancel(&self, id: BroadcastId) -> Result<()> {
        if let Some(broadcast) = self.store.broadcast(id).await? {
            self.steer(&broadcast, Steer::Cancel).await?;
        }
        Ok(())
    }

    async fn admit(&self, app: &str) -> Result<Arc<()>, AcceptError> {
        let (count, arrived) = (&self.apps[app].backlog, Instant::now());
        let mut estimate = count.estimate.lock().await;
        let is_current = estimate.counted_at.is_some_and(|at| at >= arrived);
        if estimate.counted_at.is_none() || (estimate.at_most >= self.intake.backlog && !is_current) {
            *estimate = self.count_backlog(app).await?;
        }
        if estimate.at_most >= self.intake.backlog {
            let oldest = estimate.oldest.filter(|_| self.intake.overflow == Overflow::DropOldest);
            let oldest = oldest.ok_or(AcceptError::BacklogFull(self.intake.backlog))?;
            tracing::warn!(app, broadcast = %oldest, "the backlog is full, so the oldest broadcast is cancelled");
            estimate.counted_at = None;
            self.cancel(oldest).await?;
        }
        estimate.at_most += 1;
        Ok(count.unstored.clone())
    }

    async fn count_backlog(&self, app: &str) -> Result<Estimate> {
        let (counted_at, unstored) = (Instant::now(), Arc::strong_count(&self.apps[app].backlog.unstored) - 1);
        let backlog = self.store.backlog(app).await?;
        let age = backlog.oldest.map(|(_, start)| self.store.now().since(start)).unwrap_or_default();
        self.metrics.backlog.with_label_values(&[app]).set(backlog.count as i64);
        self.metrics.backlog_age.with_label_values(&[app]).set(age.as_secs_f64());
        let oldest = backlog.oldest.map(|(id, _)| id);
        Ok(Estimate { at_most: backlog.count + unstored as u64, counted_at: Some(counted_at), oldest })
    }

    /// Feeds the metrics, and brings in what other nodes have accepted.
    pub(super) async fn measure_backlogs(self: Arc<Self>) {
        loop {
            for (name, app) in self.apps.iter().filter(|_| self.is_store_up()) {
                let mut estimate = app.backlog.estimate.lock().await;
                if let Ok(counted) = self.count_backlog(name).await {
                    *estimate = counted;
                }
            }
            tokio::time::sleep(MEASURE_EVERY).await;
        }
    }
}
