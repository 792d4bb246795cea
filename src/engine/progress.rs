//! How far a broadcast has got, and what it is waiting for. Reading that changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;

use super::chain_counts::ChainCounts;
use super::lane::Lanes;
use super::node::Node;
use crate::domain::{Broadcast, Cause, Entry, LaneId, Outcome, State, Tally, Time, Totals, Waits};
use crate::flow::BreakerState;
use crate::store::Result;

/// One thing that keeps recipients pending at one destination.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub cause: Cause,
    pub destination: String,
    /// When it ends for the last of them, if that is known.
    #[schema(format = DateTime, required)]
    pub until: Option<String>,
}

/// What holds up all of one broadcast's recipients at one destination.
#[derive(Default)]
pub struct Obstacles {
    /// The causes, each with its end if that is known, in the order in which to remove them.
    stops: Vec<(Cause, Option<Time>)>,
    is_paced: bool,
    now: Time,
}

impl Obstacles {
    /// Returns what a recipient is waiting for, or `None` if it has ended or only waits for its
    /// turn.
    pub fn cause_for(&self, entry: &Entry) -> Option<Cause> {
        if entry.outcome().0 != Outcome::Pending {
            return None;
        }
        let stop = self.stops.first().map(|(cause, _)| *cause);
        let own = entry
            .wait()
            .filter(|(cause, due)| *due > self.now || *cause == Cause::Credentials);
        if stop == Some(Cause::Paused) {
            return stop;
        }
        match own.map(|(cause, _)| cause) {
            Some(own @ (Cause::LocalTime | Cause::QuietHours)) => Some(own),
            own => stop.or(own).or(self.is_paced.then_some(Cause::Rate)),
        }
    }
}

pub struct Progress {
    pub(super) node: Arc<Node>,
    pub(super) lanes: Arc<Lanes>,
    pub(super) chain_counts: ChainCounts,
}

impl Progress {
    pub async fn read(&self, broadcast: &Broadcast) -> Result<(Totals, Vec<Waiting>)> {
        if let Some(ending) = &broadcast.ending {
            return Ok((ending.totals.clone(), Vec::new()));
        }
        let counts = self
            .chain_counts
            .of(&*self.node.store, broadcast.id)
            .await?;
        let mut totals = Totals::default();
        let mut waiting = Vec::new();
        for (lane, tally) in counts.iter() {
            totals.add(lane.destination.channel(), tally);
            for (cause, until) in self.causes(broadcast, lane, tally).await {
                let destination = lane.destination.name().into();
                waiting.push(Waiting {
                    cause,
                    destination,
                    until: until.map(Time::rfc3339),
                });
            }
        }
        Ok((totals, waiting))
    }

    /// Returns what holds a broadcast up at one destination. The breaker and the rate are as this
    /// node sees them.
    pub async fn obstacles(&self, broadcast: &Broadcast, id: &LaneId) -> Obstacles {
        let now = self.node.store.now();
        let mut obstacles = Obstacles {
            stops: Vec::new(),
            is_paced: broadcast.control.rate.is_some(),
            now,
        };
        if broadcast.ending.is_some() {
            return obstacles;
        }
        let reading = match self.lanes.get(id) {
            Some(lane) => lane.reading().await,
            None => None,
        };
        let is_held = match &reading {
            Some(reading) => reading.held,
            None => self.lanes.is_held(id),
        };
        let is_open = !is_held
            && reading
                .as_ref()
                .is_some_and(|lane| lane.breaker != BreakerState::Closed);
        let is_refused = reading
            .as_ref()
            .is_some_and(|lane| lane.refuses_credentials);
        let paused_until = reading.as_ref().and_then(|lane| lane.paused_until);
        let stops = [
            (Cause::Paused, broadcast.state(now) == State::Paused, None),
            (Cause::Held, is_held, None),
            (Cause::Credentials, is_open && is_refused, None),
            (Cause::BreakerOpen, is_open && !is_refused, None),
            (Cause::Throttled, paused_until.is_some(), paused_until),
        ];
        for (cause, applies, until) in stops {
            if applies {
                obstacles.stops.push((cause, until));
            }
        }
        obstacles.is_paced |= reading.is_some_and(|lane| lane.is_at_rate);
        obstacles
    }

    async fn causes(
        &self,
        broadcast: &Broadcast,
        lane: &LaneId,
        tally: &Tally,
    ) -> BTreeMap<Cause, Option<Time>> {
        if tally.pending == 0 {
            return BTreeMap::new();
        }
        let Obstacles {
            stops, is_paced, ..
        } = self.obstacles(broadcast, lane).await;
        let has_due = tally.pending > tally.waits.values().map(|waits| waits.count).sum();
        let waits_for_rate = has_due && is_paced && stops.is_empty();
        // Nobody knows when credentials will be mended.
        let until =
            |cause: Cause, waits: Waits| (cause != Cause::Credentials).then_some(waits.until);
        let mut causes: BTreeMap<_, _> = tally
            .waits
            .iter()
            .map(|(cause, waits)| (*cause, until(*cause, *waits)))
            .collect();
        causes.extend(stops);
        if waits_for_rate {
            causes.insert(Cause::Rate, None);
        }
        causes
    }

    /// Waits until the broadcast ends on any node, `max_wait` passes, or this node stops. Returns
    /// the broadcast as it is then.
    pub async fn wait(&self, broadcast: Broadcast, max_wait: Duration) -> Result<Broadcast> {
        let node = &self.node;
        let active = node.active.enter(broadcast.clone(), Instant::now());
        let ended_or_draining = node.draining.run_until_cancelled(active.ended.cancelled());
        timeout(max_wait, ended_or_draining).await.ok();
        // A broadcast that had not started may have changed since it was read.
        let had_started = broadcast.listing.horizon.is_some();
        if had_started && let Some((control, ending)) = active.ending.get().cloned() {
            return Ok(Broadcast {
                control,
                ending: Some(ending),
                ..broadcast
            });
        }
        let stored = node.store.broadcast(broadcast.id).await?;
        Ok(stored.unwrap_or(broadcast))
    }
}
