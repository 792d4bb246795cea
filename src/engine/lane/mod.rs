//! One app's destination: its limits, its health, and the calls to it. Lanes share nothing but the store, which is why
//! a hung push service holds up no other.

mod book;
mod condition;
mod dispatch;
mod feeder;
mod ruling;
mod run;
mod stage;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Notify;
use utoipa::ToSchema;

pub use dispatch::dispatch;

use super::throttle::Throttle;
use crate::config::{self, Settings};
use crate::domain::{Channel, LaneId, Time};
use crate::flow::{BreakerState, Window, WindowPermit};
use crate::metrics::{ConnectionMetrics, LaneMetrics, Metrics};
use crate::provider::{Network, Provider, Sender};
use condition::Condition;

pub struct Lane {
    pub id: LaneId,
    pub sender: Sender,
    pub(super) throttle: Throttle,
    pub(super) condition: Condition,
    configured_rate: f64,
    /// The two together are `send.concurrency`.
    shared_calls: Window,
    calls_kept_for_small: Window,
    bytes: Window,
    /// At-most-once recipients whose intent is stored and whose call has not begun. A crash leaves them `unknown`.
    small_intents: Window,
    large_intents: Window,
    metrics: LaneMetrics,
    connections: ConnectionMetrics,

    wake: Notify,
    small_wanted: AtomicBool,
    /// How many large batches are worth trying to lease.
    large_wanted: AtomicUsize,
    large_offered: AtomicBool,
}

/// What a call holds while it is under way.
struct Pass {
    _call: WindowPermit,
    bytes: WindowPermit,
}

/// `rate`, `held` and `paused_until` hold for all nodes; the rest is as the answering node sees it.
#[derive(Serialize, ToSchema)]
#[schema(as = Destination)]
pub struct DestinationState {
    name: String,
    channel: Channel,
    /// The breaker's state; `open` while it is held.
    state: BreakerState,
    /// An operator holds the breaker open.
    held: bool,
    /// Requests a second over all nodes; 0 is no limit.
    rate: f64,
    /// The rate in the settings, which applies unless an operator has set another.
    configured_rate: f64,
    /// The provider has asked for a pause until then.
    #[schema(format = DateTime)]
    paused_until: Option<String>,
    #[schema(format = DateTime)]
    outage_since: Option<String>,
    in_flight: usize,
    permits_available: usize,
    window_bytes: usize,
    connections: i64,
}

impl Lane {
    pub fn new(
        id: LaneId,
        provider: Arc<dyn Provider>,
        pace: Option<&config::Fcm>,
        settings: &Settings,
        network: &Network,
        metrics: &Metrics,
    ) -> Self {
        let config::Send { timeout, concurrency, window } = settings.send;
        let kept_for_small = (concurrency + 10) / 20;
        let connections = metrics.connections(&id);
        Self {
            sender: Sender::new(provider, &id.destination, network, timeout, connections.clone()),
            throttle: Throttle::new(pace.map_or(Duration::ZERO, |pace| pace.ramp), 0),
            condition: Condition::new(id.clone(), settings.breaker.policy(), settings.retry.budget),
            configured_rate: pace.map_or(0.0, |pace| pace.rate),
            shared_calls: Window::new((concurrency - kept_for_small) as u64),
            calls_kept_for_small: Window::new(kept_for_small as u64),
            bytes: Window::new(window.0),
            small_intents: Window::new((concurrency / 4).max(1) as u64),
            large_intents: Window::new((concurrency / 2).max(1) as u64),
            metrics: metrics.lane(&id),
            connections,
            wake: Notify::new(),
            small_wanted: AtomicBool::new(true),
            large_wanted: AtomicUsize::new(usize::MAX),
            large_offered: AtomicBool::new(false),
            id,
        }
    }

    pub(super) fn look_for_work(&self) {
        self.large_wanted.store(usize::MAX, Ordering::Relaxed);
        self.offer(true, true);
    }

    /// A batch may be there to lease. Searching past a busy broadcast's batches costs as much as it has batches, so
    /// a busy lane looks for a large one only if that `opens` a turn for its broadcast.
    pub(super) fn offer(&self, small: bool, opens: bool) {
        if small {
            self.small_wanted.store(true, Ordering::Relaxed);
        } else if opens {
            self.large_wanted.update(Ordering::Relaxed, Ordering::Relaxed, |wanted| wanted.saturating_add(1));
        } else {
            self.large_offered.store(true, Ordering::Relaxed);
        }
        self.wake.notify_one();
    }

    fn rate(&self) -> Option<f64> {
        Some(self.condition.rate().unwrap_or(self.configured_rate)).filter(|rate| *rate > 0.0)
    }

    /// Each batch queues here for one call at a time, so permits rotate across broadcasts.
    async fn enter(&self, small: bool, body_bytes: usize) -> Pass {
        let call = if small && self.calls_kept_for_small.size() > 0 {
            tokio::select! {
                biased;
                permit = self.calls_kept_for_small.take(1) => permit,
                permit = self.shared_calls.take(1) => permit,
            }
        } else {
            self.shared_calls.take(1).await
        };
        let bytes = self.bytes.take(body_bytes).await;
        self.throttle.take(|| self.rate()).await;
        Pass { _call: call, bytes }
    }

    pub fn state(&self, now: Time) -> DestinationState {
        let (state, held, paused_until) = self.condition.reading();
        let calls = [&self.shared_calls, &self.calls_kept_for_small];
        DestinationState {
            name: self.id.destination.name().to_owned(),
            channel: self.id.destination.channel(),
            state,
            held,
            rate: self.rate().unwrap_or(0.0),
            configured_rate: self.configured_rate,
            paused_until: (paused_until > now).then(|| paused_until.rfc3339()),
            outage_since: self.condition.outage().map(|(since, _)| since.rfc3339()),
            in_flight: calls.map(Window::used).iter().sum(),
            permits_available: calls.map(Window::available).iter().sum(),
            window_bytes: self.bytes.used(),
            connections: self.connections.open.get(),
        }
    }

    /// Gauges are set when they are scraped, which keeps them off the path of a call.
    pub fn update_gauges(&self, now: Time) {
        let (state, metrics) = (self.state(now), &self.metrics);
        let (rate, rate_permits) = self.rate().map(|rate| self.throttle.reading(rate)).unwrap_or_default();
        metrics.show_breaker(state.state);
        metrics.held.set(state.held.into());
        metrics.permits_available.set(state.permits_available as i64);
        metrics.window_bytes.set(state.window_bytes as i64);
        metrics.rate_limit.set(rate);
        metrics.rate_permits_available.set(rate_permits);
    }
}
