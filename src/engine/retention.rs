//! Purges finished broadcasts and inactive subscriptions, in steps small enough to go unnoticed by the sending.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Engine;
use crate::store::{Change, Result};

pub const IDEMPOTENCY_LIFE: Duration = Duration::from_hours(24);
const SUBSCRIPTIONS_A_STEP: usize = 500;
const BETWEEN_STEPS: Duration = Duration::from_millis(20);
const BETWEEN_ROUNDS: Duration = Duration::from_mins(1);

impl Engine {
    pub(super) async fn purge_old(self: Arc<Self>) {
        loop {
            let more = self.purge_step().await.unwrap_or(false);
            sleep(if more { BETWEEN_STEPS } else { (self.retention / 4).clamp(BETWEEN_STEPS, BETWEEN_ROUNDS) }).await;
        }
    }

    async fn purge_step(&self) -> Result<bool> {
        let now = self.store.now();
        let cutoff = now - self.retention;
        let purged_broadcasts = self.store.purge_broadcasts(cutoff, now - IDEMPOTENCY_LIFE).await?;
        let inactive = self.store.inactive_before(cutoff, SUBSCRIPTIONS_A_STEP).await?;
        if !inactive.is_empty() {
            // One that registers again in between has a new revision, and stays.
            self.store.change_subscriptions(inactive.iter().map(Change::delete).collect()).await?;
        }
        Ok(purged_broadcasts || !inactive.is_empty())
    }
}
