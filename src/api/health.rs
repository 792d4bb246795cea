use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::problem::Problem;
use super::{Api, Reply, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(is_alive)).routes(routes!(is_ready))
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

/// Whether this node can take requests: its store answers, and it is not stopping
#[utoipa::path(get, path = "/readyz", tag = "operating", security(()), responses(
    (status = 200, description = "It can", body = Health),
))]
async fn is_ready(State(api): State<Arc<Api>>) -> Reply<Json<Health>> {
    if api.engine.is_draining() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "draining", "this node is stopping; use another"));
    }
    api.engine.is_store_up().then_some(Json(Health { status: "ok" })).ok_or_else(Problem::store_away)
}

pub async fn metrics(State(api): State<Arc<Api>>) -> impl IntoResponse {
    let now = api.engine.store.now();
    api.tenants.keys().flat_map(|app| api.engine.lanes_of(app)).for_each(|lane| lane.update_gauges(now));
    api.metrics.intake_window_bytes.set(api.intake.used() as i64);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], api.metrics.render())
}
