//! This node's part of a rate that all nodes share.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::flow::Pacer;

/// A node counts as busy for this long after its last use of the rate, so that a gap between two
/// batches does not look like the end of its work.
const LINGER: Duration = Duration::from_secs(1);
/// A node has settled once it has announced itself as busy this many times in a row. By then every
/// other node has read that and made room.
const ANNOUNCEMENTS_TO_SETTLE: u32 = 3;
/// The share of the rate that all unsettled nodes together may add.
const JOINERS_SHARE: f64 = 0.1;
/// Below this rate, the calls of a node that has not settled are too few to make a burst.
const LEAST_RATE_TO_SETTLE: f64 = 10.0;

pub struct Throttle(Mutex<State>);

struct State {
    pacer: Pacer,
    last_wanted: Option<Instant>,
    announcements: u32,
    peers: usize,
    busy_peers: usize,
}

impl State {
    fn share_of(&self, rate: f64) -> f64 {
        let equal = 1.0 / (self.busy_peers + 1) as f64;
        let settled = self.peers == 0
            || rate < LEAST_RATE_TO_SETTLE
            || self.announcements >= ANNOUNCEMENTS_TO_SETTLE;
        let share = if settled {
            equal
        } else {
            equal.min(JOINERS_SHARE / self.peers as f64)
        };
        rate * share
    }
}

/// In these methods, `rate` is the limit over all nodes.
impl Throttle {
    pub fn new(ramp: Duration, peers: usize, now: Instant) -> Self {
        Self(Mutex::new(State {
            pacer: Pacer::new(ramp, now),
            last_wanted: None,
            announcements: 0,
            peers,
            busy_peers: 0,
        }))
    }

    pub fn set_ramp(&self, ramp: Duration) {
        self.0.lock().pacer.set_ramp(ramp);
    }

    /// Takes a permit. Returns false if none is at hand.
    pub fn take(&self, rate: f64, now: Instant) -> bool {
        let mut state = self.0.lock();
        state.last_wanted = Some(now);
        let share = state.share_of(rate);
        state.pacer.take(share, now).is_ok()
    }

    /// Gives back a permit that led to no call.
    pub fn give_back(&self) {
        self.0.lock().pacer.give_back();
    }

    /// Returns the time until the next permit, or `None` if one is at hand.
    pub fn wait(&self, rate: f64, now: Instant) -> Option<Duration> {
        let mut state = self.0.lock();
        let share = state.share_of(rate);
        state.pacer.wait(share, now)
    }

    /// Marks this node as busy without taking a permit, so that a limit which is set later is
    /// shared from its first moment.
    pub fn note_use(&self, now: Instant) {
        self.0.lock().last_wanted = Some(now);
    }

    pub fn is_busy(&self, now: Instant) -> bool {
        self.0
            .lock()
            .last_wanted
            .is_some_and(|at| now < at + LINGER)
    }

    pub fn has_busy_peer(&self) -> bool {
        self.0.lock().busy_peers > 0
    }

    /// Takes in one poll: whether this node announced itself as busy, and what the others
    /// announced.
    pub fn note_poll(&self, announced: bool, peers: usize, busy_peers: usize) {
        let mut state = self.0.lock();
        state.announcements = if announced {
            state.announcements.saturating_add(1)
        } else {
            0
        };
        state.peers = peers;
        state.busy_peers = busy_peers;
    }

    /// Returns this node's present permits a second, and how many it has at hand.
    pub fn reading(&self, rate: f64, now: Instant) -> (f64, f64) {
        let mut state = self.0.lock();
        let share = state.share_of(rate);
        let available = state.pacer.available(share, now);
        (share * state.pacer.warmth(), available)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joiner_gets_a_tenth_until_the_others_have_made_room() {
        let now = Instant::now();
        let throttle = Throttle::new(Duration::ZERO, 0, now);
        assert_eq!(throttle.reading(1000.0, now).0, 1000.0);
        let shares = [true, true, true, false].map(|announced| {
            throttle.note_poll(announced, 1, 1);
            throttle.reading(1000.0, now).0
        });
        assert_eq!(shares, [100.0, 100.0, 500.0, 100.0]);
        assert_eq!(throttle.reading(1.0, now).0, 0.5);
    }
}
