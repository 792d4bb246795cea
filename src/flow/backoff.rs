//! Exponential backoff with jitter.

use std::time::Duration;

const LEAST_JITTER: f64 = 0.7;
const MOST_JITTER: f64 = 1.3;

/// How long a recipient waits before its next attempt.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub initial: Duration,
    pub max: Duration,
}

impl Backoff {
    /// Returns the wait after the recipient's `failures`-th failure. `left` is the time until it is
    /// given up; if the shortest allowed wait does not fit into that, the result is `None`.
    /// `chance` is uniform in 0..1.
    pub fn wait(
        &self,
        failures: u32,
        retry_after: Option<Duration>,
        left: Duration,
        chance: f64,
    ) -> Option<Duration> {
        let least = self
            .initial
            .mul_f64(LEAST_JITTER)
            .max(retry_after.unwrap_or_default());
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let doubled = self.initial.saturating_mul(factor).min(self.max);
        let jittered = doubled.mul_f64(LEAST_JITTER + (MOST_JITTER - LEAST_JITTER) * chance);
        (least <= left).then(|| jittered.clamp(least, left))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BACKOFF: Backoff = Backoff {
        initial: Duration::from_secs(15),
        max: Duration::from_secs(300),
    };
    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn the_wait_doubles_up_to_the_maximum() {
        let waits = [1, 2, 3, 5, 6, u32::MAX]
            .map(|failures| BACKOFF.wait(failures, None, HOUR, 0.5).unwrap());
        assert_eq!(
            waits.map(|wait| wait.as_secs_f64().round()),
            [15.0, 30.0, 60.0, 240.0, 300.0, 300.0]
        );
    }

    #[test]
    fn a_retry_after_beyond_the_deadline_gives_up() {
        assert_eq!(BACKOFF.wait(1, Some(HOUR * 2), HOUR, 0.5), None);
    }

    proptest! {
        #![proptest_config(crate::flow::seeded())]

        #[test]
        fn a_wait_respects_every_bound(
            failures in 1..100u32,
            asked in 0..900u64,
            left in 0..2000u64,
            chance in 0.0..1.0,
        ) {
            let (asked, left) = (Duration::from_secs(asked), Duration::from_secs(left));
            let least = asked.max(Duration::from_millis(10_500));
            let most = asked.max(Duration::from_secs(390));
            match BACKOFF.wait(failures, Some(asked), left, chance) {
                Some(wait) => prop_assert!(wait >= least && wait <= left && wait <= most),
                None => prop_assert!(left < least),
            }
        }
    }
}
