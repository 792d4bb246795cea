//! Starts a held batch's calls, one at a time, as permits come free.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Pass;
use super::condition::{Access, Refusal};
use super::run::{Run, Start};
use super::stage::Stage;
use crate::domain::Delivery;
use crate::flow::WindowPermit;

const FIRST_STAGE: usize = 100;
const LARGEST_STAGE: usize = 256;
/// How often a feeder that waits looks at pauses, holds and retries.
const GLANCE: Duration = Duration::from_millis(50);
/// How long a batch keeps its place while others wait for one.
const TURN: Duration = Duration::from_secs(2);
/// How long a small batch may then wait for its own rate.
const LONGEST_IDLE: Duration = Duration::from_millis(200);

pub struct Feeder<'a> {
    run: &'a Run,
    stage: Option<Stage<'a>>,
    /// How many may be staged for an at-most-once call. It outlasts a stage, so that nobody waits for more while
    /// holding a pass that their holders need.
    intents: Option<WindowPermit>,
    /// Follows what was used of the last stage, so that a slow pace does not encrypt for nothing.
    started_of_stage: usize,
    began: Instant,
    has_probed: bool,
    gave_way: bool,
}

impl<'a> Feeder<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self {
            run,
            stage: None,
            intents: None,
            started_of_stage: FIRST_STAGE / 2,
            began: Instant::now(),
            has_probed: false,
            gave_way: false,
        }
    }

    /// `None` once nothing can be started and nothing is in flight.
    pub async fn next(&mut self) -> Option<Start> {
        let run = self.run;
        loop {
            if let Some(start) = self.try_next().await {
                return Some(start);
            }
            (self.stage, self.intents) = (None, None);
            let now = run.engine.store.now();
            if let Some(ending) = run.live.last_word(now) {
                run.book.borrow_mut().settle(|_, _| Some(ending));
            }
            if self.access() != Access::None && run.book.borrow().due(now).next().is_some() {
                continue;
            }
            if run.feeding.replace(false) && !run.small {
                run.lane.offer(false, true);
            }
            run.lane.wake.notify_one();
            if run.in_flight.get() == 0 {
                return None;
            }
            timeout(GLANCE, run.needs_feeding.notified()).await.ok();
        }
    }

    fn access(&self) -> Access {
        let now = self.run.engine.store.now();
        if self.gave_way || self.run.must_stop(now) { Access::None } else { self.run.lane.condition.access(now) }
    }

    async fn try_next(&mut self) -> Option<Start> {
        let run = self.run;
        if matches!(self.access(), Access::Probes(_)) {
            self.stage = None;
            // The sweeper cannot reach a batch that is held for one round of probes after another.
            if let Some(overdue) = run.engine.overdue(&run.lane) {
                run.book.borrow_mut().settle(|since, last| overdue.verdict(&run.live, since, last));
            }
            // Leaves the other probes to other batches, if there are any.
            if std::mem::replace(&mut self.has_probed, true) {
                sleep(GLANCE).await;
            }
        }
        if self.stage.as_ref().is_none_or(Stage::is_empty) {
            self.give_way_if_due();
            if self.access() == Access::None || run.book.borrow().due(run.engine.store.now()).next().is_none() {
                return None;
            }
            run.feeding.set(true);
        }
        // The broadcast's own pace comes first, so that it waits for that without holding what others need.
        self.unless_stopped(run.live.throttle.take(|| run.live.control().rate)).await?;
        if self.is_at_most_once() && self.intents.as_ref().is_none_or(|intents| intents.num_permits() == 0) {
            let intents = if run.small { &run.lane.small_intents } else { &run.lane.large_intents };
            let wanted = self.candidates().len().min(intents.size().div_ceil(2));
            self.intents = Some(self.unless_stopped(intents.take_up_to(wanted)).await?);
        }
        let (_, size) = self.peek().await?;
        let entering = async {
            run.wait_for_recorder().await;
            run.lane.enter(run.small, size).await
        };
        let pass = self.unless_stopped(entering).await?;
        self.start(pass, size).await
    }

    fn is_at_most_once(&self) -> bool {
        self.run.live.broadcast.spec.delivery == Delivery::AtMostOnce
    }

    async fn unless_stopped<T>(&mut self, waiting: impl Future<Output = T>) -> Option<T> {
        let stopped = async {
            while self.access() != Access::None {
                sleep(GLANCE).await;
                self.give_way_if_due();
            }
        };
        tokio::select! {
            biased;
            done = waiting => Some(done),
            () = stopped => None,
        }
    }

    fn give_way_if_due(&mut self) {
        let run = self.run;
        if !run.is_crowded() {
            return;
        }
        // Small sends cannot wait a turn for one that has nothing to do.
        if let Some(wait) = run.live.pace_wait().filter(|wait| run.small && *wait > LONGEST_IDLE) {
            run.rest_until.set(run.engine.store.now() + wait.min(TURN));
            self.gave_way = true;
        }
        self.gave_way |= self.began.elapsed() >= TURN;
    }

    /// The wait for the pass may have been long. The pass is kept over a fresh stage, or a slow lane would starve.
    async fn start(&mut self, mut pass: Pass, size_taken: usize) -> Option<Start> {
        let run = self.run;
        self.stage.take_if(|stage| stage.is_stale());
        let (index, size) = self.peek().await?;
        if size > size_taken {
            drop(pass.bytes.split(pass.bytes.num_permits()));
            pass.bytes = run.lane.bytes.take(size).await;
        }
        let is_retry = run.book.borrow().is_retry(index);
        match run.lane.condition.admit(is_retry) {
            Ok(ticket) => {
                let (addressee, request) = self.stage.as_mut()?.pop()?;
                self.started_of_stage += 1;
                drop(self.intents.as_mut().and_then(|intents| intents.split(1)));
                run.in_flight.update(|calls| calls + 1);
                Some(Start { addressee, request, pass, ticket })
            }
            Err(Refusal::OverBudget) => {
                self.stage = None;
                let deferred = run.book.borrow_mut().defer_retries(&run.rules());
                run.lane.metrics.retries_deferred.inc_by(deferred as u64);
                None
            }
            Err(Refusal::Closed) => None,
        }
    }

    /// The next recipient and its request's size, staging more if need be.
    async fn peek(&mut self) -> Option<(usize, usize)> {
        loop {
            if let Some(stage) = &mut self.stage
                && let Some(next) = stage.peek().await
            {
                return Some(next);
            }
            self.stage = None;
            let indices = self.pick();
            if indices.is_empty() {
                return None;
            }
            self.run.lane.throttle.touch();
            match Stage::load(self.run, indices).await {
                Ok(stage) => self.stage = Some(stage),
                Err(_) => self.gave_way = true,
            }
        }
    }

    fn pick(&mut self) -> Vec<usize> {
        let mut picked = self.candidates();
        if let Some(intents) = &self.intents {
            picked.truncate(intents.num_permits());
        }
        self.started_of_stage = 0;
        picked
    }

    fn candidates(&self) -> Vec<usize> {
        let (run, now) = (self.run, self.run.engine.store.now());
        let paced = run.live.control().rate.map_or(usize::MAX, |rate| (rate / 2.0).ceil() as usize);
        let size = (2 * self.started_of_stage).clamp(8, LARGEST_STAGE).min(paced);
        match self.access() {
            Access::Full => run.book.borrow().due(now).take(size).collect(),
            Access::Probes(_) => run.book.borrow().probe(now).into_iter().collect(),
            Access::None => Vec::new(),
        }
    }
}
