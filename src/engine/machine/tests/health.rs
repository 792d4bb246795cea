use super::*;
use crate::channel::{Answer, Verdict};
use crate::domain::Reason;
use crate::engine::machine::health::{Access, Change, DestinationHealth};
use crate::engine::machine::ruling::Ruling;
use crate::flow::{BreakerState, Health, Ticket};

fn sound() -> DestinationHealth {
    DestinationHealth::new(lane_id(), limits().breaker, 0.2, at(0).instant)
}

fn ticket(health: &mut DestinationHealth, time: u64) -> Ticket {
    health.admit(false, at(time).instant).ok().unwrap()
}

fn answer(
    destination: &mut DestinationHealth,
    verdict: Verdict,
    health: Health,
    time: u64,
) -> Option<Change> {
    let ticket = ticket(destination, time);
    let ruling = Ruling {
        health,
        is_attempt: true,
        was_throttled: false,
        deactivate: None,
        refuses_credentials: false,
    };
    destination.note_answer(
        ticket,
        &Answer::unanswered(verdict, ""),
        &ruling,
        Duration::ZERO,
        at(time),
    )
}

fn open(health: &mut DestinationHealth) {
    assert!(answer(health, Verdict::Unavailable, Health::Unwell, 0).is_none());
    assert!(matches!(
        answer(health, Verdict::Unavailable, Health::Unwell, 0),
        Some(Change::BreakerOpened)
    ));
}

#[test]
fn a_hold_a_pause_and_an_open_breaker_each_void_a_ticket() {
    let stops: [fn(&mut DestinationHealth); 3] = [
        |health| _ = health.learn(destination(true, 0), at(0).instant, Time(0)),
        |health| _ = health.learn(destination(false, 9), at(0).instant, Time(0)),
        open,
    ];
    for stop in stops {
        let mut health = sound();
        let given = ticket(&mut health, 0);
        assert!(health.honours(given, Time(0)));
        stop(&mut health);
        assert!(!health.honours(given, Time(0)));
    }
}

#[test]
fn a_probe_that_was_not_made_is_given_again_and_good_ones_close_the_breaker() {
    let mut health = sound();
    open(&mut health);
    let unused = ticket(&mut health, 1000);
    assert!(health.access(at(1000)) == Access::Probes(1));
    health.hand_back(unused, at(1000).instant);
    assert!(health.access(at(1000)) == Access::Probes(2));
    assert_eq!(health.outage(), Some((Time(0), Reason::Unavailable)));
    assert!(matches!(
        answer(&mut health, Verdict::Accepted, Health::Well, 1000),
        Some(Change::BreakerClosed)
    ));
    assert_eq!(health.outage(), None);
}

#[test]
fn a_pause_is_only_ever_extended_and_an_older_read_is_ignored() {
    let mut health = sound();
    let mut learn = |held, until, read_at, now| match health.learn(
        destination(held, until),
        at(read_at).instant,
        Time(now),
    ) {
        Some(Change::Paused { until, is_new }) => Some((until.0, is_new)),
        _ => None,
    };
    assert_eq!(
        [
            learn(false, 5, 5, 5),
            learn(false, 20, 5, 6),
            learn(false, 20, 6, 7)
        ],
        [None, Some((20, true)), None]
    );
    assert_eq!(
        [
            learn(false, 30, 7, 8),
            learn(false, 0, 8, 9),
            learn(true, 99, 7, 9)
        ],
        [Some((30, false)), None, None]
    );
    assert_eq!(
        health.state(at(29)),
        (BreakerState::Closed, false, Some(Time(30)))
    );
    assert_eq!([30, 31].map(|time| health.state(at(time)).2), [None, None]);
    assert!(health.access(at(29)) == Access::None && health.access(at(30)) == Access::Full);
}

#[test]
fn only_a_good_answer_after_the_pause_ends_its_outage() {
    let mut health = sound();
    answer(&mut health, Verdict::QuotaExhausted, Health::Untold, 0);
    answer(&mut health, Verdict::Accepted, Health::Well, 59_999);
    answer(&mut health, Verdict::Unprocessed, Health::Untold, 60_000);
    assert_eq!(health.outage(), Some((Time(0), Reason::Throttled)));
    answer(&mut health, Verdict::Accepted, Health::Well, 60_000);
    assert_eq!(health.outage(), None);
}

#[test]
fn devices_that_are_throttled_again_say_nothing_of_the_destination() {
    let mut health = sound();
    let throttled = Answer::unanswered(Verdict::Throttled, "");
    let again = Ruling {
        health: Health::Well,
        is_attempt: true,
        was_throttled: true,
        deactivate: None,
        refuses_credentials: false,
    };
    let note = |_| {
        let ticket = ticket(&mut health, 0);
        health.note_answer(ticket, &throttled, &again, Duration::ZERO, at(0))
    };
    assert!((0..2000).filter_map(note).next().is_none());
}

#[test]
fn tokens_of_another_owner_count_against_the_credentials_from_the_501st() {
    let mut health = sound();
    let opened_at =
        (1..600).find(|_| answer(&mut health, Verdict::OtherOwner, Health::Well, 0).is_some());
    assert_eq!(
        opened_at,
        Some(502),
        "the breaker opens at the second failure"
    );
}
