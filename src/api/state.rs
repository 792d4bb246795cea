//! What every route is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;

use super::intake::Intake;
use super::keyring::Keyring;
use super::problem::{Problem, Reply};
use super::tenant::Tenant;
use crate::config;
use crate::engine::Engine;
use crate::metrics::Metrics;
use crate::webhook::Webhooks;

pub struct Api {
    pub(super) engine: Arc<Engine>,
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) keyring: Arc<Keyring>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) intake: Intake,
    /// Keys are made one at a time, so that a request which is repeated finds the key of the first.
    pub(super) making_key: tokio::sync::Mutex<()>,
    pub(super) tenants: BTreeMap<Arc<str>, Arc<Tenant>>,
}

impl Api {
    pub fn new(
        engine: Arc<Engine>,
        webhooks: Arc<Webhooks>,
        keyring: Arc<Keyring>,
        metrics: Arc<Metrics>,
        intake: &config::Intake,
        tenants: Vec<Tenant>,
    ) -> Arc<Self> {
        let tenants = tenants.into_iter().map(|tenant| (tenant.name.clone(), tenant.into())).collect();
        Arc::new(Self {
            engine,
            webhooks,
            keyring,
            metrics,
            intake: Intake::new(intake),
            making_key: Default::default(),
            tenants,
        })
    }

    /// For the routes that name their app, having no key.
    pub(super) fn tenant_named(&self, app: &str) -> Reply<&Arc<Tenant>> {
        let detail = "there is no such app; the top level of the settings is the app `default`";
        self.tenants.get(app).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "not_found", detail))
    }
}
