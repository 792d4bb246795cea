//! One destination's series, looked up once so that a call costs only atomic operations.

use prometheus::{Gauge, Histogram, IntCounter, IntGauge};
use strum::VariantArray;

use super::Metrics;
use crate::domain::LaneId;
use crate::flow::BreakerState;

/// The statuses that providers document. Any other is counted as `other`.
const STATUSES: [u16; 15] = [
    200, 201, 400, 401, 403, 404, 406, 408, 410, 413, 429, 500, 502, 503, 504,
];

#[derive(Clone)]
pub struct ConnectionMetrics {
    pub open: IntGauge,
    pub opened: IntCounter,
    pub streams: IntGauge,
}

pub struct LaneMetrics {
    pub inflight: IntGauge,
    pub attempts: IntCounter,
    pub call_duration: Histogram,
    statuses: [IntCounter; STATUSES.len()],
    other_status: IntCounter,
    pub timeouts: IntCounter,
    pub errors: IntCounter,
    pub retries: IntCounter,
    pub retries_deferred: IntCounter,
    pub leases_lost: IntCounter,
    breaker_state: Vec<IntGauge>,
    pub held: IntGauge,
    pub credentials_refused: IntGauge,
    pub permits_available: IntGauge,
    pub rate_limit: Gauge,
    pub rate_permits_available: Gauge,
    pub window_bytes: IntGauge,
}

impl LaneMetrics {
    pub fn status(&self, status: u16) -> &IntCounter {
        match STATUSES.iter().position(|known| *known == status) {
            Some(index) => &self.statuses[index],
            None => &self.other_status,
        }
    }

    pub fn show_breaker(&self, current: BreakerState) {
        for (state, gauge) in BreakerState::VARIANTS.iter().zip(&self.breaker_state) {
            gauge.set((*state == current).into());
        }
    }
}

impl Metrics {
    pub fn lane(&self, id: &LaneId) -> LaneMetrics {
        let app = &*id.app;
        let destination = id.destination.name();
        let channel = &[app, id.destination.channel().name()];
        let lane = &[app, destination];
        let responses = |status: &str| {
            self.provider_responses
                .with_label_values(&[app, destination, status])
        };
        let in_state = |state: &BreakerState| {
            self.breaker_state
                .with_label_values(&[app, destination, state.into()])
        };
        LaneMetrics {
            inflight: self.inflight.with_label_values(channel),
            attempts: self.attempts.with_label_values(channel),
            call_duration: self.call_duration.with_label_values(channel),
            statuses: STATUSES.map(|status| responses(&status.to_string())),
            other_status: responses("other"),
            timeouts: responses("timeout"),
            errors: responses("error"),
            retries: self.retries.with_label_values(lane),
            retries_deferred: self.retries_deferred.with_label_values(lane),
            leases_lost: self.leases_lost.with_label_values(lane),
            breaker_state: BreakerState::VARIANTS.iter().map(in_state).collect(),
            held: self.held.with_label_values(lane),
            credentials_refused: self.credentials_refused.with_label_values(lane),
            permits_available: self.permits_available.with_label_values(lane),
            rate_limit: self.rate_limit.with_label_values(lane),
            rate_permits_available: self.rate_permits_available.with_label_values(lane),
            window_bytes: self.window_bytes.with_label_values(lane),
        }
    }

    pub fn connections(&self, id: &LaneId) -> ConnectionMetrics {
        let lane = &[&*id.app, id.destination.name()];
        ConnectionMetrics {
            open: self.connections.with_label_values(lane),
            opened: self.connections_opened.with_label_values(lane),
            streams: self.streams.with_label_values(lane),
        }
    }
}
