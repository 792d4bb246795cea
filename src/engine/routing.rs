//! Starts, changes and stops lanes as apps come into the settings, change, and leave.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::{LocalPoolHandle, TaskTracker};

use super::lane::{Lane, Lanes, drive};
use super::machine::Event;
use super::node::Node;
use crate::channel::{Network, Route};
use crate::config::Settings;
use crate::domain::{Channel, LaneId, PushHosts};

/// A batch that a lane has finished with is back in the store after this long.
const GIVING_BACK: Duration = Duration::from_secs(1);

/// Where one app sends, as far as that is new.
pub struct AppRoutes {
    pub app: Arc<str>,
    pub hosts: Arc<PushHosts>,
    /// The app's lanes on other channels stay as they are.
    pub channels: BTreeSet<Channel>,
    /// These are all of its routes on those channels.
    pub routes: Vec<Route>,
}

pub struct Routing {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
    /// The settings that the node started with. Only the service's own are used.
    settings: Arc<Settings>,
    network: Network,
    /// A lane and its connections share one thread, away from the API's, so a call crosses no
    /// thread.
    threads: LocalPoolHandle,
    pub(super) drivers: TaskTracker,
}

impl Routing {
    pub(super) fn new(
        node: Arc<Node>,
        lanes: Arc<Lanes>,
        settings: Arc<Settings>,
        network: Network,
        lane_count: usize,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            node,
            lanes,
            settings,
            network,
            threads: LocalPoolHandle::new(cores.min(lane_count).max(1)),
            drivers: TaskTracker::new(),
        }
    }

    /// A lane that stays keeps its batches, its breaker and its hold.
    pub async fn set_app(&self, new: AppRoutes) {
        self.node.metrics.start_app_at_zero(&new.app);
        let mut unrouted = self.lanes.of(&new.app);
        unrouted.retain(|lane| new.channels.contains(&lane.id.destination.channel()));
        for route in new.routes {
            let id = LaneId {
                app: new.app.clone(),
                destination: route.destination.clone(),
            };
            unrouted.retain(|lane| lane.id != id);
            match self.lanes.get(&id) {
                Some(lane) => self.change_lane(&lane, route).await,
                None => self.start_lane(&new.app, route),
            }
        }
        // A new push service has its lane by now, so nobody who is listed for it finds none.
        self.node.hosts.write().insert(new.app, new.hosts);
        for lane in unrouted {
            self.stop_lane(&lane);
        }
    }

    /// Its calls under way finish. Its waiting recipients are left to a node that still has the app.
    pub fn remove_app(&self, app: &Arc<str>) {
        for lane in self.lanes.of(app) {
            self.stop_lane(&lane);
        }
        self.node.hosts.write().remove(app);
    }

    fn start_lane(&self, app: &str, route: Route) {
        let node = self.node.clone();
        let (lane, inbox) = Lane::new(app, route, &self.settings, &self.network, &node.metrics);
        let lane = Arc::new(lane);
        self.lanes.add(lane.clone());
        if node.draining.is_cancelled() {
            lane.tell(Event::Drain);
        }
        let running = self.drivers.token();
        self.threads.spawn_pinned(move || async move {
            let driving = drive(node.clone(), lane, inbox);
            node.supervisor.vital("lane", driving).await;
            drop(running);
        });
    }

    async fn change_lane(&self, lane: &Lane, route: Route) {
        if !lane.reconfigure(route).await {
            return;
        }
        // Those who were refused need not wait for their next retry. The later rounds are for the
        // batches that the lane still holds, and for calls that still have the old credentials.
        let store = self.node.store.clone();
        let id = lane.id.clone();
        let pauses = [Duration::ZERO, GIVING_BACK, self.settings.send.timeout];
        self.node.in_background("wake_lane", async move {
            for pause in pauses {
                sleep(pause).await;
                store.wake_lane(&id).await.ok();
            }
        });
    }

    fn stop_lane(&self, lane: &Lane) {
        self.lanes.remove(&lane.id);
        lane.tell(Event::Drain);
        lane.clear_gauges();
    }
}
