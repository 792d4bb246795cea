//! What one user was sent, and what became of it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Segment};
use super::deliveries::{DeliveryView, Reading};
use super::list::{List, Paging, Period};
use super::problem::Reply;
use super::state::Api;
use crate::domain::{Broadcast, BroadcastId, Cause, Channel, Name, Outcome, Reason, Scope, Time};
use crate::store::{History, Received};

/// A page that is mostly other people's campaigns is filled in steps of at least this many broadcasts.
const LEAST_STEP: usize = 100;
/// The work of one request is bounded, however many campaigns there are.
const MOST_SEARCHED: usize = 2000;
const LOOK_UPS_AT_ONCE: usize = 4;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Subscribers], routes!(list_user_deliveries))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum UserOutcome {
    Success,
    Failed,
    Cancelled,
    Pending,
    NoDevice,
}

/// A delivery's members, and its broadcast's. With the outcome `no_device`, those about a device are null.
#[derive(Serialize, ToSchema)]
struct UserDelivery {
    broadcast: String,
    name: Option<Name>,
    /// As the sender wrote it: untranslated, and a template is not filled in.
    title: Option<String>,
    /// As the sender wrote it, too.
    body: Option<String>,
    category: Option<Name>,
    subscription: Option<String>,
    channel: Option<Channel>,
    destination: Option<String>,
    outcome: UserOutcome,
    reason: Option<Reason>,
    attempts: u32,
    provider_status: Option<u16>,
    provider_message: Option<String>,
    /// The time of its outcome; null while it is pending.
    #[schema(format = DateTime)]
    at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    due_at: Option<String>,
    #[serde(flatten)]
    reading: Reading,
}

impl UserDelivery {
    fn without_device(Broadcast { id, spec, .. }: &Broadcast, variant: Option<u8>) -> Self {
        let shown = spec.message_of(variant).notification.as_ref();
        Self {
            broadcast: id.to_string(),
            name: spec.name.clone(),
            title: shown.and_then(|shown| shown.title.clone()),
            body: shown.and_then(|shown| shown.body.clone()),
            category: spec.category.clone(),
            subscription: None,
            channel: None,
            destination: None,
            outcome: UserOutcome::NoDevice,
            reason: None,
            attempts: 0,
            provider_status: None,
            provider_message: None,
            at: Some(spec.schedule.starts_at.rfc3339()),
            waiting: None,
            due_at: None,
            reading: Reading::default(),
        }
    }

    fn new(broadcast: &Broadcast, variant: Option<u8>, delivery: DeliveryView) -> Self {
        Self {
            subscription: delivery.subscription,
            channel: Some(delivery.channel),
            destination: Some(delivery.destination),
            outcome: match delivery.outcome {
                Outcome::Success => UserOutcome::Success,
                Outcome::Failed => UserOutcome::Failed,
                Outcome::Cancelled => UserOutcome::Cancelled,
                Outcome::Pending => UserOutcome::Pending,
            },
            reason: delivery.reason,
            attempts: delivery.attempts,
            provider_status: delivery.provider_status,
            provider_message: delivery.provider_message,
            at: delivery.at,
            waiting: delivery.waiting,
            due_at: delivery.due_at,
            reading: delivery.reading,
            ..Self::without_device(broadcast, variant)
        }
    }
}

/// A broadcast, and a subscription's key or 0. The list runs from the greatest down.
type Position = (BroadcastId, i64);

/// Each with the time that `since` and `until` go by.
async fn deliveries(api: &Api, broadcast: &Broadcast, received: Received) -> Vec<(Position, Time, UserDelivery)> {
    let start = broadcast.spec.schedule.starts_at;
    let Received::On(batches) = received else {
        return vec![((broadcast.id, 0), start, UserDelivery::without_device(broadcast, None))];
    };
    let mut found = Vec::new();
    for (batch, places, seen) in &batches {
        let obstacles = api.engine.progress.obstacles(broadcast, &batch.id.lane).await;
        for place in places {
            let entry = &batch.ledger.entries[*place];
            let delivery = DeliveryView::new(broadcast, batch, *place, seen.get(place), &obstacles);
            let position = (broadcast.id, batch.members[*place]);
            found.push((position, entry.at.unwrap_or(start), UserDelivery::new(broadcast, entry.variant, delivery)));
        }
    }
    found.sort_by_key(|(position, ..)| std::cmp::Reverse(*position));
    found
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Params {
    /// Those whose `at` is this time or later. For a pending one, its broadcast's start counts.
    #[param(format = DateTime)]
    since: Option<String>,
    /// Those before this time.
    #[param(format = DateTime)]
    until: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List what a user was sent, the newest broadcast first
///
/// It has campaigns too, and a device's messages only for the time in which the user had it.
#[utoipa::path(get, path = "/v1/users/{user}/deliveries", tag = "users", params(("user" = String, Path), Params),
    responses((status = 200, description = "One page", body = List<UserDelivery>)))]
async fn list_user_deliveries(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<Params>,
    Segment(user): Segment,
) -> Reply<Json<List<UserDelivery>>> {
    let (cursor, limit) = Paging { cursor: params.cursor, limit: params.limit }.read::<Position>()?;
    let (period, user) = (Period::read(params.since.as_deref(), params.until.as_deref())?, Name(user));
    let history = History::of(&*client.directory.store, &client.name, &user).await?;
    let may_be_shown = |broadcast: &Broadcast| {
        let may_be_in_period = broadcast.ending.as_ref().is_none_or(|ending| Some(ending.at) >= period.since);
        may_be_in_period && client.grant.covers_category(broadcast.spec.category.as_ref())
    };

    // The page before may have ended among one broadcast's devices.
    let mut before = cursor.map(|(id, _)| id.successor()).into_iter().chain(period.ids()[1]).min();
    let (mut found, mut searched, step) = (Vec::new(), 0, LEAST_STEP.max(limit + 2));
    loop {
        let candidates = history.candidates(before, step).await?;
        before = candidates.get(step - 1).map(|last| last.id);
        let look_ups = Vec::from_iter(candidates.into_iter().map(|one| history.look_up(one, &may_be_shown)));
        let mut look_ups = futures::stream::iter(look_ups).buffered(LOOK_UPS_AT_ONCE);
        while found.len() <= limit
            && let Some(looked_up) = look_ups.try_next().await?
        {
            let Some((broadcast, received)) = looked_up else { continue };
            let all = deliveries(&api, &broadcast, received).await;
            let is_wanted = |position, time| cursor.is_none_or(|cursor| position < cursor) && period.contains(time);
            found.extend(all.into_iter().filter_map(|(at, time, one)| is_wanted(at, time).then_some((at, one))));
        }
        searched += step;
        if found.len() > limit || before.is_none() || searched >= MOST_SEARCHED {
            return Ok(Json(List::searched(found, limit, before.map(|last| (last, 0)))));
        }
    }
}
