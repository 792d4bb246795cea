//! Listing, reading and steering broadcasts.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::domain::{self, Kind, Name, Scope};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment, Wait};
use crate::http::list::{List, Paging, read_period};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::http::views::BroadcastView;
use crate::service::BroadcastFilter;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read], routes!(list_broadcasts))
        .allow(&[Scope::Send, Scope::Read], routes!(get_broadcast))
        .allow(&[Scope::Send], routes!(change_broadcast))
        .allow(&[Scope::Send], routes!(cancel_broadcast))
        .allow(&[Scope::Send], routes!(cancel_by_reference))
        .allow(&[Scope::Send], routes!(pause_broadcast))
        .allow(&[Scope::Send], routes!(resume_broadcast))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListParams {
    state: Option<domain::State>,
    kind: Option<Kind>,
    category: Option<Name>,
    /// The whole name, in its letter case.
    name: Option<Name>,
    /// The whole reference, or a Live Activity's id.
    reference: Option<Name>,
    /// A part of the name or of a title, in any letter case.
    q: Option<String>,
    /// Those made at this time or later.
    #[param(format = DateTime)]
    since: Option<String>,
    /// Those made before this time.
    #[param(format = DateTime)]
    until: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List broadcasts, newest first
///
/// A key without the scope `read` sees only its own. A page may be short, or empty, and still have
/// a `next_cursor`.
#[utoipa::path(get, path = "/v1/broadcasts", tag = "broadcasts", params(ListParams), responses(
    (status = 200, description = "One page", body = List<BroadcastView>),
))]
async fn list_broadcasts(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<ListParams>,
) -> Reply<Json<List<BroadcastView>>> {
    let ListParams {
        state,
        kind,
        category,
        name,
        reference,
        q,
        since,
        until,
        cursor,
        limit,
    } = params;
    let page = Paging { cursor, limit }.read()?;
    let filter = BroadcastFilter {
        state,
        kind,
        category,
        name,
        reference,
        text: q,
        period: read_period(since, until)?,
    };
    Ok(Json(
        api.services
            .list_broadcasts(&caller, filter, page)
            .await?
            .into(),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cancellation {
    reference: Name,
}

#[derive(Serialize, ToSchema)]
struct Cancelled {
    /// How many broadcasts this request has cancelled.
    cancelled: usize,
}

/// Cancel the unfinished broadcasts of a reference
///
/// A key without the scope `admin` has references of its own.
#[utoipa::path(
    post,
    path = "/v1/broadcasts/cancel",
    tag = "broadcasts",
    request_body = Cancellation,
    responses((status = 200, description = "Also if there was none", body = Cancelled))
)]
async fn cancel_by_reference(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Input(Cancellation { reference }, _permit): Input<Cancellation>,
) -> Reply<Json<Cancelled>> {
    let cancelled = api.services.cancel_by_reference(&caller, reference).await?;
    Ok(Json(Cancelled { cancelled }))
}

/// Read a broadcast and its stats
#[utoipa::path(
    get,
    path = "/v1/broadcasts/{id}",
    tag = "broadcasts",
    params(("id" = String, Path), Wait),
    responses((status = 200, description = "The broadcast", body = BroadcastView))
)]
async fn get_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, wait): Authorized<Wait>,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    Ok(Json(
        api.services
            .broadcast(&caller, &id, wait.max_wait()?)
            .await?
            .into(),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BroadcastPatch {
    /// Messages a second; null lifts the limit.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    rate: Option<f64>,
}

/// Change a broadcast's rate in flight
#[utoipa::path(
    patch,
    path = "/v1/broadcasts/{id}",
    tag = "broadcasts",
    params(("id" = String, Path)),
    request_body = BroadcastPatch,
    responses((status = 200, description = "The broadcast", body = BroadcastView))
)]
async fn change_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
    Input(patch, _permit): Input<BroadcastPatch>,
) -> Reply<Json<BroadcastView>> {
    Ok(Json(
        api.services.pace(&caller, &id, patch.rate).await?.into(),
    ))
}

/// Cancel what is left of a broadcast
#[utoipa::path(
    post,
    path = "/v1/broadcasts/{id}/cancel",
    tag = "broadcasts",
    params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView))
)]
async fn cancel_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    Ok(Json(api.services.cancel(&caller, &id).await?.into()))
}

/// Pause a broadcast
#[utoipa::path(
    post,
    path = "/v1/broadcasts/{id}/pause",
    tag = "broadcasts",
    params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView))
)]
async fn pause_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    Ok(Json(api.services.pause(&caller, &id).await?.into()))
}

/// Resume a paused broadcast
#[utoipa::path(
    post,
    path = "/v1/broadcasts/{id}/resume",
    tag = "broadcasts",
    params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView))
)]
async fn resume_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    Ok(Json(api.services.resume(&caller, &id).await?.into()))
}
