//! What became of each of a broadcast's recipients. It is read from the batches' ledgers, which
//! hold no user and no address.

use serde::Deserialize;
use utoipa::ToSchema;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::directory::{readable_batch, seen_in};
use crate::domain::{
    Batch, Broadcast, Cause, Channel, Destination, Entry, Name, Outcome, Reason, Scope, Seen,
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

impl Services {
    pub async fn list_deliveries(
        &self,
        caller: &Caller,
        id: &str,
        filter: DeliveryFilter,
        PageRequest { after, limit }: PageRequest<Position>,
    ) -> Result<Page<Position, DeliveryRecord>> {
        let broadcast = self.find_broadcast(caller, id, Scope::Read).await?;
        let mut found = Vec::new();
        for summary in self.store.summaries(broadcast.id).await? {
            if found.len() > limit {
                break;
            }
            let position_of = |member| (summary.id.lane.destination.clone(), member);
            let is_ahead = |member| Some(position_of(member)) > after;
            if !is_ahead(summary.last) || !filter.may_match(&summary) {
                continue;
            }
            let Some(batch) = readable_batch(&*self.store, &summary).await? else {
                continue;
            };
            let seen = seen_in(&*self.store, &broadcast, &batch).await?;
            let obstacles = self
                .engine
                .progress
                .obstacles(&broadcast, &batch.id.lane)
                .await;
            for (place, member) in batch.members.iter().enumerate() {
                let seen = seen.get(&place);
                if found.len() <= limit
                    && is_ahead(*member)
                    && filter.matches(&batch.ledger.entries[place], seen)
                {
                    let record = DeliveryRecord::new(&broadcast, &batch, place, seen, &obstacles);
                    found.push((position_of(*member), record));
                }
            }
        }
        Ok(Page::of(found, limit))
    }
}
