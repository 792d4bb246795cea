//! An HTTP/1.1 connection, for services that offer nothing else. It carries one exchange at a time.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderValue, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::time::Instant;

use super::network::Io;
use crate::channel::answer::{Answer, MAX_REPLY_BYTES, Reply, Verdict};

/// HTTP/1.1 has no pings, so a connection that has been idle for longer may be dead unnoticed.
const LONGEST_IDLE: Duration = Duration::from_secs(30);

pub struct Connection {
    requests: SendRequest<Full<Bytes>>,
    /// This is `None` during an exchange, and after one that did not run to its end.
    idle_since: Option<Instant>,
}

/// Opens a connection, which works only while the returned future is polled.
pub async fn open(io: Box<dyn Io>) -> hyper::Result<(Connection, BoxFuture<'static, ()>)> {
    let (requests, driver) = handshake(TokioIo::new(io)).await?;
    let connection = Connection {
        requests,
        idle_since: Some(Instant::now()),
    };
    Ok((connection, driver.map(drop).boxed()))
}

impl Connection {
    pub fn is_reusable(&self) -> bool {
        !self.requests.is_closed()
            && self
                .idle_since
                .is_some_and(|since| since.elapsed() < LONGEST_IDLE)
    }

    pub async fn exchange(&mut self, mut request: http::Request<Bytes>) -> Result<Reply, Answer> {
        self.idle_since = None;
        let uri = std::mem::take(request.uri_mut()).into_parts();
        let host = uri
            .authority
            .and_then(|authority| HeaderValue::try_from(authority.as_str()).ok());
        if let Some(host) = host {
            request.headers_mut().insert(http::header::HOST, host);
        }
        *request.uri_mut() = uri.path_and_query.map(Uri::from).unwrap_or_default();

        let failed = |verdict, error: &hyper::Error| Answer::unanswered(verdict, error.to_string());
        self.requests
            .ready()
            .await
            .map_err(|error| failed(Verdict::Unprocessed, &error))?;
        let response = self
            .requests
            .try_send_request(request.map(Full::new))
            .await
            .map_err(|error| {
                // hyper hands the request back if it was never written.
                let verdict = if error.message().is_some() {
                    Verdict::Unprocessed
                } else {
                    Verdict::Unavailable
                };
                failed(verdict, error.error())
            })?;
        let (head, mut frames) = response.into_parts();
        let mut body = Vec::new();
        while body.len() < MAX_REPLY_BYTES {
            let Some(frame) = frames.frame().await else {
                self.idle_since = Some(Instant::now());
                break;
            };
            let frame = frame.map_err(|error| failed(Verdict::Unavailable, &error))?;
            body.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    }
}
