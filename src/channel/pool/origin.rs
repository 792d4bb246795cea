//! The connections to one host, and the queue of calls that wait for room on them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::network::Network;
use super::{http1, http2};
use crate::channel::answer::{Answer, Reply, Verdict};
use crate::metrics::ConnectionMetrics;

const MAX_HTTP2_CONNECTIONS: usize = 256;
const MAX_HANDSHAKES: usize = 64;
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(5);
/// The gap between new connections while the server refuses them, or allows one stream on each.
/// APNs does the latter until it has seen a valid request.
const CAUTIOUS_GAP: Duration = Duration::from_millis(250);

pub struct Setup {
    pub network: Network,
    pub http2_only: bool,
    pub timeout: Duration,
    pub metrics: ConnectionMetrics,
}

enum Connection {
    Http2(Arc<http2::Connection>),
    Http1(http1::Connection),
}

#[derive(Default)]
struct State {
    shared: Vec<Arc<http2::Connection>>,
    idle: Vec<http1::Connection>,
    waiting: VecDeque<oneshot::Sender<Result<Stream, Answer>>>,
    /// The number of streams that have been handed out.
    busy: usize,
    connecting: usize,
    /// How many streams the last new connection allowed. It is unknown before the first connection,
    /// after a failure, and while an HTTP/2 server allows only one.
    streams_per_connection: Option<usize>,
    connect_after: Option<Instant>,
}

pub struct Origin {
    uri: Uri,
    setup: Arc<Setup>,
    state: Mutex<State>,
}

/// A place on a connection for one exchange. Dropping it frees the place for a waiting call.
pub struct Stream {
    origin: Arc<Origin>,
    connection: Option<Connection>,
}

impl Origin {
    pub fn new(uri: Uri, setup: Arc<Setup>) -> Self {
        Self {
            uri,
            setup,
            state: Mutex::default(),
        }
    }

    pub fn serves(&self, uri: &Uri) -> bool {
        self.uri.authority() == uri.authority()
    }

    pub async fn stream(self: Arc<Self>) -> Result<Stream, Answer> {
        let granted = {
            let mut state = self.state.lock();
            if state.waiting.is_empty()
                && let Some(stream) = self.take(&mut state)
            {
                return Ok(stream);
            }
            let (grant, granted) = oneshot::channel();
            state.waiting.push_back(grant);
            granted
        };
        self.dispatch();
        match timeout(self.setup.timeout, granted).await {
            Ok(Ok(result)) => result,
            _ if self.state.lock().busy > 0 => Err(Answer::unanswered(
                Verdict::Starved,
                "no stream came free in time",
            )),
            _ => Err(Answer::unanswered(
                Verdict::Unreachable,
                "no connection could be set up in time",
            )),
        }
    }

    fn take(self: &Arc<Self>, state: &mut State) -> Option<Stream> {
        let connection = match state.shared.iter().find(|connection| connection.reserve()) {
            Some(connection) => Connection::Http2(connection.clone()),
            None => {
                // Idle connections that are no longer usable are closed on the way.
                let mut idle = std::iter::from_fn(|| state.idle.pop());
                Connection::Http1(idle.find(http1::Connection::is_reusable)?)
            }
        };
        state.busy += 1;
        self.setup.metrics.streams.inc();
        Some(Stream {
            origin: self.clone(),
            connection: Some(connection),
        })
    }

    /// Gives free streams to waiting calls, and starts connections for the rest.
    fn dispatch(self: &Arc<Self>) {
        let mut grants = Vec::new();
        let mut state = self.state.lock();
        state.shared.retain(|connection| !connection.is_retired());
        while let Some(next) = state.waiting.front() {
            if next.is_closed() {
                state.waiting.pop_front();
            } else if let Some(stream) = self.take(&mut state) {
                if let Some(grant) = state.waiting.pop_front() {
                    grants.push((grant, stream));
                }
            } else {
                break;
            }
        }
        let waiting = state.waiting.len();
        let wanted = match state.streams_per_connection {
            Some(streams) => waiting.div_ceil(streams).min(MAX_HANDSHAKES),
            None => waiting.min(1),
        };
        // After a timeout, new connections wait a moment. Most often only one device's call hung,
        // and the suspected connection answers its ping before another is needed.
        let awaits_ping = wanted > 0
            && state
                .shared
                .iter()
                .any(|connection| connection.is_suspected());
        let after_ping = awaits_ping.then(|| Instant::now() + CAUTIOUS_GAP);
        let after = state.connect_after.max(after_ping);
        while state.connecting < wanted
            && state.shared.len() + state.connecting < MAX_HTTP2_CONNECTIONS
        {
            state.connecting += 1;
            tokio::spawn(self.clone().add_connection(after));
        }
        // Dropping a stream that nobody takes needs the lock, so the lock is released first.
        drop(state);
        for (grant, stream) in grants {
            grant.send(Ok(stream)).ok();
        }
    }

    async fn add_connection(self: Arc<Self>, after: Option<Instant>) {
        if let Some(after) = after {
            tokio::time::sleep_until(after).await;
        }
        // A handshake gets half of a call's wait, so that a stalled one leaves time for another.
        let deadline = (self.setup.timeout / 2).min(LONGEST_HANDSHAKE);
        let still_wanted = !self.state.lock().waiting.is_empty();
        let opened = if still_wanted {
            timeout(deadline, self.open()).await.ok()
        } else {
            None
        };

        let mut state = self.state.lock();
        state.connecting -= 1;
        state.streams_per_connection = match opened {
            Some(Ok(Connection::Http2(connection))) => {
                let limit = connection.limit();
                state.shared.push(connection);
                Some(limit).filter(|limit| *limit > 1)
            }
            Some(Ok(Connection::Http1(connection))) => {
                state.idle.push(connection);
                Some(1)
            }
            Some(Err(error)) => {
                if state.busy == 0 && state.shared.is_empty() && state.connecting == 0 {
                    let failure = Answer::unanswered(
                        Verdict::Unreachable,
                        format!("cannot connect: {error:#}"),
                    );
                    for grant in state.waiting.drain(..) {
                        grant.send(Err(failure.clone())).ok();
                    }
                }
                None
            }
            None => None,
        };
        let in_use = state.busy > 0 || !state.shared.is_empty();
        state.connect_after = (state.streams_per_connection.is_none() && in_use)
            .then(|| Instant::now() + CAUTIOUS_GAP);
        drop(state);
        self.dispatch();
    }

    async fn open(self: &Arc<Self>) -> anyhow::Result<Connection> {
        let (io, chose_http2) = self.setup.network.connect(&self.uri).await?;
        let (connection, driver) = if chose_http2 || self.setup.http2_only {
            let origin = self.clone();
            let (connection, driver) =
                http2::open(io, self.setup.timeout, move || origin.dispatch()).await?;
            (Connection::Http2(connection), driver)
        } else {
            let (connection, driver) = http1::open(io).await?;
            (Connection::Http1(connection), driver)
        };
        self.setup.metrics.opened.inc();
        self.setup.metrics.open.inc();
        let origin = self.clone();
        tokio::spawn(async move {
            driver.await;
            origin.setup.metrics.open.dec();
            origin.dispatch();
        });
        Ok(connection)
    }
}

impl Stream {
    pub async fn exchange(&mut self, request: Box<http::Request<Bytes>>) -> Result<Reply, Answer> {
        match &mut self.connection {
            Some(Connection::Http2(connection)) => connection.exchange(request).await,
            // The future is boxed, so that it does not enlarge every call.
            Some(Connection::Http1(connection)) => Box::pin(connection.exchange(*request)).await,
            None => Err(Answer::unanswered(
                Verdict::Unprocessed,
                "the connection was retired",
            )),
        }
    }

    /// Reports a timeout. The connection gets no new call until it has answered a ping.
    pub fn suspect(&self) {
        if let Some(Connection::Http2(connection)) = &self.connection {
            connection.suspect();
        }
    }

    pub fn retire(&mut self) {
        if let Some(Connection::Http2(connection)) = self.connection.take() {
            connection.retire();
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.origin.setup.metrics.streams.dec();
        let mut state = self.origin.state.lock();
        state.busy -= 1;
        match self.connection.take() {
            Some(Connection::Http2(connection)) => connection.release(),
            Some(Connection::Http1(connection)) if connection.is_reusable() => {
                state.idle.push(connection)
            }
            _ => {}
        }
        let anyone_waits = !state.waiting.is_empty();
        drop(state);
        // Nothing can be started while the runtime is shutting down.
        if anyone_waits && tokio::runtime::Handle::try_current().is_ok() {
            self.origin.dispatch();
        }
    }
}
