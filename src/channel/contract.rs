//! What Fanfare must know of a channel. Each channel's folder has one [`Descriptor`].

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method, Uri};

use super::answer::{Answer, Reply};
use super::draft::{Content, Draft, Rendered};
use super::pool::Network;
use super::vapid::VapidKey;
use crate::config;
use crate::domain::{Address, Destination, Invalid, Members, PushHosts, Warning};

pub struct Descriptor {
    pub draft: fn(&Content) -> Result<Draft, Invalid>,
    /// Refuses the same keys of `data` that `draft` refuses.
    pub check_data: fn(&Members) -> Result<(), Invalid>,
    pub warnings: fn(&Content) -> Vec<Warning>,
    /// Lists the destinations that an app has credentials for.
    pub routes: for<'a> fn(&'a AppSetup<'a>) -> BoxFuture<'a, anyhow::Result<Vec<Route>>>,
    /// The setting that holds the credentials, and what `doctor` says after its name.
    pub credentials: (&'static str, &'static str),
}

pub struct AppSetup<'a> {
    pub name: &'a str,
    pub settings: &'a config::App,
    pub hosts: &'a PushHosts,
    /// The current key comes first.
    pub vapid_keys: &'a [VapidKey],
    pub network: &'a Network,
    pub timeout: Duration,
}

impl AppSetup<'_> {
    /// Names the app's setting `key`, for use in an error message.
    pub fn describe(&self, key: &str) -> String {
        config::describe(&config::key_for(self.name, key))
    }
}

pub struct Route {
    pub destination: Destination,
    pub provider: Arc<dyn Provider>,
    /// The most calls a second, over all nodes. 0 means no limit.
    pub rate: f64,
    /// How long a cold start takes to reach the rate.
    pub ramp: Duration,
}

impl Route {
    pub fn unpaced(destination: Destination, provider: Arc<dyn Provider>) -> Self {
        Self {
            destination,
            provider,
            rate: 0.0,
            ramp: Duration::ZERO,
        }
    }
}

/// A POST that lacks only its authorisation.
pub struct Request {
    /// The request is boxed because it is moved many times, and each move enlarges a call's future.
    pub(super) http: Box<http::Request<Bytes>>,
    pub(super) sent_as: SentAs,
}

/// Who chose the bundle id or the key. A refusal shows that the app's credentials are bad only if
/// the choice was the app's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentAs {
    App,
    /// The subscription chose. For Web Push, the number is the index of its VAPID key.
    Device(usize),
    Message,
}

impl Request {
    pub(super) fn new(uri: Uri, headers: HeaderMap, body: impl Into<Bytes>) -> Self {
        let mut http = Box::new(http::Request::new(body.into()));
        *http.method_mut() = Method::POST;
        *http.uri_mut() = uri;
        *http.headers_mut() = headers;
        Self {
            http,
            sent_as: SentAs::App,
        }
    }

    pub fn body_bytes(&self) -> usize {
        self.http.body().len()
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Says whether `request` encrypts. If so, large numbers of requests are built on other
    /// threads.
    fn encrypts(&self) -> bool {
        false
    }

    fn speaks_only_http2(&self) -> bool {
        false
    }

    /// Builds the request for one address, or returns `None` if the address is unusable here.
    /// `vapid_key` is the fingerprint of the key that a browser subscribed under.
    fn request(
        &self,
        rendered: &Rendered,
        address: &Address,
        vapid_key: Option<&str>,
    ) -> Option<Request>;

    /// Returns the request's `Authorization` header.
    async fn authorize(&self, request: &mut Request) -> Result<HeaderValue, Answer>;

    /// Classifies the reply to a request that carried `authorization`. If the reply says that the
    /// token is stale, the provider discards it.
    fn judge(&self, reply: &Reply, authorization: &HeaderValue, sent_as: SentAs) -> Answer;

    /// Returns requests that test the credentials and reach no device. Each but the first comes
    /// with the name that it is sent as.
    fn probes(&self) -> Vec<(Option<String>, Request)>;
}
