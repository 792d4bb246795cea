//! A rate limiter that spreads calls evenly, and can ramp up from a cold start.

use std::time::Duration;

use tokio::time::Instant;

/// How much unused time may be made up for at once. Timers are coarser than the gap between two
/// permits.
const CYCLE: Duration = Duration::from_millis(20);
/// The share of the rate that a cold pacer starts from.
const COLD: f64 = 0.1;

/// Spreads permits evenly. With a ramp it warms up while its permits are used, and cools while they
/// are not.
pub struct Pacer {
    ramp: Duration,
    warmth: f64,
    permits: f64,
    updated: Instant,
}

impl Pacer {
    pub fn new(ramp: Duration, now: Instant) -> Self {
        Self {
            ramp,
            warmth: if ramp.is_zero() { 1.0 } else { COLD },
            permits: 1.0,
            updated: now,
        }
    }

    /// Keeps the warmth that it has, unless there is no ramp any more.
    pub fn set_ramp(&mut self, ramp: Duration) {
        self.ramp = ramp;
        if ramp.is_zero() {
            self.warmth = 1.0;
        }
    }

    /// Takes a permit, or says how long until the next. The rate is passed each time, since
    /// operators and other nodes change it.
    pub fn take(&mut self, rate: f64, now: Instant) -> Result<(), Duration> {
        if let Some(wait) = self.wait(rate, now) {
            return Err(wait);
        }
        self.permits -= 1.0;
        Ok(())
    }

    pub fn give_back(&mut self) {
        self.permits += 1.0;
    }

    /// Returns the time until the next permit, or `None` if one is at hand.
    pub fn wait(&mut self, rate: f64, now: Instant) -> Option<Duration> {
        self.refill(rate, now);
        if self.permits < 1.0 {
            let seconds = (1.0 - self.permits) / (rate * self.warmth);
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        } else {
            None
        }
    }

    pub fn available(&mut self, rate: f64, now: Instant) -> f64 {
        self.refill(rate, now);
        self.permits.floor()
    }

    /// The part of the rate that the ramp allows at present.
    pub fn warmth(&self) -> f64 {
        self.warmth
    }

    fn refill(&mut self, rate: f64, now: Instant) {
        let elapsed = now.duration_since(self.updated).as_secs_f64();
        // Lanes on several threads share a broadcast's pacer, and may tell it the time out of
        // order.
        self.updated = now.max(self.updated);
        let current = rate * self.warmth;
        let capacity = 1.0 + current * CYCLE.as_secs_f64();
        let filling = ((capacity - self.permits).max(0.0) / current).min(elapsed);
        self.permits = (self.permits + elapsed * current).min(capacity);
        if !self.ramp.is_zero() {
            // Time spent refilling used permits warms the pacer, and time spent full cools it.
            let idle = elapsed - filling;
            let change = (filling - idle) * (1.0 - COLD) / self.ramp.as_secs_f64();
            self.warmth = (self.warmth + change).clamp(COLD, 1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The permits that a caller who always wants more gets in each of the next seconds.
    async fn saturate(pacer: &mut Pacer, rate: f64, seconds: usize) -> Vec<u32> {
        let start = Instant::now();
        let mut counts = vec![0; seconds];
        while let Some(count) = counts.get_mut(start.elapsed().as_secs() as usize) {
            match pacer.take(rate, Instant::now()) {
                Ok(()) => *count += 1,
                Err(wait) => tokio::time::sleep(wait.max(Duration::from_millis(1))).await,
            }
        }
        counts
    }

    fn assert_near(counts: &[u32], expected: &[u32]) {
        assert!(
            counts
                .iter()
                .zip(expected)
                .all(|(count, wanted)| count.abs_diff(*wanted) <= 25),
            "{counts:?}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_ramp_the_full_rate_is_there_at_once() {
        let mut pacer = Pacer::new(Duration::ZERO, Instant::now());
        assert_near(&saturate(&mut pacer, 5000.0, 2).await, &[5000, 5000]);
    }

    #[tokio::test(start_paused = true)]
    async fn it_climbs_from_a_tenth_and_again_after_idling() {
        let mut pacer = Pacer::new(Duration::from_secs(3), Instant::now());
        for _ in 0..2 {
            assert_near(
                &saturate(&mut pacer, 1000.0, 4).await,
                &[250, 550, 850, 1000],
            );
            tokio::time::sleep(Duration::from_secs(4)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_does_not_keep_it_warm() {
        let mut pacer = Pacer::new(Duration::from_secs(3), Instant::now());
        for _ in 0..100 {
            assert_eq!(pacer.take(1000.0, Instant::now()), Ok(()));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert!(pacer.warmth() < 0.11);
    }

    proptest! {
        #![proptest_config(crate::flow::seeded())]

        #[test]
        fn no_second_holds_more_than_the_rate_and_one_cycle(
            rate in 1.0..2000.0,
            gaps in prop::collection::vec(0..300u64, 1..60),
        ) {
            let mut now = Instant::now();
            let mut pacer = Pacer::new(Duration::ZERO, now);
            let mut taken = Vec::new();
            for gap in gaps {
                now += Duration::from_millis(gap);
                while pacer.take(rate, now).is_ok() {
                    taken.push(now);
                }
            }
            for (index, from) in taken.iter().enumerate() {
                let end = *from + Duration::from_secs(1);
                let within = taken[index..].partition_point(|at| *at < end);
                prop_assert!(within as f64 <= rate * 1.02 + 1.0);
            }
        }
    }
}
