//! What every route is given.

use std::sync::Arc;

use super::intake::Intake;
use crate::config;
use crate::metrics::Metrics;
use crate::service::Services;

pub struct Api {
    pub(super) services: Services,
    pub(super) metrics: Arc<Metrics>,
    pub(super) intake: Intake,
}

impl Api {
    pub fn new(services: Services, metrics: Arc<Metrics>, intake: &config::Intake) -> Arc<Self> {
        Arc::new(Self {
            services,
            metrics,
            intake: Intake::new(intake),
        })
    }
}
