//! The route by which devices report a tracked message. The receipt is its own proof, so any origin
//! may call.

use std::sync::Arc;

use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::routing::options;
use serde::Deserialize;
use tower_http::cors::{Any, CorsLayer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::read_json;
use crate::http::access::OpenRoutes;
use crate::http::client_address::Peer;
use crate::http::extract::{NoParams, Segment, query};
use crate::http::problem::Reply;
use crate::http::state::Api;

const BODY_BYTES: usize = 4096;

pub fn routes() -> OpenRoutes {
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::POST])
        .allow_headers([header::CONTENT_TYPE])
        .expose_headers([header::RETRY_AFTER])
        .max_age(Duration::from_hours(24));
    OpenRoutes::new()
        .routes(routes!(report_receipt))
        // The CORS layer answers a preflight, but sees only the methods that have a route.
        .route("/v1/public/{app}/receipts", options(async || ()))
        .route_layer(cors)
}

#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ReceiptEvent {
    Received,
    Clicked,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReceiptReport {
    /// As the message had it.
    receipt: String,
    event: ReceiptEvent,
    /// The button that was clicked.
    action: Option<String>,
}

/// Report that a tracked message arrived, or was clicked
#[utoipa::path(post, path = "/v1/public/{app}/receipts", tag = "browsers", security(()),
    params(("app" = String, Path, example = "default")), request_body = ReceiptReport,
    responses((status = 204, description = "It is stored, or was before")))]
async fn report_receipt(
    State(api): State<Arc<Api>>,
    Extension(peer): Extension<Peer>,
    Segment(app): Segment,
    request: Request,
) -> Reply<StatusCode> {
    let app = api.services.app_named(&app)?;
    app.public
        .admit_receipt(peer.client(request.headers(), app.public.proxies))?;
    query::<NoParams>(request.uri())?;
    let (report, _permit): (ReceiptReport, _) = api
        .intake
        .read_json(request.into_body(), BODY_BYTES, |bytes| read_json(bytes))
        .await?;
    let is_click = report.event == ReceiptEvent::Clicked;
    api.services
        .note_receipt(&app, &report.receipt, is_click, report.action)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
