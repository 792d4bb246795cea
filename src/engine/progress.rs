//! How far a broadcast has got. Reading it changes nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::node::Node;
use crate::domain::{Broadcast, Totals};
use crate::store::{Result, Summary};

pub struct Progress(pub(super) Arc<Node>);

impl Progress {
    pub async fn totals(&self, broadcast: &Broadcast) -> Result<Totals> {
        match &broadcast.ending {
            Some(ending) => Ok(ending.totals.clone()),
            None => Ok(Summary::totals(&self.0.store.summaries(broadcast.id).await?)),
        }
    }

    /// The broadcast as it is once it has ended, on any node, or after `patience`, or when this node stops.
    pub async fn wait(&self, broadcast: Broadcast, patience: Duration) -> Result<Broadcast> {
        let node = &self.0;
        let active = node.active.enter(broadcast.clone(), Instant::now());
        timeout(patience, node.draining.run_until_cancelled(active.ended.cancelled())).await.ok();
        Ok(match active.ending.get().cloned() {
            Some((control, ending)) => Broadcast { control, ending: Some(ending), ..broadcast },
            None => node.store.broadcast(broadcast.id).await?.unwrap_or(broadcast),
        })
    }
}
