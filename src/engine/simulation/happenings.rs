//! What callers, operators and bad luck do to the world, and the stand-in for accepting and
//! listing.

use std::sync::Arc;
use std::time::Duration;

use super::audit::{Sent, is_disturbing};
use super::model_store::category_name;
use super::scenario::{Happening, Scenario, Send, TROUBLED, user_of};
use super::world::World;
use crate::domain::{
    Audience, Batch, Broadcast, BroadcastId, Control, Listing, Name, Schedule, Spec, Status,
    Subscription, Time, Totals,
};
use crate::engine::machine::Event;
use crate::engine::planner::Chains;
use crate::store::{Checkpoint, Summary};

/// Runs the scenario, checking the promises.
pub fn run(scenario: Scenario) -> World {
    let mut world = World::new(scenario);
    world.play(happen);
    world
}

fn happen(world: &mut World, happening: Happening) {
    let now = world.time;
    if is_disturbing(&happening) {
        world
            .audit
            .losses
            .push(if matches!(happening, Happening::Crash(_)) {
                now
            } else {
                i64::MAX
            });
    }
    match happening {
        Happening::Send(send) => accept(world, send),
        Happening::Pause(send) => steer(world, send, |control| control.paused = true),
        Happening::Resume(send) => steer(world, send, |control| {
            (control.paused, control.resumed_at) = (false, Time(now))
        }),
        Happening::Cancel(send) => steer(world, send, |control| control.cancelled = true),
        Happening::SetRate(send, rate) => steer(world, send, |control| control.rate = rate),
        Happening::HandOver(device) => {
            world.store.subscriptions[device].profile.user = Some(Name("the next".into()));
            world.audit.handed_over.entry(device).or_insert(now);
        }
        Happening::Reregister(device) => {
            let subscription = &mut world.store.subscriptions[device];
            subscription.status = Status::Active;
            subscription.registered_at = Time(now);
        }
        Happening::Mute(device, whole_user) => {
            let mutes = match whole_user {
                true => world
                    .store
                    .mutes_of_users
                    .entry(user_of(device))
                    .or_default(),
                false => &mut world.store.subscriptions[device].profile.muted,
            };
            mutes.insert(category_name());
            for muted in [device, if whole_user { device ^ 1 } else { device }] {
                world.audit.muted.entry(muted).or_insert(now);
            }
        }
        Happening::LiftQuietHours => {
            world.store.quiet_hours = None;
            world.audit.are_quiet_hours_lifted = true;
            for sent in world
                .audit
                .sent
                .iter()
                .filter(|sent| sent.send.has_category)
            {
                world.store.steer(sent.id, |_| {}, Time(now));
            }
        }
        Happening::Hold(held) => {
            world.troubled.held = held;
            world.troubled.released_at = Time(now);
            world.audit.held_since = held.then_some(now);
        }
        Happening::Outage(verdict) => world.outage = verdict,
        Happening::StoreWeather(longest, failing) => world.store_weather = (longest, failing),
        Happening::SlowWrites(delay) => world.write_delay = delay,
        Happening::Crash(node) => {
            if world.nodes[node].frozen_until == 0 {
                (0..world.lanes.len()).for_each(|lane| {
                    world
                        .audit
                        .check_crash(node, lane, world.started_at[node], &world.store)
                });
            }
            world.start_again(node);
        }
        Happening::Freeze(node, span) => world.nodes[node].frozen_until = now + span,
        Happening::Restart(node) => world.on_node(world.place(node, 0), 0, move |world| {
            world.nodes[node].is_stopping = true;
            [0, 1]
                .map(|lane| world.place(node, lane))
                .into_iter()
                .for_each(|place| world.tell(place, Event::Drain));
        }),
    }
}

fn steer(world: &mut World, send: usize, change: impl FnOnce(&mut Control)) {
    let Some(id) = world.audit.sent.get(send).map(|sent| sent.id) else {
        return;
    };
    let Some(control) = world.store.steer(id, change, Time(world.time)) else {
        return;
    };
    let stopped_at = &mut world.audit.sent[send].stopped_at;
    *stopped_at = stopped_at
        .or(Some(world.time))
        .filter(|_| control.paused || control.cancelled);
    world.nodes[0]
        .active
        .steer(id, control, world.now().instant);
}

fn accept(world: &mut World, send: Send) {
    let now = world.now();
    let id = BroadcastId::generate();
    let node = world.dice.usize(..world.nodes.len());
    let audience = Audience {
        users: Some(send.devices.clone().map(user_of).collect()),
        except_destinations: send
            .leaves_out_troubled
            .then(|| world.lanes[TROUBLED].destination.clone())
            .into_iter()
            .collect(),
        ..Audience::default()
    };
    let schedule = Schedule {
        starts_at: now.time,
        expires_at: send.expires_in.map(|span| Time(world.time + span)),
        ..Schedule::default()
    };
    let category = send.has_category.then(category_name);
    let mut spec = Spec {
        schedule,
        category,
        delivery: send.delivery,
        ..Spec::default()
    };
    spec.summary.except_destinations =
        Some(audience.except_destinations.clone()).filter(|some| !some.is_empty());
    if let Some(replaced) = send.replaces {
        let replaced = &world.store.broadcasts[&world.audit.sent[replaced].id];
        spec.replaces = Some(replaced.id);
        spec.family =
            Some(replaced.next_in_family(world.store.relatives(replaced.founder()).last()));
    }
    let broadcast = Broadcast {
        id,
        app: world.lanes[0].app.clone(),
        created_at: now.time,
        spec: Arc::new(spec),
        audience: Some(Arc::new(audience)),
        control: Control {
            rate: send.rate,
            ..Control::default()
        },
        listing: Listing::default(),
        ending: None,
    };
    world.store.broadcasts.insert(id, broadcast);
    let is_small = !send.is_planned
        && send.replaces.is_none()
        && send.devices.len() < world.scenario.batch_size.min(100);
    world.audit.sent.push(Sent {
        id,
        send,
        at: world.time,
        ended_at: None,
        stopped_at: None,
    });
    if is_small && world.nodes[node].frozen_until <= world.time {
        accept_small(world, node, id)
    } else {
        list(world, node, id)
    }
}

/// The audience as it is now, and its batches after those that are stored.
fn cut(world: &World, id: BroadcastId, stored: Vec<Summary>) -> (Vec<Subscription>, Vec<Batch>) {
    let broadcast = &world.store.broadcasts[&id];
    let sent = world.audit.sent.iter().find(|sent| sent.id == id).unwrap();
    let is_in = |one: &&Subscription| {
        one.status == Status::Active
            && broadcast
                .audience
                .as_ref()
                .unwrap()
                .may_include(one, &world.hosts)
    };
    let found: Vec<_> = world.store.subscriptions[sent.send.devices.clone()]
        .iter()
        .filter(is_in)
        .cloned()
        .collect();
    let chains =
        Chains::new(broadcast, &world.hosts, stored).in_batches_of(world.scenario.batch_size);
    let mut chains = chains.with_quiet_hours(
        world.store.quiet_hours.filter(|_| sent.send.has_category),
        Time(world.time),
    );
    found
        .iter()
        .for_each(|subscription| chains.add(subscription));
    (found, chains.take_all(true))
}

fn lane_of(world: &World, batch: &Batch) -> usize {
    world
        .lanes
        .iter()
        .position(|lane| *lane == batch.id.lane)
        .unwrap()
}

fn accept_small(world: &mut World, node: usize, id: BroadcastId) {
    let now = world.now();
    let (found, batches) = cut(world, id, Vec::new());
    let broadcast = world.active(node, id);
    world
        .store
        .broadcasts
        .get_mut(&id)
        .unwrap()
        .listing
        .complete = true;
    let lanes: Vec<_> = batches.iter().map(|batch| lane_of(world, batch)).collect();
    let are_taken: Vec<_> = lanes
        .iter()
        .map(|lane| world.nodes[node].machines[*lane].takes_immediate(now))
        .collect();
    if !are_taken.contains(&false) {
        broadcast.count_down_from(batches.len(), Totals::default());
    }
    for ((mut batch, lane), is_taken) in batches.into_iter().zip(lanes).zip(are_taken) {
        let place = world.place(node, lane);
        let delay = world.store_delay();
        let broadcast = broadcast.clone();
        batch.epoch = is_taken.into();
        let event = if is_taken {
            world.store.insert(
                batch.clone(),
                &Checkpoint::holding(&batch, now.time + world.scenario.limits.lease),
            );
            let found = found
                .iter()
                .filter(|one| batch.members.contains(&one.key.0))
                .cloned()
                .collect();
            Event::Accepted {
                batch,
                broadcast,
                found,
                since: now.instant,
            }
        } else {
            world.store.insert(
                batch.clone(),
                &Checkpoint::giving_back(&batch, None, now.time),
            );
            Event::Offered { small: true }
        };
        world.on_node(place, delay, move |world| world.tell(place, event));
    }
}

/// Cancels what a correction replaces, as a review does. True once all of that has ended.
fn have_replaced_ended(world: &mut World, id: BroadcastId) -> bool {
    let correction = &world.store.broadcasts[&id];
    let mut withdrawn = correction.withdrawn_by(&world.store.relatives(correction.founder()));
    withdrawn.retain(|id| world.store.broadcasts[id].ending.is_none());
    for id in &withdrawn {
        let send = world
            .audit
            .sent
            .iter()
            .position(|sent| sent.id == *id)
            .unwrap();
        steer(world, send, |control| control.cancelled = true);
    }
    withdrawn.is_empty()
}

/// Stores one batch after the other. When the claim runs out, another listing begins, whether or
/// not this one lives.
fn list(world: &mut World, node: usize, id: BroadcastId) {
    if world.store.broadcasts[&id].listing.complete {
        return;
    }
    if !have_replaced_ended(world, id) {
        return world.after(20, move |world| list(world, node, id));
    }
    let claim = world.scenario.limits.lease.min(Duration::from_secs(2));
    let next_node = (node + 1) % world.nodes.len();
    world.after(claim.as_millis() as i64, move |world| {
        list(world, next_node, id)
    });
    let mut batches = cut(world, id, world.store.summaries(id)).1;
    batches.reverse();
    store_next(world, node, id, batches);
}

fn store_next(world: &mut World, node: usize, id: BroadcastId, mut batches: Vec<Batch>) {
    let delay = world.store_delay();
    world.on_node(world.place(node, 0), delay, move |world| {
        let broadcast = world.store.broadcasts.get_mut(&id).unwrap();
        let Some(batch) = batches
            .pop()
            .filter(|_| !broadcast.control.cancelled && broadcast.ending.is_none())
        else {
            broadcast.listing.complete = true;
            return world.end_if_done(id);
        };
        let place = world.place(node, lane_of(world, &batch));
        let small = batch.small;
        if world.store.insert(
            batch.clone(),
            &Checkpoint::giving_back(&batch, None, Time(world.time)),
        ) {
            world.tell(place, Event::Offered { small });
            store_next(world, node, id, batches);
        }
    });
}
