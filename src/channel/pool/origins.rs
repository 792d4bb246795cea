//! A destination's hosts, each with its connections.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use parking_lot::Mutex;

use super::network::Network;
use super::origin::{Origin, Setup, Stream};
use crate::channel::answer::Answer;
use crate::metrics::ConnectionMetrics;

/// Above this many hosts, those without a connection are forgotten.
const REMEMBERED_ORIGINS: usize = 64;

pub struct Pool {
    setup: Arc<Setup>,
    origins: Mutex<Vec<Arc<Origin>>>,
}

impl Pool {
    pub fn new(
        network: Network,
        http2_only: bool,
        timeout: Duration,
        metrics: ConnectionMetrics,
    ) -> Self {
        Self {
            setup: Arc::new(Setup {
                network,
                http2_only,
                timeout,
                metrics,
            }),
            origins: Mutex::default(),
        }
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
