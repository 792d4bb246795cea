//! Each recipient's outcome, read from the batches' ledgers. They hold no user and no address.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Segment};
use super::list::{List, Paging};
use super::problem::Reply;
use super::state::Api;
use crate::domain::{
    Batch, Broadcast, Cause, Channel, Destination, Name, Outcome, Reason, RecipientState, Scope, Seen, SubscriptionKey,
    Time,
};
use crate::engine::Obstacles;
use crate::store::{Summary, readable_batch, seen_in};

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send, Scope::Read], routes!(list_deliveries))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    /// Null for one of `audience.recipients`.
    pub subscription: Option<String>,
    /// Its index in `audience.recipients`.
    #[serde(skip_serializing_if = "Option::is_none")]
    recipient: Option<i64>,
    pub channel: Channel,
    pub destination: String,
    pub outcome: Outcome,
    /// Why it failed or was cancelled; while it is pending, why its last attempt failed.
    pub reason: Option<Reason>,
    pub attempts: u32,
    pub provider_status: Option<u16>,
    /// The provider's own words, or what happened instead of an answer.
    pub provider_message: Option<String>,
    /// The time of its outcome; null while it is pending.
    #[schema(format = DateTime, required)]
    pub at: Option<String>,
    /// While it is pending, what it is waiting for. It is absent if only its turn has not come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Cause>,
    /// While it is pending, the earliest time of its next attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub due_at: Option<String>,
    #[serde(flatten)]
    pub reading: Reading,
}

/// Which variant a recipient got, and what its device has reported.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = DeliveryEngagement)]
pub struct Reading {
    #[schema(required)]
    variant: Option<Name>,
    #[schema(format = DateTime, required)]
    received_at: Option<String>,
    #[schema(format = DateTime, required)]
    clicked_at: Option<String>,
    /// The button, if the first click was on one.
    #[schema(required)]
    clicked_action: Option<String>,
}

impl DeliveryView {
    pub fn new(broadcast: &Broadcast, batch: &Batch, index: usize, seen: Option<&Seen>, obstacles: &Obstacles) -> Self {
        let inline = broadcast.has_inline_recipients();
        let (member, entry) = (batch.members[index], &batch.ledger.entries[index]);
        let (destination, (outcome, reason)) = (&batch.id.lane.destination, entry.outcome());
        Self {
            subscription: (!inline).then(|| SubscriptionKey(member).to_string()),
            recipient: inline.then_some(member),
            channel: destination.channel(),
            destination: destination.name().to_owned(),
            outcome,
            reason,
            attempts: entry.attempts,
            provider_status: entry.status,
            provider_message: batch.ledger.phrase(entry).map(str::to_owned),
            at: entry.at.map(Time::rfc3339),
            waiting: obstacles.cause_for(entry),
            reading: Reading {
                variant: broadcast.spec.variant_name(entry.variant).cloned(),
                received_at: seen.map(|seen| seen.received_at.rfc3339()),
                clicked_at: seen.and_then(|seen| seen.clicked_at).map(Time::rfc3339),
                clicked_action: seen.and_then(|seen| seen.action.clone()),
            },
            due_at: match entry.state {
                RecipientState::Waiting { due, .. } => Some(due.rfc3339()),
                _ => None,
            },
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Params {
    outcome: Option<Outcome>,
    reason: Option<Reason>,
    channel: Option<Channel>,
    engagement: Option<EngagementFilter>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

impl Params {
    /// Spares reading a batch whose counts show that it has nobody to list.
    fn may_match(&self, Summary { id, tally, .. }: &Summary) -> bool {
        let has_outcome = |outcome| match outcome {
            Outcome::Success => tally.success > 0,
            Outcome::Failed => !tally.failures.is_empty(),
            Outcome::Cancelled => tally.cancelled > 0,
            Outcome::Pending => tally.pending > 0,
        };
        self.channel.is_none_or(|channel| channel == id.lane.destination.channel())
            && self.outcome.is_none_or(has_outcome)
            && self
                .reason
                .is_none_or(|reason| tally.pending > 0 || tally.failed_as(reason) + tally.cancelled_as(reason) > 0)
    }

    fn matches(&self, (outcome, reason): (Outcome, Option<Reason>), seen: Option<&Seen>) -> bool {
        let has_engagement = |wanted| match wanted {
            EngagementFilter::Received => seen.is_some(),
            EngagementFilter::Clicked => seen.is_some_and(|seen| seen.clicked_at.is_some()),
            EngagementFilter::None => seen.is_none(),
        };
        self.engagement.is_none_or(has_engagement)
            && self.outcome.is_none_or(|wanted| wanted == outcome)
            && (self.reason.is_none() || self.reason == reason)
    }
}

/// List a broadcast's recipients and what became of each
#[utoipa::path(get, path = "/v1/broadcasts/{id}/deliveries", tag = "broadcasts", params(("id" = String, Path), Params),
    responses((status = 200, description = "One page", body = List<DeliveryView>)))]
async fn list_deliveries(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<Params>,
    Segment(id): Segment,
) -> Reply<Json<List<DeliveryView>>> {
    let (after, limit) = Paging { cursor: params.cursor.clone(), limit: params.limit }.read::<(Destination, i64)>()?;
    let is_ahead = |destination: &Destination, member| Some((destination.clone(), member)) > after;
    let (broadcast, store) = (api.find_broadcast(&client, &id, Scope::Read).await?, &api.engine.store);
    let mut found = Vec::new();
    for summary in store.summaries(broadcast.id).await? {
        let destination = &summary.id.lane.destination;
        if found.len() <= limit
            && is_ahead(destination, summary.last)
            && params.may_match(&summary)
            && let Some(batch) = readable_batch(&**store, &summary).await?
        {
            let seen = seen_in(&**store, &broadcast, &batch).await?;
            let obstacles = api.engine.progress.obstacles(&broadcast, &batch.id.lane).await;
            let wanted =
                (batch.members.iter().zip(&batch.ledger.entries).enumerate()).filter(|(index, (member, entry))| {
                    is_ahead(destination, **member) && params.matches(entry.outcome(), seen.get(index))
                });
            found.extend(wanted.take(limit + 1 - found.len()).map(|(index, (member, _))| {
                (
                    (destination.clone(), *member),
                    DeliveryView::new(&broadcast, &batch, index, seen.get(&index), &obstacles),
                )
            }));
        }
    }
    Ok(Json(List::page(found, limit)))
}
