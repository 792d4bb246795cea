//! Serves a router over HTTP/1.1, with a bound on connections and a deadline on each request's
//! head. With one request on a connection at a time, a request's share of the intake window is also
//! the connection's.

use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use bytes::Bytes;
use futures::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

use super::client_address::Peer;
use crate::supervisor::Supervisor;

const MAX_CONNECTIONS: usize = 10_000;
/// This is also how long a connection may idle, so it is longer than the minute for which load
/// balancers keep theirs.
const HEAD_DEADLINE: Duration = Duration::from_secs(75);
const LINGER: Duration = Duration::from_secs(2);

/// A campaign's receipts come in a burst, which can overflow the usual queue of 128. The kernel may
/// allow fewer.
const UNACCEPTED_CONNECTIONS: u32 = 4096;

pub fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(UNACCEPTED_CONNECTIONS)
}

#[derive(Clone, Default)]
pub struct Server {
    stopping: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub fn serve(&self, listener: TcpListener, router: Router, supervisor: &Supervisor) {
        let accepting = supervisor.vital("listener", self.clone().keep_accepting(listener, router));
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(accepting));
    }

    async fn keep_accepting(self, mut listener: TcpListener, router: Router) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (mut socket, peer) = Listener::accept(&mut listener).await;
            let server = self.clone();
            let router = router.clone();
            let under_way = self.connections.token();
            // A panic in this task costs only its own connection.
            tokio::spawn(async move {
                server.converse(&mut socket, peer.ip(), router).await;
                // A stop need not wait while the connection lingers.
                drop(under_way);
                linger(socket).await;
                drop(place);
            });
        }
    }

    async fn converse(&self, socket: &mut TcpStream, peer: IpAddr, router: Router) {
        socket.set_nodelay(true).ok();
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(Peer(peer));
            let is_read = Arc::new(AtomicBool::new(request.body().is_end_stream()));
            let answering = router.clone().call(request.map(|body| WatchedBody {
                body,
                is_read: is_read.clone(),
            }));
            answering.map_ok(move |mut response| {
                // A connection cannot be reused after a body that was not read, so the caller is
                // told that it closes.
                if !is_read.load(Ordering::Relaxed) {
                    response
                        .headers_mut()
                        .insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_DEADLINE);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        // Each connection uses a child token, since every poll takes the token's lock.
        if self
            .stopping
            .child_token()
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }

    /// Returns when the requests under way are answered.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}

struct WatchedBody {
    body: Incoming,
    is_read: Arc<AtomicBool>,
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.is_read.store(
            frame.is_none() || self.body.is_end_stream(),
            Ordering::Relaxed,
        );
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Reads and discards what the caller still sends. Closing with a refused body unread would reset
/// the connection, and the caller would never see the refusal.
async fn linger(mut socket: TcpStream) {
    socket.shutdown().await.ok();
    tokio::time::timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink()))
        .await
        .ok();
}
