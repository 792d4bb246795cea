//! Puts the engine's parts together, starts them, and drains them.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::{LocalPoolHandle, TaskTracker};

use super::accepting::Accepting;
use super::backlog::Backlogs;
use super::lane::{Inbox, Lane, Lanes, drive};
use super::machine::Event;
use super::node::Node;
use super::planner::Planner;
use super::poller::Poller;
use super::progress::Progress;
use super::retention::keep_purging;
use super::steering::Steering;
use super::store_watch::StoreWatch;
use crate::config::Settings;
use crate::domain::{PushHosts, ReceiptKey};
use crate::metrics::Metrics;
use crate::store::{Result, Store};
use crate::supervisor::Supervisor;

/// The parts that the API calls.
pub struct Engine {
    pub store: Arc<dyn Store>,
    pub receipt_key: Arc<ReceiptKey>,
    pub accepting: Arc<Accepting>,
    pub steering: Arc<Steering>,
    pub progress: Progress,
    pub lanes: Arc<Lanes>,
    pub backlogs: Arc<Backlogs>,
    pub store_watch: Arc<StoreWatch>,
    node: Arc<Node>,
    drivers: TaskTracker,
    _threads: LocalPoolHandle,
}

impl Engine {
    pub async fn start(
        settings: &Settings,
        store: Arc<dyn Store>,
        metrics: Arc<Metrics>,
        hosts: BTreeMap<Arc<str>, Arc<PushHosts>>,
        lanes: Vec<(Lane, Inbox)>,
        receipt_key: Arc<ReceiptKey>,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>> {
        metrics.store_up.set(1);
        let node = Arc::new(Node {
            store: store.clone(),
            metrics,
            lease: settings.lease,
            hosts,
            receipt_key: receipt_key.clone(),
            active: Default::default(),
            reviews_due: Arc::default(),
            draining: CancellationToken::new(),
            supervisor: supervisor.clone(),
        });
        let with_inboxes: Vec<_> = lanes
            .into_iter()
            .map(|(lane, inbox)| (Arc::new(lane), inbox))
            .collect();
        let lanes = Arc::new(Lanes::new(
            with_inboxes.iter().map(|(lane, _)| lane.clone()),
        ));
        let steering = Steering::new(node.clone(), lanes.clone());
        let planner = Planner::new(node.clone(), lanes.clone(), steering.clone());
        let backlogs = Backlogs::new(node.clone(), steering.clone(), &settings.intake);
        let mut poller = Poller::new(node.clone(), lanes.clone());
        let store_watch = Arc::new(StoreWatch::default());
        backlogs.refresh().await?;
        poller.poll().await?;

        // A lane and its connections share one thread, away from the API's, so a call crosses no
        // thread.
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = LocalPoolHandle::new(cores.min(with_inboxes.len()).max(1));
        let drivers = TaskTracker::new();
        for (lane, inbox) in with_inboxes {
            let node = node.clone();
            let running = drivers.token();
            threads.spawn_pinned(move || async move {
                node.supervisor
                    .vital("lane", drive(node.clone(), lane, inbox))
                    .await;
                drop(running);
            });
        }
        drivers.close();
        // The poller runs through a drain too, so that the other nodes go on counting this one
        // while it has calls under way.
        let drained = drivers.clone();
        tokio::spawn(supervisor.vital("poller", async move {
            tokio::select! {
                () = poller.keep_polling() => {}
                () = drained.wait() => {}
            }
        }));
        start_chores(
            &node,
            planner.clone(),
            store_watch.clone(),
            settings.retention,
        );
        Ok(Arc::new(Self {
            store,
            receipt_key,
            accepting: Accepting::new(
                node.clone(),
                lanes.clone(),
                planner,
                steering.clone(),
                backlogs.clone(),
            ),
            steering,
            progress: Progress {
                node: node.clone(),
                lanes: lanes.clone(),
                chain_counts: Default::default(),
            },
            lanes,
            backlogs,
            store_watch,
            node,
            drivers,
            _threads: threads,
        }))
    }

    /// Starts no more calls, and returns when those under way are answered and recorded.
    pub async fn drain(&self) {
        self.node.draining.cancel();
        for lane in self.lanes.all() {
            lane.tell(Event::Drain);
        }
        self.drivers.wait().await;
    }

    pub fn is_draining(&self) -> bool {
        self.node.draining.is_cancelled()
    }
}

/// Starts the tasks that keep nothing in memory, and so can be restarted.
fn start_chores(
    node: &Arc<Node>,
    planner: Arc<Planner>,
    store_watch: Arc<StoreWatch>,
    retention: Duration,
) {
    let Node {
        supervisor,
        draining,
        ..
    } = &**node;
    supervisor.keep_running("planner", draining, move || planner.clone().keep_claiming());
    let watched = node.clone();
    supervisor.keep_running("store_watch", draining, move || {
        store_watch.clone().keep_watching(watched.clone())
    });
    let purged = node.clone();
    supervisor.keep_running("purge", draining, move || {
        keep_purging(purged.clone(), retention)
    });
}
