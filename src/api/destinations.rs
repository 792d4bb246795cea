use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::{Action, Destination, Invalid, Scope, present};
use crate::engine::{DestinationState, Lane};
use crate::store::DestinationChange;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Read], routes!(list_destinations))
        .allow(&[Scope::Read], routes!(get_destination))
        .allow(&[Scope::Admin], routes!(change_destination))
}

fn find<'a>(api: &'a Api, client: &'a Client, name: &str) -> Reply<&'a Arc<Lane>> {
    let found = api.engine.lanes.of(&client.name).find(|lane| lane.id.destination.name() == name);
    found.ok_or_else(|| Problem::not_found("destination"))
}

async fn state_of(lane: &Lane) -> Reply<Json<DestinationState>> {
    lane.state().await.map(Json).ok_or_else(Problem::draining)
}

/// List the destinations that the app is configured for
#[utoipa::path(get, path = "/v1/destinations", tag = "destinations", params(Paging), responses(
    (status = 200, description = "One page", body = List<DestinationState>),
))]
async fn list_destinations(
    State(api): State<Arc<Api>>,
    Caller(client, paging): Caller<Paging>,
) -> Reply<Json<List<DestinationState>>> {
    let (after, limit) = paging.read::<Destination>()?;
    let lanes = api.engine.lanes.of(&client.name).filter(|lane| Some(&lane.id.destination) > after.as_ref());
    let mut states = Vec::new();
    for lane in lanes.collect::<Vec<_>>() {
        states.push((&lane.id.destination, state_of(lane).await?.0));
    }
    Ok(Json(List::page(states, limit)))
}

/// Read a destination's state
#[utoipa::path(get, path = "/v1/destinations/{name}", tag = "destinations", params(("name" = String, Path)),
    responses((status = 200, description = "The destination", body = DestinationState)))]
async fn get_destination(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(name): Segment,
) -> Reply<Json<DestinationState>> {
    state_of(find(&api, &client, &name)?).await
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
#[utoipa::path(patch, path = "/v1/destinations/{name}", tag = "destinations", params(("name" = String, Path)),
    request_body = DestinationPatch,
    responses((status = 200, description = "The destination", body = DestinationState)))]
async fn change_destination(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(name): Segment,
    Input(patch, _room): Input<DestinationPatch>,
) -> Reply<Json<DestinationState>> {
    let lane = find(&api, &client, &name)?;
    if patch.rate.flatten().is_some_and(|rate| rate < 0.0) {
        return Err(Invalid::new("invalid_rate", "rate", "`rate` is in requests a second: 0 (no limit) or more").into());
    }
    let hold = patch.held.map(|held| if held { DestinationChange::Hold } else { DestinationChange::Release });
    for change in patch.rate.map(DestinationChange::Rate).into_iter().chain(hold) {
        let action = match change {
            DestinationChange::Hold => Action::HoldDestination,
            DestinationChange::Release => Action::ReleaseDestination,
            _ => Action::PaceDestination,
        };
        client.record(action, Some(name.clone())).await?;
        api.engine.steering.change_destination(lane, change).await?;
    }
    state_of(lane).await
}
