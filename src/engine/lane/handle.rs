//! A lane, as the rest of the node sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::requests::Outgoing;
use crate::channel::{Network, Route, Sender};
use crate::config::Settings;
use crate::domain::{Channel, EventType, LaneId, Time, to_json};
use crate::engine::machine::{Event, Limits, Reading};
use crate::engine::throttle::Throttle;
use crate::flow::BreakerState;
use crate::metrics::{ConnectionMetrics, LaneMetrics, Metrics};
use crate::store::{Notice, Store};

/// A lane starts this many calls at a time, so that their requests are still in the processor's
/// cache when they are written.
const CALLS_IN_A_ROW: usize = 64;

#[expect(clippy::large_enum_variant, reason = "nearly all messages are events")]
pub enum Message {
    Event(Event<Outgoing>),
    Read(oneshot::Sender<Reading>),
}

/// A lane's inbox needs no bound of its own: each message stands for a request, a stored batch or a
/// poll.
pub type Inbox = mpsc::UnboundedReceiver<Message>;

pub struct Lane {
    pub id: LaneId,
    /// It is replaced when the settings change. Calls under way finish on the one that they have.
    sender: Mutex<Arc<Sender>>,
    /// When credentials that were being refused were last replaced.
    mended_at: Mutex<Option<Instant>>,
    network: Network,
    timeout: Duration,
    pub(in crate::engine) throttle: Arc<Throttle>,
    pub(super) limits: Limits,
    pub(super) metrics: LaneMetrics,
    /// The driver copies this and `is_in_outage` from its machine.
    pub(in crate::engine) takes_immediate: AtomicBool,
    pub(in crate::engine) is_in_outage: AtomicBool,
    connections: ConnectionMetrics,
    messages: mpsc::UnboundedSender<Message>,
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
    /// The provider's last word on the app's credentials was a refusal.
    credentials_refused: bool,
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
        app: &str,
        route: Route,
        settings: &Settings,
        network: &Network,
        metrics: &Metrics,
    ) -> (Self, Inbox) {
        let id = LaneId {
            app: app.into(),
            destination: route.destination,
        };
        let (messages, inbox) = mpsc::unbounded_channel();
        let connections = metrics.connections(&id);
        let timeout = settings.send.timeout;
        let sender = Sender::new(route.provider, network, timeout, connections.clone());
        let lane = Self {
            sender: Mutex::new(sender.into()),
            mended_at: Mutex::default(),
            network: network.clone(),
            timeout,
            throttle: Throttle::new(route.ramp, 0, Instant::now()).into(),
            limits: Limits {
                concurrency: settings.send.concurrency,
                calls_in_a_row: CALLS_IN_A_ROW,
                window_bytes: settings.send.window.0.try_into().unwrap_or(usize::MAX),
                rate: route.rate,
                lease: settings.lease,
                retry: settings.retry.clone(),
                breaker: settings.breaker.policy(),
            },
            metrics: metrics.lane(&id),
            takes_immediate: false.into(),
            is_in_outage: false.into(),
            connections,
            messages,
            id,
        };
        (lane, inbox)
    }

    pub fn sender(&self) -> Arc<Sender> {
        self.sender.lock().clone()
    }

    /// Sends by new settings from now on. Returns true if the old credentials were being refused.
    pub(in crate::engine) async fn reconfigure(&self, route: Route) -> bool {
        let reading = self.reading().await;
        let was_refused = reading.is_some_and(|reading| reading.refuses_credentials);
        if was_refused {
            *self.mended_at.lock() = Some(Instant::now());
        }
        let connections = self.connections.clone();
        let sender = Sender::new(route.provider, &self.network, self.timeout, connections);
        *self.sender.lock() = sender.into();
        self.throttle.set_ramp(route.ramp);
        self.tell(Event::Reconfigured { rate: route.rate });
        was_refused
    }

    /// Whether some recipients may still be waiting because of credentials that have been replaced.
    pub(super) fn is_newly_mended(&self) -> bool {
        let mended_at = *self.mended_at.lock();
        mended_at.is_some_and(|at| at.elapsed() < self.limits.retry.max)
    }

    /// Sends the lane an event. A lane that has drained ignores it, and any batch that it was
    /// offered stays in the store.
    pub(in crate::engine) fn tell(&self, event: Event<Outgoing>) {
        self.messages.send(Message::Event(event)).ok();
    }

    pub(in crate::engine) fn is_busy_and_well(&self, now: Instant) -> bool {
        self.throttle.is_busy(now) && !self.is_in_outage.load(Ordering::Relaxed)
    }

    /// Returns the lane's state after all earlier events, or `None` once the lane has drained.
    pub(in crate::engine) async fn reading(&self) -> Option<Reading> {
        let (reply, reading) = oneshot::channel();
        self.messages.send(Message::Read(reply)).ok()?;
        reading.await.ok()
    }

    pub async fn state(&self) -> Option<DestinationState> {
        self.reading().await.map(|reading| self.state_at(&reading))
    }

    /// Returns a `DestinationChanged` notice, or `None` if no webhook listens.
    pub(in crate::engine) fn notice(&self, store: &dyn Store, reading: &Reading) -> Option<Notice> {
        if !store
            .listeners()
            .hear(&self.id.app, EventType::DestinationChanged)
        {
            return None;
        }
        Some(Notice {
            at: store.now(),
            source: uuid::Uuid::now_v7().to_string(),
            item: Some(to_json(&self.state_at(reading))),
        })
    }

    /// The notice of a hold or a release that is about to be stored.
    pub(in crate::engine) async fn notice_of_hold(
        &self,
        store: &dyn Store,
        held: bool,
    ) -> Option<Notice> {
        let reading = self.reading().await?;
        self.notice(store, &Reading { held, ..reading })
    }

    fn state_at(&self, reading: &Reading) -> DestinationState {
        DestinationState {
            name: self.id.destination.name().to_owned(),
            channel: self.id.destination.channel(),
            state: reading.shown_state(),
            held: reading.held,
            credentials_refused: reading.refuses_credentials,
            rate: reading.rate.unwrap_or(0.0),
            configured_rate: reading.configured_rate,
            paused_until: reading.paused_until.map(Time::rfc3339),
            outage_since: reading.outage_since.map(Time::rfc3339),
            in_flight: reading.in_flight,
            permits_available: reading.permits_available,
            window_bytes: reading.window_bytes,
            connections: self.connections.open.get(),
        }
    }

    /// Keeps a destination that has left the settings from raising alerts for ever.
    pub(in crate::engine) fn clear_gauges(&self) {
        self.metrics.show_breaker(BreakerState::Closed);
        self.metrics.held.set(0);
        self.metrics.credentials_refused.set(0);
        let permits = self.limits.concurrency as i64;
        self.metrics.permits_available.set(permits);
        self.metrics.window_bytes.set(0);
        self.metrics.rate_limit.set(0.0);
    }

    /// Sets the lane's gauges. This is done at each scrape, so that it costs a call nothing.
    pub async fn update_gauges(&self) {
        let Some(state) = self.state().await else {
            return;
        };
        let (rate, rate_permits) = if state.rate > 0.0 {
            self.throttle.reading(state.rate, Instant::now())
        } else {
            (0.0, 0.0)
        };
        let metrics = &self.metrics;
        metrics.show_breaker(state.state);
        metrics.held.set(state.held.into());
        metrics
            .credentials_refused
            .set(state.credentials_refused.into());
        metrics
            .permits_available
            .set(state.permits_available as i64);
        metrics.window_bytes.set(state.window_bytes as i64);
        metrics.rate_limit.set(rate);
        metrics.rate_permits_available.set(rate_permits);
    }
}
