//! Nodes talk only through the store. This brings in what the others, the operators and the passing
//! of time have changed there. What it reads grows with the work under way on this node, not with
//! what waits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::active::ActiveBroadcast;
use super::lane::Lanes;
use super::machine::Event;
use super::node::Node;
use super::sweeper::fail_unconfigured;
use crate::domain::LaneId;
use crate::store::{DestinationRecord, Presence, Result};

const POLL: Duration = Duration::from_millis(200);
/// How long a dead node keeps its share of a rate.
const PRESENCE_LIFE: Duration = Duration::from_secs(3);

pub struct Poller {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
    /// As announcements have them, in the order of `lanes`.
    lane_names: Vec<String>,
    name: String,
    announced: Option<(Vec<String>, Instant)>,
    peers: usize,
    destinations: HashMap<LaneId, DestinationRecord>,
    /// Lanes with due batches that no node serves at present.
    unserved_since: HashMap<LaneId, Instant>,
}

impl Poller {
    pub fn new(node: Arc<Node>, lanes: Arc<Lanes>) -> Self {
        Self {
            lane_names: lanes.all().map(|lane| lane.id.to_string()).collect(),
            node,
            lanes,
            name: uuid::Uuid::new_v4().to_string(),
            announced: None,
            peers: 0,
            destinations: HashMap::new(),
            unserved_since: HashMap::new(),
        }
    }

    /// The store logs a failure, and the next poll makes up for it.
    pub async fn keep_polling(mut self) {
        loop {
            sleep(POLL).await;
            self.poll().await.ok();
        }
    }

    pub async fn poll(&mut self) -> Result<()> {
        let node = self.node.clone();
        let read_at = Instant::now();
        let active = node.active.prune(self.peers, read_at);
        let (news, controls, met) = tokio::join!(
            node.store.due_work(),
            read_controls(&node, &active),
            self.meet_peers(&active)
        );
        let news = news?;
        self.lanes.note_holds(&news.destinations);
        // Before any lane hears of work, so that no call goes out against a hold.
        for record in news.destinations {
            if let Some(lane) = self
                .lanes
                .get(&record.lane)
                .filter(|_| self.destinations.get(&record.lane) != Some(&record))
            {
                lane.tell(Event::Destination {
                    record: record.clone(),
                    read_at,
                });
            }
            self.destinations.insert(record.lane.clone(), record);
        }
        if news.has_due_reviews {
            node.reviews_due.notify_one();
        }
        self.unserved_since
            .retain(|id, _| news.due_lanes.contains(id));
        for id in news.due_lanes {
            match self.lanes.get(&id) {
                Some(lane) => lane.tell(Event::WorkDue),
                None => self.sweep_if_unserved(id).await?,
            }
        }
        controls.and(met)
    }

    /// The node that serves it may only be restarting, so that has the time of a lease. A hold
    /// gives nobody up.
    async fn sweep_if_unserved(&mut self, id: LaneId) -> Result<()> {
        let node = &self.node;
        if self.lanes.is_held(&id)
            || self.lanes.served_elsewhere_until(&*node.store, &id).await? > Some(node.store.now())
        {
            self.unserved_since.remove(&id);
        } else if self
            .unserved_since
            .entry(id.clone())
            .or_insert_with(Instant::now)
            .elapsed()
            >= node.lease
        {
            fail_unconfigured(node, &id).await?;
        }
        Ok(())
    }

    /// Busy nodes share a rate equally, so each says which lanes and paced broadcasts it is sending
    /// to.
    async fn meet_peers(&mut self, active: &[Arc<ActiveBroadcast>]) -> Result<()> {
        let store = &self.node.store;
        let now = Instant::now();
        if !store.is_shared() {
            return Ok(());
        }
        let paced = active
            .iter()
            .filter(|active| active.control().rate.is_some());
        let paced: Vec<_> = paced
            .map(|active| (active.broadcast.id.to_string(), &active.pace))
            .collect();
        let lanes = self
            .lane_names
            .iter()
            .zip(self.lanes.all())
            .map(|(name, lane)| (name, &lane.throttle, lane.is_busy_and_well(now)));
        let throttles: Vec<_> = lanes
            .chain(
                paced
                    .iter()
                    .map(|(name, pace)| (name, *pace, pace.is_busy(now))),
            )
            .collect();
        let busy: Vec<_> = throttles
            .iter()
            .filter(|(.., is_busy)| *is_busy)
            .map(|(name, ..)| (*name).clone())
            .collect();

        if self
            .announced
            .as_ref()
            .is_none_or(|(last, at)| *last != busy || at.elapsed() > PRESENCE_LIFE / 3)
        {
            let presence = Presence {
                node: self.name.clone(),
                until: store.now() + PRESENCE_LIFE,
                busy: busy.clone(),
            };
            store.announce(&presence, &self.lane_names).await?;
            self.announced = Some((busy, now));
        }
        let peers = store.peers(&self.name).await?;
        let peers_busy: Vec<HashSet<_>> = peers
            .iter()
            .map(|peer| peer.busy.iter().collect())
            .collect();
        for (name, throttle, is_busy) in throttles {
            throttle.note_poll(
                is_busy,
                peers.len(),
                peers_busy.iter().filter(|busy| busy.contains(name)).count(),
            );
        }
        self.peers = peers.len();
        Ok(())
    }
}

async fn read_controls(node: &Node, active: &[Arc<ActiveBroadcast>]) -> Result<()> {
    for some in active.chunks(1000) {
        let read_at = Instant::now();
        let ids = some.iter().map(|active| active.broadcast.id).collect();
        let controls = node.store.controls(ids).await?;
        for active in some {
            match controls.get(&active.broadcast.id) {
                Some(control) => active.learn(*control, read_at),
                None => active.ended.cancel(),
            }
        }
    }
    Ok(())
}
