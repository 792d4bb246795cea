//! Whether the node works: the probes, the metrics and the doctor.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::Scope;
use crate::http::access::{OpenRoutes, Routes, authenticate};
use crate::http::extract::Authorized;
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::Diagnosis;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Admin], routes!(diagnose))
}

/// Returns the routes for liveness and readiness, which need no key.
pub fn probes() -> OpenRoutes {
    OpenRoutes::new()
        .routes(routes!(is_alive))
        .routes(routes!(is_ready))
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
    api.services.check_readiness()?;
    Ok(Json(Health { status: "ok" }))
}

/// Check the store and its records, each provider's credentials and the VAPID subject
///
/// It makes one call to FCM, and one to each APNs environment for each bundle id. None reaches a
/// device.
#[utoipa::path(get, path = "/v1/doctor", tag = "operating", responses(
    (status = 200, description = "The findings", body = Diagnosis),
))]
async fn diagnose(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
) -> Json<Diagnosis> {
    Json(api.services.diagnose(&caller).await)
}

/// Serves the metrics on the API's own address. A request through a proxy needs a key, since the
/// proxy may be public and the metrics show each app's name and traffic.
pub async fn metrics_beside_the_api(
    State(api): State<Arc<Api>>,
    headers: HeaderMap,
) -> Reply<impl IntoResponse> {
    if headers.contains_key(header::FORWARDED) || headers.contains_key("x-forwarded-for") {
        authenticate(&api, &headers)
            .await?
            .require(&[Scope::Read], "for the metrics through a proxy")?;
    }
    Ok(metrics(State(api)).await)
}

pub async fn metrics(State(api): State<Arc<Api>>) -> impl IntoResponse {
    api.metrics
        .intake_window_bytes
        .set(api.intake.used() as i64);
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        api.services.render_metrics().await,
    )
}
