//! What became of each of a broadcast's recipients. It is read from the batches' ledgers, which
//! hold no user and no address.

use serde::Deserialize;
use utoipa::ToSchema;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::directory::{owners_at, readable_batch, seen_in};
use crate::domain::{
    Action, Batch, Broadcast, Cause, Channel, Destination, Entry, Name, Outcome, Reason, Scope,
    Seen, SubscriptionKey,
};
use crate::engine::Obstacles;
use crate::store::Summary;

/// A destination, and a member of its batches. The list runs in this order.
type Position = (Destination, i64);

pub struct DeliveryRecord {
    /// A subscription's key, or an index in `audience.recipients` if it `is_inline`.
    pub member: i64,
    pub is_inline: bool,
    pub destination: Destination,
    pub entry: Entry,
    pub provider_message: Option<String>,
    pub waiting: Option<Cause>,
    pub variant: Option<Name>,
    /// What the device has reported.
    pub seen: Option<Seen>,
    /// Whose device it was when it was sent. This is `None` unless the caller may see users.
    pub user: Option<Option<Name>>,
}

impl DeliveryRecord {
    /// `place` is the recipient's index in the batch.
    pub(super) fn new(
        broadcast: &Broadcast,
        batch: &Batch,
        place: usize,
        seen: Option<&Seen>,
        obstacles: &Obstacles,
    ) -> Self {
        let entry = &batch.ledger.entries[place];
        Self {
            member: batch.members[place],
            is_inline: broadcast.has_inline_recipients(),
            destination: batch.id.lane.destination.clone(),
            entry: entry.clone(),
            provider_message: batch.ledger.phrase(entry).map(str::to_owned),
            waiting: obstacles.cause_for(entry),
            variant: broadcast.spec.variant_name(entry.variant).cloned(),
            seen: seen.cloned(),
            user: None,
        }
    }
}

/// `received` includes those who clicked.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EngagementFilter {
    Received,
    Clicked,
    None,
}

pub struct DeliveryFilter {
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    pub channel: Option<Channel>,
    pub engagement: Option<EngagementFilter>,
}

impl DeliveryFilter {
    /// Returns false if a batch's counts show that it has nobody to list, so it need not be read.
    fn may_match(&self, Summary { id, tally, .. }: &Summary) -> bool {
        let has_outcome = |outcome| match outcome {
            Outcome::Success => tally.success > 0,
            Outcome::Failed => !tally.failures.is_empty(),
            Outcome::Cancelled => tally.cancelled > 0,
            Outcome::Pending => tally.pending > 0,
        };
        // The counts do not say why a pending recipient's last attempt failed.
        let has_reason =
            |reason| tally.pending > 0 || tally.failed_as(reason) + tally.cancelled_as(reason) > 0;
        self.channel
            .is_none_or(|channel| channel == id.lane.destination.channel())
            && self.outcome.is_none_or(has_outcome)
            && self.reason.is_none_or(has_reason)
    }

    fn matches(&self, entry: &Entry, seen: Option<&Seen>) -> bool {
        let (outcome, reason) = entry.outcome();
        let has_engagement = |wanted| match wanted {
            EngagementFilter::Received => seen.is_some(),
            EngagementFilter::Clicked => seen.is_some_and(|seen| seen.clicked_at.is_some()),
            EngagementFilter::None => seen.is_none(),
        };
        self.engagement.is_none_or(has_engagement)
            && self.outcome.is_none_or(|wanted| wanted == outcome)
            && self.reason.is_none_or(|wanted| Some(wanted) == reason)
    }
}

/// A way through a broadcast's deliveries, one batch at a time.
pub struct DeliveryWalk {
    broadcast: Broadcast,
    unread: std::vec::IntoIter<Summary>,
    filter: DeliveryFilter,
    after: Option<Position>,
    shows_users: bool,
}

impl Services {
    async fn walk_deliveries(
        &self,
        caller: &Caller,
        id: &str,
        filter: DeliveryFilter,
        after: Option<Position>,
    ) -> Result<DeliveryWalk> {
        let broadcast = self.find_broadcast(caller, id, Scope::Read).await?;
        let mut summaries = self.store.summaries(broadcast.id).await?;
        summaries.retain(|summary| {
            let last = (summary.id.lane.destination.clone(), summary.last);
            Some(last) > after && filter.may_match(summary)
        });
        Ok(DeliveryWalk {
            broadcast,
            unread: summaries.into_iter(),
            filter,
            after,
            shows_users: caller.grant.has(Scope::Subscribers),
        })
    }

    pub async fn export_deliveries(
        &self,
        caller: &Caller,
        id: &str,
        filter: DeliveryFilter,
    ) -> Result<DeliveryWalk> {
        let walk = self.walk_deliveries(caller, id, filter, None).await?;
        let target = Some(walk.broadcast.id.into());
        self.record(caller, Action::ExportDeliveries, target)
            .await?;
        Ok(walk)
    }

    /// Returns the first `limit` deliveries of the next batch, or `None` if no batch is left.
    pub async fn next_deliveries(
        &self,
        walk: &mut DeliveryWalk,
        limit: usize,
    ) -> Result<Option<Vec<DeliveryRecord>>> {
        let Some(summary) = walk.unread.next() else {
            return Ok(None);
        };
        let Some(batch) = readable_batch(&*self.store, &summary).await? else {
            return Ok(Some(Vec::new()));
        };
        let broadcast = &walk.broadcast;
        let lane = &batch.id.lane;
        let seen = seen_in(&*self.store, broadcast, &batch).await?;
        let obstacles = self.engine.progress.obstacles(broadcast, lane).await;
        let mut records = Vec::new();
        for (place, member) in batch.members.iter().enumerate() {
            let seen = seen.get(&place);
            if records.len() < limit
                && Some((lane.destination.clone(), *member)) > walk.after
                && walk.filter.matches(&batch.ledger.entries[place], seen)
            {
                records.push(DeliveryRecord::new(
                    broadcast, &batch, place, seen, &obstacles,
                ));
            }
        }
        if walk.shows_users {
            self.add_users(&mut records).await?;
        }
        Ok(Some(records))
    }

    async fn add_users(&self, records: &mut [DeliveryRecord]) -> Result<()> {
        let mut moments = Vec::new();
        for record in records.iter_mut() {
            record.user = Some(None);
            if !record.is_inline {
                let at = record.entry.at.unwrap_or_else(|| self.now());
                moments.push((SubscriptionKey(record.member), at));
            }
        }
        let owners = owners_at(&*self.store, &moments).await?;
        for (record, owner) in records.iter_mut().zip(owners) {
            record.user = Some(owner.into_user());
        }
        Ok(())
    }

    pub async fn list_deliveries(
        &self,
        caller: &Caller,
        id: &str,
        filter: DeliveryFilter,
        PageRequest { after, limit }: PageRequest<Position>,
    ) -> Result<Page<Position, DeliveryRecord>> {
        let mut walk = self.walk_deliveries(caller, id, filter, after).await?;
        let mut found = Vec::new();
        while found.len() <= limit
            && let Some(more) = self
                .next_deliveries(&mut walk, limit + 1 - found.len())
                .await?
        {
            found.extend(more);
        }
        let placed = |record: DeliveryRecord| ((record.destination.clone(), record.member), record);
        Ok(Page::of(found.into_iter().map(placed), limit))
    }
}
