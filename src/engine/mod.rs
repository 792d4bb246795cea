//! Takes a stored broadcast to its end. The planner cuts the audience into batches, lanes send them, the sweeper
//! settles what no lane will, and the poller brings in what other nodes and operators have done. All that must survive
//! is in the store, so any of them may stop at any point.

mod backlog;
mod lane;
mod planner;
mod poller;
mod progress;
mod retention;
mod roster;
mod sweeper;
mod throttle;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{LocalPoolHandle, TaskTracker};

pub use backlog::AcceptError;
pub use lane::{DestinationState, Lane};
pub use retention::IDEMPOTENCY_LIFE;

use crate::config::{self, Settings};
use crate::domain::{Broadcast, Channel, LaneId, PushHosts};
use crate::metrics::Metrics;
use crate::store::{DestinationChange, Presence, Result, Steer, Store};
use backlog::BacklogCount;
use roster::Roster;

/// Broadcasts that one node lists or sweeps at a time.
const ATTENDANTS: usize = 256;

pub struct Engine {
    pub store: Arc<dyn Store>,
    metrics: Arc<Metrics>,
    retry: config::Retry,
    intake: config::Intake,
    lease: Duration,
    retention: Duration,
    apps: BTreeMap<Arc<str>, App>,
    lanes: BTreeMap<LaneId, Arc<Lane>>,
    roster: Roster,
    peers: Mutex<Vec<Presence>>,
    attendants: Arc<Semaphore>,
    attention_wanted: Notify,
    store_up: AtomicBool,
    /// The oldest format that a node on this store may have, as far as this node has made sure.
    oldest_reader: AtomicU32,
    draining: CancellationToken,
    sending: TaskTracker,
    threads: LocalPoolHandle,
}

struct App {
    hosts: Arc<PushHosts>,
    backlog: BacklogCount,
}

impl Engine {
    pub fn new(
        settings: &Settings,
        store: Arc<dyn Store>,
        metrics: Arc<Metrics>,
        hosts: impl IntoIterator<Item = (Arc<str>, Arc<PushHosts>)>,
        lanes: Vec<Lane>,
    ) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Arc::new(Self {
            store,
            metrics,
            retry: settings.retry.clone(),
            intake: settings.intake.clone(),
            lease: settings.lease,
            retention: settings.retention,
            apps: hosts
                .into_iter()
                .map(|(app, hosts)| (app, App { hosts, backlog: BacklogCount::default() }))
                .collect(),
            threads: LocalPoolHandle::new(cores.min(lanes.len()).max(1)),
            lanes: lanes.into_iter().map(|lane| (lane.id.clone(), Arc::new(lane))).collect(),
            roster: Roster::default(),
            peers: Mutex::default(),
            attendants: Arc::new(Semaphore::new(ATTENDANTS)),
            attention_wanted: Notify::new(),
            store_up: AtomicBool::new(true),
            oldest_reader: AtomicU32::new(1),
            draining: CancellationToken::new(),
            sending: TaskTracker::new(),
        })
    }

    /// Reads the operators' holds first, so that no call goes out against one.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        self.read_destinations().await?;
        self.metrics.store_up.set(1);
        // A lane and its connections share one thread, away from the API's, so a call crosses no thread.
        for lane in self.lanes.values() {
            let (engine, lane, token) = (self.clone(), lane.clone(), self.sending.token());
            self.threads.spawn_pinned(move || async move {
                lane::dispatch(engine, lane).await;
                drop(token);
            });
        }
        tokio::spawn(self.clone().poll());
        self.in_background(self.clone().watch_store());
        self.in_background(self.clone().attend_to_due());
        self.in_background(self.clone().sweep_lanes());
        self.in_background(self.clone().measure_backlogs());
        self.in_background(self.clone().purge_old());
        Ok(())
    }

    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(work));
    }

    /// Starts no more calls, and returns when those under way are answered and recorded.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.sending.close();
        self.sending.wait().await;
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub fn is_store_up(&self) -> bool {
        self.store_up.load(Ordering::Relaxed)
    }

    pub fn lanes_of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Arc<Lane>> {
        self.lanes.values().filter(move |lane| *lane.id.app == *app)
    }

    pub fn serves(&self, app: &str, channel: Channel) -> bool {
        self.lanes_of(app).any(|lane| lane.id.destination.channel() == channel)
    }

    /// Whether this node or another is configured for the lane.
    fn is_served(&self, lane: &LaneId) -> bool {
        self.lanes.contains_key(lane) || self.peers.lock().iter().any(|peer| peer.lanes.contains(&lane.to_string()))
    }

    /// It holds on this node on return, and on the others at their next poll. False if the broadcast has ended.
    pub async fn steer(&self, broadcast: &Broadcast, steer: Steer) -> Result<bool> {
        let Some(control) = self.store.steer(broadcast.id, steer).await? else { return Ok(false) };
        self.roster.enter(broadcast).steer(control);
        self.attention_wanted.notify_one();
        self.lanes_of(&broadcast.app).for_each(|lane| lane.look_for_work());
        Ok(true)
    }

    pub async fn change_destination(&self, lane: &LaneId, change: DestinationChange) -> Result<()> {
        self.store.change_destination(lane, change).await?;
        self.read_destinations().await
    }
}
