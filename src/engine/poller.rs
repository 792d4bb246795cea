//! Nodes talk only through the store. This brings in what the others, the operators and the passing
//! of time have changed there. What it reads grows with the work under way on this node, not with
//! what waits.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::active::ActiveBroadcast;
use super::lane::{Lane, Lanes};
use super::machine::Event;
use super::node::Node;
use super::sweeper::fail_unconfigured;
use super::throttle::Throttle;
use crate::domain::LaneId;
use crate::store::{Presence, Result};

const POLL: Duration = Duration::from_millis(200);
/// How long a dead node keeps its share of a rate.
const PRESENCE_LIFE: Duration = Duration::from_secs(3);

pub struct Poller {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
    /// The lanes that this node has announced under `name`.
    lane_names: Vec<String>,
    name: String,
    announced: Option<(Vec<String>, Instant)>,
    peers: usize,
    /// Lanes with due batches that no node serves at present.
    unserved_since: HashMap<LaneId, Instant>,
}

/// The rate of a lane or of a paced broadcast, which the busy nodes share.
struct SharedRate<'a> {
    name: Cow<'a, str>,
    throttle: &'a Throttle,
    is_busy: bool,
}

impl Poller {
    pub fn new(node: Arc<Node>, lanes: Arc<Lanes>) -> Self {
        Self {
            lane_names: Vec::new(),
            node,
            lanes,
            name: uuid::Uuid::new_v4().to_string(),
            announced: None,
            peers: 0,
            unserved_since: HashMap::new(),
        }
    }

    /// Polls the store at intervals. If a poll fails, the store logs that, and the next poll makes
    /// up for it.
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
        let (due, controls, meeting) = tokio::join!(
            node.store.due_work(),
            read_controls(&node, &active),
            self.meet_peers(&active)
        );
        let due = due?;
        // Lanes get their records before they hear of work, so that no call goes out against a
        // hold.
        self.lanes.note_records(due.destinations, read_at);
        if due.has_due_reviews {
            node.reviews_due.notify_one();
        }
        self.unserved_since
            .retain(|id, _| due.due_lanes.contains(id));
        for id in due.due_lanes {
            match self.lanes.get(&id) {
                Some(lane) => lane.tell(Event::WorkDue),
                None => self.sweep_if_unserved(id).await?,
            }
        }
        controls.and(meeting)
    }

    /// Fails the recipients of a lane that no node has served for the time of a lease. It waits
    /// that long because the lane's node may only be restarting. Nobody is given up during a hold.
    async fn sweep_if_unserved(&mut self, id: LaneId) -> Result<()> {
        let node = &self.node;
        if self.lanes.is_held(&id)
            || self.lanes.served_elsewhere_until(&*node.store, &id).await? > Some(node.store.now())
        {
            self.unserved_since.remove(&id);
            return Ok(());
        }
        let since = *self
            .unserved_since
            .entry(id.clone())
            .or_insert_with(Instant::now);
        if since.elapsed() >= node.lease {
            fail_unconfigured(node, &id).await?;
        }
        Ok(())
    }

    /// A node's lanes are stored only with its first announcement. So when they change, it ends
    /// that presence and begins another.
    async fn follow_lanes(&mut self, lanes: &[Arc<Lane>]) -> Result<()> {
        let names: Vec<_> = lanes.iter().map(|lane| lane.id.to_string()).collect();
        if names == self.lane_names {
            return Ok(());
        }
        if self.announced.is_some() {
            let store = &self.node.store;
            let ended = Presence {
                node: self.name.clone(),
                until: store.now(),
                busy: Vec::new(),
            };
            store.announce(&ended, &self.lane_names).await?;
        }
        self.name = uuid::Uuid::new_v4().to_string();
        self.lane_names = names;
        self.announced = None;
        Ok(())
    }

    /// Busy nodes share a rate equally, so each says which lanes and paced broadcasts it is sending
    /// to.
    async fn meet_peers(&mut self, active: &[Arc<ActiveBroadcast>]) -> Result<()> {
        if !self.node.store.is_shared() {
            return Ok(());
        }
        let lanes = self.lanes.all();
        self.follow_lanes(&lanes).await?;
        let store = &self.node.store;
        let now = Instant::now();
        let mut shared = Vec::new();
        for (name, lane) in self.lane_names.iter().zip(&lanes) {
            shared.push(SharedRate {
                name: Cow::Borrowed(name.as_str()),
                throttle: &lane.throttle,
                is_busy: lane.is_busy_and_well(now),
            });
        }
        for active in active {
            if active.control().rate.is_some() {
                shared.push(SharedRate {
                    name: Cow::Owned(active.broadcast.id.to_string()),
                    throttle: &active.pace,
                    is_busy: active.pace.is_busy(now),
                });
            }
        }
        let busy: Vec<String> = shared
            .iter()
            .filter(|rate| rate.is_busy)
            .map(|rate| rate.name.to_string())
            .collect();

        let must_announce = match &self.announced {
            Some((last_busy, announced_at)) => {
                *last_busy != busy || announced_at.elapsed() > PRESENCE_LIFE / 3
            }
            None => true,
        };
        if must_announce {
            let presence = Presence {
                node: self.name.clone(),
                until: store.now() + PRESENCE_LIFE,
                busy: busy.clone(),
            };
            store.announce(&presence, &self.lane_names).await?;
            self.announced = Some((busy, now));
        }
        let peers = store.peers(&self.name).await?;
        let peers_busy: Vec<HashSet<&str>> = peers
            .iter()
            .map(|peer| peer.busy.iter().map(String::as_str).collect())
            .collect();
        for rate in &shared {
            let name: &str = &rate.name;
            let busy_peers = peers_busy.iter().filter(|busy| busy.contains(name)).count();
            rate.throttle
                .note_poll(rate.is_busy, peers.len(), busy_peers);
        }
        self.peers = peers.len();
        Ok(())
    }
}

async fn read_controls(node: &Node, active: &[Arc<ActiveBroadcast>]) -> Result<()> {
    for chunk in active.chunks(1000) {
        let read_at = Instant::now();
        let ids = chunk.iter().map(|active| active.broadcast.id).collect();
        let controls = node.store.controls(ids).await?;
        for active in chunk {
            match controls.get(&active.broadcast.id) {
                Some(control) => active.learn(*control, read_at),
                None => active.ended.cancel(),
            }
        }
    }
    Ok(())
}
