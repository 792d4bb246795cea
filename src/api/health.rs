use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{OpenRoutes, authenticate};
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::Scope;
use crate::engine::StoreState;

const BACKLOG_PATIENCE: Duration = Duration::from_millis(500);

pub fn routes() -> OpenRoutes {
    OpenRoutes::new().routes(routes!(is_alive)).routes(routes!(is_ready))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", tag = "operating", security(()), responses(
    (status = 200, description = "It does", body = Health),
))]
async fn is_alive() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether this node can take requests: its store answers and takes writes, and it is not stopping
#[utoipa::path(get, path = "/readyz", tag = "operating", security(()), responses(
    (status = 200, description = "It can", body = Health),
))]
async fn is_ready(State(api): State<Arc<Api>>) -> Reply<Json<Health>> {
    if api.engine.is_draining() {
        return Err(Problem::draining());
    }
    (api.engine.store_watch.state() == StoreState::Up)
        .then_some(Json(Health { status: "ok" }))
        .ok_or_else(Problem::store_away)
}

/// A proxy that publishes the API would publish the metrics with it, and they tell each app's name and traffic.
pub async fn metrics_beside_the_api(State(api): State<Arc<Api>>, headers: HeaderMap) -> Reply<impl IntoResponse> {
    if headers.contains_key(header::FORWARDED) || headers.contains_key("x-forwarded-for") {
        authenticate(&api, &headers).await?.require(&[Scope::Read], "for the metrics through a proxy")?;
    }
    Ok(metrics(State(api)).await)
}

pub async fn metrics(State(api): State<Arc<Api>>) -> impl IntoResponse {
    // A store that is slow must not cost the scrape that would show it.
    let patience = if api.engine.store_watch.state() == StoreState::Away { Duration::ZERO } else { BACKLOG_PATIENCE };
    let backlogs = tokio::time::timeout(patience, api.engine.backlogs.refresh());
    let webhooks = tokio::time::timeout(patience, api.webhooks.update_gauges());
    let _ = tokio::join!(
        backlogs,
        webhooks,
        futures::future::join_all(api.engine.lanes.all().map(|lane| lane.update_gauges()))
    );
    api.metrics.intake_window_bytes.set(api.intake.used() as i64);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], api.metrics.render())
}
