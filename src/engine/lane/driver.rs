//! Performs a machine's commands, and tells it what came of them. It decides nothing.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::{LocalBoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::addressees::follow_quiet_hours;
use super::handle::{Inbox, Lane, Message};
use super::reports::publish;
use super::requests::{Outgoing, Requests};
use crate::domain::{EventType, Time};
use crate::engine::machine::{Call, Command, Event, LaneMachine, Report, Written};
use crate::engine::node::Node;
use crate::engine::{ending, sweeper};
use crate::store::DestinationChange;

const AFTER_FAILURE: Duration = Duration::from_millis(200);

type LaneEvent = Event<Outgoing>;
/// A piece of work on the store. The store logs a failure, and a later poll makes up for it.
type Chore<'a> = LocalBoxFuture<'a, Option<LaneEvent>>;

struct Driver<'a> {
    node: &'a Node,
    lane: &'a Lane,
    /// Only this one task borrows the machine, and never across an await.
    machine: RefCell<LaneMachine<Outgoing>>,
    requests: Requests<'a>,
    is_giving_up: Cell<bool>,
    unshared_pause: Cell<Option<Time>>,
    /// A breaker opens again after each round of probes, but webhooks are told only the first time.
    is_breaker_open: Cell<bool>,
}

/// Runs a lane, and returns when it has drained.
pub async fn drive(node: Arc<Node>, lane: Arc<Lane>, mut inbox: Inbox) {
    let machine = LaneMachine::new(
        lane.id.clone(),
        lane.limits.clone(),
        lane.throttle.clone(),
        Instant::now(),
    );
    let driver = Driver {
        machine: RefCell::new(machine),
        requests: Requests::new(&node, &lane.id),
        node: &node,
        lane: &lane,
        is_giving_up: false.into(),
        unshared_pause: None.into(),
        is_breaker_open: false.into(),
    };
    let mut calls = FuturesUnordered::new();
    let mut chores = FuturesUnordered::<Chore>::new();
    let mut tick = pin!(sleep_until(Instant::now()));
    // The first poll's findings, such as a hold, must be known before any work starts.
    driver.take_messages(&mut inbox);
    loop {
        let commands = driver.machine.borrow_mut().advance(node.now());
        for command in commands {
            match command {
                Command::Call { call, request } => calls.push(driver.call(call, request)),
                Command::Report(report) => {
                    chores.extend(driver.tell_webhooks(&report));
                    publish(report, &lane, &node);
                }
                other => chores.extend(driver.chore(other)),
            }
        }
        let (next_tick, has_more_calls) = {
            let mut machine = driver.machine.borrow_mut();
            if machine.is_drained() && chores.is_empty() && inbox.is_empty() {
                return;
            }
            lane.takes_immediate
                .store(machine.takes_immediate(node.now()), Relaxed);
            lane.is_in_outage.store(machine.is_in_outage(), Relaxed);
            (machine.next_tick(), machine.has_more_calls())
        };
        if let Some(next_tick) = next_tick
            && next_tick != tick.deadline()
        {
            tick.as_mut().reset(next_tick);
        }
        tokio::select! {
            Some(event) = calls.next() => driver.hand_in(with_finished(event, &mut calls)),
            Some(event) = chores.next() => {
                let events = with_finished(event, &mut chores);
                driver.hand_in(events.into_iter().flatten());
            }
            Some(message) = inbox.recv() => {
                driver.take(message);
                driver.take_messages(&mut inbox);
            }
            () = &mut tick, if next_tick.is_some() => {}
            () = tokio::task::yield_now(), if has_more_calls => {}
        }
    }
}

/// Returns `first` and whatever else has finished meanwhile, so that one `advance` serves them all.
fn with_finished<F: Future>(first: F::Output, rest: &mut FuturesUnordered<F>) -> Vec<F::Output> {
    let mut finished = vec![first];
    while let Some(Some(output)) = rest.next().now_or_never() {
        finished.push(output);
    }
    finished
}

impl Driver<'_> {
    fn take_messages(&self, inbox: &mut Inbox) {
        while let Ok(message) = inbox.try_recv() {
            self.take(message);
        }
    }

    fn take(&self, message: Message) {
        match message {
            Message::Event(event) => self.hand_in([event]),
            Message::Read(reply) => {
                let reading = self.machine.borrow_mut().reading(self.node.now());
                reply.send(reading).ok();
            }
        }
    }

    fn hand_in(&self, events: impl IntoIterator<Item = LaneEvent>) {
        let mut machine = self.machine.borrow_mut();
        let now = self.node.now();
        for event in events {
            machine.handle(event, now);
        }
    }

    /// Makes one call. The timeout starts only once the call has its token and its stream.
    async fn call(&self, call: Call, outgoing: Outgoing) -> LaneEvent {
        let Outgoing {
            request,
            address,
            sender,
        } = outgoing;
        if !Arc::ptr_eq(&sender, &self.lane.sender()) {
            // The settings have changed, so the request is built again.
            return Event::Answered {
                call,
                answer: None,
                took: Duration::ZERO,
            };
        }
        let mut began = Instant::now();
        let mut answer = match sender.prepare(request).await {
            Ok(prepared) => {
                let now = self.node.now();
                if !self.machine.borrow_mut().may_send(&call, now) {
                    return Event::Answered {
                        call,
                        answer: None,
                        took: now.instant - began,
                    };
                }
                began = now.instant;
                self.lane.metrics.inflight.inc();
                let answer = prepared.send().await;
                self.lane.metrics.inflight.dec();
                answer
            }
            Err(failure) => failure,
        };
        // Some providers quote the address, which must stay out of deliveries and logs.
        if !answer.words.text.is_empty() {
            answer.words.text = address.redact(&answer.words.text);
        }
        Event::Answered {
            call,
            answer: Some(answer),
            took: began.elapsed(),
        }
    }

    fn tell_webhooks(&self, report: &Report) -> Option<Chore<'_>> {
        match report {
            Report::BreakerOpened(_) if !self.is_breaker_open.replace(true) => {}
            Report::BreakerClosed => self.is_breaker_open.set(false),
            Report::PausedUntil(_) => {}
            _ => return None,
        }
        let node = self.node;
        let app = &self.lane.id.app;
        let reading = self.machine.borrow_mut().reading(node.now());
        let notice = self.lane.notice(&*node.store, &reading)?;
        Some(Box::pin(async move {
            let add = || {
                node.store
                    .add_notice(app, EventType::DestinationChanged, notice.clone())
            };
            while add().await.is_err() && !node.draining.is_cancelled() {
                sleep(AFTER_FAILURE).await;
            }
            None
        }))
    }

    fn chore(&self, command: Command<Outgoing>) -> Option<Chore<'_>> {
        let node = self.node;
        let lane = &self.lane.id;
        let store = &self.node.store;
        Some(match command {
            Command::Lease {
                queue,
                wanted,
                limit,
            } => Box::pin(async move {
                let until = store.now() + node.lease;
                let leased = store.lease(wanted, until, limit).await.unwrap_or_default();
                let mut batches = node.with_broadcasts(leased).await.unwrap_or_default();
                let updates = batches
                    .iter_mut()
                    .map(|(batch, active)| follow_quiet_hours(node, batch, active));
                join_all(updates).await;
                if self.lane.is_newly_mended() {
                    for (batch, _) in &mut batches {
                        batch.ledger.end_wait_for_credentials(store.now());
                    }
                }
                Some(Event::Leased { queue, batches })
            }),
            Command::Load {
                hold,
                broadcast,
                addresses,
                places,
            } => Box::pin(async move {
                let sender = self.lane.sender();
                let loading = self.requests.load(sender, &broadcast, addresses, places);
                let requests = loading.await;
                Some(Event::Loaded { hold, requests })
            }),
            Command::Record { hold, checkpoint } => {
                Box::pin(store.record(checkpoint).map(move |result| {
                    let written = match result {
                        Ok(true) => Written::Stored,
                        Ok(false) => Written::Refused,
                        Err(_) => Written::Failed,
                    };
                    Some(Event::Recorded { hold, written })
                }))
            }
            Command::Returned {
                broadcast,
                tally,
                quiet_hours,
            } => Box::pin(async move {
                if tally.is_none() {
                    let id = broadcast.broadcast.id;
                    tracing::warn!(
                        parent: broadcast.span(),
                        %lane,
                        broadcast = %id,
                        "a batch was taken over"
                    );
                    self.lane.metrics.leases_lost.inc();
                }
                node.active.keep_pace(&broadcast, Instant::now());
                let channel = lane.destination.channel();
                ending::after_batch(node, &broadcast, channel, tally.as_ref())
                    .await
                    .ok();
                node.wake_unless_quiet(&broadcast.broadcast, quiet_hours)
                    .await;
                None
            }),
            Command::GiveUp(overdue) if !self.is_giving_up.replace(true) => Box::pin(async move {
                sweeper::give_up(node, lane, overdue).await.ok();
                self.is_giving_up.set(false);
                None
            }),
            // Every call in flight may bring the same pause, so only one write runs at a time, and
            // it stores the latest.
            Command::SharePause(until) if self.unshared_pause.replace(Some(until)).is_none() => {
                Box::pin(async move {
                    while let Some(until) = self.unshared_pause.get() {
                        let change = DestinationChange::PauseUntil(until);
                        let is_shared = store.change_destination(lane, change, None).await.is_ok();
                        if !is_shared && store.now() < until && !node.draining.is_cancelled() {
                            sleep(AFTER_FAILURE).await;
                            continue;
                        }
                        self.unshared_pause
                            .update(|latest| latest.filter(|latest| *latest > until));
                    }
                    None
                })
            }
            Command::GiveUp(_)
            | Command::SharePause(_)
            | Command::Call { .. }
            | Command::Report(_) => return None,
        })
    }
}
