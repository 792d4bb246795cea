//! One webhook's series.

use prometheus::{Gauge, IntCounter, IntGauge};

use super::Metrics;

pub struct WebhookMetrics {
    pub successes: IntCounter,
    pub failures: IntCounter,
    pub backlog: IntGauge,
    pub backlog_age: Gauge,
    pub dropped: IntCounter,
}

impl Metrics {
    pub fn webhook(&self, app: &str, name: &str) -> WebhookMetrics {
        WebhookMetrics {
            successes: self
                .webhook_calls
                .with_label_values(&[app, name, "success"]),
            failures: self.webhook_calls.with_label_values(&[app, name, "failed"]),
            backlog: self.webhook_backlog.with_label_values(&[app, name]),
            backlog_age: self.webhook_backlog_age.with_label_values(&[app, name]),
            dropped: self.webhook_dropped.with_label_values(&[app, name]),
        }
    }
}
