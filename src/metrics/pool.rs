//! The gauges of the pool of connections to PostgreSQL.

use prometheus::{IntGauge, IntGaugeVec};

#[derive(Clone)]
pub struct PoolMetrics {
    pub(super) waiting: IntGauge,
    pub(super) connections: IntGaugeVec,
}

/// A call counts as waiting until this is dropped.
pub struct Waiting<'a>(&'a IntGauge);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl PoolMetrics {
    pub fn start_waiting(&self) -> Waiting<'_> {
        self.waiting.inc();
        Waiting(&self.waiting)
    }

    pub fn note(&self, open: usize, idle: usize) {
        for (state, count) in [("idle", idle), ("busy", open.saturating_sub(idle))] {
            let gauge = self.connections.with_label_values(&[state]);
            gauge.set(count as i64);
        }
    }
}
