//! The budget that limits retries while a destination is failing.

use tokio::time::Instant;

/// Retries a second that are allowed whatever the traffic, so that a quiet destination still
/// recovers.
const FLOOR_PER_SECOND: f64 = 10.0;
const MOST_EARNED: f64 = 1000.0;

/// Keeps retries from multiplying the traffic of an outage: while a destination fails, they are
/// paid for by first attempts.
pub struct RetryBudget {
    share: f64,
    earned: f64,
    floor: f64,
    refilled: Instant,
}

impl RetryBudget {
    pub fn new(share: f64, now: Instant) -> Self {
        Self {
            share,
            earned: 0.0,
            floor: FLOOR_PER_SECOND,
            refilled: now,
        }
    }

    pub fn first_attempt(&mut self, failing: bool) {
        // Healthy traffic saves nothing up, or the next outage would begin with a flood of retries.
        self.earned = if failing {
            (self.earned + self.share).min(MOST_EARNED)
        } else {
            0.0
        };
    }

    /// Whether one retry to a failing destination may go now.
    pub fn withdraw(&mut self, now: Instant) -> bool {
        let refill = now.duration_since(self.refilled).as_secs_f64() * FLOOR_PER_SECOND;
        self.floor = (self.floor + refill).min(FLOOR_PER_SECOND);
        self.refilled = now;
        if self.floor >= 1.0 {
            self.floor -= 1.0;
            return true;
        }
        if self.earned >= 1.0 {
            self.earned -= 1.0;
            return true;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    fn drain(budget: &mut RetryBudget, now: Instant) -> usize {
        std::iter::from_fn(|| budget.withdraw(now).then_some(())).count()
    }

    #[test]
    fn first_attempts_pay_for_retries_only_during_the_failure() {
        let now = Instant::now();
        let mut budget = RetryBudget::new(0.25, now);
        (0..1000).for_each(|_| budget.first_attempt(false));
        (0..100).for_each(|_| budget.first_attempt(true));
        assert_eq!(drain(&mut budget, now), 25 + 10);
        assert_eq!(drain(&mut budget, now + Duration::from_millis(500)), 5);
    }

    proptest! {
        #![proptest_config(crate::flow::seeded())]

        #[test]
        fn retries_never_exceed_the_share_and_the_floor(
            steps in prop::collection::vec((0..50u32, 0..700u64), 1..40),
        ) {
            let start = Instant::now();
            let mut budget = RetryBudget::new(0.2, start);
            let mut now = start;
            let mut firsts = 0;
            let mut retries = 0;
            for (attempts, pause) in steps {
                (0..attempts).for_each(|_| budget.first_attempt(true));
                now += Duration::from_millis(pause);
                firsts += attempts;
                retries += drain(&mut budget, now);
                let allowed = 0.2 * f64::from(firsts) + 10.0 * (1.0 + (now - start).as_secs_f64());
                prop_assert!(retries as f64 <= allowed + 1e-6);
            }
        }
    }
}
