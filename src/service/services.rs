//! What every use case works with.

use std::sync::Arc;

use super::reference_locks::ReferenceLocks;
use crate::apps::Apps;
use crate::domain::Time;
use crate::engine::Engine;
use crate::metrics::Metrics;
use crate::store::Store;
use crate::supervisor::Supervisor;
use crate::webhook::Webhooks;

/// Each file of this folder adds its use cases as methods.
pub struct Services {
    pub(super) store: Arc<dyn Store>,
    pub(super) engine: Arc<Engine>,
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) apps: Arc<Apps>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) supervisor: Supervisor,
    /// Keys are made one at a time, so that a request which is repeated finds the key of the first.
    pub(super) making_key: tokio::sync::Mutex<()>,
    pub(super) reference_locks: ReferenceLocks,
}

impl Services {
    pub fn new(
        engine: Arc<Engine>,
        webhooks: Arc<Webhooks>,
        apps: Arc<Apps>,
        metrics: Arc<Metrics>,
        supervisor: Supervisor,
    ) -> Self {
        let store = engine.store.clone();
        Self {
            store,
            engine,
            webhooks,
            apps,
            metrics,
            supervisor,
            making_key: Default::default(),
            reference_locks: ReferenceLocks::new(),
        }
    }

    /// The time by the store's clock, which all nodes share.
    pub(super) fn now(&self) -> Time {
        self.store.now()
    }
}
