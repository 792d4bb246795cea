use super::*;
use crate::channel::{Answer, Verdict};
use crate::engine::machine::protocol::Queue;
use crate::engine::machine::{Addresses, Call, Command, Event, LaneMachine, Report, Written};
use crate::engine::throttle::Throttle;

/// A machine whose loads succeed at once, and whose other commands are only kept.
struct Lane {
    machine: LaneMachine<()>,
    calls: Vec<Call>,
    others: Vec<Command<()>>,
}

impl Lane {
    fn new(limits: Limits) -> Self {
        let throttle = Arc::new(Throttle::new(Duration::ZERO, 0, at(0).instant));
        Self {
            machine: LaneMachine::new(lane_id(), limits, throttle, at(0).instant),
            calls: Vec::new(),
            others: Vec::new(),
        }
    }

    fn tell(&mut self, event: Event<()>, time: u64) {
        self.machine.handle(event, at(time));
        for command in self.machine.advance(at(time)) {
            match command {
                Command::Load {
                    hold,
                    addresses: Addresses::Stored(keys),
                    ..
                } => {
                    self.tell(
                        Event::Loaded {
                            hold,
                            requests: requests(keys.len()),
                        },
                        time,
                    );
                }
                Command::Call { call, .. } => self.calls.push(call),
                other => self.others.push(other),
            }
        }
    }

    fn accept(&mut self, broadcast: &Arc<ActiveBroadcast>, size: usize, time: u64) {
        let batch = batch(broadcast, size, 0);
        let broadcast = broadcast.clone();
        self.tell(
            Event::Accepted {
                batch,
                broadcast,
                found: Vec::new(),
                since: at(time).instant,
            },
            time,
        );
    }

    fn answer(&mut self, verdict: Verdict, time: u64) {
        let call = self.calls.remove(0);
        let answer = Some(Answer::unanswered(verdict, ""));
        self.tell(
            Event::Answered {
                call,
                answer,
                took: Duration::ZERO,
            },
            time,
        );
    }

    fn store_all(&mut self, time: u64) {
        while let Some(command) = self.others.pop() {
            match command {
                Command::Record { hold, .. } => self.tell(
                    Event::Recorded {
                        hold,
                        written: Written::Stored,
                    },
                    time,
                ),
                Command::Lease { queue, .. } => self.tell(
                    Event::Leased {
                        queue,
                        batches: Vec::new(),
                    },
                    time,
                ),
                _ => {}
            }
        }
    }

    fn may_send(&mut self, time: u64) -> bool {
        self.machine.may_send(self.calls.last().unwrap(), at(time))
    }
}

#[test]
fn it_starts_only_so_many_calls_in_a_row_and_says_that_it_has_more() {
    let mut lane = Lane::new(Limits {
        calls_in_a_row: 3,
        ..limits()
    });
    lane.accept(&broadcast(None), 9, 0);
    assert_eq!((lane.calls.len(), lane.machine.has_more_calls()), (3, true));
    assert_eq!(
        (
            lane.machine.advance(at(0)).len(),
            lane.machine.has_more_calls()
        ),
        (1, false)
    );
}

#[test]
fn each_reason_alone_stops_a_call_at_the_last_moment() {
    let stops: [fn(&mut Lane, &ActiveBroadcast); 5] = [
        |lane, _| lane.tell(Event::Drain, 0),
        |lane, _| {
            lane.tell(
                Event::Destination {
                    record: destination(true, 0),
                    read_at: at(0).instant,
                },
                0,
            )
        },
        |lane, _| lane.answer(Verdict::Accepted, 0),
        |_, active| {
            active.learn(
                Control {
                    paused: true,
                    ..Control::default()
                },
                at(0).instant,
            )
        },
        |_, active| {
            active.learn(
                Control {
                    cancelled: true,
                    ..Control::default()
                },
                at(0).instant,
            )
        },
    ];
    for (number, stop) in stops.into_iter().enumerate() {
        let mut lane = Lane::new(limits());
        let active = broadcast(None);
        lane.accept(&active, 2, 0);
        assert_eq!(
            [2000, 1999, 240].map(|time| lane.may_send(time)),
            [false, true, true]
        );
        stop(&mut lane, &active);
        assert!(!lane.may_send(240), "{number}");
    }
    let mut lapsing = Lane::new(Limits {
        lease: SECOND,
        ..limits()
    });
    lapsing.accept(&broadcast(None), 1, 0);
    assert_eq!([899, 900].map(|time| lapsing.may_send(time)), [true, false]);
}

#[test]
fn calls_that_were_held_up_take_another_turn_in_the_rate() {
    for (of_lane, of_broadcast) in [(100.0, None), (0.0, Some(100.0))] {
        let mut lane = Lane::new(Limits {
            rate: of_lane,
            ..limits()
        });
        lane.accept(&broadcast(of_broadcast), 1, 0);
        assert!((0..50).all(|_| lane.may_send(20)));
        assert!((1..10).contains(&(0..50).filter(|_| lane.may_send(21)).count()));
    }
    let mut slow = Lane::new(limits());
    slow.accept(&broadcast(Some(2.0)), 1, 0);
    assert!(
        (0..50).all(|_| slow.may_send(499)),
        "no other call could have come meanwhile"
    );
}

#[test]
fn an_open_breaker_gives_its_batch_back_and_then_lets_only_its_probes_through() {
    let mut lane = Lane::new(limits());
    lane.accept(&broadcast(None), 2, 0);
    assert!(!lane.machine.is_in_outage() && lane.machine.takes_immediate(at(0)));
    (0..2).for_each(|_| lane.answer(Verdict::Unavailable, 0));
    assert!(lane.machine.is_in_outage() && !lane.machine.takes_immediate(at(0)));
    lane.store_all(0);
    assert_eq!(lane.machine.next_tick(), None);

    lane.tell(Event::Offered { small: true }, 1000);
    (0..5).for_each(|_| lane.accept(&broadcast(None), 3, 1000));
    assert!(lane.calls.is_empty(), "probes wait for the lease under way");
    lane.store_all(1000);
    assert_eq!(
        (
            lane.calls.len(),
            lane.machine.reading(at(1000)).permits_available
        ),
        (2, 2)
    );
}

#[test]
fn a_lane_that_is_behind_takes_and_leases_nothing() {
    let is_lease = |command: &Command<()>| matches!(command, Command::Lease { .. });
    for (time, goes_on) in [(239, true), (240, false)] {
        let mut lane = Lane::new(limits());
        lane.accept(&broadcast(None), 2, 0);
        lane.answer(Verdict::Accepted, 0);
        lane.tell(Event::WorkDue, time);
        assert_eq!(
            (
                lane.machine.takes_immediate(at(time)),
                lane.others.iter().any(is_lease)
            ),
            (goes_on, goes_on)
        );
    }
    let mut lapsed = Lane::new(limits());
    lapsed.accept(&broadcast(None), 1, 0);
    lapsed.tell(Event::WorkDue, 9000);
    assert!(!lapsed.others.iter().any(is_lease));
}

#[test]
fn a_drain_waits_for_calls_and_leases() {
    let mut lane = Lane::new(limits());
    assert!(!lane.machine.is_drained());
    lane.accept(&broadcast(None), 1, 0);
    lane.tell(Event::Offered { small: true }, 0);
    lane.tell(Event::Drain, 0);
    lane.others.clear();
    lane.answer(Verdict::Accepted, 0);
    lane.store_all(0);
    assert!(!lane.machine.is_drained());
    lane.tell(
        Event::Leased {
            queue: Queue::Small,
            batches: Vec::new(),
        },
        0,
    );
    assert!(lane.machine.is_drained());
}

#[test]
fn attempts_and_a_new_pause_are_reported_once() {
    let mut lane = Lane::new(limits());
    lane.accept(&broadcast(None), 2, 0);
    lane.answer(Verdict::Unprocessed, 0);
    lane.answer(Verdict::StaleToken, 0);
    lane.tell(Event::WorkDue, 50);
    (0..2).for_each(|_| lane.answer(Verdict::QuotaExhausted, 50));
    let reports = || {
        lane.others.iter().filter_map(|one| {
            if let Command::Report(report) = one {
                Some(report)
            } else {
                None
            }
        })
    };
    let retries = reports().filter_map(|one| {
        if let Report::Attempt { is_retry, .. } = one {
            Some(*is_retry)
        } else {
            None
        }
    });
    assert_eq!(retries.collect::<Vec<_>>(), [false, false, true]);
    assert_eq!(
        reports()
            .filter(|one| matches!(one, Report::PausedUntil(_)))
            .count(),
        1
    );
}
