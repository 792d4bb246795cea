//! Every Prometheus metric is declared here. Label values come only from settings and closed sets.

mod lane;
mod pool;
mod webhook;

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};
use strum::VariantArray;

pub use lane::{ConnectionMetrics, LaneMetrics};
pub use pool::PoolMetrics;
pub use webhook::WebhookMetrics;

use crate::domain::{Channel, Reason, Tally};

const CALL_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
];
const LOCAL_BUCKETS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0,
];
/// The `reason` label of recipients who were cancelled because their whole broadcast was.
const WITH_BROADCAST: &str = "broadcast";
const REFUSALS: [&str; 4] = [
    "rate_limited",
    "intake_full",
    "backlog_full",
    "body_stalled",
];

pub struct Metrics {
    registry: Registry,

    inflight: IntGaugeVec,
    attempts: IntCounterVec,
    successes: IntCounterVec,
    failures: IntCounterVec,
    cancellations: IntCounterVec,
    gone: IntCounterVec,
    call_duration: HistogramVec,
    pub mongodb_wait_queue: IntGauge,
    pub postgres_pool: PoolMetrics,

    provider_responses: IntCounterVec,
    connections: IntGaugeVec,
    connections_opened: IntCounterVec,
    streams: IntGaugeVec,
    breaker_state: IntGaugeVec,
    held: IntGaugeVec,
    credentials_refused: IntGaugeVec,
    permits_available: IntGaugeVec,
    rate_limit: GaugeVec,
    rate_permits_available: GaugeVec,
    window_bytes: IntGaugeVec,
    retries: IntCounterVec,
    retries_deferred: IntCounterVec,
    leases_lost: IntCounterVec,

    pub broadcasts: IntCounterVec,
    pub backlog: IntGaugeVec,
    pub backlog_age: GaugeVec,
    pub scheduled: IntGaugeVec,
    pub engagement: IntCounterVec,
    webhook_calls: IntCounterVec,
    webhook_backlog: IntGaugeVec,
    webhook_backlog_age: GaugeVec,
    webhook_dropped: IntCounterVec,
    http_requests: IntCounterVec,
    http_duration: HistogramVec,
    pub intake_window_bytes: IntGauge,
    intake_refused: IntCounterVec,
    pub store_duration: HistogramVec,
    pub store_errors: IntCounterVec,
    pub store_up: IntGauge,
    pub settings_valid: IntGauge,
    pub unreadable: IntCounterVec,
}

impl Metrics {
    pub fn new<'a>(apps: impl IntoIterator<Item = &'a str>) -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauge = |name, help, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let float = |name, help, labels: &[&str]| {
            register(&registry, GaugeVec::new(Opts::new(name, help), labels))
        };
        let single = |name, help| register(&registry, IntGauge::new(name, help));
        let histogram = |name, help, labels: &[&str], buckets: &[f64]| {
            let options = HistogramOpts::new(name, help).buckets(buckets.into());
            register(&registry, HistogramVec::new(options, labels))
        };
        #[cfg(target_os = "linux")]
        registry
            .register(Box::new(
                prometheus::process_collector::ProcessCollector::new(
                    std::process::id() as _,
                    "fanfare",
                ),
            ))
            .expect("each metric is declared once");

        let channel = &["app", "channel"];
        let lane = &["app", "destination"];
        let webhook = &["app", "webhook"];
        let metrics = Self {
            inflight: gauge("broadcast_inflight_messages", "Calls under way.", channel),
            attempts: counter(
                "broadcast_attempt_total",
                "Calls made, retries included.",
                channel,
            ),
            successes: counter(
                "broadcast_success_total",
                "Recipients whose message was accepted.",
                channel,
            ),
            failures: counter(
                "broadcast_failed_total",
                "Recipients that failed for good.",
                &["app", "channel", "reason"],
            ),
            cancellations: counter(
                "broadcast_cancelled_total",
                "Recipients that were cancelled.",
                &["app", "channel", "reason"],
            ),
            gone: counter(
                "broadcast_gone_410_total",
                "Failed recipients whose subscription is dead.",
                channel,
            ),
            call_duration: histogram(
                "broadcast_message_duration_seconds",
                "Time of one call.",
                channel,
                CALL_BUCKETS,
            ),
            mongodb_wait_queue: single(
                "mongodb_driver_pool_waitqueuesize",
                "Operations waiting for a connection.",
            ),
            postgres_pool: PoolMetrics {
                waiting: single(
                    "fanfare_postgres_wait_queue",
                    "Calls waiting for a connection to PostgreSQL.",
                ),
                connections: gauge(
                    "fanfare_postgres_connections",
                    "The pool's open connections to PostgreSQL.",
                    &["state"],
                ),
            },
            settings_valid: single(
                "fanfare_settings_valid",
                "0 while a change of the settings is invalid, and so not applied.",
            ),

            provider_responses: counter(
                "fanfare_provider_responses_total",
                "Providers' HTTP statuses, and calls that got none.",
                &["app", "destination", "status"],
            ),
            connections: gauge(
                "fanfare_connections",
                "Open connections to a destination.",
                lane,
            ),
            connections_opened: counter(
                "fanfare_connections_opened_total",
                "Connections set up.",
                lane,
            ),
            streams: gauge(
                "fanfare_streams",
                "Streams in use on those connections.",
                lane,
            ),
            breaker_state: gauge(
                "fanfare_breaker_state",
                "1 for the breaker's state.",
                &["app", "destination", "state"],
            ),
            held: gauge(
                "fanfare_destination_held",
                "1 while an operator holds the breaker open.",
                lane,
            ),
            credentials_refused: gauge(
                "fanfare_credentials_refused",
                "1 while the app's credentials are refused.",
                lane,
            ),
            permits_available: gauge(
                "fanfare_permits_available",
                "Calls that send.concurrency still allows.",
                lane,
            ),
            rate_limit: float(
                "fanfare_rate_limit",
                "This node's calls a second, ramp included; 0 is no limit.",
                lane,
            ),
            rate_permits_available: float(
                "fanfare_rate_permits_available",
                "Calls that the rate allows now.",
                lane,
            ),
            window_bytes: gauge(
                "fanfare_window_bytes",
                "Body bytes sent and not yet answered.",
                lane,
            ),
            retries: counter(
                "fanfare_retries_total",
                "Calls that were not a recipient's first.",
                lane,
            ),
            retries_deferred: counter(
                "fanfare_retries_deferred_total",
                "Retries put off by the retry budget.",
                lane,
            ),
            leases_lost: counter(
                "fanfare_leases_lost_total",
                "Batches that another owner took over.",
                lane,
            ),

            broadcasts: counter(
                "fanfare_broadcasts_total",
                "Broadcasts accepted and ended.",
                &["app", "event"],
            ),
            backlog: gauge(
                "fanfare_backlog_broadcasts",
                "Unfinished broadcasts that have started, over all nodes.",
                &["app"],
            ),
            backlog_age: float(
                "fanfare_backlog_age_seconds",
                "Time since the oldest of them started.",
                &["app"],
            ),
            scheduled: gauge(
                "fanfare_scheduled_broadcasts",
                "Broadcasts that have yet to start, over all nodes.",
                &["app"],
            ),
            engagement: counter(
                "fanfare_engagement_total",
                "Recipients whose device reported.",
                &["app", "event"],
            ),
            webhook_calls: counter(
                "fanfare_webhook_calls_total",
                "Calls to a webhook.",
                &["app", "webhook", "outcome"],
            ),
            webhook_backlog: gauge(
                "fanfare_webhook_backlog",
                "Events that wait, over all nodes.",
                webhook,
            ),
            webhook_backlog_age: float(
                "fanfare_webhook_backlog_age_seconds",
                "The age of the oldest of them.",
                webhook,
            ),
            webhook_dropped: counter(
                "fanfare_webhook_dropped_total",
                "Events that were given up.",
                webhook,
            ),
            http_requests: counter(
                "fanfare_http_requests_total",
                "API requests answered.",
                &["route", "status"],
            ),
            http_duration: histogram(
                "fanfare_http_request_duration_seconds",
                "Time to answer.",
                &["route"],
                LOCAL_BUCKETS,
            ),
            intake_window_bytes: single(
                "fanfare_intake_window_bytes",
                "Request bytes taken in and not yet stored.",
            ),
            intake_refused: counter(
                "fanfare_intake_refused_total",
                "Requests refused for overload.",
                &["code"],
            ),
            store_duration: histogram(
                "fanfare_store_duration_seconds",
                "Time of a store call.",
                &["operation"],
                LOCAL_BUCKETS,
            ),
            store_errors: counter(
                "fanfare_store_errors_total",
                "Store calls that failed.",
                &["operation"],
            ),
            store_up: single(
                "fanfare_store_up",
                "1 while the store answers and takes writes.",
            ),
            unreadable: counter(
                "fanfare_unreadable_records_total",
                "Stored records that were set aside.",
                &["kind"],
            ),
            registry,
        };
        // A series appears only once it is looked up, so these lookups make each start at zero.
        for app in apps {
            metrics.start_app_at_zero(app);
        }
        metrics.settings_valid.set(1);
        metrics.postgres_pool.note(0, 0);
        for code in REFUSALS {
            metrics.intake_refused.with_label_values(&[code]);
        }
        for kind in [
            "broadcast",
            "batch",
            "subscription",
            "user",
            "category",
            "key",
            "audit_entry",
        ] {
            metrics.unreadable.with_label_values(&[kind]);
        }
        metrics.http_duration.with_label_values(&["/v1/broadcasts"]);
        for status in ["202", "429", "503"] {
            metrics
                .http_requests
                .with_label_values(&["/v1/broadcasts", status]);
        }
        metrics
    }

    pub fn start_app_at_zero(&self, app: &str) {
        for channel in Channel::VARIANTS {
            let labels = [app, channel.name()];
            self.inflight.with_label_values(&labels);
            self.call_duration.with_label_values(&labels);
            for counter in [&self.attempts, &self.successes, &self.gone] {
                counter.with_label_values(&labels);
            }
            for reason in Reason::VARIANTS {
                let counter = if reason.is_cancellation() {
                    &self.cancellations
                } else {
                    &self.failures
                };
                counter.with_label_values(&[app, channel.name(), reason.into()]);
            }
            self.cancellations
                .with_label_values(&[app, channel.name(), WITH_BROADCAST]);
        }
        for event in ["accepted", "finished", "cancelled"] {
            self.broadcasts.with_label_values(&[app, event]);
        }
        for event in ["received", "clicked"] {
            self.engagement.with_label_values(&[app, event]);
        }
        self.backlog.with_label_values(&[app]);
        self.backlog_age.with_label_values(&[app]);
        self.scheduled.with_label_values(&[app]);
    }

    /// Counts the outcomes that one write added to a batch. Counting what was stored keeps
    /// Prometheus equal to `BroadcastStats` even when a node loses its lease.
    pub fn count_outcomes(&self, app: &str, channel: Channel, before: &Tally, after: &Tally) {
        let labels = [app, channel.name()];
        let more_failed = |reason| {
            after
                .failed_as(reason)
                .saturating_sub(before.failed_as(reason))
        };
        self.successes
            .with_label_values(&labels)
            .inc_by(after.success.saturating_sub(before.success));
        self.gone
            .with_label_values(&labels)
            .inc_by(more_failed(Reason::Gone));
        for reason in after.failures.keys() {
            self.failures
                .with_label_values(&[app, channel.name(), reason.into()])
                .inc_by(more_failed(*reason));
        }
        // Cancellations that have no reason of their own are those of the whole broadcast.
        let mut with_broadcast = after.cancelled.saturating_sub(before.cancelled);
        for (reason, count) in &after.cancellations {
            let more = count.saturating_sub(before.cancelled_as(*reason));
            self.cancellations
                .with_label_values(&[app, channel.name(), reason.into()])
                .inc_by(more);
            with_broadcast = with_broadcast.saturating_sub(more);
        }
        if with_broadcast > 0 {
            self.cancellations
                .with_label_values(&[app, channel.name(), WITH_BROADCAST])
                .inc_by(with_broadcast);
        }
    }

    pub fn count_request(&self, route: &str, status: http::StatusCode, took: Duration) {
        self.http_requests
            .with_label_values(&[route, status.as_str()])
            .inc();
        self.http_duration
            .with_label_values(&[route])
            .observe(took.as_secs_f64());
    }

    /// Counts a refused request if its code tells of overload.
    pub fn count_refusal(&self, code: &str) {
        if REFUSALS.contains(&code) {
            self.intake_refused.with_label_values(&[code]).inc();
        }
    }

    pub fn render(&self) -> String {
        prometheus::TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> C {
    let collector = collector.expect("metric names and labels are well-formed");
    registry
        .register(Box::new(collector.clone()))
        .expect("each metric is declared once");
    collector
}
