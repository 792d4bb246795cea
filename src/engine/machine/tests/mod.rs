//! Single decisions of the machine's parts, which the simulation's outcomes are too coarse to tell
//! apart.

mod health;
mod holding;
mod lane;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::protocol::{Limits, Prepared};
use crate::config::Retry;
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, Destination, LaneId, Ledger, Listing, Time,
    Unsent,
};
use crate::engine::active::{ActiveBroadcast, ActiveBroadcasts};
use crate::engine::clock::Now;
use crate::flow::{BreakerPolicy, BreakerWindow};
use crate::store::DestinationRecord;

const SECOND: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(10);

fn at(milliseconds: u64) -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now {
        instant: *START + Duration::from_millis(milliseconds),
        time: Time(milliseconds as i64),
    }
}

fn lane_id() -> LaneId {
    LaneId {
        app: "app".into(),
        destination: Destination::fcm(),
    }
}

/// The breaker opens at the second failure, for a second, and then has two probes.
fn limits() -> Limits {
    let window = BreakerWindow::Calls(2);
    let breaker = BreakerPolicy {
        window,
        min_calls: 2,
        failure_rate: 1.0,
        slow_call: LEASE,
        slow_rate: 1.0,
        open_for: SECOND,
        probes: 2,
    };
    Limits {
        concurrency: 4,
        calls_in_a_row: 4,
        window_bytes: 1000,
        rate: 0.0,
        lease: LEASE,
        retry: Retry::default(),
        breaker,
    }
}

fn destination(held: bool, paused_until: i64) -> DestinationRecord {
    DestinationRecord {
        lane: lane_id(),
        rate: None,
        held,
        released_at: Time(0),
        paused_until: Time(paused_until),
    }
}

fn broadcast(rate: Option<f64>) -> Arc<ActiveBroadcast> {
    let broadcast = Broadcast {
        id: BroadcastId::generate(),
        app: lane_id().app,
        created_at: Time(0),
        spec: Arc::default(),
        audience: None,
        control: Control {
            rate,
            ..Control::default()
        },
        listing: Listing::default(),
        ending: None,
    };
    ActiveBroadcasts::default().enter(broadcast, at(0).instant)
}

/// Makes a batch in which the first `retries` recipients have failed once.
fn batch(of: &ActiveBroadcast, size: usize, retries: usize) -> Batch {
    let id = BatchId {
        broadcast: of.broadcast.id,
        lane: lane_id(),
        seq: 0,
    };
    let mut ledger = Ledger::default();
    (0..size).for_each(|_| ledger.push(Time(0)));
    ledger.entries[..retries]
        .iter_mut()
        .for_each(|entry| (entry.strikes, entry.attempts) = (1, 1));
    Batch {
        id,
        small: false,
        members: (0..size as i64).collect(),
        inline: None,
        ledger,
        epoch: 1,
    }
}

fn requests(count: usize) -> Option<Vec<Result<Prepared<()>, Unsent>>> {
    Some(
        (0..count)
            .map(|_| {
                Ok(Prepared {
                    request: (),
                    bytes: 1,
                    registered_at: None,
                    variant: None,
                })
            })
            .collect(),
    )
}
