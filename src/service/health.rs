//! Whether this node can work, and its metrics.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::errors::Result;
use super::services::Services;
use crate::domain::{Refusal, RefusalKind};
use crate::engine::StoreState;

/// A slow store must not make the scrape fail, since the scrape is what would show the slowness.
const MAX_WAIT_FOR_GAUGES: Duration = Duration::from_millis(500);

impl Services {
    /// Refuses at once while the store is away, so that requests do not pile up behind its
    /// deadline.
    pub fn require_store(&self) -> Result<()> {
        match self.engine.store_watch.state() {
            StoreState::Away => Err(Refusal::store_away()),
            StoreState::Up | StoreState::ReadOnly => Ok(()),
        }
    }

    pub fn check_readiness(&self) -> Result<()> {
        if self.engine.is_draining() {
            return Err(Refusal::draining());
        }
        if !self.supervisor.is_whole() {
            let detail = "one of this node's background tasks has failed, and its log says \
                          which; use another node";
            return Err(Refusal::new(
                RefusalKind::Unavailable,
                "task_failed",
                detail,
            ));
        }
        match self.engine.store_watch.state() {
            StoreState::Up => Ok(()),
            StoreState::Away | StoreState::ReadOnly => Err(Refusal::store_away()),
        }
    }

    /// Returns the metrics in Prometheus's text format. A gauge that cannot be read in time keeps
    /// its last value.
    pub async fn render_metrics(&self) -> String {
        let max_wait = if self.require_store().is_ok() {
            MAX_WAIT_FOR_GAUGES
        } else {
            Duration::ZERO
        };
        let backlogs = timeout(max_wait, self.engine.backlogs.refresh());
        let scheduled = timeout(max_wait, self.engine.scheduled.refresh_or_leave_running());
        let webhooks = timeout(max_wait, self.webhooks.update_gauges());
        let lanes = self.engine.lanes.all();
        let lanes = join_all(lanes.iter().map(|lane| lane.update_gauges()));
        let _ = tokio::join!(backlogs, scheduled, webhooks, lanes);
        self.metrics.render()
    }
}
