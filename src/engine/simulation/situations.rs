//! Chosen scenarios, for what random ones are too small to show: whose turn it is, and what work
//! costs.

use std::ops::Range;
use std::time::Duration;

use super::happenings::run;
use super::scenario::{Device, Happening, REQUEST_BYTES, Scenario, Send, TROUBLED};
use super::world::World;
use crate::channel::Verdict;
use crate::domain::{Delivery, Reason, Tally};
use crate::flow::BreakerWindow;

fn to(devices: Range<usize>) -> Send {
    Send {
        devices,
        ..Send::default()
    }
}

fn planned(devices: Range<usize>) -> Send {
    Send {
        is_planned: true,
        ..to(devices)
    }
}

fn paced(devices: Range<usize>, rate: f64) -> Send {
    Send {
        rate: Some(rate),
        ..to(devices)
    }
}

impl Scenario {
    fn send(self, time: i64, send: Send) -> Self {
        self.at(time, Happening::Send(send))
    }

    fn send_many(self, count: usize, send: Send) -> Self {
        (0..count).fold(self, |scenario, _| scenario.send(0, send.clone()))
    }

    fn cancel_first(self, count: usize, time: i64) -> Self {
        (0..count).fold(self, |scenario, send| {
            scenario.at(time, Happening::Cancel(send))
        })
    }

    fn with_script(mut self, devices: Range<usize>, script: &[Verdict]) -> Self {
        self.devices[devices].fill(Device {
            lane: TROUBLED,
            script: script.into(),
        });
        self
    }

    fn troubled(devices: usize) -> Self {
        Self::calm(devices).with_script(0..devices, &[])
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}

impl World {
    fn took(&self, send: usize) -> i64 {
        self.audit.sent[send].ended_at.unwrap() - self.audit.sent[send].at
    }

    fn times(&self, send: usize) -> Vec<i64> {
        self.audit.calls_of(send).map(|call| call.at).collect()
    }

    fn tally(&self, send: usize) -> Tally {
        self.store.totals(self.audit.sent[send].id).sum()
    }

    fn calls_within(&self, span: Range<i64>) -> usize {
        self.audit
            .calls
            .iter()
            .filter(|call| span.contains(&call.at))
            .count()
    }
}

#[test]
fn a_plain_broadcast_fills_its_permits_and_writes_nothing_for_each_recipient() {
    let world = run(Scenario::calm(3000).send(0, to(0..3000)));
    let audit = &world.audit;
    // The calls go 19 at a time, and take 10 ms each.
    assert!(
        audit.most_in_flight == 19 && world.took(0) < 1650,
        "{} at once, {} ms",
        audit.most_in_flight,
        world.took(0)
    );
    assert!(
        (12..25).contains(&audit.checkpoints) && audit.loads < 25 && audit.leases < 25,
        "promise 8: {} writes, {} loads, {} leases",
        audit.checkpoints,
        audit.loads,
        audit.leases
    );
    assert_eq!(audit.loaded, 3000);
}

#[test]
fn a_small_send_takes_no_lease_no_read_and_one_write() {
    let world = run(Scenario::calm(3).send(0, to(0..3)));
    assert_eq!(
        (
            world.audit.leases,
            world.audit.checkpoints,
            world.audit.loaded
        ),
        (0, 1, 3)
    );
    assert!(world.took(0) <= 16, "{}", world.took(0));
}

#[test]
fn the_window_fills_and_a_request_larger_than_it_goes_alone() {
    for (window_bytes, most) in [(3 * REQUEST_BYTES, 3), (REQUEST_BYTES - 1, 1)] {
        let world = run(Scenario::calm(30)
            .with(|it| it.limits.window_bytes = window_bytes)
            .send(0, to(0..30)));
        assert_eq!(world.audit.most_in_flight, most);
    }
}

#[test]
fn broadcasts_take_turns_call_by_call_and_keep_to_the_rate() {
    let slow = Scenario::calm(400).with(|it| (it.limits.rate, it.batch_size) = (200.0, 50));
    let world = run(slow
        .send(0, to(0..400))
        .send(300, to(0..60))
        .send(400, to(0..5)));
    assert!(
        (550..750).contains(&world.took(1)) && world.took(2) < 80,
        "promise 3: {} and {}",
        world.took(1),
        world.took(2)
    );
    assert!(
        (195..=205).contains(&world.calls_within(1000..2000)),
        "{}",
        world.calls_within(1000..2000)
    );
}

#[test]
fn a_small_send_gets_by_a_large_one_that_hangs() {
    let hanging = Scenario::troubled(201)
        .with_script(0..200, &[Verdict::Timeout])
        .with(|it| it.limits.breaker.min_calls = 999);
    let world = run(hanging
        .with(|it| it.limits.breaker.window = BreakerWindow::Calls(999))
        .send(0, to(0..200))
        .send(50, to(200..201))
        .cancel_first(1, 100));
    assert!(world.took(1) < 20, "promise 3: {}", world.took(1));
}

#[test]
fn a_hung_destination_holds_up_no_other() {
    let world = run(Scenario::calm(400)
        .with_script(0..200, &[])
        .at(0, Happening::Outage(Some(Verdict::Timeout)))
        .send(0, to(0..400)));
    assert!(
        world
            .audit
            .calls
            .iter()
            .all(|call| call.device < 200 || call.at < 150),
        "promise 3"
    );
    assert_eq!((world.tally(0).success, world.tally(0).pending), (200, 0));
}

#[test]
fn paced_broadcasts_keep_their_rates_and_take_no_place() {
    let scenario = Scenario::calm(600)
        .with(|it| it.batch_size = 60)
        .send_many(40, paced(0..120, 1.0));
    let world = run(scenario.send(500, to(0..600)).cancel_first(40, 3900));
    assert!(world.took(40) < 420, "promise 3: {}", world.took(40));
    assert!(
        (0..40).all(|send| world.times(send).len() == 4),
        "{:?}",
        world.times(0)
    );
    assert!(
        world.audit.loaded < 600 + 40 * 10 && world.audit.leases < 200,
        "{} loaded, {} leases",
        world.audit.loaded,
        world.audit.leases
    );
}

#[test]
fn a_fast_pace_is_kept_evenly() {
    let world = run(Scenario::calm(400).send(0, paced(0..400, 500.0)));
    assert!(
        (790..850).contains(&world.took(0)) && world.calls_within(300..400) <= 60,
        "{}",
        world.took(0)
    );
}

#[test]
fn what_waits_for_a_slow_pace_or_a_resume_costs_nothing() {
    let slow = run(Scenario::calm(6)
        .with(|it| it.batch_size = 2)
        .send(0, paced(0..6, 0.1)));
    assert!(
        slow.times(0)
            .windows(2)
            .all(|pair| (9_990..10_300).contains(&(pair[1] - pair[0]))),
        "{:?}",
        slow.times(0)
    );
    let paused = Scenario::calm(200)
        .with(|it| it.batch_size = 20)
        .send(0, to(0..200));
    let paused = run(paused
        .at(30, Happening::Pause(0))
        .at(60_000, Happening::Resume(0)));
    assert_eq!(
        (paused.calls_within(31..60_000), paused.tally(0).success),
        (0, 200)
    );
    for World { audit, .. } in [slow, paused] {
        assert!(
            audit.ticks < 20 && audit.leases < 50,
            "promise 5: {} ticks, {} leases",
            audit.ticks,
            audit.leases
        );
    }
}

#[test]
fn more_paced_broadcasts_than_can_be_held_wait_in_the_store() {
    let world = run(Scenario::calm(2).send_many(300, paced(0..2, 0.6)));
    assert!((0..300).all(|send| matches!(
        world.times(send)[..],
        [first, second] if (1500..2100).contains(&(second - first))
    )));
    assert!(world.audit.leases > 0, "promise 5: all were held");
}

#[test]
fn a_new_rate_takes_effect_at_once() {
    let world = run(Scenario::calm(5)
        .send(0, paced(0..5, 0.001))
        .at(1000, Happening::SetRate(0, None)));
    assert!(world.calls_within(0..1000) == 1 && world.took(0) < 1250);
}

#[test]
fn more_large_broadcasts_than_places_all_get_a_turn() {
    let crowded = Scenario::calm(150).with(|it| (it.limits.rate, it.batch_size) = (100.0, 50));
    let world = run(crowded.send_many(36, to(0..150)).cancel_first(36, 3000));
    let late = (0..36).filter(|send| world.times(*send)[0] > 1900).count();
    assert_eq!(late, 4, "promise 3");
}

#[test]
fn an_immediate_send_does_not_wait_behind_a_backlog_of_small_ones() {
    let backlog = Scenario::calm(1)
        .with(|it| it.limits.rate = 500.0)
        .send_many(600, planned(0..1));
    let world = run(backlog.send(100, to(0..1)));
    assert!(world.took(600) < 35, "promise 3: {}", world.took(600));
    assert!(
        world.audit.calls.last().unwrap().at < 1300 && world.audit.leases < 60,
        "{} leases",
        world.audit.leases
    );
}

#[test]
fn only_a_flood_of_immediate_sends_waits_in_the_store() {
    for (sends, is_flood) in [(22, false), (23, true)] {
        let slow =
            Scenario::calm(99).with(|it| (it.limits.concurrency, it.latency) = (100, 100..101));
        let world = run((0..sends)
            .fold(slow, |it, send| it.send(3 * send, to(0..99)))
            .send(4000, to(0..1)));
        assert_eq!(world.audit.leases > 0, is_flood, "promise 5");
        assert!(world.took(sends as usize) < 110);
    }
}

#[test]
fn a_due_retry_goes_before_the_untried_of_its_broadcast() {
    // After the shorter wait its batch is still held, and after the longer one it has been given
    // back.
    for initial in [200, 1500] {
        let scenario = Scenario::troubled(400)
            .with_script(3..4, &[Verdict::Throttled])
            .with(|it| {
                it.limits.rate = 100.0;
                it.batch_size = 100;
                it.limits.retry.initial = Duration::from_millis(initial);
                it.limits.retry.max = Duration::from_secs(9);
            });
        let world = run(scenario.send(0, to(0..400)));
        let times: Vec<_> = world
            .audit
            .calls
            .iter()
            .filter(|call| call.device == 3)
            .map(|call| call.at)
            .collect();
        assert!(
            (initial * 7 / 10..initial * 13 / 10 + 260).contains(&((times[1] - times[0]) as u64)),
            "{times:?}"
        );
    }
}

#[test]
fn an_outage_sees_one_wave_and_probes_and_then_everybody_gets_it() {
    let outage = Scenario::troubled(300)
        .at(0, Happening::Outage(Some(Verdict::Unavailable)))
        .at(1900, Happening::Outage(None));
    let world = run(outage.send(0, to(0..300)));
    assert!(
        world.calls_within(0..100) < 30 && (2..=6).contains(&world.calls_within(100..1900)),
        "{}",
        world.calls_within(100..1900)
    );
    assert!(
        world.tally(0).success == 300 && world.took(0) < 3200 && world.audit.breaker_openings >= 3,
        "{}",
        world.took(0)
    );
}

#[test]
fn an_outage_that_lasts_gives_everybody_up_unless_the_clock_is_stopped() {
    let outage = |open_for| {
        let scenario = Scenario::troubled(200)
            .with(|it| it.limits.breaker.open_for = Duration::from_millis(open_for));
        scenario
            .at(0, Happening::Outage(Some(Verdict::Timeout)))
            .send(0, to(0..200))
    };
    for open_for in [500, 1] {
        let world = run(outage(open_for));
        // The last probe's own clock starts when it fails.
        assert!(
            (3400..7300).contains(&world.took(0)) && world.audit.calls.len() < 80,
            "{} ms, {} calls",
            world.took(0),
            world.audit.calls.len()
        );
    }
    for (stop, go) in [
        (Happening::Hold(true), Happening::Hold(false)),
        (Happening::Pause(0), Happening::Resume(0)),
    ] {
        let world = run(outage(500)
            .at(1000, stop)
            .at(9000, go)
            .at(11_000, Happening::Outage(None)));
        assert_eq!(world.tally(0).success, 200);
    }
}

#[test]
fn retries_to_a_failing_destination_keep_to_the_budget() {
    let never_opens = Scenario::troubled(200).with(|it| {
        it.limits.breaker.window = BreakerWindow::Time(Duration::from_hours(1));
        it.limits.breaker.min_calls = 9999;
    });
    let world = run(never_opens
        .at(0, Happening::Outage(Some(Verdict::Unavailable)))
        .send(0, to(0..200)));
    assert!(
        (240..300).contains(&world.audit.calls.len()) && world.audit.deferred_retries > 200,
        "{}",
        world.audit.calls.len()
    );
    assert!(
        world.tally(0).failed_as(Reason::Unavailable) == 200
            && (3000..4800).contains(&world.took(0)),
        "{}",
        world.took(0)
    );
}

#[test]
fn a_pause_that_the_provider_asks_for_holds_on_every_node() {
    let scenario = Scenario::troubled(600)
        .with_script(5..6, &[Verdict::QuotaExhausted])
        .with(|it| (it.nodes, it.batch_size) = (2, 50));
    let world = run(scenario.with(|it| it.latency = 50..51).send(0, to(0..600)));
    assert_eq!(
        (
            world.audit.shared_pauses,
            world.calls_within(260..1050),
            world.tally(0).success
        ),
        (1, 0, 600)
    );
}

#[test]
fn widespread_throttling_pauses_but_the_same_devices_again_do_not() {
    for (devices, pauses) in [(499, 0), (500, 1)] {
        let world = run(Scenario::calm(devices)
            .with_script(0..devices, &[Verdict::Throttled; 2])
            .send(0, to(0..devices)));
        assert_eq!(world.audit.shared_pauses, pauses);
    }
}

#[test]
fn only_credentials_that_never_worked_are_blamed_for_other_projects_devices() {
    for (first, opens) in [(0, false), (1, true)] {
        let world = run(Scenario::troubled(601)
            .with_script(1..601, &[Verdict::OtherOwner])
            .send(0, to(first..601)));
        let refused = world.tally(0).failed_as(Reason::Credentials);
        assert!(
            (world.audit.breaker_openings > 0) == opens
                && (503..if opens { 560 } else { 601 }).contains(&refused),
            "{refused}"
        );
    }
}

#[test]
fn a_device_that_changes_hands_while_it_waits_its_turn_is_not_sent_to() {
    let world = run(Scenario::calm(8)
        .with(|it| it.limits.rate = 1.0)
        .send(0, to(0..8))
        .at(500, Happening::HandOver(5)));
    assert_eq!(
        (world.tally(0).success, world.tally(0).cancelled),
        (7, 1),
        "promise 7"
    );
    assert!(world.took(0) < 6200, "{}", world.took(0));
}

#[test]
fn calls_stop_while_answers_cannot_be_recorded() {
    let scenario = Scenario::calm(1000)
        .send(0, to(0..1000))
        .at(100, Happening::StoreWeather(2, 1.0));
    let world = run(scenario.at(1000, Happening::StoreWeather(2, 0.0)));
    assert_eq!(
        (world.calls_within(350..1000), world.audit.calls.len()),
        (0, 1000),
        "promise 6"
    );
    assert!(world.audit.checkpoints < 30, "{}", world.audit.checkpoints);
}

#[test]
fn calls_wait_for_slow_checkpoints() {
    let slow = Scenario::calm(1000).at(0, Happening::SlowWrites(400));
    let world = run(slow.send(0, to(0..1000)).at(450, Happening::Crash(0)));
    assert_eq!(world.calls_within(270..450), 0, "promise 6");
}

#[test]
fn a_crash_repeats_little_and_a_clean_stop_nothing() {
    for (stop, most) in [
        (Happening::Crash(0), 19 + 19 * 11),
        (Happening::Restart(0), 0),
    ] {
        let world = run(Scenario::calm(1000).send(0, to(0..1000)).at(333, stop));
        assert!(
            world.audit.calls.len() - 1000 <= most,
            "promise 6: {}",
            world.audit.calls.len()
        );
    }
}

#[test]
fn a_node_that_was_frozen_past_its_lease_calls_no_more() {
    let frozen = Scenario::calm(99)
        .with(|it| (it.nodes, it.limits.concurrency, it.latency) = (2, 1, 30..31));
    let world = run((0..2).fold(frozen.send(0, to(0..99)), |it, node| {
        it.at(100, Happening::Freeze(node, 1700 + 900 * node as i64))
    }));
    assert!(
        world.audit.calls.len() <= 99 + 4,
        "promise 6: {}",
        world.audit.calls.len()
    );
}

#[test]
fn a_lease_is_renewed_while_calls_take_longer_than_it() {
    let world = run(Scenario::calm(1)
        .with(|it| (it.nodes, it.latency) = (2, 4000..4001))
        .send(0, to(0..1)));
    assert!(
        world.audit.calls.len() == 1 && (7..=9).contains(&world.audit.checkpoints),
        "{}",
        world.audit.checkpoints
    );
}

#[test]
fn at_most_once_leaves_few_unknown_and_still_goes_at_speed() {
    let once = Send {
        delivery: Delivery::AtMostOnce,
        ..to(0..200)
    };
    let slow = Scenario::calm(200).with(|it| it.latency = 500..501);
    let crashed = run(slow
        .send_many(3, once.clone())
        .at(300, Happening::Crash(0))
        .cancel_first(3, 400));
    let unknown: u64 = (0..3)
        .map(|send| crashed.tally(send).failed_as(Reason::Unknown))
        .sum();
    assert!((19..=20 + 10).contains(&unknown), "{unknown}");
    assert!(run(Scenario::calm(200).send(0, once)).took(0) < 220);
}

fn in_category(devices: Range<usize>) -> Send {
    Send {
        has_category: true,
        ..to(devices)
    }
}

#[test]
fn waiting_for_the_morning_costs_nothing_and_outlasts_an_outage() {
    let night =
        Scenario::troubled(300).with(|it| (it.quiet_hours, it.batch_size) = (Some(0..60_000), 50));
    let world = run(night.clone().send(0, in_category(0..300)));
    assert_eq!(
        (
            world.calls_within(0..60_000),
            world.audit.loaded,
            world.tally(0).success
        ),
        (0, 300, 300)
    );
    assert!(
        world.audit.ticks < 20 && world.audit.leases < 30,
        "promise 5: {} ticks",
        world.audit.ticks
    );

    let outage = night
        .at(0, Happening::Outage(Some(Verdict::Unavailable)))
        .at(61_000, Happening::Outage(None));
    let world = run(outage
        .send(0, in_category(0..300))
        .send(0, to(0..20))
        .send(59_000, to(0..20)));
    assert_eq!((world.tally(0).success, world.tally(1).success), (300, 0));
}

#[test]
fn a_retry_waits_out_quiet_hours_that_have_begun_meanwhile_and_is_not_given_up() {
    let scenario = Scenario::troubled(1).with_script(0..1, &[Verdict::Unavailable; 2]);
    let world = run(scenario
        .with(|it| it.quiet_hours = Some(2100..30_000))
        .send(0, in_category(0..1)));
    assert_eq!(
        (world.calls_within(0..30_000), world.tally(0).success),
        (1, 1)
    );
}

#[test]
fn a_mute_reaches_a_broadcast_under_way_and_lifted_quiet_hours_wake_one() {
    let slow = Scenario::calm(8).with(|it| it.limits.rate = 1.0);
    let world = run(slow
        .send(0, in_category(0..8))
        .at(500, Happening::Mute(6, true)));
    assert_eq!(
        (
            world.tally(0).success,
            world.tally(0).cancelled_as(Reason::Muted)
        ),
        (6, 2),
        "promise 7"
    );

    let night = Scenario::calm(8).with(|it| it.quiet_hours = Some(0..60_000));
    let world = run(night
        .send(0, in_category(0..8))
        .at(1000, Happening::LiftQuietHours));
    assert!(
        world.calls_within(0..1000) == 0 && world.took(0) < 1300,
        "{}",
        world.took(0)
    );

    // Some are loaded before the quiet hours, and keep the batch held when those are lifted.
    let evening =
        Scenario::calm(99).with(|it| (it.quiet_hours, it.latency) = (Some(2050..60_000), 400..401));
    let world = run(evening
        .send(0, in_category(0..99))
        .at(600, Happening::LiftQuietHours));
    assert!(
        world.audit.loaded > 99 && world.took(0) < 4000,
        "{} loaded, {} ms",
        world.audit.loaded,
        world.took(0)
    );
}
