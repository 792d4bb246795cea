//! Whether the store answers, and whether it takes writes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::node::Node;
use crate::store::StoreError;

const CHECK_EVERY: Duration = Duration::from_millis(500);
const PING_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StoreState {
    #[default]
    Up,
    /// The store answers but takes no writes, as on a full disk.
    ReadOnly,
    Away,
}

#[derive(Default)]
pub struct StoreWatch(Mutex<StoreState>);

impl StoreWatch {
    pub fn state(&self) -> StoreState {
        *self.0.lock()
    }

    pub(super) async fn keep_watching(self: Arc<Self>, node: Arc<Node>) {
        loop {
            let ping = timeout(PING_DEADLINE, node.store.ping()).await;
            let trouble = match ping.unwrap_or(Err(StoreError::Deadline)) {
                Ok(()) => {
                    let writes = node.store.check_writes().await;
                    writes.err().map(|error| (StoreState::ReadOnly, error))
                }
                Err(error) => Some((StoreState::Away, error)),
            };
            let state = trouble.as_ref().map_or(StoreState::Up, |(state, _)| *state);
            node.metrics.store_up.set((state == StoreState::Up).into());
            let previous = std::mem::replace(&mut *self.0.lock(), state);
            match trouble {
                _ if previous == state => {}
                Some((StoreState::Away, error)) => {
                    tracing::error!(%error, "the store is away; nothing is accepted or sent")
                }
                Some((_, error)) => {
                    tracing::error!(
                        %error,
                        "the store cannot be written; nothing is accepted or sent"
                    )
                }
                None => tracing::info!("the store is back"),
            }
            sleep(CHECK_EVERY).await;
        }
    }
}
