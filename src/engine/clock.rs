//! The present moment, on both of the clocks that the engine uses.

use tokio::time::Instant;

use crate::domain::Time;

/// One moment on two clocks. `instant` is the node's own, which never steps. `time` is the store's,
/// by which all nodes agree on what is due.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub time: Time,
}
