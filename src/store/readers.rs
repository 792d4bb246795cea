//! An older node ignores what it does not know: it would send a segment to everyone, and drop a subscription's
//! attributes. So before such a thing is stored, none may be running, and none may start again.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::error::Result;
use super::traits::Store;

/// The oldest format that a node on the store may have, as far as its owner has made sure.
pub struct Readers(AtomicU32);

impl Default for Readers {
    fn default() -> Self {
        Self(1.into())
    }
}

impl Readers {
    /// False while a node that does not know `format` is running.
    pub async fn require(&self, store: &dyn Store, format: u32) -> Result<bool> {
        if format <= self.0.load(Relaxed) {
            return Ok(true);
        }
        let all_know = async || store.peers("").await.map(|peers| peers.iter().all(|peer| peer.format >= format));
        if !all_know().await? {
            return Ok(false);
        }
        store.require_reader(format).await?;
        // One may have started in between.
        let holds = all_know().await?;
        if holds {
            self.0.fetch_max(format, Relaxed);
        }
        Ok(holds)
    }
}
