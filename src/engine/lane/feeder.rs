//! Starts a held batch's calls, one at a time, as permits come free.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Pass;
use super::condition::{Access, Refusal};
use super::run::{Run, Start};
use super::stage::Stage;
use crate::domain::Delivery;

const FIRST_STAGE: usize = 100;
const LARGEST_STAGE: usize = 256;
/// How often a feeder that waits looks at pauses, holds and retries.
const GLANCE: Duration = Duration::from_millis(50);
/// How long a batch keeps its place while others wait for one.
const TURN: Duration = Duration::from_secs(2);

pub struct Feeder<'a> {
    run: &'a Run,
    stage: Option<Stage<'a>>,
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
            self.stage = None;
            let now = run.engine.store.now();
            if let Some(ending) = run.live.last_word(now) {
                run.book.borrow_mut().end_waiting(ending);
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
            // Leaves the other probes to other batches, if there are any.
            if std::mem::replace(&mut self.has_probed, true) {
                sleep(GLANCE).await;
            }
        }
        let (_, size) = self.peek().await?;
        let entering = async {
            run.live.throttle.take(|| run.live.control().rate).await;
            run.wait_for_recorder().await;
            run.lane.enter(run.small, size).await
        };
        let pass = tokio::select! {
            biased;
            pass = entering => pass,
            () = self.until_stopped() => return None,
        };
        self.start(pass, size).await
    }

    async fn until_stopped(&mut self) {
        while self.access() != Access::None {
            sleep(GLANCE).await;
            self.give_way_if_due();
        }
    }

    fn give_way_if_due(&mut self) {
        self.gave_way |= self.began.elapsed() >= TURN && self.run.is_crowded();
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
            self.run.feeding.set(true);
            self.run.lane.throttle.touch();
            match Stage::load(self.run, indices).await {
                Ok(stage) => self.stage = Some(stage),
                Err(_) => self.gave_way = true,
            }
        }
    }

    fn pick(&mut self) -> Vec<usize> {
        self.give_way_if_due();
        let (run, now) = (self.run, self.run.engine.store.now());
        // Whoever is staged for an at-most-once call is lost in a crash.
        let most = match run.live.broadcast.spec.delivery {
            Delivery::AtLeastOnce => LARGEST_STAGE,
            Delivery::AtMostOnce => (run.engine.concurrency / 4).clamp(1, LARGEST_STAGE),
        };
        let size = (2 * std::mem::take(&mut self.started_of_stage)).max(8).min(most);
        match self.access() {
            Access::Full => run.book.borrow().due(now).take(size).collect(),
            Access::Probes(_) => run.book.borrow().probe(now).into_iter().collect(),
            Access::None => Vec::new(),
        }
    }
}
