//! Starts broadcasts that are due, and settles what no lane will: the cancelled, the expired, the given up and the
//! unconfigured. It makes no calls, so no breaker holds it up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::poller::POLL;
use super::roster::Live;
use super::{Engine, Lane};
use crate::domain::{Batch, Broadcast, BroadcastId, LaneId, Reason, Standing, Time};
use crate::store::{Checkpoint, Result, Wanted};

const CLAIM: usize = 32;
const SETTLE: usize = 32;
/// A broadcast that is merely waiting is looked at ever less often, up to this.
const LONGEST_NEGLECT: Duration = Duration::from_mins(10);

/// Those who have waited since `cutoff` are given up.
pub(super) struct Overdue {
    cutoff: Time,
    reason: Reason,
}

impl Overdue {
    pub fn verdict(&self, live: &Live, since: Time, last_failure: Option<Reason>) -> Option<Standing> {
        let control = live.control();
        let is_overdue = !control.paused && since.max(control.resumed_at) <= self.cutoff;
        is_overdue.then_some(Standing::Failed(last_failure.unwrap_or(self.reason)))
    }
}

impl Engine {
    pub(super) async fn attend_to_due(self: Arc<Self>) {
        loop {
            let Ok(mut permits) = self.attendants.clone().acquire_many_owned(CLAIM as u32).await else { return };
            let claimed = self.store.claim_broadcasts(self.store.now() + self.lease, CLAIM).await.unwrap_or_default();
            let more = claimed.len() == CLAIM;
            for (broadcast, permit) in claimed.into_iter().zip(std::iter::from_fn(|| permits.split(1))) {
                self.attend_in_background(broadcast, permit);
            }
            drop(permits);
            if !more {
                timeout(POLL, self.attention_wanted.notified()).await.ok();
            }
        }
    }

    pub(super) fn attend_in_background(self: &Arc<Self>, broadcast: Broadcast, permit: OwnedSemaphorePermit) {
        let (engine, live) = (self.clone(), self.roster.enter(&broadcast));
        self.in_background(async move {
            // The claim runs out, and then it is tried again.
            if let Err(error) = engine.attend(&broadcast, &live).await {
                tracing::debug!(broadcast = %broadcast.id, %error, "the broadcast will be taken up again");
            }
            drop(permit);
        });
    }

    async fn attend(&self, broadcast: &Broadcast, live: &Live) -> Result<()> {
        let (id, schedule) = (broadcast.id, &broadcast.spec.schedule);
        if broadcast.control.cancelled {
            live.steer(broadcast.control);
        }
        let mut listing = broadcast.listing;
        let has_started = listing.horizon.is_some() || self.store.now() >= schedule.starts_at;
        if !listing.complete && (has_started || live.control().cancelled) {
            listing = self.plan(broadcast, live).await?;
        }
        let (now, asked) = (self.store.now(), Instant::now());
        let routine = now + now.since(schedule.starts_at).min(LONGEST_NEGLECT).max(self.lease);
        let next_look = if listing.complete {
            schedule.expires_at.map_or(routine, |at| at.min(routine))
        } else {
            schedule.starts_at
        };
        let Some(control) = self.store.note_progress(id, listing, next_look).await? else { return Ok(()) };
        live.learn(control, asked);

        let Some(ending) = live.last_word(now) else { return self.end_if_done(id).await.map(drop) };
        loop {
            let batches = self.store.lease(Wanted::Unheld(id), self.store.now() + self.lease, SETTLE).await?;
            if batches.is_empty() {
                break;
            }
            futures::future::try_join_all(batches.into_iter().map(|batch| self.settle(batch, |_, _| Some(ending))))
                .await?;
        }
        // Those who hold the rest settle it, unless they die first.
        if !self.end_if_done(id).await? {
            self.store.note_progress(id, listing, self.store.now() + POLL).await?;
        }
        Ok(())
    }

    /// Gives a leased batch back with `verdict` applied, and says whether that ended anybody.
    pub(super) async fn settle(
        &self,
        mut batch: Batch,
        verdict: impl Fn(Time, Option<Reason>) -> Option<Standing>,
    ) -> Result<bool> {
        let before = batch.ledger.tally();
        batch.ledger.forget_calls();
        batch.ledger.settle(verdict);
        let checkpoint = Checkpoint::of(&batch, 1, None, self.store.now());
        let after = checkpoint.tally.clone();
        if self.store.checkpoint(checkpoint).await? {
            self.count_outcomes(&batch.id.lane, &before, &after);
        }
        Ok(after.pending < before.pending)
    }

    pub(super) async fn sweep_lanes(self: Arc<Self>) {
        let mut orphaned_since = HashMap::new();
        loop {
            sleep(POLL).await;
            let Ok(due) = self.store.due_lanes().await else { continue };
            orphaned_since.retain(|id, _| due.contains(id));
            for id in due {
                let swept = match self.lanes.get(&id) {
                    Some(lane) => {
                        lane.look_for_work();
                        let Some(overdue) = self.overdue(lane) else { continue };
                        self.sweep(&id, overdue.cutoff, |live, since, last| overdue.verdict(live, since, last)).await
                    }
                    None if self.is_served(&id) => {
                        orphaned_since.remove(&id);
                        Ok(())
                    }
                    // The node that serves it may only be restarting.
                    None if orphaned_since.entry(id.clone()).or_insert_with(Instant::now).elapsed() < self.lease => {
                        Ok(())
                    }
                    None => {
                        self.sweep(&id, Time(i64::MAX), |_, _, _| Some(Standing::Failed(Reason::NotConfigured))).await
                    }
                };
                if let Err(error) = swept {
                    tracing::debug!(lane = %id, %error, "the sweep will be tried again");
                }
            }
        }
    }

    /// `None` unless the lane's outage has lasted for `retry.give_up_after` without a break.
    pub(super) fn overdue(&self, lane: &Lane) -> Option<Overdue> {
        let cutoff = self.store.now() - self.retry.give_up_after;
        let (_, reason) = lane.condition.outage().filter(|(began, _)| *began <= cutoff)?;
        // The fault is this node's alone if another is getting through.
        let is_local = self.peers.lock().iter().any(|peer| peer.busy.contains(&lane.id.to_string()));
        (!is_local).then_some(Overdue { cutoff, reason })
    }

    /// Works for about one poll, so that a long sweep does not keep other lanes from hearing of their work.
    async fn sweep(
        &self,
        lane: &LaneId,
        since: Time,
        verdict: impl Fn(&Live, Time, Option<Reason>) -> Option<Standing>,
    ) -> Result<()> {
        let (began, mut except): (_, Vec<BroadcastId>) = (Instant::now(), self.roster.paused(&lane.app));
        while began.elapsed() < POLL {
            let wanted = Wanted::Overdue { lane: lane.clone(), since, except: except.clone() };
            let batches = self.store.lease(wanted, self.store.now() + self.lease, SETTLE).await?;
            if batches.is_empty() {
                break;
            }
            let settle = async |batch: Batch| -> Result<_> {
                let id = batch.id.broadcast;
                let live = self.roster.load(&*self.store, id).await?;
                let ruling =
                    |since, last| live.as_ref().map_or(Some(Standing::Cancelled), |live| verdict(live, since, last));
                let ended_some = self.settle(batch, ruling).await?;
                self.end_if_done(id).await?;
                Ok((!ended_some).then_some(id))
            };
            except.extend(futures::future::try_join_all(batches.into_iter().map(settle)).await?.into_iter().flatten());
        }
        Ok(())
    }
}
