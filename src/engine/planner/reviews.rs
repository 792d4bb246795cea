//! Claims the broadcasts whose time for a review has come. A review lists what is left of the
//! audience, settles a cancelled or expired broadcast, and ends one that is done. If it fails, the
//! claim runs out and it is done again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::listing::Lister;
use super::turns::{PLACES, Place, Turns};
use crate::domain::{Broadcast, BroadcastId, Listing, Spec, Time, too_many_recipients};
use crate::engine::active::{ActiveBroadcast, span_of};
use crate::engine::clock::Now;
use crate::engine::ending::end_if_done;
use crate::engine::lane::Lanes;
use crate::engine::node::Node;
use crate::engine::review_time::next_review;
use crate::engine::steering::Steering;
use crate::engine::sweeper::settle_unheld;
use crate::store::{Advance, Claim, Damaged, Postponement, Result, Steer, StoreError, Unreadable};

const LOOK_AT_REPLACED_EVERY: Duration = Duration::from_millis(25);

pub struct Planner {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
    steering: Arc<Steering>,
    turns: Arc<Turns>,
}

impl Planner {
    pub fn new(node: Arc<Node>, lanes: Arc<Lanes>, steering: Arc<Steering>) -> Arc<Self> {
        Arc::new(Self {
            turns: Turns::new(node.reviews_due.clone()),
            node,
            lanes,
            steering,
        })
    }

    pub async fn keep_claiming(self: Arc<Self>) {
        loop {
            self.node.reviews_due.notified().await;
            while self.claim().await.is_ok_and(|claimed| claimed == PLACES) {}
        }
    }

    async fn claim(self: &Arc<Self>) -> Result<usize> {
        let store = &self.node.store;
        let Now {
            instant: read_at,
            time: due_by,
        } = self.node.now();
        let horizon = store.newest_key().await?;
        let except_apps = self.turns.crowded_apps();
        let claim = Claim {
            due_by,
            horizon,
            until: due_by + self.node.lease,
            except_apps,
            limit: PLACES,
        };
        let claimed = store.claim(claim).await?;
        let count = claimed.len();
        for broadcast in claimed {
            match broadcast {
                Ok(broadcast) => {
                    let active = self.node.active.enter(broadcast.clone(), read_at);
                    active.learn(broadcast.control, read_at);
                    let place = self.turns.take_place(&broadcast.app);
                    self.start_review(place, broadcast, active);
                }
                Err(Unreadable { id }) => {
                    store.damage().note(Damaged::Broadcast(id));
                    let review_at = Postponement::set_aside(due_by).until;
                    store.advance(reschedule(id, review_at)).await?;
                }
            }
        }
        Ok(count)
    }

    /// Returns a place in which a new broadcast can be listed at once, unless all of its app's
    /// places are taken.
    pub fn free_place(&self, app: &Arc<str>) -> Option<Place> {
        let place = self.turns.take_place(app);
        if place.is_crowded() || self.node.draining.is_cancelled() {
            return None;
        }
        Some(place)
    }

    /// Starts a review in the background. `broadcast` is as it was when it was claimed.
    pub fn start_review(
        self: &Arc<Self>,
        place: Place,
        broadcast: Broadcast,
        active: Arc<ActiveBroadcast>,
    ) {
        let planner = self.clone();
        let span = span_of(broadcast.id);
        let review = async move {
            if let Err(error) = planner.review(&place, &broadcast, &active).await {
                tracing::warn!(
                    %error,
                    "the broadcast will be taken up again when its claim runs out"
                );
            }
        };
        self.node.in_background("review", review.instrument(span));
    }

    async fn review(
        &self,
        place: &Place,
        broadcast: &Broadcast,
        active: &ActiveBroadcast,
    ) -> Result<()> {
        let node = &*self.node;
        let lanes = &*self.lanes;
        let was_listed = broadcast.listing.complete;
        if !was_listed {
            if broadcast.is_sized_later()
                && let Some(ceiling) = broadcast.spec.max_recipients
            {
                self.keep_to_ceiling(place, broadcast, ceiling).await?;
            }
            if !self.wait_for_replaced(broadcast, active).await? {
                return Ok(());
            }
            let lister = Lister {
                node,
                lanes,
                broadcast,
                active,
                place,
            };
            if !lister.list().await? {
                return Ok(());
            }
        }
        // Setting the next review overwrites one that a cancel has asked for meanwhile, so the step
        // is repeated if the broadcast was steered.
        while self.settle_and_reschedule(active, was_listed).await? {}
        Ok(())
    }

    /// Cancels a broadcast whose audience is over its ceiling, before anybody is listed.
    async fn keep_to_ceiling(
        &self,
        place: &Place,
        broadcast: &Broadcast,
        ceiling: u64,
    ) -> Result<()> {
        let store = &self.node.store;
        let has_begun =
            broadcast.listing.cursor.0 > 0 || !store.summaries(broadcast.id).await?.is_empty();
        if has_begun || broadcast.control.cancelled {
            return Ok(());
        }
        let warning = too_many_recipients(ceiling);
        // The warning is there already if a crash came between storing it and cancelling.
        if !broadcast.spec.warnings.contains(&warning) {
            if !self.has_more_than(place, broadcast, ceiling).await? {
                return Ok(());
            }
            let mut spec = Spec::clone(&broadcast.spec);
            spec.warnings.push(warning);
            store.add_warnings(broadcast.id, &spec).await?;
        }
        tracing::warn!(
            ceiling,
            "the audience is over its ceiling, so the broadcast is cancelled"
        );
        self.steering.cancel(broadcast.id).await.map(drop)
    }

    async fn has_more_than(&self, place: &Place, broadcast: &Broadcast, most: u64) -> Result<bool> {
        let node = &self.node;
        let Some(audience) = broadcast.audience.clone() else {
            return Ok(false);
        };
        let horizon = broadcast.listing.horizon.unwrap_or_default();
        let mut walk = node.walk(&broadcast.app, audience).up_to(horizon);
        let mut count = 0;
        let mut claimed_at = Instant::now();
        while !walk.is_done() && count <= most {
            let _turn = place.turn().await;
            count += walk.step().await?.len() as u64;
            if claimed_at.elapsed() >= node.lease / 3 {
                claimed_at = Instant::now();
                let claim = reschedule(broadcast.id, node.store.now() + node.lease);
                node.store.advance(claim).await?;
            }
        }
        Ok(count > most)
    }

    /// A correction is listed only when the members that it replaces have ended, since one of their
    /// calls could otherwise arrive after its own. Returns false if they have not ended; the
    /// correction is then claimed again.
    async fn wait_for_replaced(
        &self,
        broadcast: &Broadcast,
        active: &ActiveBroadcast,
    ) -> Result<bool> {
        let store = &self.node.store;
        let mut awaited = Vec::new();
        for id in self.steering.cancel_replaced(broadcast).await? {
            // A damaged broadcast never ends, and sends nothing.
            if !matches!(store.broadcast(id).await, Err(StoreError::Unreadable(_))) {
                awaited.push(id);
            }
        }
        let claimed_until = Instant::now() + self.node.lease / 3;
        while !awaited.is_empty() && active.forced_ending(store.now()).is_none() {
            if Instant::now() >= claimed_until {
                store.advance(reschedule(broadcast.id, store.now())).await?;
                return Ok(false);
            }
            sleep(LOOK_AT_REPLACED_EVERY).await;
            awaited = store.controls(awaited).await?.into_keys().collect();
        }
        Ok(true)
    }

    /// Settles a cancelled or expired broadcast, ends one that is done, and otherwise sets the next
    /// review. Returns true if the broadcast was steered meanwhile.
    async fn settle_and_reschedule(
        &self,
        active: &ActiveBroadcast,
        needs_next_review: bool,
    ) -> Result<bool> {
        let node = &*self.node;
        let broadcast = &active.broadcast;
        let control = active.control();
        let now = self.node.now();
        let ending = active.forced_ending(now.time);
        if let Some(ending) = ending {
            settle_unheld(node, active, ending).await?;
        }
        let Some(earliest_due) = end_if_done(node, active).await? else {
            return Ok(false);
        };
        let was_resumed = !control.paused && control.resumed_at > Time::default();
        if was_resumed && ending.is_none() && earliest_due > now.time + node.lease {
            node.store.steer(broadcast.id, Steer::Wake).await?;
        }
        if !needs_next_review && ending.is_none() {
            return Ok(false);
        }
        let review_at = next_review(
            &broadcast.spec.schedule,
            control,
            earliest_due,
            node.lease,
            now.time,
        );
        let advance = reschedule(broadcast.id, review_at);
        let Some(stored) = node.store.advance(advance).await? else {
            return Ok(false);
        };
        active.learn(stored, now.instant);
        Ok(active.control() != control)
    }
}

/// Returns an advance that only sets the time of the next review.
fn reschedule(broadcast: BroadcastId, review_at: Time) -> Advance {
    Advance {
        broadcast,
        batches: Vec::new(),
        listing: Listing::default(),
        review_at,
    }
}
