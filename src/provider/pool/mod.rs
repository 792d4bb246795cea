//! Connections to one destination. A call takes a stream before its timeout starts, and the pool opens connections
//! until those who wait fit, so a server's stream limit neither caps the rate nor turns queueing into timeouts.

mod http1;
mod http2;
mod network;
mod origin;

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use parking_lot::Mutex;

pub use network::Network;
use origin::Origin;
pub use origin::Stream;

use super::Answer;
use crate::metrics::ConnectionMetrics;

/// Above this many hosts, those without a connection are forgotten.
const REMEMBERED_ORIGINS: usize = 64;
/// Nothing that a provider has to say is longer.
const MAX_REPLY_BYTES: usize = 64 * 1024;

struct Setup {
    network: Network,
    http2_only: bool,
    timeout: Duration,
    metrics: ConnectionMetrics,
}

pub struct Pool {
    setup: Arc<Setup>,
    origins: Mutex<Vec<Arc<Origin>>>,
}

impl Pool {
    pub fn new(network: Network, http2_only: bool, timeout: Duration, metrics: ConnectionMetrics) -> Self {
        Self { setup: Arc::new(Setup { network, http2_only, timeout, metrics }), origins: Mutex::default() }
    }

    pub async fn stream(&self, uri: &Uri) -> Result<Stream, Answer> {
        self.origin(uri).stream().await
    }

    fn origin(&self, uri: &Uri) -> Arc<Origin> {
        let mut origins = self.origins.lock();
        if let Some(known) = origins.iter().find(|origin| origin.serves(uri)) {
            return known.clone();
        }
        if origins.len() >= REMEMBERED_ORIGINS {
            origins.retain(|origin| Arc::strong_count(origin) > 1);
        }
        let new = Arc::new(Origin::new(uri.clone(), self.setup.clone()));
        origins.push(new.clone());
        new
    }
}
