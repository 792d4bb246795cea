//! What every route is given.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;

use super::intake::Intake;
use super::problem::{Problem, Reply};
use super::tenant::{KeyHash, Tenant};
use crate::config;
use crate::engine::Engine;
use crate::metrics::Metrics;
use crate::webhook::Webhooks;

pub type Routes = OpenApiRouter<Arc<Api>>;

pub struct Api {
    pub(super) engine: Arc<Engine>,
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) intake: Intake,
    pub(super) tenants: BTreeMap<Arc<str>, Arc<Tenant>>,
    pub(super) keys: HashMap<KeyHash, Arc<Tenant>>,
}

impl Api {
    pub fn new(
        engine: Arc<Engine>,
        webhooks: Arc<Webhooks>,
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
        Arc::new(Self { engine, webhooks, metrics, intake: Intake::new(intake), tenants: by_name, keys })
    }

    /// For the routes that name their app, having no key.
    pub(super) fn tenant_named(&self, app: &str) -> Reply<&Arc<Tenant>> {
        let detail = "there is no such app; the top level of the settings is the app `default`";
        self.tenants.get(app).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "not_found", detail))
    }
}
