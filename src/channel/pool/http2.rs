//! An HTTP/2 connection, shared by as many calls as the server's stream limit allows at the moment.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Ping, PingPong, Reason};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::network::Io;
use crate::channel::answer::{Answer, MAX_REPLY_BYTES, Reply, Verdict};

/// `h2` also sizes its tolerance for small DATA frames by this window.
const RECEIVE_WINDOW: u32 = 16 << 20;
const MAX_STREAMS: usize = 1000;
const WRITE_BUFFER: usize = 32 << 10;
const PING_EVERY: Duration = Duration::from_secs(60);
/// Servers treat frequent pings as abuse.
const LEAST_PING_GAP: Duration = Duration::from_millis(100);

/// What a connection shares with the task that drives it.
#[derive(Default)]
struct Status {
    limit: AtomicUsize,
    retired: AtomicBool,
    /// A call has timed out, and no ping has been answered since.
    is_suspected: AtomicBool,
    ping_wanted: Notify,
}

/// The connection closes once this is dropped and its last stream has ended.
pub struct Connection {
    requests: SendRequest<Bytes>,
    in_use: AtomicUsize,
    status: Arc<Status>,
}

/// Returns once the server's settings are known, so that no recipient's call is risked on an
/// untried connection. The connection works while the returned future is polled. It calls
/// `room_changed` whenever the number of calls that it can take may have changed.
pub async fn open(
    io: Box<dyn Io>,
    ping_deadline: Duration,
    room_changed: impl Fn() + Clone + Send + Sync + 'static,
) -> anyhow::Result<(Arc<Connection>, BoxFuture<'static, ()>)> {
    let buffered = BufWriter::with_capacity(WRITE_BUFFER, io);
    let io = DeferredFlush(Arc::new(Mutex::new(buffered)));
    let (requests, mut protocol) = h2::client::Builder::new()
        .initial_connection_window_size(RECEIVE_WINDOW)
        .max_header_list_size(MAX_REPLY_BYTES as u32)
        .enable_push(false)
        // Each timeout resets a stream, and its late answer must not count as the server's
        // misconduct.
        .max_concurrent_reset_streams(MAX_STREAMS)
        .max_local_error_reset_streams(None)
        .handshake(io.clone())
        .await?;
    let mut pings = protocol.ping_pong().context("pings are unavailable")?;
    let status = Arc::new(Status::default());

    let watched = status.clone();
    let limit_changed = room_changed.clone();
    let mut traffic = Box::pin(poll_fn(move |context| {
        let ended = Pin::new(&mut protocol).poll(context);
        let limit = protocol.max_concurrent_send_streams().min(MAX_STREAMS);
        if watched.limit.swap(limit, Relaxed) != limit {
            limit_changed();
        }
        match io.flush_now(context) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(anyhow::Error::from(error))),
            _ => ended.map_err(Into::into),
        }
    }));
    // The server's settings come before its answer to a ping.
    tokio::select! {
        answered = pings.ping(Ping::opaque()) => answered?,
        ended = &mut traffic => {
            ended?;
            anyhow::bail!("the server hung up");
        }
    };

    let connection = Arc::new(Connection {
        requests,
        in_use: AtomicUsize::new(0),
        status: status.clone(),
    });
    let driver = async move {
        futures::future::select(
            traffic,
            pin!(ping_until_unanswered(
                pings,
                &status,
                ping_deadline,
                room_changed
            )),
        )
        .await;
        status.retired.store(true, Relaxed);
    };
    Ok((connection, driver.boxed()))
}

/// Pings at intervals and on request. Returns when a ping fails or misses `deadline`.
async fn ping_until_unanswered(
    mut pings: PingPong,
    status: &Status,
    deadline: Duration,
    on_cleared: impl Fn(),
) {
    loop {
        timeout(PING_EVERY, status.ping_wanted.notified())
            .await
            .ok();
        let pong = timeout(deadline, pings.ping(Ping::opaque())).await;
        if !matches!(pong, Ok(Ok(_))) {
            return;
        }
        if status.is_suspected.swap(false, Relaxed) {
            on_cleared();
        }
        tokio::time::sleep(LEAST_PING_GAP).await;
    }
}

impl Connection {
    pub fn limit(&self) -> usize {
        self.status.limit.load(Relaxed)
    }

    /// Takes a stream, if there is room. The caller holds the origin's lock, as for `release`.
    pub fn reserve(&self) -> bool {
        let has_room =
            self.in_use.load(Relaxed) < self.limit() && !self.is_retired() && !self.is_suspected();
        if has_room {
            self.in_use.fetch_add(1, Relaxed);
        }
        has_room
    }

    pub fn release(&self) {
        self.in_use.fetch_sub(1, Relaxed);
    }

    pub fn suspect(&self) {
        if !self.status.is_suspected.swap(true, Relaxed) {
            self.status.ping_wanted.notify_one();
        }
    }

    pub fn is_suspected(&self) -> bool {
        self.status.is_suspected.load(Relaxed)
    }

    pub fn retire(&self) {
        self.status.retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.status.retired.load(Relaxed)
    }

    fn send(&self, request: http::Request<Bytes>) -> Result<ResponseFuture, Answer> {
        let (head, body) = request.into_parts();
        let sent = self
            .requests
            .clone()
            .send_request(http::Request::from_parts(head, ()), false);
        let (response, mut upload) = sent.map_err(|error| {
            self.retire();
            Answer::unanswered(Verdict::Unprocessed, error.to_string())
        })?;
        // If the stream has failed, the response says how.
        upload.send_data(body, true).ok();
        Ok(response)
    }

    pub async fn exchange(&self, request: Box<http::Request<Bytes>>) -> Result<Reply, Answer> {
        let response = self.send(*request)?;
        let (head, mut frames) = response
            .await
            .map_err(|error| self.failure(&error))?
            .into_parts();
        let mut body = Vec::new();
        while body.len() < MAX_REPLY_BYTES && !frames.is_end_stream() {
            match frames.data().await {
                Some(Ok(data)) => {
                    frames.flow_control().release_capacity(data.len()).ok();
                    body.extend_from_slice(&data);
                }
                Some(Err(error)) if error.reason() != Some(Reason::NO_ERROR) => {
                    return Err(Answer::unanswered(Verdict::Unavailable, error.to_string()));
                }
                _ => break,
            }
        }
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    }

    fn failure(&self, error: &h2::Error) -> Answer {
        if !error.is_reset() {
            self.retire();
        }
        // `h2` hands the server's GOAWAY only to streams above its last stream id; the others see
        // the connection end.
        let unprocessed = error.is_remote()
            && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM));
        let verdict = if unprocessed {
            Verdict::Unprocessed
        } else {
            Verdict::Unavailable
        };
        Answer::unanswered(verdict, error.to_string())
    }
}

/// `h2` flushes after every body, which would cost each message a TLS record and a system call.
/// This puts the flush off until `h2` has nothing more to write.
#[derive(Clone)]
struct DeferredFlush(Arc<Mutex<BufWriter<Box<dyn Io>>>>);

impl DeferredFlush {
    fn flush_now(&self, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_flush(context)
    }
}

impl AsyncRead for DeferredFlush {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, buffer)
    }
}

impl AsyncWrite for DeferredFlush {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
