//! This node's part of a rate that all nodes share.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::flow::Pacer;

/// A gap between two batches must not look like the end of the work.
const LINGER: Duration = Duration::from_secs(1);
/// After this many announcements in a row, every other node has read one and made room.
const ANNOUNCEMENTS_TO_SETTLE: u32 = 3;
/// What all nodes that have not settled may add between them.
const JOINERS_SHARE: f64 = 0.1;
/// A waiter looks at the rate again this often, since it may have changed.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub struct Throttle {
    /// Waiters are served in turn.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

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
        let settled = self.peers == 0 || self.announcements >= ANNOUNCEMENTS_TO_SETTLE;
        rate * if settled { equal } else { equal.min(JOINERS_SHARE / self.peers as f64) }
    }
}

impl Throttle {
    pub fn new(ramp: Duration, peers: usize) -> Self {
        let pacer = Pacer::new(ramp, Instant::now());
        let state = State { pacer, last_wanted: None, announcements: 0, peers, busy_peers: 0 };
        Self { queue: tokio::sync::Mutex::new(()), state: Mutex::new(state) }
    }

    /// Waits for one permit. `rate` gives the limit over all nodes, if there is one.
    pub async fn take(&self, rate: impl Fn() -> Option<f64>) {
        if rate().is_none() {
            return;
        }
        let _turn = self.queue.lock().await;
        while let Some(Err(wait)) = rate().map(|rate| self.try_take(rate)) {
            tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
        }
    }

    /// For a call that was held up for `waited` after it took its permit. Others may have been given one meanwhile,
    /// and all would leave at once.
    pub async fn take_again(&self, waited: Duration, rate: impl Fn() -> Option<f64>) {
        if rate().is_some_and(|rate| waited.as_secs_f64() * rate >= 1.0) {
            self.take(rate).await;
        }
    }

    fn try_take(&self, rate: f64) -> Result<(), Duration> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.last_wanted = Some(now);
        let share = state.share_of(rate);
        state.pacer.take(share, now)
    }

    /// How long until the next permit, unless one is at hand.
    pub fn wait(&self, rate: f64) -> Option<Duration> {
        let mut state = self.state.lock();
        let share = state.share_of(rate);
        state.pacer.wait(share, Instant::now())
    }

    /// Counts as use without a permit, so that a limit which is set later is shared from its first moment.
    pub fn touch(&self) {
        self.state.lock().last_wanted = Some(Instant::now());
    }

    pub fn is_busy(&self) -> bool {
        self.state.lock().last_wanted.is_some_and(|at| at.elapsed() < LINGER)
    }

    /// Takes in one poll: whether this node announced itself as busy, and what the others announced.
    pub fn note_poll(&self, announced: bool, peers: usize, busy_peers: usize) {
        let mut state = self.state.lock();
        state.announcements = if announced { state.announcements.saturating_add(1) } else { 0 };
        (state.peers, state.busy_peers) = (peers, busy_peers);
    }

    /// This node's permits a second at present, and how many it has at hand.
    pub fn reading(&self, rate: f64) -> (f64, f64) {
        let mut state = self.state.lock();
        let share = state.share_of(rate);
        let available = state.pacer.available(share, Instant::now());
        (share * state.pacer.warmth(), available)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_joiner_gets_a_tenth_until_the_others_have_made_room() {
        let throttle = Throttle::new(Duration::ZERO, 0);
        assert_eq!(throttle.reading(1000.0).0, 1000.0);
        let shares = [true, true, true, false].map(|announced| {
            throttle.note_poll(announced, 1, 1);
            throttle.reading(1000.0).0
        });
        assert_eq!(shares, [100.0, 100.0, 500.0, 100.0]);
    }
}
