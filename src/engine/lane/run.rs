//! One leased batch, from its first call to giving it back. Calls and checkpoints run side by side. No call starts
//! past the lease's local deadline, or while answers are waiting too long to be stored: that is what bounds the
//! duplicates after a crash or a freeze.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::book::Book;
use super::feeder::Feeder;
use super::ruling::Rules;
use super::stage::Addressee;
use super::{Lane, Pass};
use crate::domain::{Batch, Standing, SubscriptionKey, Tally, Time};
use crate::engine::Engine;
use crate::engine::roster::{Live, STAGE_LIFE};
use crate::flow::{Health, Ticket};
use crate::provider::{Answer, Request, Verdict};
use crate::store::{Checkpoint, Deactivation, Result};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);
const LONGEST_UNRECORDED: Duration = Duration::from_millis(240);
/// A call that waited longer for a token or a stream is paced again.
const PERMIT_LIFE: Duration = Duration::from_millis(20);

/// Whether batches of each size are waiting for a place in the lane.
#[derive(Default)]
pub struct Crowding {
    pub small: Cell<bool>,
    pub large: Cell<bool>,
}

/// A call that has all its permits.
pub struct Start {
    pub addressee: Addressee,
    pub request: Request,
    pub pass: Pass,
    pub ticket: Ticket,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tenure {
    /// With the time at which the last renewal was asked for.
    Held(Instant),
    Over,
}

pub struct Run {
    pub engine: Arc<Engine>,
    pub lane: Arc<Lane>,
    pub live: Arc<Live>,
    pub small: bool,
    pub book: RefCell<Book>,
    /// It has recipients queueing for permits.
    pub feeding: Cell<bool>,
    pub in_flight: Cell<usize>,
    pub needs_feeding: Notify,
    /// Once given back, the batch is not due before this.
    pub rest_until: Cell<Time>,
    crowding: Rc<Crowding>,
    tenure: Cell<Tenure>,
    /// When the oldest change was made that the checkpoint under way holds.
    recording_since: Cell<Option<Instant>>,
    stored_tally: RefCell<Tally>,
    calls_over: Cell<bool>,
    record_wanted: Notify,
    recorded: Notify,
}

impl Run {
    pub fn new(
        engine: Arc<Engine>,
        lane: Arc<Lane>,
        crowding: Rc<Crowding>,
        live: Arc<Live>,
        batch: Batch,
        leased_at: Instant,
    ) -> Self {
        Self {
            engine,
            lane,
            live,
            crowding,
            small: batch.small,
            stored_tally: batch.ledger.tally().into(),
            book: Book::new(batch).into(),
            feeding: true.into(),
            in_flight: 0.into(),
            needs_feeding: Notify::new(),
            rest_until: Time(0).into(),
            tenure: Tenure::Held(leased_at).into(),
            recording_since: None.into(),
            calls_over: false.into(),
            record_wanted: Notify::new(),
            recorded: Notify::new(),
        }
    }

    pub async fn complete(&self) {
        let calling = async {
            let starts =
                futures::stream::unfold(Feeder::new(self), async |mut feeder| Some((feeder.next().await?, feeder)));
            starts.for_each_concurrent(None, |start| self.call(start)).await;
            self.calls_over.set(true);
            self.record_wanted.notify_one();
        };
        tokio::join!(calling, self.keep_recording());
        if self.stored_tally.borrow().pending == 0 {
            // The sweeper, or the next reader, ends the broadcast if this fails.
            self.engine.end_if_done(self.live.broadcast.id).await.ok();
        }
    }

    /// A tenth of the lease is left unused, for the difference between this node's clock and the store's.
    pub fn has_lapsed(&self) -> bool {
        matches!(self.tenure.get(), Tenure::Held(renewed) if renewed.elapsed() >= self.engine.lease.mul_f64(0.9))
    }

    pub fn must_stop(&self, now: Time) -> bool {
        let holds_lease = self.tenure.get() != Tenure::Over && !self.has_lapsed();
        !holds_lease || self.engine.is_draining() || self.live.control().paused || self.live.last_word(now).is_some()
    }

    pub fn is_crowded(&self) -> bool {
        if self.small { self.crowding.small.get() } else { self.crowding.large.get() }
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules {
            retry: &self.engine.retry,
            delivery: self.live.broadcast.spec.delivery,
            now: self.engine.store.now(),
            clock_reset_at: self.live.control().resumed_at.max(self.lane.condition.released_at()),
        }
    }

    async fn call(&self, Start { addressee, request, pass, ticket }: Start) {
        let (lane, began) = (&self.lane, Instant::now());
        let answered = match lane.sender.prepare(request).await {
            Ok(call) => {
                let waited = began.elapsed();
                if waited > PERMIT_LIFE {
                    let paced_again = async {
                        self.live.throttle.take_again(waited, || self.live.control().rate).await;
                        lane.throttle.take_again(waited, || lane.rate()).await;
                    };
                    timeout(STAGE_LIFE, paced_again).await.ok();
                }
                let now = self.engine.store.now();
                let is_fresh = addressee.loaded_at.elapsed() < STAGE_LIFE && !self.is_behind();
                if is_fresh && !self.must_stop(now) && lane.condition.honours(ticket, now) {
                    let sent = Instant::now();
                    lane.metrics.inflight.inc();
                    let answer = call.send().await;
                    lane.metrics.inflight.dec();
                    Some((answer, sent.elapsed()))
                } else {
                    None
                }
            }
            Err(failure) => Some((failure, began.elapsed())),
        };
        drop(pass);
        let index = addressee.index;
        self.book.borrow_mut().put_back(index);
        match answered {
            Some((answer, took)) => self.take_answer(addressee, answer, ticket, took),
            None => lane.condition.hand_back(ticket),
        }
        self.in_flight.update(|calls| calls - 1);
        let waits = matches!(self.book.borrow().batch.ledger.entries[index].standing, Standing::Waiting { .. });
        if waits || self.in_flight.get() == 0 {
            self.needs_feeding.notify_one();
        }
    }

    fn take_answer(&self, addressee: Addressee, mut answer: Answer, ticket: Ticket, took: Duration) {
        let (Addressee { index, address, registered_at, .. }, rules) = (addressee, self.rules());
        // Some providers quote the address, which must stay out of deliveries and logs.
        if !answer.words.text.is_empty() {
            answer.words.text = address.redact(&answer.words.text);
        }
        let book = &mut *self.book.borrow_mut();
        let entry = &mut book.batch.ledger.entries[index];
        let mut ruling = rules.apply(&answer, entry, &mut book.allowances[index], registered_at);
        if ruling.is_attempt {
            self.count_call(&answer, took, entry.attempts > 1);
            book.quote(index, &answer.words);
        }
        if let Some((status, registered_at)) = ruling.deactivate.zip(registered_at) {
            book.dead.push(Deactivation { key: SubscriptionKey(book.batch.members[index]), registered_at, status });
        }
        // Unless others beside it were answered, nothing says that the recipient is what hangs.
        if ruling.health == Health::SilentAgain && !book.has_answers() {
            ruling.health = Health::Silent;
        }
        if self.lane.condition.record(ticket, &answer, &ruling, took, rules.now) {
            self.lane.look_for_work();
        }
    }

    fn count_call(&self, answer: &Answer, took: Duration, is_retry: bool) {
        let metrics = &self.lane.metrics;
        metrics.attempts.inc();
        metrics.call_duration.observe(took.as_secs_f64());
        if is_retry {
            metrics.retries.inc();
        }
        match (answer.words.status, answer.verdict) {
            (Some(status), _) => metrics.status(status).inc(),
            (None, Verdict::Timeout) => metrics.timeouts.inc(),
            (None, _) => metrics.errors.inc(),
        }
    }

    /// When the oldest change was made that the store has not confirmed.
    fn unrecorded_since(&self) -> Option<Instant> {
        let oldest = self.recording_since.get().or(self.book.borrow().changed_at);
        oldest.filter(|_| self.tenure.get() != Tenure::Over)
    }

    pub fn is_behind(&self) -> bool {
        self.unrecorded_since().is_some_and(|since| since.elapsed() >= LONGEST_UNRECORDED)
    }

    pub async fn wait_for_recorder(&self) {
        while self.is_behind() {
            self.recorded.notified().await;
        }
    }

    /// Returns when all changes so far are stored, or the lease is lost.
    pub async fn record_now(&self) {
        let asked = Instant::now();
        while self.unrecorded_since().is_some_and(|since| since <= asked) {
            self.record_wanted.notify_one();
            self.recorded.notified().await;
        }
    }

    /// Tries for as long as the store is away: outcomes are dropped only when another node has taken the batch over.
    async fn keep_recording(&self) {
        let mut serial = 0;
        while let Tenure::Held(renewed) = self.tenure.get() {
            if !self.calls_over.get() {
                timeout(CHECKPOINT_EVERY, self.record_wanted.notified()).await.ok();
            }
            let is_last = self.calls_over.get();
            if !is_last && self.unrecorded_since().is_none() && renewed.elapsed() < self.engine.lease / 3 {
                continue;
            }
            serial += 1;
            let asked = Instant::now();
            match self.record(serial, is_last).await {
                Ok(true) => self.tenure.set(if is_last { Tenure::Over } else { Tenure::Held(asked) }),
                Ok(false) => {
                    tracing::warn!(lane = %self.lane.id, broadcast = %self.live.broadcast.id, "a batch was taken over");
                    self.lane.metrics.leases_lost.inc();
                    self.tenure.set(Tenure::Over);
                }
                Err(_) => sleep(CHECKPOINT_EVERY).await,
            }
            self.recorded.notify_waiters();
        }
    }

    async fn record(&self, serial: i64, is_last: bool) -> Result<bool> {
        let Engine { store, lease, .. } = &*self.engine;
        let (checkpoint, dead) = {
            let (mut book, now) = (self.book.borrow_mut(), store.now());
            self.recording_since.set(self.recording_since.get().or(book.changed_at.take()));
            let keep_until = (!is_last).then_some(now + *lease);
            (Checkpoint::of(&book.batch, serial, keep_until, now.max(self.rest_until.get())), book.dead.clone())
        };
        if !dead.is_empty() {
            let count = dead.len();
            store.deactivate(dead).await?;
            self.book.borrow_mut().dead.drain(..count);
        }
        let tally = checkpoint.tally.clone();
        let stored = store.checkpoint(checkpoint).await?;
        if stored {
            self.engine.count_outcomes(&self.lane.id, &self.stored_tally.replace(tally.clone()), &tally);
            self.recording_since.set(None);
        }
        Ok(stored)
    }
}
