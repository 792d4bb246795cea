//! Nodes talk only through the store. This brings in what the others and the operators have written there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Engine;
use super::roster::Live;
use crate::store::{DestinationChange, FORMAT, Presence, Result, StoreError};

pub const POLL: Duration = Duration::from_millis(200);
const PING_EVERY: Duration = Duration::from_millis(500);
const PING_DEADLINE: Duration = Duration::from_secs(2);
/// How long a dead node keeps its share of a rate.
const PRESENCE_LIFE: Duration = Duration::from_secs(3);

impl Engine {
    pub(super) async fn watch_store(self: Arc<Self>) {
        loop {
            let answer = timeout(PING_DEADLINE, self.store.ping()).await.unwrap_or(Err(StoreError::Deadline));
            self.metrics.store_up.set(answer.is_ok().into());
            match (self.store_up.swap(answer.is_ok(), Ordering::Relaxed), answer) {
                (true, Err(error)) => tracing::error!(%error, "the store is away; nothing is accepted or sent"),
                (false, Ok(())) => tracing::info!("the store is back"),
                _ => {}
            }
            sleep(PING_EVERY).await;
        }
    }

    /// Runs through a drain too, since calls that are under way still end broadcasts and earn pauses.
    pub(super) async fn poll(self: Arc<Self>) {
        let node = uuid::Uuid::new_v4().to_string();
        let mut announced: Option<(Vec<String>, Instant)> = None;
        while !(self.sending.is_closed() && self.sending.is_empty()) {
            let roster = self.roster.prune();
            let meeting = self.meet_peers(&node, &roster, &mut announced);
            if let Err(error) = tokio::try_join!(self.read_controls(&roster), self.read_destinations(), meeting) {
                tracing::debug!(%error, "the poll failed");
            }
            drop(roster);
            sleep(POLL).await;
        }
    }

    async fn read_controls(&self, roster: &[Arc<Live>]) -> Result<()> {
        for some in roster.chunks(1000) {
            let (read_at, ids) = (Instant::now(), some.iter().map(|live| live.broadcast.id).collect());
            let controls: HashMap<_, _> = self.store.controls(ids).await?.into_iter().collect();
            for live in some {
                match controls.get(&live.broadcast.id) {
                    Some(control) => live.learn(*control, read_at),
                    None => self.roster.end(live.broadcast.id),
                }
            }
        }
        Ok(())
    }

    pub(super) async fn read_destinations(&self) -> Result<()> {
        let read_at = Instant::now();
        let records = self.store.destinations().await?;
        for (id, lane) in &self.lanes {
            let record = records.iter().find(|record| record.lane == *id);
            if let Some(until) = lane.condition.learn(record, read_at) {
                self.store.change_destination(id, DestinationChange::PauseUntil(until)).await?;
            }
        }
        Ok(())
    }

    async fn meet_peers(
        &self,
        node: &str,
        roster: &[Arc<Live>],
        announced: &mut Option<(Vec<String>, Instant)>,
    ) -> Result<()> {
        let lanes =
            self.lanes.values().map(|lane| (lane.id.to_string(), &lane.throttle, lane.condition.outage().is_none()));
        let paced = roster.iter().filter(|live| live.control().rate.is_some());
        let throttles: Vec<_> =
            lanes.chain(paced.map(|live| (live.broadcast.id.to_string(), &live.throttle, true))).collect();
        let busy = throttles.iter().filter(|(_, throttle, well)| *well && throttle.is_busy());
        let busy: Vec<_> = busy.map(|(name, ..)| name.clone()).collect();

        if announced.as_ref().is_none_or(|(last, at)| *last != busy || at.elapsed() > PRESENCE_LIFE / 3) {
            let (at, until) = (Instant::now(), self.store.now() + PRESENCE_LIFE);
            let lanes = self.lanes.keys().map(ToString::to_string).collect();
            self.store
                .announce(&Presence { node: node.to_owned(), until, lanes, busy: busy.clone(), format: FORMAT })
                .await?;
            *announced = Some((busy.clone(), at));
        }
        let peers = self.store.peers(node).await?;
        for (name, throttle, _) in throttles {
            let busy_peers = peers.iter().filter(|peer| peer.busy.contains(&name)).count();
            throttle.note_poll(busy.contains(&name), peers.len(), busy_peers);
        }
        self.roster.peers.store(peers.len(), Ordering::Relaxed);
        *self.peers.lock() = peers;
        Ok(())
    }
}
