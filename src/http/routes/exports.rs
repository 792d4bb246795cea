//! Exports. They stream, so none grows with the file.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::subscriptions::SelectionParams;
use crate::domain::Scope;
use crate::http::access::Routes;
use crate::http::extract::{Authorized, lowercase_header};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::import::Format;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Subscribers], routes!(export_subscriptions))
        .allow(&[Scope::Subscribers], routes!(export_users_file))
}

/// Export subscriptions with all that an import needs, keys included
///
/// The reply is CSV if `Accept` asks for `text/csv`, and NDJSON otherwise.
#[utoipa::path(
    get,
    path = "/v1/subscriptions/export",
    tag = "subscriptions",
    params(SelectionParams),
    responses(
        (
            status = 200,
            description = "One line for each",
            content((String = "application/x-ndjson"), (String = "text/csv"))
        )
    )
)]
async fn export_subscriptions(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<SelectionParams>,
    headers: HeaderMap,
) -> Reply<Response> {
    let format = accepted(&headers);
    let file = api
        .services
        .export_subscriptions(&caller, params.read()?, format)
        .await?;
    Ok(download(format, file))
}

/// Export the users who have a record, with their attributes
///
/// The reply is CSV if `Accept` asks for `text/csv`, and NDJSON otherwise.
#[utoipa::path(
    get,
    path = "/v1/export/users",
    operation_id = "export_users",
    tag = "users",
    responses(
        (
            status = 200,
            description = "One line for each",
            content((String = "application/x-ndjson"), (String = "text/csv"))
        )
    )
)]
async fn export_users_file(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    headers: HeaderMap,
) -> Reply<Response> {
    let format = accepted(&headers);
    let file = api.services.export_users(&caller, format).await?;
    Ok(download(format, file))
}

pub fn accepted(headers: &HeaderMap) -> Format {
    if lowercase_header(headers, header::ACCEPT).contains("text/csv") {
        Format::Csv
    } else {
        Format::JsonLines
    }
}

pub fn download<Cause: Into<axum::BoxError>>(
    format: Format,
    file: impl futures::Stream<Item = Result<Vec<u8>, Cause>> + Send + 'static,
) -> Response {
    let content_type = if format == Format::Csv {
        "text/csv; charset=utf-8"
    } else {
        "application/x-ndjson"
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
    ];
    // An error breaks the connection off, so that a part cannot be taken for the whole.
    (headers, Body::from_stream(file)).into_response()
}
