//! What a lane's machine reports, as metrics and log lines.

use super::handle::Lane;
use crate::channel::Verdict;
use crate::engine::machine::Report;
use crate::engine::node::Node;

pub fn publish(report: Report, lane: &Lane, node: &Node) {
    let metrics = &lane.metrics;
    match report {
        Report::Attempt {
            status,
            verdict,
            took,
            is_retry,
        } => {
            metrics.attempts.inc();
            metrics.call_duration.observe(took.as_secs_f64());
            metrics.retries.inc_by(is_retry.into());
            match (status, verdict) {
                (Some(status), _) => metrics.status(status).inc(),
                (None, Verdict::Timeout) => metrics.timeouts.inc(),
                (None, _) => metrics.errors.inc(),
            }
        }
        Report::Outcomes { before, after } => node.count_outcomes(&lane.id, &before, &after),
        Report::RetriesDeferred(count) => metrics.retries_deferred.inc_by(count as u64),
        Report::CredentialsRefused(words) => tracing::error!(
            lane = %lane.id,
            status = words.status,
            cause = words.text,
            "the provider refuses the app's credentials, so its recipients wait; \
             run `fanfare doctor`"
        ),
        Report::BreakerOpened(words) => {
            tracing::warn!(
                lane = %lane.id,
                status = words.status,
                cause = words.text,
                "the breaker opened"
            );
        }
        Report::BreakerClosed => tracing::info!(lane = %lane.id, "the breaker closed"),
        Report::PausedUntil(until) => {
            tracing::warn!(
                lane = %lane.id,
                until = until.rfc3339(),
                "the provider asks for a pause"
            );
        }
    }
}
