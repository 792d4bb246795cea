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
        let is_crash = matches!(happening, Happening::Crash(_));
        let lost_at = if is_crash { now } else { i64::MAX };
        world.audit.losses.push(lost_at);
    }
    match happening {
        Happening::Send(send) => accept(world, send),
        Happening::Pause(send) => steer(world, send, |control| control.paused = true),
        Happening::Resume(send) => steer(world, send, |control| {
            control.paused = false;
            control.resumed_at = Time(now);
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
            let mutes = if whole_user {
                world
                    .store
                    .mutes_of_users
                    .entry(user_of(device))
                    .or_default()
            } else {
                &mut world.store.subscriptions[device].profile.muted
            };
            mutes.insert(category_name());
            world.audit.muted.entry(device).or_insert(now);
            if whole_user {
                let other_device = device ^ 1;
                world.audit.muted.entry(other_device).or_insert(now);
            }
        }
        Happening::LiftQuietHours => {
            world.store.quiet_hours = None;
            world.audit.are_quiet_hours_lifted = true;
            for sent in &world.audit.sent {
                if sent.send.has_category {
                    world.store.steer(sent.id, |_| {}, Time(now));
                }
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
                let started_at = world.started_at[node];
                for lane in 0..world.lanes.len() {
                    world
                        .audit
                        .check_crash(node, lane, started_at, &world.store);
                }
            }
            world.start_again(node);
        }
        Happening::Freeze(node, span) => world.nodes[node].frozen_until = now + span,
        Happening::Restart(node) => world.on_node(world.place(node, 0), 0, move |world| {
            world.nodes[node].is_stopping = true;
            let places = [0, 1].map(|lane| world.place(node, lane));
            for place in places {
                world.tell(place, Event::Drain);
            }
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
        Some(audience.except_destinations.clone()).filter(|excepted| !excepted.is_empty());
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

/// Returns the audience as it is now, and its batches after those that are stored.
fn cut(world: &World, id: BroadcastId, stored: Vec<Summary>) -> (Vec<Subscription>, Vec<Batch>) {
    let broadcast = &world.store.broadcasts[&id];
    let sent = world.audit.sent.iter().find(|sent| sent.id == id).unwrap();
    let audience = broadcast.audience.as_ref().unwrap();
    let is_in = |subscription: &&Subscription| {
        subscription.status == Status::Active && audience.may_include(subscription, &world.hosts)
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
    for subscription in &found {
        chains.add(subscription);
    }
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
    let stored = world.store.broadcasts.get_mut(&id).unwrap();
    stored.listing.complete = true;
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
            let checkpoint = Checkpoint::holding(&batch, now.time + world.scenario.limits.lease);
            world.store.insert(batch.clone(), &checkpoint);
            let found = found
                .iter()
                .filter(|subscription| batch.members.contains(&subscription.key.0))
                .cloned()
                .collect();
            Event::Accepted {
                batch,
                broadcast,
                found,
                since: now.instant,
            }
        } else {
            let checkpoint = Checkpoint::giving_back(&batch, None, now.time);
            world.store.insert(batch.clone(), &checkpoint);
            Event::Offered { small: true }
        };
        world.on_node(place, delay, move |world| world.tell(place, event));
    }
}

/// Cancels what a correction replaces, as a review does. Returns true once all of that has ended.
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
    let (_, mut batches) = cut(world, id, world.store.summaries(id));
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
        let checkpoint = Checkpoint::giving_back(&batch, None, Time(world.time));
        if world.store.insert(batch, &checkpoint) {
            world.tell(place, Event::Offered { small });
            store_next(world, node, id, batches);
        }
    });
}
