//! The destinations that an app sends to.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{Scope, present};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::DestinationState;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Read], routes!(list_destinations))
        .allow(&[Scope::Read], routes!(get_destination))
        .allow(&[Scope::Admin], routes!(change_destination))
}

/// List the destinations that the app is configured for
#[utoipa::path(get, path = "/v1/destinations", tag = "destinations", params(Paging), responses(
    (status = 200, description = "One page", body = List<DestinationState>),
))]
async fn list_destinations(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<DestinationState>>> {
    Ok(Json(
        api.services
            .list_destinations(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Read a destination's state
#[utoipa::path(
    get,
    path = "/v1/destinations/{name}",
    tag = "destinations",
    params(("name" = String, Path)),
    responses((status = 200, description = "The destination", body = DestinationState))
)]
async fn get_destination(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<Json<DestinationState>> {
    Ok(Json(api.services.destination(&caller, &name).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DestinationPatch {
    /// Requests a second over all nodes; 0 is no limit, and null returns to the settings' rate.
    #[serde(default, deserialize_with = "present")]
    #[schema(minimum = 0)]
    rate: Option<Option<f64>>,
    /// Holds the breaker open: nothing is sent, and nobody is given up.
    held: Option<bool>,
}

/// Change a destination's rate, or hold its breaker open, on all nodes
#[utoipa::path(
    patch,
    path = "/v1/destinations/{name}",
    tag = "destinations",
    params(("name" = String, Path)),
    request_body = DestinationPatch,
    responses((status = 200, description = "The destination", body = DestinationState))
)]
async fn change_destination(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
    Input(patch, _permit): Input<DestinationPatch>,
) -> Reply<Json<DestinationState>> {
    Ok(Json(
        api.services
            .change_destination(&caller, &name, patch.rate, patch.held)
            .await?,
    ))
}
