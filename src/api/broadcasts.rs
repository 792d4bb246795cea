//! Reading and steering broadcasts.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::broadcast_view::BroadcastView;
use super::caller::{Caller, Segment};
use super::input::Input;
use super::problem::{Problem, Reply};
use super::state::{Api, Routes};
use super::tenant::Tenant;
use crate::domain::{Broadcast, BroadcastId, Invalid, check_rate};

const MAX_WAIT_SECONDS: f64 = 300.0;
/// Enough for a cancel to settle, unless calls are hanging.
const CANCEL_PATIENCE: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_broadcast, change_broadcast))
        .routes(routes!(cancel_broadcast))
        .routes(routes!(pause_broadcast))
        .routes(routes!(resume_broadcast))
}

impl Api {
    pub(super) async fn find_broadcast(&self, tenant: &Tenant, id: &str) -> Reply<Broadcast> {
        let missing = || Problem::not_found("broadcast");
        let stored = self.engine.store.broadcast(BroadcastId::parse(id).ok_or_else(missing)?).await?;
        stored.filter(|broadcast| broadcast.app == tenant.name).ok_or_else(missing)
    }

    pub(super) async fn view(&self, broadcast: &Broadcast) -> Reply<BroadcastView> {
        let (totals, waiting) = self.engine.progress.read(broadcast).await?;
        let engagement =
            if broadcast.spec.track { self.engine.store.engagement(broadcast.id).await? } else { Default::default() };
        Ok(BroadcastView::new(broadcast, &totals, waiting, &engagement))
    }

    pub(super) async fn view_after(&self, patience: Duration, mut broadcast: Broadcast) -> Reply<BroadcastView> {
        if !patience.is_zero() && broadcast.ending.is_none() {
            broadcast = self.engine.progress.wait(broadcast, patience).await?;
        }
        self.view(&broadcast).await
    }

    /// `steer` says whether the broadcast could still be changed.
    async fn steer(
        &self,
        tenant: &Tenant,
        id: &str,
        steer: impl AsyncFnOnce(&Broadcast) -> crate::store::Result<bool>,
    ) -> Reply<Json<BroadcastView>> {
        if !steer(&self.find_broadcast(tenant, id).await?).await? {
            let detail = "the broadcast has finished or been cancelled, so it cannot be changed; send a new one";
            return Err(Problem::new(StatusCode::CONFLICT, "broadcast_ended", detail));
        }
        self.view(&self.find_broadcast(tenant, id).await?).await.map(Json)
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
    Caller(tenant, wait): Caller<Wait>,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.view_after(wait.patience()?, api.find_broadcast(&tenant, &id).await?).await.map(Json)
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
    Caller(tenant, _): Caller,
    Segment(id): Segment,
    Input(patch, _room): Input<BroadcastPatch>,
) -> Reply<Json<BroadcastView>> {
    let rate = patch.rate.map(check_rate).transpose()?;
    api.steer(&tenant, &id, async |broadcast| api.engine.steering.set_rate(broadcast, rate).await).await
}

/// Cancel what is left of a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/cancel", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn cancel_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.engine.steering.cancel(api.find_broadcast(&tenant, &id).await?.id).await?;
    api.view_after(CANCEL_PATIENCE, api.find_broadcast(&tenant, &id).await?).await.map(Json)
}

/// Pause a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/pause", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn pause_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, async |broadcast| api.engine.steering.pause(broadcast).await).await
}

/// Resume a paused broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/resume", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn resume_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, async |broadcast| api.engine.steering.resume(broadcast).await).await
}
