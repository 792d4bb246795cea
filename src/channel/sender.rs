//! Makes a call to a provider in two steps, each with its own deadline. The first gets a token and
//! a stream, and the second is the exchange itself.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};

use super::answer::{Answer, Verdict};
use super::contract::{Provider, Request};
use super::pool::{Network, Pool, Stream};
use crate::metrics::ConnectionMetrics;

/// A provider, and the connections to one of its destinations.
pub struct Sender {
    pub provider: Arc<dyn Provider>,
    pool: Pool,
    timeout: Duration,
}

/// A request with all that it needs to go on the wire at once.
pub struct Call<'a> {
    sender: &'a Sender,
    request: Request,
    authorization: HeaderValue,
    stream: Stream,
}

impl Sender {
    pub fn new(
        provider: Arc<dyn Provider>,
        network: &Network,
        timeout: Duration,
        metrics: ConnectionMetrics,
    ) -> Self {
        let pool = Pool::new(
            network.clone(),
            provider.speaks_only_http2(),
            timeout,
            metrics,
        );
        Self {
            provider,
            pool,
            timeout,
        }
    }

    pub async fn prepare(&self, mut request: Request) -> Result<Call<'_>, Answer> {
        let authorization = self.provider.authorize(&mut request).await?;
        let stream = self.pool.stream(request.http.uri()).await?;
        Ok(Call {
            sender: self,
            request,
            authorization,
            stream,
        })
    }
}

impl Call<'_> {
    pub async fn send(self) -> Answer {
        let Self {
            sender,
            request: Request { mut http, sent_as },
            authorization,
            mut stream,
        } = self;
        let length = http.body().len();
        http.headers_mut()
            .insert(AUTHORIZATION, authorization.clone());
        http.headers_mut().insert(CONTENT_LENGTH, length.into());

        let answer = match tokio::time::timeout(sender.timeout, stream.exchange(http)).await {
            Ok(Ok(reply)) => sender.provider.judge(&reply, &authorization, sent_as),
            Ok(Err(failure)) => failure,
            Err(_) => {
                stream.suspect();
                let limit = humantime::format_duration(sender.timeout);
                Answer::unanswered(Verdict::Timeout, format!("no answer within {limit}"))
            }
        };
        if answer.reconnect {
            stream.retire();
        }
        answer
    }
}
