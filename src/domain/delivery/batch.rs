//! The batches into which a broadcast's recipients are cut.

use super::destination::LaneId;
use super::ledger::Ledger;
use crate::domain::{BroadcastId, Recipient};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BatchId {
    pub broadcast: BroadcastId,
    pub lane: LaneId,
    pub seq: u32,
}

/// Up to about a thousand recipients of one broadcast on one destination: the unit of work, of
/// leasing, of waiting for a retry and of record.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub id: BatchId,
    /// The batch is short, and is its broadcast's only one for this destination. Such batches have
    /// permits of their own.
    pub small: bool,
    /// Subscription keys, or the positions of inline recipients, in ascending order.
    pub members: Vec<i64>,
    /// The inline recipients, one for each member. They are dropped when the batch is done, or when
    /// the broadcast ends if some of them have failed.
    pub inline: Option<Vec<Recipient>>,
    /// One entry for each member.
    pub ledger: Ledger,
    /// The epoch grows with every lease, and a write under an older one is refused.
    pub epoch: i64,
}
