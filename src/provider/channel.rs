//! What Fanfare must know of a channel. Each channel's folder has one [`Descriptor`].

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Uri};

use super::answer::{Answer, Reply};
use super::draft::{Content, Draft, Rendered};
use super::pool::Network;
use crate::config;
use crate::domain::{Address, Destination, Invalid, Members, PushHosts, Warning};

pub struct Descriptor {
    pub draft: fn(&Content) -> Result<Draft, Invalid>,
    /// Refuses the keys of `data` that `draft` would.
    pub check_data: fn(&Members) -> Result<(), Invalid>,
    pub warnings: fn(&Content) -> Vec<Warning>,
    /// The destinations that an app has credentials for.
    pub routes: fn(&AppSetup) -> anyhow::Result<Vec<Route>>,
    /// The setting that holds the credentials, and what `doctor` says after its name.
    pub credentials: (&'static str, &'static str),
}

pub struct AppSetup<'a> {
    pub name: &'a str,
    pub settings: &'a config::App,
    pub hosts: &'a PushHosts,
    /// From the settings, or else the one that Fanfare made.
    pub vapid_private_key: &'a str,
    pub network: &'a Network,
    pub timeout: Duration,
}

impl AppSetup<'_> {
    /// For an error about the app's setting `key`.
    pub fn describe(&self, key: &str) -> String {
        config::describe(&config::key_for(self.name, key))
    }
}

pub struct Route {
    pub destination: Destination,
    pub provider: Arc<dyn Provider>,
    /// Calls a second over all nodes; 0 is no limit.
    pub rate: f64,
    /// How long a cold start takes to reach the rate.
    pub ramp: Duration,
}

impl Route {
    pub fn unpaced(destination: Destination, provider: Arc<dyn Provider>) -> Self {
        Self { destination, provider, rate: 0.0, ramp: Duration::ZERO }
    }
}

/// A POST that lacks only its authorisation.
pub struct Request {
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// The message chose whom it is sent as, so a refusal of that says nothing of the app's credentials.
    pub(super) chose_sender: bool,
}

impl Request {
    pub(super) fn new(uri: Uri, headers: HeaderMap, body: impl Into<Bytes>) -> Self {
        Self { uri, headers, body: body.into(), chose_sender: false }
    }

    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Then long runs of `request` belong on other threads.
    fn encrypts(&self) -> bool {
        false
    }

    fn speaks_only_http2(&self) -> bool {
        false
    }

    /// `None` if the address is unusable here.
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request>;

    /// The `Authorization` header for a request to `uri`.
    async fn authorize(&self, uri: &Uri) -> Result<HeaderValue, Answer>;

    /// Classifies the reply to a request that carried `authorization`, and drops that if the reply calls it stale.
    fn judge(&self, reply: &Reply, authorization: &HeaderValue, chose_sender: bool) -> Answer;

    /// A request that tests the credentials and reaches no device, if the provider allows one.
    fn probe(&self) -> Option<Request>;
}
