//! Leases a lane's due batches while it has room to start calls, never waiting for a batch's slowest one.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use super::Lane;
use super::condition::Access;
use super::run::{Crowding, Run};
use crate::domain::BroadcastId;
use crate::engine::Engine;
use crate::store::{Result, Wanted};

/// How many batches of each size may be queueing for permits. A large broadcast gets one of the places.
const SMALL_PLACES: usize = 256;
const LARGE_PLACES: usize = 32;

struct Dispatcher {
    engine: Arc<Engine>,
    lane: Arc<Lane>,
    runs: Vec<Weak<Run>>,
    crowding: Rc<Crowding>,
    /// While there are more large broadcasts than places, those that have had one in this round.
    served: Vec<BroadcastId>,
    last_probe_was_small: bool,
}

/// Returns when the node drains. It must run on a `LocalSet`.
pub async fn dispatch(engine: Arc<Engine>, lane: Arc<Lane>) {
    let mut dispatcher = Dispatcher {
        engine,
        lane,
        runs: Vec::new(),
        crowding: Rc::default(),
        served: Vec::new(),
        last_probe_was_small: false,
    };
    while !dispatcher.engine.is_draining() {
        // What was wanted is wanted again at the next poll.
        if let Err(error) = dispatcher.take_work().await {
            tracing::debug!(lane = %dispatcher.lane.id, %error, "no batch could be leased");
        }
        dispatcher.engine.draining.run_until_cancelled(dispatcher.lane.wake.notified()).await;
    }
}

impl Dispatcher {
    async fn take_work(&mut self) -> Result<()> {
        self.runs.retain(|run| run.strong_count() > 0);
        // A batch whose lease has lapsed would be leased again, and what its calls have done would be lost. And
        // while one cannot record its answers, another would only add to what a crash repeats.
        if !self.engine.is_store_up() || self.runs().any(|run| run.has_lapsed() || run.is_behind()) {
            return Ok(());
        }
        match self.lane.condition.access(self.engine.store.now()) {
            Access::None => Ok(()),
            Access::Probes(left) => self.take_probes(left as usize).await,
            Access::Full => {
                self.take_small().await?;
                self.take_large().await
            }
        }
    }

    fn runs(&self) -> impl Iterator<Item = Rc<Run>> {
        self.runs.iter().filter_map(Weak::upgrade)
    }

    fn feeding(&self, small: bool) -> Vec<BroadcastId> {
        self.runs().filter(|run| run.small == small && run.feeding.get()).map(|run| run.live.broadcast.id).collect()
    }

    async fn take_small(&mut self) -> Result<()> {
        let room = SMALL_PLACES.saturating_sub(self.feeding(true).len());
        self.crowding.small.set(room == 0);
        if room > 0 && self.lane.small_wanted.swap(false, Relaxed) && self.lease(true, Vec::new(), room).await? == room
        {
            self.lane.offer(true, true);
        }
        Ok(())
    }

    async fn take_large(&mut self) -> Result<()> {
        let mut except = self.feeding(false);
        self.crowding.large.set(except.len() >= LARGE_PLACES);
        if self.crowding.large.get() {
            except.retain(|id| !self.served.contains(id));
            self.served.extend(except);
            return Ok(());
        }
        let has_idle_offer = self.lane.large_offered.swap(false, Relaxed) && except.is_empty();
        let wanted = self.lane.large_wanted.swap(0, Relaxed).max(has_idle_offer.into());
        if wanted == 0 {
            return Ok(());
        }
        except.extend(&self.served);
        let found = self.lease(false, except, 1).await? == 1;
        let left = if found {
            wanted - 1
        } else if std::mem::take(&mut self.served).is_empty() {
            0
        } else {
            wanted
        };
        if left > 0 {
            self.lane.large_wanted.fetch_max(left, Relaxed);
            self.lane.wake.notify_one();
        }
        Ok(())
    }

    async fn take_probes(&mut self, probes: usize) -> Result<()> {
        if !self.lane.small_wanted.swap(false, Relaxed) {
            return Ok(());
        }
        let mut room = probes.saturating_sub(self.feeding(true).len() + self.feeding(false).len());
        while room > 0 && self.take_probe().await? {
            room -= 1;
        }
        Ok(())
    }

    /// Small and large take turns, and each probe comes from another broadcast, or failing that another batch, so
    /// that no one group of addresses decides for the destination.
    async fn take_probe(&mut self) -> Result<bool> {
        let last = self.last_probe_was_small;
        for (small, from_others) in [(!last, true), (last, true), (false, false)] {
            let except = if from_others { self.feeding(small) } else { Vec::new() };
            if self.lease(small, except, 1).await? == 1 {
                self.last_probe_was_small = small;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn lease(&mut self, small: bool, mut except: Vec<BroadcastId>, limit: usize) -> Result<usize> {
        let (engine, leased_at) = (&self.engine, Instant::now());
        except.extend(engine.roster.paused(&self.lane.id.app));
        let wanted = Wanted::Due { lane: self.lane.id.clone(), small, except };
        let batches = engine.store.lease(wanted, engine.store.now() + engine.lease, limit).await?;
        let count = batches.len();
        let loading = batches.iter().map(|batch| engine.roster.load(&*engine.store, batch.id.broadcast));
        let lives = futures::future::try_join_all(loading).await?;
        for (batch, live) in batches.into_iter().zip(lives) {
            let Some(live) = live else {
                engine.settle(batch, |_, _| Some(crate::domain::Standing::Cancelled)).await?;
                continue;
            };
            let run =
                Rc::new(Run::new(engine.clone(), self.lane.clone(), self.crowding.clone(), live, batch, leased_at));
            self.runs.push(Rc::downgrade(&run));
            engine.sending.spawn_local(async move { run.complete().await });
        }
        Ok(count)
    }
}
