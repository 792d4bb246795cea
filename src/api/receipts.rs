//! The route by which devices report a tracked message. The receipt is its own proof, so any origin may call.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::options;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::OpenRoutes;
use super::caller::{NoParams, Segment, query};
use super::problem::{Problem, Reply};
use super::public::Peer;
use super::state::Api;
use crate::domain::{DeviceReport, Invalid, read_json};
use crate::engine::StoreState;

const BODY_BYTES: usize = 4096;
const MAX_ACTION_BYTES: usize = 255;

pub fn routes() -> OpenRoutes {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "POST"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    let preflight = options(async move || (StatusCode::NO_CONTENT, allowed));
    OpenRoutes::new().routes(routes!(report_receipt)).route("/v1/public/{app}/receipts", preflight)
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
    app: Reply<Segment>,
    request: Request,
) -> Response {
    let allowed = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"), (header::ACCESS_CONTROL_EXPOSE_HEADERS, "retry-after")];
    (allowed, store_report(&api, peer, app, request).await).into_response()
}

async fn store_report(api: &Api, Peer(peer): Peer, app: Reply<Segment>, request: Request) -> Reply<StatusCode> {
    let tenant = api.tenant_named(&app?.0)?;
    tenant.gate.admit_receipt(peer, request.headers())?;
    query::<NoParams>(request.uri())?;
    let (ReceiptReport { receipt, event, action }, _room) =
        api.intake.read_json(request.into_body(), BODY_BYTES, |bytes| read_json(bytes)).await?;
    let receipt = api.engine.receipt_key.read(&tenant.name, &receipt).ok_or_else(|| {
        let detail = "this app did not issue that receipt; pass on a tracked message's `receipt` unchanged";
        Problem::new(StatusCode::FORBIDDEN, "invalid_receipt", detail).about("receipt")
    })?;
    if action.as_ref().is_some_and(|action| action.len() > MAX_ACTION_BYTES) {
        return Err(Invalid::new("invalid_value", "action", "`action` is a button's id, of at most 255 bytes").into());
    }
    if api.engine.store_watch.state() == StoreState::Away {
        return Err(Problem::store_away());
    }
    // A browser gives an empty action for a click on the notification itself.
    let report =
        DeviceReport { receipt, is_click: event == ReceiptEvent::Clicked, action: action.filter(|id| !id.is_empty()) };
    api.engine.store.note_report(&tenant.name, report).await?;
    Ok(StatusCode::NO_CONTENT)
}
