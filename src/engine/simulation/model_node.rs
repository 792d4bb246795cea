//! One life of one node: all that a crash loses.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::LaneId;
use crate::engine::active::ActiveBroadcasts;
use crate::engine::machine::{LaneMachine, Limits};
use crate::engine::throttle::Throttle;

/// A machine whose request is only the index of the device that it is for.
pub type Machine = LaneMachine<usize>;

pub struct ModelNode {
    /// Counts the node's starts. Whatever was under way in an earlier life comes to nothing.
    pub life: usize,
    pub machines: [Machine; 2],
    /// The tick that is on the agenda for each machine.
    pub ticks: [Option<Instant>; 2],
    pub in_flight: [usize; 2],
    pub active: ActiveBroadcasts,
    pub frozen_until: i64,
    pub is_stopping: bool,
}

impl ModelNode {
    pub fn start(life: usize, lanes: &[LaneId; 2], limits: &Limits, now: Instant) -> Self {
        let machine = |id: &LaneId| {
            Machine::new(
                id.clone(),
                limits.clone(),
                Arc::new(Throttle::new(Duration::ZERO, 0, now)),
                now,
            )
        };
        Self {
            life,
            machines: lanes.each_ref().map(machine),
            ticks: [None; 2],
            in_flight: [0; 2],
            active: ActiveBroadcasts::default(),
            frozen_until: 0,
            is_stopping: false,
        }
    }
}
