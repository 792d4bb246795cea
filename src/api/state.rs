//! What every route is given.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use super::intake::Intake;
use super::tenant::{KeyHash, Tenant};
use crate::config;
use crate::engine::Engine;
use crate::metrics::Metrics;

pub type Routes = OpenApiRouter<Arc<Api>>;

pub struct Api {
    pub(super) engine: Arc<Engine>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) intake: Intake,
    pub(super) tenants: BTreeMap<Arc<str>, Arc<Tenant>>,
    pub(super) keys: HashMap<KeyHash, Arc<Tenant>>,
}

impl Api {
    pub fn new(
        engine: Arc<Engine>,
        metrics: Arc<Metrics>,
        intake: &config::Intake,
        tenants: Vec<(Tenant, Vec<KeyHash>)>,
    ) -> Arc<Self> {
        let (mut by_name, mut keys) = (BTreeMap::new(), HashMap::new());
        for (tenant, hashes) in tenants {
            let tenant = Arc::new(tenant);
            keys.extend(hashes.into_iter().map(|hash| (hash, tenant.clone())));
            by_name.insert(tenant.name.clone(), tenant);
        }
        Arc::new(Self { engine, metrics, intake: Intake::new(intake), tenants: by_name, keys })
    }
}
