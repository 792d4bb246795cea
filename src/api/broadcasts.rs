//! Reading and steering broadcasts.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::Routes;
use super::broadcast_view::{BroadcastView, Standing};
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::{Action, Broadcast, BroadcastId, Invalid, Relative, Scope, check_rate};
use crate::store::Relatives;

const MAX_WAIT_SECONDS: f64 = 300.0;
/// Enough for a cancel to settle, unless calls are hanging.
const CANCEL_PATIENCE: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read], routes!(get_broadcast))
        .allow(&[Scope::Send], routes!(change_broadcast))
        .allow(&[Scope::Send], routes!(cancel_broadcast))
        .allow(&[Scope::Send], routes!(pause_broadcast))
        .allow(&[Scope::Send], routes!(resume_broadcast))
}

impl Api {
    /// `scope` is what another key's broadcast needs.
    pub(super) async fn find_broadcast(&self, client: &Client, id: &str, scope: Scope) -> Reply<Broadcast> {
        let missing = || Problem::not_found("broadcast");
        let stored = self.engine.store.broadcast(BroadcastId::parse(id).ok_or_else(missing)?).await?;
        let broadcast = stored.filter(|broadcast| broadcast.app == client.name).ok_or_else(missing)?;
        client.require_unless_own(&broadcast, scope).map(|()| broadcast)
    }

    pub(super) async fn view(&self, broadcast: &Broadcast) -> Reply<BroadcastView> {
        let store = &self.engine.store;
        let (totals, waiting) = self.engine.progress.read(broadcast).await?;
        let engagement = if broadcast.spec.track { store.engagement(broadcast.id).await? } else { Default::default() };
        let successors = broadcast.successors(&self.later_relatives(broadcast).await?);
        Ok(BroadcastView::new(broadcast, Standing { totals, waiting, engagement, successors }, store.now()))
    }

    pub(super) async fn later_relatives(&self, broadcast: &Broadcast) -> Reply<Vec<Relative>> {
        Ok(self.engine.store.relatives(broadcast.founder(), Relatives::After(broadcast.position())).await?)
    }

    pub(super) async fn view_after(&self, patience: Duration, mut broadcast: Broadcast) -> Reply<BroadcastView> {
        if !patience.is_zero() && broadcast.ending.is_none() {
            broadcast = self.engine.progress.wait(broadcast, patience).await?;
        }
        self.view(&broadcast).await
    }

    async fn find_to_steer(&self, client: &Client, id: &str, action: Action) -> Reply<Broadcast> {
        let broadcast = self.find_broadcast(client, id, Scope::Admin).await?;
        if broadcast.ending.is_none() && !broadcast.control.cancelled {
            client.record(action, Some(broadcast.id.into())).await?;
        }
        Ok(broadcast)
    }

    /// `steer` says whether the broadcast could still be changed.
    async fn steer(
        &self,
        client: &Client,
        id: &str,
        action: Action,
        steer: impl AsyncFnOnce(&Broadcast) -> crate::store::Result<bool>,
    ) -> Reply<Json<BroadcastView>> {
        let broadcast = self.find_to_steer(client, id, action).await?;
        if !steer(&broadcast).await? {
            let detail = "the broadcast has finished or been cancelled, so it cannot be changed; send a new one";
            return Err(Problem::new(StatusCode::CONFLICT, "broadcast_ended", detail));
        }
        self.view(&self.find_broadcast(client, id, Scope::Admin).await?).await.map(Json)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Seconds to wait for the broadcast's end.
    #[param(minimum = 0, maximum = 300)]
    pub wait: Option<f64>,
}

impl Wait {
    pub fn patience(&self) -> Result<Duration, Invalid> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0..=MAX_WAIT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(Invalid::new("invalid_parameter", "wait", "`wait` is in seconds, from 0 to 300")),
        }
    }
}

/// Read a broadcast and its stats
#[utoipa::path(get, path = "/v1/broadcasts/{id}", tag = "broadcasts", params(("id" = String, Path), Wait),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn get_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, wait): Caller<Wait>,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.view_after(wait.patience()?, api.find_broadcast(&client, &id, Scope::Read).await?).await.map(Json)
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
#[utoipa::path(patch, path = "/v1/broadcasts/{id}", tag = "broadcasts", params(("id" = String, Path)),
    request_body = BroadcastPatch, responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn change_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(id): Segment,
    Input(patch, _room): Input<BroadcastPatch>,
) -> Reply<Json<BroadcastView>> {
    let rate = patch.rate.map(check_rate).transpose()?;
    api.steer(&client, &id, Action::PaceBroadcast, async |broadcast| {
        api.engine.steering.set_rate(broadcast, rate).await
    })
    .await
}

/// Cancel what is left of a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/cancel", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn cancel_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.engine.steering.cancel(api.find_to_steer(&client, &id, Action::CancelBroadcast).await?.id).await?;
    api.view_after(CANCEL_PATIENCE, api.find_broadcast(&client, &id, Scope::Admin).await?).await.map(Json)
}

/// Pause a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/pause", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn pause_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&client, &id, Action::PauseBroadcast, async |broadcast| api.engine.steering.pause(broadcast).await).await
}

/// Resume a paused broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/resume", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn resume_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&client, &id, Action::ResumeBroadcast, async |broadcast| api.engine.steering.resume(broadcast).await)
        .await
}
