//! Runs the lanes' machines, the planner's chains and a model of the store through seeded mixes of
//! broadcasts, answers, controls, crashes and slow writes, on a clock of its own, and checks
//! Fanfare's promises.
//!
//! `FANFARE_TEST_SEED=N` runs one seed, and `FANFARE_TEST_SEEDS=N` the first N.

mod audit;
mod happenings;
mod model_node;
mod model_store;
mod scenario;
mod situations;
mod world;

use std::panic::catch_unwind;

use scenario::Scenario;

const SEEDS: u64 = 2000;

fn run_seeds(parity: u64) {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().expect("a number"))
    };
    let seed_count = number("FANFARE_TEST_SEEDS").unwrap_or(SEEDS);
    let seeds = match number("FANFARE_TEST_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..seed_count,
    };
    for seed in seeds.filter(|seed| seed % 2 == parity) {
        let run = catch_unwind(|| drop(happenings::run(Scenario::random(seed))));
        assert!(
            run.is_ok(),
            "the simulation fails with FANFARE_TEST_SEED={seed}"
        );
    }
}

// The seeds are split between two tests, so that they run on two cores.
#[test]
fn the_promises_hold_under_the_even_seeds() {
    run_seeds(0);
}

#[test]
fn the_promises_hold_under_the_odd_seeds() {
    run_seeds(1);
}
