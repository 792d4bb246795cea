//! The sandbox's connections. HTTP/2 passes through a relay of frames, since no server library lets
//! its user lower the stream limit on an open connection, or send a GOAWAY that leaves streams
//! unprocessed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use axum::serve::Listener;
use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio_rustls::TlsAcceptor;
use tokio_util::codec::{BytesCodec, FramedRead, FramedWrite, LengthDelimitedCodec};

use super::faults::Fate;
use super::request::Request;
use super::service::Service;
use super::state::Sandbox;

const MAX_BODY_BYTES: usize = 64 << 10;
const PREFACE_BYTES: usize = 24;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const ACK: u8 = 1;
const MAX_CONCURRENT_STREAMS: u16 = 3;

struct Connection {
    sandbox: Arc<Sandbox>,
    service: Service,
    /// APNs allows one stream until it has seen a valid request.
    proven: watch::Sender<bool>,
    /// The limit that the client has acknowledged.
    limit: AtomicU32,
    /// Each stream in use holds a clone.
    streams: Arc<()>,
}

pub async fn serve(
    sandbox: Arc<Sandbox>,
    service: Service,
    mut listener: TcpListener,
    acceptor: TlsAcceptor,
) {
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        sandbox.journal.lock().of(service).connections += 1;
        let mut fates = sandbox.fates.subscribe();
        let acceptor = acceptor.clone();
        let connection = Arc::new(Connection {
            sandbox: sandbox.clone(),
            service,
            proven: watch::Sender::new(service != Service::Apns),
            limit: AtomicU32::new(u32::MAX),
            streams: Arc::default(),
        });
        tokio::spawn(async move {
            let mut socket = socket;
            let fate = async {
                loop {
                    match fates.recv().await {
                        Ok((target, fate)) if target == service => break fate,
                        _ => {}
                    }
                }
            };
            let stalls = connection.sandbox.faults[&service]
                .borrow()
                .stall_handshakes;
            let falls_silent = stalls
                || tokio::select! {
                    _ = connection.run(&mut socket, acceptor) => false,
                    fate = fate => fate == Fate::Silence,
                };
            if falls_silent {
                tokio::io::copy(&mut socket, &mut tokio::io::sink())
                    .await
                    .ok();
            }
        });
    }
}

impl Connection {
    fn usual_limit(&self) -> u32 {
        if self.service == Service::Apns {
            1000
        } else {
            100
        }
    }

    async fn run(
        self: &Arc<Self>,
        socket: &mut TcpStream,
        acceptor: TlsAcceptor,
    ) -> anyhow::Result<()> {
        socket.set_nodelay(true)?;
        let client = acceptor.accept(socket).await?;
        let connection = self.clone();
        let service = hyper::service::service_fn(move |request| connection.clone().answer(request));
        if client.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Ok(http1::Builder::new()
                .serve_connection(TokioIo::new(client), service)
                .await?);
        }
        let (relay_end, server_end) = tokio::io::duplex(256 << 10);
        let mut server = http2::Builder::new(TokioExecutor::new());
        // Timeouts reset whole waves of streams, which is no attack here.
        server
            .max_concurrent_streams(self.usual_limit())
            .max_pending_accept_reset_streams(10_000);
        tokio::spawn(server.serve_connection(TokioIo::new(server_end), service));
        Ok(self.relay(client, relay_end).await?)
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Full<Bytes>>, h2::Error> {
        let stream = self.streams.clone();
        if Arc::strong_count(&stream) - 1 > self.limit.load(Relaxed) as usize {
            return Err(self.sandbox.refuse_stream(self.service));
        }
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES)
            .collect()
            .await
            .map_err(|_| h2::Reason::CANCEL)?
            .to_bytes();
        let prove = || {
            _ = self
                .proven
                .send_if_modified(|proven| !std::mem::replace(proven, true))
        };
        let request = Request {
            service: self.service,
            head,
            body,
        };
        self.sandbox.exchange(request, prove).await
    }

    async fn relay(
        &self,
        client: impl AsyncRead + AsyncWrite,
        server: impl AsyncRead + AsyncWrite,
    ) -> io::Result<()> {
        let (mut from_client, to_client) = tokio::io::split(client);
        let (from_server, mut to_server) = tokio::io::split(server);
        let mut preface = [0; PREFACE_BYTES];
        from_client.read_exact(&mut preface).await?;
        to_server.write_all(&preface).await?;
        let (goaway, mut goaways) = mpsc::unbounded_channel();
        // This has an entry for each SETTINGS frame that awaits the client's acknowledgement: the
        // new limit if the relay sent the frame, or `None` if the server did.
        let (announce, mut announced) = mpsc::unbounded_channel();
        let mut faults = self.sandbox.faults[&self.service].subscribe();
        let goaway_after = faults.borrow().goaway_after;

        let upstream = async {
            let mut frames = frames(from_client);
            let mut streams = 0;
            let mut last_stream = u32::MAX;
            while let Some(frame) = frames.next().await.transpose()? {
                let stream = u32::from_be_bytes([frame[5], frame[6], frame[7], frame[8]]);
                let kind = frame[3];
                let flags = frame[4];
                if stream > last_stream {
                    continue;
                }
                // The server would take the acknowledgement of settings that it never sent as an
                // error.
                if (kind, flags) == (SETTINGS, ACK)
                    && let Ok(Some(limit)) = announced.try_recv()
                {
                    self.limit.store(limit, Relaxed);
                    continue;
                }
                if kind == HEADERS {
                    streams += 1;
                }
                if kind == HEADERS && goaway_after == Some(streams) {
                    last_stream = stream;
                    // The payload is the last stream's id, and the code for no error.
                    let payload = [stream.to_be_bytes(), [0; 4]].concat();
                    goaway.send(control_frame(GOAWAY, &payload)).ok();
                }
                to_server.write_all(&frame).await?;
            }
            Ok(())
        };
        let downstream = async {
            let mut frames = frames(from_server).ready_chunks(256);
            let mut proven = self.proven.subscribe();
            let mut to_client = FramedWrite::new(to_client, BytesCodec::new());
            let mut limit = self.usual_limit();
            let mut has_greeted = false;
            loop {
                let ready = tokio::select! {
                    ready = frames.next() => ready.ok_or(io::ErrorKind::UnexpectedEof)?,
                    Some(frame) = goaways.recv() => vec![Ok(frame)],
                    _ = faults.changed(), if has_greeted => Vec::new(),
                    _ = proven.changed(), if has_greeted => Vec::new(),
                };
                // The limit is checked after each frame. The final `None` has it checked even if
                // there was no frame.
                let steps = ready.into_iter().map(|frame| frame.map(Some));
                for frame in steps.chain([Ok(None)]) {
                    if let Some(frame) = frame? {
                        if (frame[3], frame[4]) == (SETTINGS, 0) {
                            announce.send(None).ok();
                        }
                        to_client.feed(frame).await?;
                        has_greeted = true;
                    }
                    let lowered = faults
                        .borrow()
                        .max_streams
                        .unwrap_or(u32::MAX)
                        .min(self.usual_limit());
                    let wanted = if *proven.borrow() { lowered } else { 1 };
                    if limit != wanted {
                        limit = wanted;
                        announce.send(Some(limit)).ok();
                        let mut setting = MAX_CONCURRENT_STREAMS.to_be_bytes().to_vec();
                        setting.extend(limit.to_be_bytes());
                        to_client.feed(control_frame(SETTINGS, &setting)).await?;
                    }
                }
                SinkExt::<BytesMut>::flush(&mut to_client).await?;
            }
        };
        tokio::select! { ended = upstream => ended, ended = downstream => ended }
    }
}

/// Splits `bytes` into whole frames, each with its nine bytes of header.
fn frames<R: AsyncRead>(bytes: R) -> FramedRead<R, LengthDelimitedCodec> {
    LengthDelimitedCodec::builder()
        .length_field_length(3)
        .length_adjustment(9)
        .num_skip(0)
        .new_read(bytes)
}

fn control_frame(kind: u8, payload: &[u8]) -> BytesMut {
    [0, 0, payload.len() as u8, kind, 0, 0, 0, 0, 0]
        .iter()
        .chain(payload)
        .collect()
}
