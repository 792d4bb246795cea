//! What a lane's machine is told, and what it asks for. `R` is a request to the provider, which it
//! only hands on.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::health::Overdue;
use crate::channel::{Answer, Verdict};
use crate::config::Retry;
use crate::domain::{
    Batch, BatchId, BroadcastId, ProviderMessage, QuietHours, Recipient, Subscription,
    SubscriptionKey, Tally, Time, Unsent,
};
use crate::engine::active::ActiveBroadcast;
use crate::flow::{BreakerPolicy, BreakerState, Ticket};
use crate::store::{Checkpoint, DestinationRecord, Wanted};

#[derive(Clone)]
pub struct Limits {
    pub concurrency: usize,
    /// The most calls that one `advance` starts.
    pub calls_in_a_row: usize,
    pub window_bytes: usize,
    /// Calls a second over all nodes, unless an operator sets another; 0 is no limit.
    pub rate: f64,
    pub lease: Duration,
    pub retry: Retry,
    pub breaker: BreakerPolicy,
}

/// Identifies one lease of one batch. If the batch is leased again, that is a different hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub broadcast: BroadcastId,
    pub(super) number: u64,
}

/// Where in the store due batches are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Small,
    Large,
    /// Batches that were held before, of the large broadcasts that are being sent.
    Retries,
}

pub enum Event<R> {
    /// The store has due batches for this lane.
    WorkDue,
    /// This node has just stored a batch for this lane.
    Offered { small: bool },
    /// A small send was stored with its batch already leased. `found` has the subscriptions that
    /// were read for it.
    Accepted {
        batch: Batch,
        broadcast: Arc<ActiveBroadcast>,
        found: Vec<Subscription>,
        since: Instant,
    },
    /// Answers [`Command::Lease`], with no batches if that failed.
    Leased {
        queue: Queue,
        batches: Vec<(Batch, Arc<ActiveBroadcast>)>,
    },
    /// Answers [`Command::Load`] with a request for each recipient in order, or the reason why it
    /// gets none. `requests` is `None` if the load failed.
    Loaded {
        hold: Hold,
        requests: Option<Vec<Result<Prepared<R>, Unsent>>>,
    },
    /// Answers [`Command::Call`], with `None` if the call was not made after all.
    Answered {
        call: Call,
        answer: Option<Answer>,
        took: Duration,
    },
    /// Answers [`Command::Record`].
    Recorded { hold: Hold, written: Written },
    /// What is stored of the destination, as of a read that began at `read_at`.
    Destination {
        record: DestinationRecord,
        read_at: Instant,
    },
    /// The destination's settings have changed. `rate` is the new value of `Limits::rate`.
    Reconfigured { rate: f64 },
    /// The node is stopping, or the destination has left its settings.
    Drain,
}

pub enum Command<R> {
    Lease {
        queue: Queue,
        wanted: Wanted,
        limit: usize,
    },
    /// Check these recipients against the audience and the category, and make their requests.
    Load {
        hold: Hold,
        broadcast: Arc<ActiveBroadcast>,
        addresses: Addresses,
        places: Places,
    },
    /// Get a token and a stream, ask `LaneMachine::may_send`, and send.
    Call {
        call: Call,
        request: R,
    },
    Record {
        hold: Hold,
        checkpoint: Checkpoint,
    },
    /// A batch's last checkpoint is stored. `tally` is `None` if the batch was taken over instead.
    Returned {
        broadcast: Arc<ActiveBroadcast>,
        tally: Option<Tally>,
        /// The quiet hours for which some of the batch's recipients are put off.
        quiet_hours: Option<QuietHours>,
    },
    /// Settle those in the store whom the outage has kept waiting for too long.
    GiveUp(Overdue),
    /// Tell the other nodes that the provider asks for a pause.
    SharePause(Time),
    Report(Report),
}

pub enum Addresses {
    Stored(Vec<SubscriptionKey>),
    /// These subscriptions were read a moment ago, when the send was accepted.
    Found(Vec<Subscription>),
    Inline(Vec<Recipient>),
}

/// Where the recipients of one load are in their batch, in their order.
pub struct Places {
    pub batch: BatchId,
    pub indices: Vec<usize>,
}

pub struct Prepared<R> {
    pub request: R,
    pub bytes: usize,
    /// This is `None` for an inline recipient.
    pub registered_at: Option<Time>,
    /// The recipient's variant. It differs from the listed one if the device has changed hands
    /// since.
    pub variant: Option<u8>,
}

/// A call that has its permits. It must come back in [`Event::Answered`].
#[derive(Clone, Copy)]
pub struct Call {
    pub hold: Hold,
    pub(super) index: usize,
    pub(super) ticket: Ticket,
    pub(super) bytes: usize,
    pub(super) registered_at: Option<Time>,
    pub(super) loaded_at: Instant,
    pub(super) permitted_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Stored,
    /// The batch has a newer lease.
    Refused,
    /// The write failed, so the checkpoint may or may not be stored.
    Failed,
}

/// Something that the metrics or the log should show.
#[expect(
    clippy::large_enum_variant,
    reason = "it travels in a command, which is larger"
)]
pub enum Report {
    Attempt {
        status: Option<u16>,
        verdict: Verdict,
        took: Duration,
        is_retry: bool,
    },
    Outcomes {
        before: Tally,
        after: Tally,
    },
    RetriesDeferred(usize),
    CredentialsRefused(ProviderMessage),
    BreakerOpened(ProviderMessage),
    BreakerClosed,
    PausedUntil(Time),
}

/// A lane as it is at one moment.
pub struct Reading {
    pub breaker: BreakerState,
    pub held: bool,
    pub refuses_credentials: bool,
    pub paused_until: Option<Time>,
    pub outage_since: Option<Time>,
    pub rate: Option<f64>,
    pub configured_rate: f64,
    /// The rate has lately kept calls waiting.
    pub is_at_rate: bool,
    pub in_flight: usize,
    pub permits_available: usize,
    pub window_bytes: usize,
}

impl Reading {
    /// To operators, a destination that is held is open, whatever its breaker says.
    pub fn shown_state(&self) -> BreakerState {
        if self.held {
            BreakerState::Open
        } else {
            self.breaker
        }
    }
}
