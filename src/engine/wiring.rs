//! Puts the engine's parts together, starts them, and drains them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::accepting::Accepting;
use super::backlog::{Backlogs, Part};
use super::lane::Lanes;
use super::machine::Event;
use super::node::Node;
use super::planner::Planner;
use super::poller::Poller;
use super::progress::Progress;
use super::retention::keep_purging;
use super::routing::{AppRoutes, Routing};
use super::steering::Steering;
use super::store_watch::StoreWatch;
use crate::channel::Network;
use crate::config::Settings;
use crate::domain::ReceiptKey;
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
    pub scheduled: Arc<Backlogs>,
    pub store_watch: Arc<StoreWatch>,
    pub routing: Routing,
    node: Arc<Node>,
}

impl Engine {
    pub async fn start(
        settings: &Arc<Settings>,
        network: &Network,
        store: Arc<dyn Store>,
        metrics: Arc<Metrics>,
        apps: Vec<AppRoutes>,
        receipt_key: Arc<ReceiptKey>,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>> {
        metrics.store_up.set(1);
        let node = Arc::new(Node {
            store: store.clone(),
            metrics,
            lease: settings.lease,
            hosts: Default::default(),
            receipt_key: receipt_key.clone(),
            active: Default::default(),
            reviews_due: Arc::default(),
            draining: CancellationToken::new(),
            supervisor: supervisor.clone(),
        });
        let lanes = Arc::new(Lanes::default());
        let read_at = Instant::now();
        lanes.note_records(store.due_work().await?.destinations, read_at);
        let routing = Routing::new(
            node.clone(),
            lanes.clone(),
            settings.clone(),
            network.clone(),
            apps.iter().map(|app| app.routes.len()).sum(),
        );
        for app in apps {
            routing.set_app(app).await;
        }
        let steering = Steering::new(node.clone(), lanes.clone());
        let planner = Planner::new(node.clone(), lanes.clone(), steering.clone());
        let backlogs_of =
            |part| Backlogs::new(node.clone(), steering.clone(), &settings.intake, part);
        let backlogs = backlogs_of(Part::Started);
        let scheduled = backlogs_of(Part::Scheduled);
        let mut poller = Poller::new(node.clone(), lanes.clone());
        let store_watch = Arc::new(StoreWatch::default());
        backlogs.refresh().await?;
        scheduled.refresh().await?;
        poller.poll().await?;

        // The poller runs through a drain too, so that the other nodes go on counting this one
        // while it has calls under way.
        let drained = routing.drivers.clone();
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
                scheduled.clone(),
            ),
            steering,
            progress: Progress {
                node: node.clone(),
                lanes: lanes.clone(),
                chain_counts: Default::default(),
            },
            lanes,
            backlogs,
            scheduled,
            store_watch,
            routing,
            node,
        }))
    }

    /// Starts no more calls, and returns when those under way are answered and recorded.
    pub async fn drain(&self) {
        self.node.draining.cancel();
        for lane in self.lanes.all() {
            lane.tell(Event::Drain);
        }
        self.routing.drivers.close();
        self.routing.drivers.wait().await;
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
