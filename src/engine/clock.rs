use tokio::time::Instant;

use crate::domain::Time;

/// The node's own clock, which never steps, and the store's, by which all nodes agree on what is
/// due.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub time: Time,
}
