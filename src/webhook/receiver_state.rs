//! The state of a receiver that all its queues and all nodes share, such as being disabled.

use super::receiver::Receiver;
use crate::store::{QueueState, Result, Store};

impl Receiver {
    pub(super) async fn state(&self, store: &dyn Store) -> Result<QueueState> {
        store.queue_state(&self.state_name()).await
    }

    pub(super) async fn change_state(
        &self,
        store: &dyn Store,
        change: impl Fn(&mut QueueState),
    ) -> Result<()> {
        loop {
            let before = self.state(store).await?;
            let mut after = before.clone();
            change(&mut after);
            if after == before {
                return Ok(());
            }
            after.revision += 1;
            if store.change_queue(&self.state_name(), &after).await? {
                return Ok(());
            }
        }
    }
}
