//! Stores a new broadcast. A small send is stored with its batches already leased, and they go
//! straight to their lanes. They are ordinary batches, so a retry, a cancel or a crash finds
//! nothing special.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::active::ActiveBroadcast;
use super::backlog::Backlogs;
use super::clock::Now;
use super::ending;
use super::lane::Lanes;
use super::machine::Event;
use super::node::Node;
use super::planner::{Chains, Planner, SMALL, add_page, first_due, offer, settle_unsendable};
use super::steering::Steering;
use crate::domain::{AuditEntry, Batch, Broadcast, Checked, Subscription, SubscriptionKey, Totals};
use crate::store::{Checkpoint, Idempotency, NewBatch, NewBroadcast, Result, StoreError, Stored};

#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    #[error(
        "the app has {0} unfinished broadcasts, which is `intake.backlog`; \
         wait for some to end, or cancel some"
    )]
    BacklogFull(u64),
    #[error(
        "the app has {0} broadcasts that have yet to start, which is `intake.scheduled`; \
         wait for some to start, or cancel some"
    )]
    ScheduleFull(u64),
    #[error("another broadcast has this idempotency key, position in the family, or turn")]
    KeyTaken,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A broadcast that has been stored durably.
pub struct Accepted {
    pub active: Arc<ActiveBroadcast>,
    /// The totals of the batches that the broadcast was stored with.
    pub totals: Totals,
    /// Some of those batches were not handed to a lane.
    pub some_wait: bool,
    /// The audience is empty, as far as one short read can tell.
    pub reaches_nobody: bool,
}

pub struct Accepting {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
    planner: Arc<Planner>,
    steering: Arc<Steering>,
    backlogs: Arc<Backlogs>,
    scheduled: Arc<Backlogs>,
}

impl Accepting {
    pub(super) fn new(
        node: Arc<Node>,
        lanes: Arc<Lanes>,
        planner: Arc<Planner>,
        steering: Arc<Steering>,
        backlogs: Arc<Backlogs>,
        scheduled: Arc<Backlogs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            node,
            lanes,
            planner,
            steering,
            backlogs,
            scheduled,
        })
    }

    pub async fn accept(
        &self,
        Checked {
            broadcast,
            target,
            variables,
            named,
            ..
        }: Checked,
        idempotency: Option<Idempotency>,
        audit_entries: Vec<AuditEntry>,
    ) -> Result<Accepted, AcceptError> {
        let recipients = target.into_recipients();
        let now = self.node.now();
        let found = self.find_few(&broadcast).await?;
        let small_count = recipients
            .as_ref()
            .map(Vec::len)
            .or(found.as_ref().map(Vec::len))
            .filter(|count| *count <= SMALL);
        let app = broadcast.app.clone();
        let starts_at = broadcast.spec.schedule.starts_at;
        // A correction is never a small send. A review must first cancel what it replaces, and a
        // review outlasts a crash.
        let is_small_send =
            small_count.is_some() && starts_at <= now.time && broadcast.spec.replaces.is_none();
        let new = NewBroadcast {
            broadcast,
            recipients,
            variables,
            named,
            idempotency,
            audit_entries,
            review_at: starts_at,
            batches: None,
        };
        let (active, totals, some_wait) = if is_small_send {
            let found = found.unwrap_or_default();
            self.store_with_batches(new, found, now).await?
        } else {
            let active = self.store_for_planner(new, now).await?;
            (active, Totals::default(), false)
        };
        self.node
            .metrics
            .broadcasts
            .with_label_values(&[&*app, "accepted"])
            .inc();
        Ok(Accepted {
            active,
            totals,
            some_wait,
            reaches_nobody: small_count == Some(0),
        })
    }

    /// Stores the new content of a digest. Returns false if the digest has changed or started since
    /// it was read.
    pub async fn join(&self, checked: Checked, audit_entries: Vec<AuditEntry>) -> Result<bool> {
        let new = NewBroadcast {
            review_at: checked.broadcast.spec.schedule.starts_at,
            broadcast: checked.broadcast,
            recipients: checked.target.into_recipients(),
            variables: checked.variables,
            named: checked.named,
            idempotency: None,
            audit_entries,
            batches: None,
        };
        self.node.store.join(new).await
    }

    /// Gives the broadcast a place under one of the two limits, cancels those that it replaces, and
    /// stores it.
    async fn admit_and_store(&self, new: NewBroadcast) -> Result<Stored, AcceptError> {
        let broadcast = &new.broadcast;
        let reference = broadcast.spec.reference.iter();
        let replaced = Vec::from_iter(reference.flat_map(|reference| reference.replaced.clone()));
        let now = self.node.store.now();
        let has_started = broadcast.first_due_at().is_some_and(|due| due <= now);
        let backlogs = if has_started {
            &self.backlogs
        } else {
            &self.scheduled
        };
        let _admitted = if replaced.is_empty() {
            let refusal = match has_started {
                true => AcceptError::BacklogFull(backlogs.limit),
                false => AcceptError::ScheduleFull(backlogs.limit),
            };
            backlogs.admit(&broadcast.app).await?.ok_or(refusal)?
        } else {
            backlogs.admit_replacement(&broadcast.app)
        };
        // This comes after every reason to refuse the broadcast.
        for id in replaced {
            self.steering.cancel(id).await?;
        }
        Ok(self.node.store.accept(new).await?)
    }

    /// Returns the whole audience, if one short step finds it.
    async fn find_few(&self, broadcast: &Broadcast) -> Result<Option<Vec<Subscription>>> {
        if broadcast.spec.retry_of.is_some() || broadcast.spec.summary.after.is_some() {
            return Ok(None);
        }
        let Some(audience) = broadcast.audience.clone() else {
            return Ok(None);
        };
        let mut walk = self.node.walk(&broadcast.app, audience);
        let found = if walk.has_few_cursors() && !walk.is_done() {
            walk.short_step().await?
        } else {
            Vec::new()
        };
        Ok(walk.is_done().then_some(found))
    }

    async fn store_for_planner(
        &self,
        mut new: NewBroadcast,
        now: Now,
    ) -> Result<Arc<ActiveBroadcast>, AcceptError> {
        let mut place = None;
        if new.review_at <= now.time {
            new.broadcast.listing.horizon = Some(self.node.store.newest_key().await?);
            place = self.planner.free_place(&new.broadcast.app);
        }
        if place.is_some() {
            new.review_at = now.time + self.node.lease;
        }
        let broadcast = new.broadcast.clone();
        if self.admit_and_store(new).await? == Stored::KeyTaken {
            return Err(AcceptError::KeyTaken);
        }
        self.steering.cancel_replaced(&broadcast).await.ok();
        let active = self.node.active.enter(broadcast.clone(), now.instant);
        if let Some(place) = place {
            self.planner.start_review(place, broadcast, active.clone());
        }
        Ok(active)
    }

    async fn store_with_batches(
        &self,
        mut new: NewBroadcast,
        mut found: Vec<Subscription>,
        now: Now,
    ) -> Result<(Arc<ActiveBroadcast>, Totals, bool), AcceptError> {
        let node = &self.node;
        let hosts = self.node.hosts_of(&new.broadcast.app);
        let lease_end = now.time + self.node.lease;
        let last_key = found
            .last()
            .map_or(SubscriptionKey::default(), |last| last.key);
        new.broadcast.listing.horizon = Some(last_key);
        let quiet_hours = node.quiet_hours_of(&new.broadcast).await?;
        let mut chains =
            Chains::new(&new.broadcast, &hosts, Vec::new()).with_quiet_hours(quiet_hours, now.time);
        add_page(node, &mut chains, &new.broadcast.app, &mut found).await?;
        for recipient in new.recipients.iter().flatten() {
            chains.add_inline(recipient.clone());
        }
        let mut batches = chains.take_all(true);
        settle_unsendable(node, &self.lanes, &mut batches, None).await?;

        new.broadcast.listing.first_due = first_due(&new.broadcast, &batches);
        let mut totals = Totals::default();
        let mut stored_form = |batch: &mut Batch| {
            totals.add(batch.id.lane.destination.channel(), &batch.ledger.tally());
            let is_due = batch
                .ledger
                .earliest()
                .is_some_and(|(due, _)| due <= now.time);
            let lane = self.lanes.get(&batch.id.lane);
            let is_taken = lane.is_some_and(|lane| lane.takes_immediate.load(Relaxed));
            if !is_due || !is_taken {
                return NewBatch::waiting(batch, now.time);
            }
            batch.epoch = 1;
            NewBatch::leased(batch, lease_end)
        };
        new.batches = Some(batches.iter_mut().map(&mut stored_form).collect());
        let expires_at = new.broadcast.spec.schedule.expires_at;
        new.review_at = expires_at.map_or(lease_end, |expiry| expiry.min(lease_end));
        let some_wait = batches
            .iter()
            .any(|batch| batch.epoch == 0 && batch.ledger.earliest().is_some());
        let broadcast = new.broadcast.clone();
        let stored = self.admit_and_store(new).await?;
        let active = node.active.enter(broadcast, now.instant);
        match stored {
            Stored::KeyTaken => return Err(AcceptError::KeyTaken),
            // The broadcast's review will list it.
            Stored::WithoutBatches => totals = Totals::default(),
            Stored::Whole | Stored::Unlisted => {
                self.hand_over(&active, stored, batches, found, now).await;
            }
        }
        Ok((active, totals, some_wait))
    }

    async fn hand_over(
        &self,
        active: &Arc<ActiveBroadcast>,
        stored: Stored,
        batches: Vec<Batch>,
        mut found: Vec<Subscription>,
        now: Now,
    ) {
        let (leased, unleased): (Vec<_>, Vec<_>) =
            batches.into_iter().partition(|batch| batch.epoch > 0);
        let mut others = Totals::default();
        for batch in &unleased {
            others.add(batch.id.lane.destination.channel(), &batch.ledger.tally());
            offer(&self.node, &self.lanes, batch);
        }
        let some_wait = others.sum().pending > 0;
        let is_done = leased.is_empty();
        if !some_wait && !is_done {
            active.count_down_from(leased.len(), others.clone());
        }
        for batch in leased {
            let found = found
                .extract_if(.., |subscription| {
                    batch.members.binary_search(&subscription.key.0).is_ok()
                })
                .collect();
            if self.node.draining.is_cancelled() {
                // Its lane may have stopped already, and another node should not have to wait out
                // the lease.
                let checkpoint = Checkpoint::giving_back(&batch, None, now.time);
                self.node.store.record(checkpoint).await.ok();
            } else if let Some(lane) = self.lanes.get(&batch.id.lane) {
                lane.tell(Event::Accepted {
                    batch,
                    broadcast: active.clone(),
                    found,
                    since: now.instant,
                });
            }
        }
        let quiet_hours = unleased.iter().find_map(|batch| batch.ledger.quiet_hours);
        self.node
            .wake_unless_quiet(&active.broadcast, quiet_hours)
            .await;
        // If either of these fails, the broadcast's review makes up for it.
        if some_wait && stored == Stored::Unlisted {
            ending::note_listed(&self.node, active).await.ok();
        } else if !some_wait && is_done {
            ending::end_small_send(&self.node, active, others)
                .await
                .ok();
        }
    }
}
