use super::*;
use crate::domain::Delivery;
use crate::engine::machine::health::Access;
use crate::engine::machine::held_batch::HeldBatch;
use crate::engine::machine::held_broadcast::HeldBroadcast;
use crate::engine::machine::leasing::Leasing;
use crate::engine::machine::protocol::{Addresses, Command, Queue, Written};
use crate::engine::machine::recorder::{Recorder, Tenure};
use crate::engine::machine::turns::{Class, Turns};
use crate::store::{Checkpoint, Wanted};

fn held(rate: Option<f64>, batches: &[(usize, usize)]) -> HeldBroadcast<()> {
    let mut held = HeldBroadcast::new(broadcast(rate), Class::Large, at(0).instant);
    for (number, (size, retries)) in (0..).zip(batches) {
        let batch = batch(&held.active, *size, *retries);
        held.batches.push(HeldBatch::new(
            number,
            batch,
            Delivery::AtLeastOnce,
            Vec::new(),
            at(0).instant,
            Time(0),
        ));
    }
    held
}

/// Loads recipients for the broadcast's first batch, and returns how many it loaded.
fn load(held: &mut HeldBroadcast<()>, access: Access, spare: usize, time: u64) -> usize {
    let Some(Addresses::Stored(keys)) = held.begin_load(0, access, spare, at(time).instant) else {
        return 0;
    };
    held.batches[0].finish_load(requests(keys.len()), at(time));
    keys.len()
}

#[test]
fn loads_grow_while_they_are_used_up_fast_and_follow_a_pace() {
    let mut unpaced = held(None, &[(1000, 0)]);
    let sizes = [0, 249, 250, 251, 252, 502].map(|time| {
        unpaced.batches[0].unload(at(time));
        load(&mut unpaced, Access::Full, usize::MAX, time)
    });
    assert_eq!(sizes, [32, 64, 128, 256, 256, 128]);
    assert_eq!(
        load(
            &mut held(Some(9.0), &[(1000, 0)]),
            Access::Full,
            usize::MAX,
            0
        ),
        5
    );
}

#[test]
fn it_loads_ahead_only_when_it_runs_low_or_has_retries() {
    for (first, then) in [(15, 64), (16, 0)] {
        let mut held = held(None, &[(1000, 0)]);
        assert_eq!(
            [first, 99].map(|spare| load(&mut held, Access::Full, spare, 0)),
            [first, then]
        );
    }
    let mut retrying = held(None, &[(1000, 1000)]);
    while load(&mut retrying, Access::Full, usize::MAX, 0) > 0 {}
    assert_eq!(retrying.batches[0].loaded_or_loading(), 256);
    let mut plain = held(None, &[(1000, 0)]);
    assert_eq!(
        [0, 32, 32].map(|spare| load(&mut plain, Access::Full, spare, 0)),
        [0, 32, 0]
    );
    assert!(!plain.batches[0].is_loading());
}

#[test]
fn a_probe_or_a_call_without_spare_is_loaded_alone_and_only_for_a_permit() {
    for access in [Access::Probes(2), Access::Full] {
        let mut held = held(None, &[(9, 0)]);
        assert_eq!(load(&mut held, access, 0, 0), 0);
        held.batches[0].permit = Some(at(0).instant);
        assert_eq!([0, 1].map(|time| load(&mut held, access, 0, time)), [1, 0]);
    }
}

#[test]
fn a_batch_with_a_due_retry_goes_first_unless_it_cannot_call() {
    let mut held = held(None, &[(1, 0), (1, 1)]);
    assert_eq!(held.next_batch(LEASE, at(0).instant), Some(1));
    held.begin_load(1, Access::Full, 9, at(0).instant);
    held.batches[1].finish_load(requests(1), at(0));
    assert_eq!(
        held.next_batch(LEASE, at(0).instant),
        Some(1),
        "also once it is loaded"
    );
    held.batches[1].load_has_failed = true;
    assert_eq!(
        [8999, 9000].map(|time| held.next_batch(LEASE, at(time).instant)),
        [Some(0), None]
    );
}

#[test]
fn an_address_that_waited_a_second_is_read_again_unless_its_call_is_next() {
    for (has_permit, time, left) in [(false, 999, 1), (false, 1000, 0), (true, 1000, 1)] {
        let mut held = held(None, &[(1, 0)]);
        load(&mut held, Access::Full, 9, 0);
        held.batches[0].permit = has_permit.then_some(at(0).instant);
        held.batches[0].refresh(at(time));
        assert_eq!(held.batches[0].loaded_or_loading(), left);
    }
}

#[test]
fn only_a_broadcast_that_would_go_on_takes_a_place_or_wants_a_batch() {
    for (waits_for_pace, gives_way) in [(false, false), (true, false), (false, true)] {
        for (size, goes_on) in [0, 1].map(|size| (size, !waits_for_pace && !gives_way)) {
            let mut held = held(None, &[(size, 0)]);
            held.waits_for_pace = waits_for_pace;
            held.gives_way = gives_way;
            assert_eq!(
                (held.takes_a_place(), held.wants_a_batch()),
                (goes_on && size == 1, goes_on && size == 0)
            );
        }
    }
}

#[test]
fn only_a_slow_pace_that_is_being_waited_for_sends_batches_to_the_store() {
    for (rate, waits, has_permit, is_put_off) in [
        (0.4, true, false, true),
        (0.5, true, false, false),
        (0.4, false, false, false),
        (0.4, true, true, false),
    ] {
        let mut held = held(Some(rate), &[(2, 0)]);
        while held.active.pace.take(rate, at(0).instant) {}
        held.waits_for_pace = waits;
        held.batches[0].permit = has_permit.then_some(at(0).instant);
        let until = held
            .postponement(held.active.control(), false, at(0))
            .map(|put_off| put_off.until);
        assert_eq!(
            until.map(|until| until > Time(2000)),
            is_put_off.then_some(true),
            "{rate} {waits} {has_permit}"
        );
    }
}

fn ask(
    leasing: &mut Leasing,
    held: &[HeldBroadcast<()>],
    probes: Option<usize>,
) -> Vec<(Wanted, usize)> {
    let mut commands = Vec::new();
    leasing.ask(
        &lane_id(),
        held.iter(),
        probes,
        at(0).instant,
        &mut commands,
    );
    commands
        .into_iter()
        .filter_map(|one| {
            if let Command::Lease { wanted, limit, .. } = one {
                Some((wanted, limit))
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn a_lane_asks_once_and_again_only_after_a_full_answer() {
    for (found, asks_again) in [(255, false), (256, true)] {
        let mut leasing = Leasing::default();
        assert!(!leasing.has_more_to_ask());
        leasing.look_in(Queue::Small);
        assert!(leasing.has_more_to_ask() && !leasing.is_under_way());
        assert_eq!([(); 2].map(|()| ask(&mut leasing, &[], None).len()), [1, 0]);
        assert!(!leasing.has_more_to_ask() && leasing.is_under_way());
        assert_eq!(leasing.finish(Queue::Small, found), Some(at(0).instant));
        assert_eq!(leasing.has_more_to_ask(), asks_again);
    }
}

#[test]
fn it_asks_only_for_what_it_has_room_for() {
    let asked = |queue, held: &[HeldBroadcast<()>], probes| {
        let mut leasing = Leasing::default();
        leasing.look_in(queue);
        ask(&mut leasing, held, probes).pop()
    };
    let small = || {
        let mut small = held(None, &[(1, 0)]);
        small.class = Class::Small;
        small
    };
    for (count, probes, limit) in [
        (192, None, Some(64)),
        (193, None, None),
        (0, Some(2), Some(2)),
    ] {
        let held: Vec<_> = (0..count).map(|_| small()).collect();
        assert_eq!(
            asked(Queue::Small, &held, probes).map(|(_, limit)| limit),
            limit
        );
    }
    let mut large = [1, 0, 4, 1].map(|batches| held(None, &vec![(1, 0); batches]));
    large[3].gives_way = true;
    let ids = large.each_ref().map(|held| held.active.broadcast.id);
    assert!(matches!(asked(Queue::Large, &large, None),
            Some((Wanted::Due { except, .. }, 1)) if except == [ids[0], ids[2], ids[3]]));
    assert!(matches!(asked(Queue::Retries, &large, None),
            Some((Wanted::HeldBefore { of, .. }, _)) if of == [ids[0]]));
    assert!(
        asked(Queue::Retries, &large, Some(2)).is_none()
            && asked(Queue::Retries, &[], None).is_none()
    );
}

#[test]
fn the_classes_take_turns_and_one_permit_in_twenty_is_kept_for_small_sends() {
    let mut turns = Turns::new(20);
    let [large, small] = [(); 2].map(|()| BroadcastId::generate());
    let serve = |turns: &mut Turns| {
        turns.next().inspect(|id| {
            turns.take_permit(if *id == large {
                Class::Large
            } else {
                Class::Small
            })
        })
    };
    assert!(!turns.has_next());
    (0..30).for_each(|_| turns.join(Class::Large, large));
    (0..2).for_each(|_| turns.join(Class::Small, small));
    assert_eq!(
        [(); 4].map(|()| serve(&mut turns)),
        [small, large, small, large].map(Some)
    );
    (0..2).for_each(|_| turns.return_permit(Class::Small));
    while serve(&mut turns).is_some() {}
    assert_eq!((turns.in_use(), turns.has_next()), (19, false));
    turns.join(Class::Small, small);
    assert!(turns.has_next());
}

#[test]
fn a_change_is_gathered_unless_it_is_urgent_and_a_failed_write_is_repeated() {
    let checkpoint = || Checkpoint::holding(&batch(&broadcast(None), 1, 0), Time(0));
    let due_at = |recorder: &Recorder| {
        (0..LEASE.as_millis() as u64).find(|time| recorder.is_due(LEASE, at(*time).instant))
    };
    let mut recorder = Recorder::new(Default::default(), at(0).instant);
    assert_eq!(due_at(&recorder), Some(3334));
    recorder.note_change(at(10).instant);
    assert_eq!(due_at(&recorder), Some(85));
    recorder.note_urgent_change(at(20).instant);
    assert_eq!(due_at(&recorder), Some(0));
    recorder.begin(checkpoint(), at(30).instant);
    assert_eq!(due_at(&recorder), None);
    recorder.finish(Written::Failed, at(40).instant);
    assert_eq!(
        (due_at(&recorder), recorder.unrecorded_since()),
        (Some(140), Some(at(10).instant))
    );
    assert!(recorder.has_lapsed(LEASE, at(9000).instant));
    recorder.tenure = Tenure::TakenOver;
    assert_eq!(
        (
            due_at(&recorder),
            recorder.unrecorded_since(),
            recorder.has_lapsed(LEASE, at(9000).instant)
        ),
        (None, None, false)
    );
}

#[test]
fn an_at_most_once_call_waits_until_its_intent_is_stored() {
    let batch = batch(&broadcast(None), 2, 0);
    let now = at(0);
    let mut held = HeldBatch::new(
        0,
        batch,
        Delivery::AtMostOnce,
        Vec::new(),
        now.instant,
        now.time,
    );
    for _ in 0..2 {
        held.unload(now);
        held.begin_load(1, true, now.instant);
        held.finish_load(requests(1), now);
        assert!(held.checkpoint(LEASE, None, now).is_some() && held.next().is_none());
        held.recorder.finish(Written::Stored, now.instant);
        assert!(held.next().is_some());
    }
}
