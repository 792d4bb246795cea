use proptest::prelude::*;
use tokio::time::advance;

use super::BreakerState::{Closed, HalfOpen, Open};
use super::Health::{Silent, SilentAgain, Untold, Unwell, Well};
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const POLICY: BreakerPolicy = BreakerPolicy {
    window: BreakerWindow::Calls(10),
    min_calls: 10,
    failure_rate: 0.5,
    slow_call: Duration::from_secs(5),
    slow_rate: 1.0,
    open_for: Duration::from_secs(10),
    probes: 4,
};

fn calls(breaker: &mut Breaker, count: usize, health: Health, took: Duration) -> BreakerState {
    for _ in 0..count {
        let ticket = breaker.admit(Instant::now()).unwrap();
        breaker.record(ticket, health, took, Instant::now());
    }
    breaker.state(Instant::now())
}

async fn half_open() -> Breaker {
    let mut breaker = Breaker::new(POLICY, Instant::now());
    assert_eq!(calls(&mut breaker, 10, Unwell, SECOND), Open);
    assert!(breaker.admit(Instant::now()).is_none());
    advance(POLICY.open_for).await;
    assert_eq!(breaker.state(Instant::now()), HalfOpen);
    breaker
}

#[tokio::test(start_paused = true)]
async fn it_opens_when_half_of_the_last_calls_failed() {
    let mut breaker = Breaker::new(POLICY, Instant::now());
    calls(&mut breaker, 4, Unwell, SECOND);
    calls(&mut breaker, 100, Well, SECOND);
    assert!(!breaker.is_failing(Instant::now()));
    assert_eq!(calls(&mut breaker, 4, Unwell, SECOND), Closed);
    assert!(breaker.is_failing(Instant::now()));
    assert_eq!(calls(&mut breaker, 1, Unwell, SECOND), Open);
}

#[tokio::test(start_paused = true)]
async fn a_window_of_time_forgets() {
    let mut breaker = Breaker::new(
        BreakerPolicy {
            window: BreakerWindow::Time(SECOND * 10),
            ..POLICY
        },
        Instant::now(),
    );
    calls(&mut breaker, 9, Unwell, SECOND);
    advance(SECOND * 11).await;
    assert_eq!(calls(&mut breaker, 9, Unwell, SECOND), Closed);
    advance(SECOND * 5).await;
    assert_eq!(calls(&mut breaker, 1, Unwell, SECOND), Open);
}

#[tokio::test(start_paused = true)]
async fn slow_answers_open_it() {
    let mut breaker = Breaker::new(POLICY, Instant::now());
    calls(&mut breaker, 1, Well, SECOND);
    assert_eq!(calls(&mut breaker, 9, Well, SECOND * 6), Closed);
    assert_eq!(calls(&mut breaker, 1, Well, SECOND * 6), Open);
}

#[tokio::test(start_paused = true)]
async fn timeouts_count_only_when_nothing_else_is_answered() {
    let mut breaker = Breaker::new(POLICY, Instant::now());
    calls(&mut breaker, 1, Well, SECOND);
    advance(SECOND * 19).await;
    assert_eq!(calls(&mut breaker, 500, Silent, SECOND * 10), Closed);
    advance(SECOND * 2).await;
    assert_eq!(calls(&mut breaker, 500, SilentAgain, SECOND * 10), Closed);
    assert_eq!(calls(&mut breaker, 9, Silent, SECOND * 10), Open);
}

#[tokio::test(start_paused = true)]
async fn probes_close_it_or_open_it_again() {
    assert_eq!(calls(&mut half_open().await, 3, Well, SECOND), Closed);
    assert_eq!(calls(&mut half_open().await, 2, Unwell, SECOND), Open);
    assert_eq!(calls(&mut half_open().await, 50, Untold, SECOND), HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn tokens_that_always_hang_do_not_keep_it_open() {
    let mut breaker = half_open().await;
    calls(&mut breaker, 1, Well, SECOND);
    advance(SECOND * 11).await;
    assert_eq!(calls(&mut breaker, 3, Silent, SECOND * 10), Closed);
}

#[tokio::test(start_paused = true)]
async fn results_from_before_a_change_of_state_are_not_probes() {
    let mut breaker = Breaker::new(POLICY, Instant::now());
    let stale = breaker.admit(Instant::now()).unwrap();
    calls(&mut breaker, 10, Unwell, SECOND);
    advance(POLICY.open_for).await;
    assert_eq!(breaker.state(Instant::now()), HalfOpen);
    (0..10).for_each(|_| breaker.record(stale, Well, SECOND, Instant::now()));
    assert_eq!(
        (
            breaker.state(Instant::now()),
            breaker.probes_left(),
            breaker.honours(stale)
        ),
        (HalfOpen, 4, false)
    );
}

proptest! {
    #![proptest_config(crate::flow::seeded())]

    #[test]
    fn whatever_came_before_a_well_destination_closes_it(
        history in prop::collection::vec(
            (prop::sample::select(vec![Well, Unwell, Silent, SilentAgain, Untold]), 0..8000u64),
            0..200,
        ),
    ) {
        let mut now = Instant::now() + SECOND * 60;
        let mut breaker = Breaker::new(POLICY, now);
        let recovery = std::iter::repeat_n((Well, 1000), 60);
        for (health, took) in history.into_iter().chain(recovery) {
            let ticket = breaker.admit(now);
            now += Duration::from_millis(took);
            if let Some(ticket) = ticket {
                breaker.record(ticket, health, Duration::from_millis(took), now);
            }
            prop_assert!(breaker.probes_left() <= POLICY.probes);
        }
        prop_assert!(!breaker.is_failing(now));
    }
}
