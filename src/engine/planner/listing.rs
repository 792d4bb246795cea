//! One stretch of a broadcast's listing: it walks the audience in key order, up to the newest
//! subscription at the start, and stores batches as they fill.

use std::time::Duration;

use tokio::time::Instant;

use super::chains::{Chains, SMALL};
use super::turns::Place;
use crate::directory::{EarlierText, Failures, Personal};
use crate::domain::{Batch, Broadcast, Listing, Reason, RecipientState, Subscription, Tally, Time};
use crate::engine::active::ActiveBroadcast;
use crate::engine::lane::Lanes;
use crate::engine::machine::Event;
use crate::engine::node::Node;
use crate::engine::review_time::next_review;
use crate::store::{Advance, NewBatch, Result, StoreError, Summary};

/// A rare destination's recipients wait at most this long for their batch to fill.
const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// How far a listing gets before it gives its place to another.
const PAGES_IN_PLACE: usize = 4;

pub struct Lister<'a> {
    pub node: &'a Node,
    pub lanes: &'a Lanes,
    /// The broadcast as it was when it was claimed.
    pub broadcast: &'a Broadcast,
    pub active: &'a ActiveBroadcast,
    pub place: &'a Place,
}

impl Lister<'_> {
    /// Lists the audience, and returns true if the listing is complete. Otherwise it has given way
    /// to another broadcast, and goes on at its next claim.
    pub async fn list(&self) -> Result<bool> {
        // Most broadcasts have no batch yet, so the read is skipped. If this one has, the store
        // refuses the first batch of the chain.
        if self.broadcast.listing.cursor.0 == 0 {
            match self.list_after(Vec::new()).await {
                Err(StoreError::Contended) => {}
                listed => return listed,
            }
        }
        let stored = self.node.store.summaries(self.broadcast.id).await?;
        self.list_after(stored).await
    }

    async fn list_after(&self, stored: Vec<Summary>) -> Result<bool> {
        let Self {
            node, broadcast, ..
        } = self;
        let hosts = self.node.hosts_of(&self.broadcast.app);
        let quiet_hours = node.quiet_hours_of(broadcast).await?;
        let mut listing = broadcast.listing;
        let mut chains =
            Chains::new(broadcast, &hosts, stored).with_quiet_hours(quiet_hours, node.store.now());
        // A retry of inline recipients carries them itself, so it is listed like any inline send.
        if let Some(retry) = broadcast.spec.retry_of.as_ref()
            && !broadcast.has_inline_recipients()
        {
            let failures =
                Failures::new(&*node.store, retry, broadcast.spec.owners_unknown).await?;
            return self.list_failures(failures, chains).await;
        }
        let earlier_text = EarlierText::of(&*node.store, broadcast).await?;
        let Some(audience) = broadcast.audience.clone() else {
            // Inline recipients are read all at once, so only a few long lists may be in memory
            // together.
            let is_long = broadcast.spec.summary.recipient_count > Some(SMALL);
            let _turn = if is_long {
                Some(self.place.turn().await)
            } else {
                None
            };
            let recipients = node.store.inline_recipients(broadcast.id).await?;
            if let Some(earlier_text) = &earlier_text {
                let members = earlier_text
                    .among_recipients(&broadcast.app, &recipients)
                    .await?;
                chains.make_due_at_once(members);
            }
            for recipient in recipients {
                chains.add_inline(recipient);
            }
            return self.complete(chains.take_all(true)).await;
        };
        let mut walk = node
            .walk(&broadcast.app, audience)
            .after(listing.cursor)
            .up_to(listing.horizon.unwrap_or_default());
        let mut flushed_at = Instant::now();
        let mut pages = 0;
        while !walk.is_done() {
            if self.active.control().cancelled {
                return self.complete(Vec::new()).await;
            }
            // Most audiences are one user's devices, and such reads are shared instead of taking
            // turns.
            let is_short_step = pages == 0 && listing.cursor.0 == 0 && walk.names_few();
            let turn = if is_short_step {
                None
            } else {
                Some(self.place.turn().await)
            };
            let mut found = if is_short_step {
                walk.short_step().await?
            } else {
                walk.step().await?
            };
            if let Some(earlier_text) = &earlier_text {
                chains.make_due_at_once(earlier_text.among_subscriptions(&found).await?);
            }
            add_page(node, &mut chains, &self.broadcast.app, &mut found).await?;
            drop(turn);
            pages += 1;
            // Giving way would lose what has been read of the earlier broadcast.
            let may_give_way = pages >= PAGES_IN_PLACE && broadcast.spec.summary.after.is_none();
            let gives_way = may_give_way && self.place.is_crowded();
            let flushes = gives_way || flushed_at.elapsed() >= FLUSH_EVERY.min(node.lease / 3);
            if walk.is_done() || !(flushes || chains.has_full()) {
                continue;
            }
            let batches = if flushes {
                flushed_at = Instant::now();
                listing.cursor = walk.cursor();
                chains.take_all(false)
            } else {
                chains.take_full()
            };
            let claimed_for = if gives_way {
                Duration::ZERO
            } else {
                node.lease
            };
            let review_at = node.store.now() + claimed_for;
            let is_stored = self.store(batches, listing, review_at).await?;
            if !is_stored || gives_way {
                return Ok(false);
            }
        }
        self.complete(chains.take_all(true)).await
    }

    /// Lists a retry from the earlier broadcast's failures. It keeps no cursor, so it does not give
    /// way. After a crash it starts over, and the chains skip the members that they already have.
    async fn list_failures(
        &self,
        mut failures: Failures<'_>,
        mut chains: Chains<'_>,
    ) -> Result<bool> {
        let node = self.node;
        let mut claimed_at = Instant::now();
        while !self.active.control().cancelled {
            let turn = self.place.turn().await;
            let Some(mut found) = failures.step().await? else {
                return self.complete(chains.take_all(true)).await;
            };
            drop(turn);
            add_page(node, &mut chains, &self.broadcast.app, &mut found).await?;
            if chains.has_full() || claimed_at.elapsed() >= node.lease / 3 {
                claimed_at = Instant::now();
                let batches = chains.take_full();
                let listing = self.broadcast.listing;
                let review_at = node.store.now() + node.lease;
                if !self.store(batches, listing, review_at).await? {
                    return Ok(false);
                }
            }
        }
        self.complete(Vec::new()).await
    }

    async fn complete(&self, last: Vec<Batch>) -> Result<bool> {
        let now = self.node.store.now();
        let schedule = &self.broadcast.spec.schedule;
        let review_at = next_review(schedule, self.active.control(), now, self.node.lease, now);
        let listing = Listing {
            complete: true,
            ..self.broadcast.listing
        };
        self.store(last, listing, review_at).await
    }

    /// Stores batches and offers them to their lanes. Returns false if the broadcast has ended.
    async fn store(
        &self,
        mut batches: Vec<Batch>,
        listing: Listing,
        review_at: Time,
    ) -> Result<bool> {
        let Self {
            node,
            lanes,
            active,
            ..
        } = self;
        let now = self.node.now();
        settle_unsendable(node, lanes, &mut batches, active.forced_ending(now.time)).await?;
        let new = batches
            .iter()
            .map(|batch| NewBatch::waiting(batch, now.time))
            .collect();
        let listing = Listing {
            first_due: first_due(self.broadcast, &batches),
            ..listing
        };
        let advance = Advance {
            broadcast: self.broadcast.id,
            batches: new,
            listing,
            review_at,
        };
        let Some(control) = node.store.advance(advance).await? else {
            return Ok(false);
        };
        active.learn(control, now.instant);
        for batch in &batches {
            offer(node, lanes, batch);
        }
        let quiet_hours = batches.iter().find_map(|batch| batch.ledger.quiet_hours);
        node.wake_unless_quiet(self.broadcast, quiet_hours).await;
        Ok(true)
    }
}

/// Returns when the first recipient of new batches is due. That differs from the start only under
/// `local_time`, so it is `None` otherwise.
pub fn first_due(broadcast: &Broadcast, batches: &[Batch]) -> Option<Time> {
    broadcast.spec.schedule.local_time?;
    batches
        .iter()
        .filter_map(|batch| batch.ledger.earliest())
        .map(|(due, _)| due)
        .min()
}

/// Lists subscriptions, which come in key order.
pub async fn add_page(
    node: &Node,
    chains: &mut Chains<'_>,
    app: &str,
    page: &mut [Subscription],
) -> Result<()> {
    if chains.reads_zones() {
        Personal::fill_in_zones(&*node.store, app, page).await?;
    }
    for subscription in page.iter() {
        chains.add(subscription);
    }
    Ok(())
}

/// Ends new batches' recipients at once if their broadcast is over, or if no node has had
/// credentials for them lately. A node that had them lately may only be restarting. Recipients at a
/// held destination wait in any case.
pub async fn settle_unsendable(
    node: &Node,
    lanes: &Lanes,
    batches: &mut [Batch],
    ending: Option<RecipientState>,
) -> Result<()> {
    for Batch { id, ledger, .. } in batches {
        let is_served = lanes.get(&id.lane).is_some()
            || lanes.is_held(&id.lane)
            || lanes
                .served_elsewhere_until(&*node.store, &id.lane)
                .await?
                .is_some();
        let if_unserved = (!is_served).then_some(RecipientState::Failed(Reason::NotConfigured));
        if let Some(ending) = ending.or(if_unserved) {
            ledger.settle(node.store.now(), |_, _| Some(ending));
        }
    }
    Ok(())
}

/// Tells the lane of a new batch that is stored and not leased. If nobody in it is pending, its
/// outcomes are counted instead.
pub fn offer(node: &Node, lanes: &Lanes, batch: &Batch) {
    let tally = batch.ledger.tally();
    if tally.pending == 0 {
        node.count_outcomes(&batch.id.lane, &Tally::default(), &tally);
    } else if let Some(lane) = lanes.get(&batch.id.lane) {
        lane.tell(Event::Offered { small: batch.small });
    }
}
