//! The clock, the providers, and the stand-in for each node's driver and poller.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::audit::{Audit, Call};
use super::model_node::ModelNode;
use super::model_store::ModelStore;
use super::scenario::{Happening, REQUEST_BYTES, Scenario, TIMEOUT, TROUBLED, user_of};
use crate::channel::{Answer, Verdict};
use crate::domain::{
    Address, Attributes, Batch, BroadcastId, Cap, Destination, Ending, Environment, LaneId,
    Profile, PushHosts, QuietHours, Reason, RecipientState, Status, Subscription, SubscriptionKey,
    Time, Unsent,
};
use crate::engine::active::{ActiveBroadcast, Counted};
use crate::engine::clock::Now;
use crate::engine::machine::{self, Addresses, Command, Event, Prepared, Report, Written};
use crate::store::{Checkpoint, DestinationRecord, Postponement, Wanted};

const POLL: i64 = 200;
/// A run that lasts this long has failed to come to rest.
const LONGEST_RUN: i64 = 600_000;

type Step = Box<dyn FnOnce(&mut World)>;

/// One lane of one life of one node.
#[derive(Clone, Copy)]
pub struct Place {
    pub node: usize,
    pub life: usize,
    pub lane: usize,
}

pub struct World {
    pub scenario: Scenario,
    pub store: ModelStore,
    pub audit: Audit,
    pub nodes: Vec<ModelNode>,
    pub lanes: [LaneId; 2],
    pub hosts: PushHosts,
    pub time: i64,
    pub dice: fastrand::Rng,
    pub outage: Option<Verdict>,
    pub store_weather: (i64, f64),
    pub write_delay: i64,
    pub troubled: DestinationRecord,
    pub started_at: Vec<i64>,
    pub happenings_left: usize,
    start: Instant,
    agenda: BTreeMap<(i64, usize), Step>,
    steps: usize,
    calls_of_device: Vec<usize>,
}

impl World {
    pub fn new(scenario: Scenario) -> Self {
        // The machine draws its jitter from the thread's own generator.
        fastrand::seed(scenario.seed);
        let lanes = [
            Destination::fcm(),
            Destination::apns(Environment::Production),
        ]
        .map(|destination| LaneId {
            app: "app".into(),
            destination,
        });
        let subscription = |(index, device): (usize, &super::scenario::Device)| Subscription {
            key: SubscriptionKey(index as i64 + 1),
            app: lanes[0].app.clone(),
            address: match device.lane {
                TROUBLED => Address::Apns {
                    token: String::new(),
                    environment: Environment::Production,
                    bundle_id: None,
                    voip: false,
                    live_activity: None,
                },
                _ => Address::Token(String::new()),
            },
            profile: Profile {
                user: Some(user_of(index)),
                ..Profile::default()
            },
            status: Status::Active,
            inactive_since: None,
            installation: None,
            registered_at: Time(0),
            user_since: Time(0),
            lost_user_at: None,
            vapid_key: None,
            revision: 0,
        };
        let start = Instant::now();
        let clock = |time: i64| jiff::civil::Time::MIN + Duration::from_millis(time as u64);
        Self {
            store: ModelStore {
                subscriptions: scenario
                    .devices
                    .iter()
                    .enumerate()
                    .map(subscription)
                    .collect(),
                cap: scenario.cap.map(|limit| Cap {
                    limit,
                    per: "1h".into(),
                }),
                quiet_hours: scenario.quiet_hours.clone().map(|hours| QuietHours {
                    second: None,
                    from: clock(hours.start),
                    until: clock(hours.end),
                }),
                ..ModelStore::default()
            },
            audit: Audit::default(),
            nodes: (0..scenario.nodes)
                .map(|_| ModelNode::start(0, &lanes, &scenario.limits, start))
                .collect(),
            hosts: PushHosts::new(&[]),
            time: 0,
            dice: fastrand::Rng::with_seed(!scenario.seed),
            outage: None,
            store_weather: (2, 0.0),
            write_delay: 0,
            troubled: DestinationRecord {
                lane: lanes[TROUBLED].clone(),
                rate: None,
                held: false,
                released_at: Time(0),
                paused_until: Time(0),
            },
            started_at: vec![0; scenario.nodes],
            happenings_left: scenario.happenings.len(),
            start,
            agenda: BTreeMap::new(),
            steps: 0,
            calls_of_device: vec![0; scenario.devices.len()],
            lanes,
            scenario,
        }
    }

    /// Runs until all has happened and every broadcast has ended, and then until nothing is left to
    /// do.
    pub fn play(&mut self, happen: fn(&mut Self, Happening)) {
        for (time, happening) in self.scenario.happenings.clone() {
            self.after(time, move |world| {
                world.happenings_left -= 1;
                happen(world, happening);
            });
        }
        for node in 0..self.nodes.len() {
            self.after(POLL / (node as i64 + 1), move |world| world.poll(node));
        }
        while let Some(((time, _), step)) = self.agenda.pop_first() {
            assert!(
                time < LONGEST_RUN && self.steps < 2_000_000,
                "promises 1 and 5: the run does not come to rest"
            );
            self.time = time;
            step(self);
        }
        self.audit.check_end(&self.store, &self.scenario);
        let now = self.now();
        for machine in self.nodes.iter_mut().flat_map(|node| &mut node.machines) {
            let reading = machine.reading(now);
            let permits_in_use = self.scenario.limits.concurrency - reading.permits_available;
            let in_use = (reading.in_flight, reading.window_bytes, permits_in_use);
            assert_eq!(
                (in_use, machine.next_tick()),
                ((0, 0, 0), None),
                "promise 5: an idle lane holds nothing"
            );
        }
    }

    pub fn now(&self) -> Now {
        Now {
            instant: self.start + Duration::from_millis(self.time as u64),
            time: Time(self.time),
        }
    }

    pub fn after(&mut self, delay: i64, step: impl FnOnce(&mut Self) + 'static) {
        self.steps += 1;
        self.agenda
            .insert((self.time + delay, self.steps), Box::new(step));
    }

    /// Schedules a step on a node. The step waits out a freeze, and is lost in a crash.
    pub fn on_node(&mut self, place: Place, delay: i64, step: impl FnOnce(&mut Self) + 'static) {
        self.on_node_boxed(place, delay, Box::new(step));
    }

    fn on_node_boxed(&mut self, place: Place, delay: i64, step: Step) {
        self.after(delay, move |world| match &world.nodes[place.node] {
            node if node.life != place.life => {}
            node if node.frozen_until > world.time => {
                world.on_node_boxed(place, node.frozen_until - world.time, step)
            }
            _ => step(world),
        });
    }

    pub fn place(&self, node: usize, lane: usize) -> Place {
        Place {
            node,
            life: self.nodes[node].life,
            lane,
        }
    }

    pub fn store_delay(&mut self) -> i64 {
        self.dice.i64(1..=self.store_weather.0)
    }

    pub fn tell(&mut self, place: Place, event: Event<usize>) {
        let now = self.now();
        self.nodes[place.node].machines[place.lane].handle(event, now);
        self.advance(place);
    }

    fn advance(&mut self, place: Place) {
        let now = self.now();
        let node = &mut self.nodes[place.node];
        let commands = node.machines[place.lane].advance(now);
        let tick = node.machines[place.lane].next_tick();
        let previous_tick = std::mem::replace(&mut node.ticks[place.lane], tick);
        if previous_tick != tick
            && let Some(at) = tick
        {
            assert!(at > now.instant, "promise 5: a lane does not spin");
            self.on_node(place, (at - now.instant).as_millis() as i64, move |world| {
                if world.nodes[place.node].ticks[place.lane] == tick {
                    world.audit.ticks += 1;
                    world.advance(place);
                }
            });
        }
        if self.nodes[place.node].machines[place.lane].has_more_calls() {
            self.on_node(place, 0, move |world| world.advance(place));
        }
        for command in commands {
            self.perform(place, command);
        }
        let node = &self.nodes[place.node];
        if node.is_stopping && node.machines.iter().all(|machine| machine.is_drained()) {
            self.start_again(place.node);
        }
    }

    pub fn start_again(&mut self, node: usize) {
        self.nodes[node] = ModelNode::start(
            self.nodes[node].life + 1,
            &self.lanes,
            &self.scenario.limits,
            self.now().instant,
        );
        self.started_at[node] = self.time;
        self.tell_of_destination(node);
    }

    fn tell_of_destination(&mut self, node: usize) {
        let event = Event::Destination {
            record: self.troubled.clone(),
            read_at: self.now().instant,
        };
        self.tell(self.place(node, TROUBLED), event);
    }

    /// A call to the store lands even if its node has crashed meanwhile, and its answer takes time
    /// too.
    fn in_store(
        &mut self,
        place: Place,
        call: impl FnOnce(&mut Self, bool) -> Event<usize> + 'static,
    ) {
        let there = self.store_delay();
        let back = self.store_delay();
        let fails = self.dice.f64() < self.store_weather.1;
        self.after(there, move |world| {
            let event = call(world, fails);
            world.on_node(place, back, move |world| world.tell(place, event));
        });
    }

    fn perform(&mut self, place: Place, command: Command<usize>) {
        let asked = self.now();
        match command {
            Command::Lease {
                queue,
                wanted,
                limit,
            } => self.in_store(place, move |world, fails| {
                world.audit.leases += 1;
                let now = Time(world.time);
                let until = asked.time + world.scenario.limits.lease;
                let mut batches = Vec::new();
                for mut batch in world.store.lease(&wanted, until, limit, now) {
                    batch
                        .ledger
                        .follow_quiet_hours(world.store.quiet_hours, now);
                    if !fails {
                        let active = world.active(place.node, batch.id.broadcast);
                        batches.push((batch, active));
                    }
                }
                Event::Leased { queue, batches }
            }),
            Command::Load {
                hold,
                broadcast,
                addresses,
                ..
            } => {
                self.audit.loads += 1;
                match addresses {
                    Addresses::Stored(keys) => self.in_store(place, move |world, fails| {
                        let found = keys
                            .iter()
                            .map(|key| world.store.subscriptions[key.0 as usize - 1].clone())
                            .collect();
                        Event::Loaded {
                            hold,
                            requests: (!fails).then(|| world.requests(place, &broadcast, found)),
                        }
                    }),
                    Addresses::Found(found) => {
                        let requests = Some(self.requests(place, &broadcast, found));
                        self.on_node(place, 0, move |world| {
                            world.tell(place, Event::Loaded { hold, requests })
                        });
                    }
                    Addresses::Inline(_) => unreachable!("no scenario has inline recipients"),
                }
            }
            Command::Call { call, request } => {
                // Now and then a call waits for a token or a connection.
                let wait = if self.scenario.seed > 0 && self.dice.u8(..10) == 0 {
                    self.dice.i64(1..80)
                } else {
                    0
                };
                self.on_node(place, wait, move |world| world.call(place, call, request));
            }
            Command::Record { hold, checkpoint } => self.after(self.write_delay, move |world| {
                world.in_store(place, move |world, fails| {
                    world.audit.checkpoints += 1;
                    let is_stored =
                        (!fails || world.dice.bool()) && world.store.record(&checkpoint);
                    let written = if fails {
                        Written::Failed
                    } else if is_stored {
                        Written::Stored
                    } else {
                        Written::Refused
                    };
                    Event::Recorded { hold, written }
                })
            }),
            Command::Returned {
                broadcast,
                tally,
                quiet_hours,
            } => {
                self.nodes[place.node]
                    .active
                    .keep_pace(&broadcast, asked.instant);
                let id = broadcast.broadcast.id;
                let channel = self.lanes[place.lane].destination.channel();
                if let Counted::All(totals) = broadcast.count_returned(channel, tally.as_ref()) {
                    assert_eq!(
                        totals,
                        self.store.totals(id),
                        "promise 2: what a small send adds up is what is stored"
                    );
                }
                self.end_if_done(id);
                if quiet_hours.is_some_and(|hours| Some(hours) != self.store.quiet_hours) {
                    self.store.steer(id, |_| {}, asked.time);
                }
            }
            Command::GiveUp(overdue) => {
                let wanted = Wanted::Overdue {
                    lane: self.lanes[place.lane].clone(),
                    since: overdue.cutoff,
                    except: Vec::new(),
                };
                self.settle(&wanted, |world, id, since, last| {
                    overdue.ending(world.store.broadcasts[&id].control, since, last)
                });
            }
            Command::SharePause(until) => {
                self.audit.shared_pauses += 1;
                self.troubled.paused_until = self.troubled.paused_until.max(until);
            }
            Command::Report(Report::Outcomes { before, after }) => {
                self.audit.counted_successes += after.success - before.success
            }
            Command::Report(Report::BreakerOpened(_)) => {
                assert_eq!(
                    place.lane, TROUBLED,
                    "promise 3: bad tokens open no breaker"
                );
                self.audit.breaker_openings += 1;
            }
            Command::Report(Report::RetriesDeferred(count)) => self.audit.deferred_retries += count,
            Command::Report(_) => {}
        }
    }

    pub fn active(&self, node: usize, id: BroadcastId) -> Arc<ActiveBroadcast> {
        let active = &self.nodes[node].active;
        active
            .get(id)
            .unwrap_or_else(|| active.enter(self.store.broadcasts[&id].clone(), self.now().instant))
    }

    fn requests(
        &mut self,
        place: Place,
        active: &ActiveBroadcast,
        found: Vec<Subscription>,
    ) -> Vec<Result<Prepared<usize>, Unsent>> {
        self.audit.loaded += found.len();
        let request = |found| {
            let found = active.broadcast.check_recipient(
                Some(found),
                Attributes::NONE,
                &self.lanes[place.lane].destination,
                &self.hosts,
            )?;
            if active.broadcast.spec.category.is_some() {
                self.store
                    .check_category(&active.broadcast, &found, Time(self.time))?;
            }
            Ok(Prepared {
                request: found.key.0 as usize - 1,
                bytes: REQUEST_BYTES,
                registered_at: Some(found.registered_at),
                variant: None,
            })
        };
        found.into_iter().map(request).collect()
    }

    fn call(&mut self, place: Place, call: machine::Call, device: usize) {
        let now = self.now();
        let node = &mut self.nodes[place.node];
        if !node.machines[place.lane].may_send(&call, now) {
            let event = Event::Answered {
                call,
                answer: None,
                took: Duration::ZERO,
            };
            self.tell(place, event);
            return;
        }
        node.in_flight[place.lane] += 1;
        let in_flight = node.in_flight[place.lane];
        let verdict = match self.outage {
            Some(verdict) if place.lane == TROUBLED => verdict,
            _ => {
                let earlier_calls = self.calls_of_device[device];
                self.calls_of_device[device] += 1;
                let script = &self.scenario.devices[device].script;
                script
                    .get(earlier_calls)
                    .copied()
                    .unwrap_or(Verdict::Accepted)
            }
        };
        let took = if verdict == Verdict::Timeout {
            TIMEOUT
        } else {
            self.dice.i64(self.scenario.latency.clone())
        };
        let send = self
            .audit
            .sent
            .iter()
            .position(|sent| sent.id == call.hold.broadcast)
            .unwrap();
        let seen = Call {
            at: self.time,
            answered_at: self.time + took,
            node: place.node,
            lane: place.lane,
            send,
            device,
            verdict,
        };
        self.audit.check_call(&seen, in_flight, &self.scenario);
        self.audit.calls.push(seen);
        self.audit.most_in_flight = self.audit.most_in_flight.max(in_flight);
        self.on_node(place, took, move |world| {
            world.nodes[place.node].in_flight[place.lane] -= 1;
            let mut answer = Answer::unanswered(verdict, "");
            answer.words.status = (verdict != Verdict::Timeout).then_some(200);
            answer.retry_after =
                (verdict == Verdict::QuotaExhausted).then_some(Duration::from_secs(1));
            let event = Event::Answered {
                call,
                answer: Some(answer),
                took: Duration::from_millis(took as u64),
            };
            world.tell(place, event);
        });
    }

    /// Ends waiting recipients in the store, as the sweeper does.
    pub fn settle(
        &mut self,
        wanted: &Wanted,
        ending: impl Fn(&Self, BroadcastId, Time, Option<Reason>) -> Option<RecipientState>,
    ) {
        let now = Time(self.time);
        for mut batch in self.store.lease(wanted, now, usize::MAX, now) {
            let Batch { id, ledger, .. } = &mut batch;
            let id = id.broadcast;
            ledger.forget_calls(now);
            ledger.settle(now, |since, last| ending(self, id, since, last));
            let postponement = Postponement::if_paused(self.store.broadcasts[&id].control, now);
            let checkpoint = Checkpoint::giving_back(&batch, postponement, now);
            self.store.record(&checkpoint);
            self.end_if_done(id);
        }
    }

    pub fn end_if_done(&mut self, id: BroadcastId) {
        let broadcast = &self.store.broadcasts[&id];
        if broadcast.listing.complete
            && broadcast.ending.is_none()
            && self.store.rows_of(id).all(|row| row.due.is_none())
        {
            let ending = Ending {
                at: Time(self.time),
                totals: self.store.totals(id),
            };
            self.store.broadcasts.get_mut(&id).unwrap().ending = Some(ending);
            let sent = self.audit.sent.iter_mut().find(|sent| sent.id == id);
            sent.unwrap().ended_at = Some(self.time);
        }
    }

    /// Does the work of the poller, and of the planner's reviews for broadcasts that are listed.
    fn poll(&mut self, node: usize) {
        let now = self.now();
        let unfinished = self
            .audit
            .sent
            .iter()
            .filter(|sent| sent.ended_at.is_none());
        let unfinished: Vec<_> = unfinished.map(|sent| sent.id).collect();
        if !unfinished.is_empty() || self.happenings_left > 0 {
            self.after(POLL, move |world| world.poll(node));
        }
        if self.nodes[node].frozen_until > self.time {
            return;
        }
        for active in self.nodes[node].active.prune(0, now.instant) {
            let stored = &self.store.broadcasts[&active.broadcast.id];
            if stored.ending.is_some() {
                active.ended.cancel()
            } else {
                active.learn(stored.control, now.instant)
            }
        }
        for id in unfinished {
            let broadcast = &self.store.broadcasts[&id];
            if broadcast.control.cancelled || broadcast.spec.schedule.has_expired(now.time) {
                let ending = self.active(node, id).forced_ending(now.time);
                self.settle(&Wanted::Unheld(id), |_, _, _, _| ending);
            }
            self.end_if_done(id);
        }
        self.tell_of_destination(node);
        for lane in 0..self.lanes.len() {
            if self.store.has_due(&self.lanes[lane], now.time) {
                self.tell(self.place(node, lane), Event::WorkDue);
            }
        }
    }
}
