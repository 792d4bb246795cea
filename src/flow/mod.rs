//! Flow-control policies. They do no I/O and are told the time, so they are tested on a paused
//! clock.

mod backoff;
mod breaker;
mod budget;
mod rate;
mod throttled;
mod window;

pub use backoff::Backoff;
pub use breaker::{Breaker, BreakerPolicy, BreakerState, BreakerWindow, Health, Ticket};
pub use budget::RetryBudget;
pub use rate::Pacer;
pub use throttled::ThrottledShare;
pub use window::{IntakePermit, Window, WindowPermit};

/// Returns a configuration with a fixed seed, so that every run tests the same cases.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(8291);
    proptest::test_runner::Config {
        cases: 128,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
