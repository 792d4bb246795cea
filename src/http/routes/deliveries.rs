//! The outcomes of one broadcast's recipients, and of one user's messages.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::domain::{Channel, Name, Outcome, Reason, Scope};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Segment};
use crate::http::list::{List, Paging, read_period};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::http::views::{DeliveryView, UserDelivery};
use crate::service::{DeliveryFilter, EngagementFilter};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read], routes!(list_deliveries))
        .allow(&[Scope::Subscribers], routes!(list_user_deliveries))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BroadcastParams {
    outcome: Option<Outcome>,
    reason: Option<Reason>,
    channel: Option<Channel>,
    engagement: Option<EngagementFilter>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List a broadcast's recipients and what became of each
#[utoipa::path(get, path = "/v1/broadcasts/{id}/deliveries", tag = "broadcasts",
    params(("id" = String, Path), BroadcastParams),
    responses((status = 200, description = "One page", body = List<DeliveryView>)))]
async fn list_deliveries(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<BroadcastParams>,
    Segment(id): Segment,
) -> Reply<Json<List<DeliveryView>>> {
    let BroadcastParams {
        outcome,
        reason,
        channel,
        engagement,
        cursor,
        limit,
    } = params;
    let page = Paging { cursor, limit }.read()?;
    let filter = DeliveryFilter {
        outcome,
        reason,
        channel,
        engagement,
    };
    Ok(Json(
        api.services
            .list_deliveries(&caller, &id, filter, page)
            .await?
            .into(),
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UserParams {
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
#[utoipa::path(
    get,
    path = "/v1/users/{user}/deliveries",
    tag = "users",
    params(("user" = String, Path), UserParams),
    responses((status = 200, description = "One page", body = List<UserDelivery>))
)]
async fn list_user_deliveries(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<UserParams>,
    Segment(user): Segment,
) -> Reply<Json<List<UserDelivery>>> {
    let UserParams {
        since,
        until,
        cursor,
        limit,
    } = params;
    let page = Paging { cursor, limit }.read()?;
    let period = read_period(since, until)?;
    Ok(Json(
        api.services
            .user_history(&caller, &Name(user), period, page)
            .await?
            .into(),
    ))
}
