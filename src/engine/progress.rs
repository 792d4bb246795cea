//! How far a broadcast has got, and what it is waiting for. Reading that changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;

use super::lane::Lanes;
use super::node::Node;
use crate::domain::{Broadcast, Cause, State, Time, Totals, Waits};
use crate::flow::BreakerState;
use crate::store::{Result, Summary};

/// One thing that keeps recipients pending at one destination.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub cause: Cause,
    pub destination: String,
    /// When it ends for the last of them, if that is known.
    #[schema(format = DateTime, required)]
    pub until: Option<String>,
}

pub struct Progress {
    pub(super) node: Arc<Node>,
    pub(super) lanes: Arc<Lanes>,
}

impl Progress {
    pub async fn read(&self, broadcast: &Broadcast) -> Result<(Totals, Vec<Waiting>)> {
        if let Some(ending) = &broadcast.ending {
            return Ok((ending.totals.clone(), Vec::new()));
        }
        let (summaries, mut waiting) = (self.node.store.summaries(broadcast.id).await?, Vec::new());
        for chain in summaries.chunk_by(|a, b| a.id.lane == b.id.lane) {
            let destination = chain[0].id.lane.destination.name();
            let shown = |(cause, until): (_, Option<Time>)| Waiting {
                cause,
                destination: destination.into(),
                until: until.map(Time::rfc3339),
            };
            waiting.extend(self.causes(broadcast, chain).await.into_iter().map(shown));
        }
        Ok((Summary::totals(&summaries), waiting))
    }

    /// A breaker and a rate are as this node sees them.
    async fn causes(&self, broadcast: &Broadcast, chain: &[Summary]) -> BTreeMap<Cause, Option<Time>> {
        let (now, mut put_off) = (self.node.store.now(), BTreeMap::<_, Waits>::new());
        for (cause, waits) in chain.iter().flat_map(|batch| &batch.tally.waits).filter(|(_, waits)| waits.until > now) {
            *put_off.entry(*cause).or_default() += *waits;
        }
        let mut causes: BTreeMap<_, _> = put_off.iter().map(|(cause, waits)| (*cause, Some(waits.until))).collect();
        let pending: u64 = chain.iter().map(|batch| batch.tally.pending).sum();
        let Some(lane) = self.lanes.get(&chain[0].id.lane).filter(|_| pending > 0) else { return causes };
        let Some(lane) = lane.reading().await else { return causes };

        let is_stopped = lane.breaker != BreakerState::Closed || lane.paused_until.is_some();
        let has_due = broadcast.state() == State::Sending && pending > put_off.values().map(|waits| waits.count).sum();
        let of_lane = [
            (Cause::Held, lane.held, None),
            (Cause::BreakerOpen, !lane.held && lane.breaker != BreakerState::Closed, None),
            (Cause::Throttled, lane.paused_until.is_some(), lane.paused_until),
            (Cause::Rate, has_due && !is_stopped && (lane.is_at_rate || broadcast.control.rate.is_some()), None),
        ];
        causes.extend(of_lane.into_iter().filter(|(_, holds, _)| *holds).map(|(cause, _, until)| (cause, until)));
        causes
    }

    /// The broadcast as it is once it has ended, on any node, or after `patience`, or when this node stops.
    pub async fn wait(&self, broadcast: Broadcast, patience: Duration) -> Result<Broadcast> {
        let node = &self.node;
        let active = node.active.enter(broadcast.clone(), Instant::now());
        timeout(patience, node.draining.run_until_cancelled(active.ended.cancelled())).await.ok();
        Ok(match active.ending.get().cloned() {
            Some((control, ending)) => Broadcast { control, ending: Some(ending), ..broadcast },
            None => node.store.broadcast(broadcast.id).await?.unwrap_or(broadcast),
        })
    }
}
