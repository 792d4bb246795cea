//! Exports. They stream, so none grows with the file.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures::{Stream, TryStreamExt};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::Caller;
use super::input::lowercase_header;
use super::problem::Reply;
use super::subscriptions::Selection;
use crate::domain::{Action, Scope};
use crate::import::{Format, export, export_users};
use crate::store::StoreError;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Subscribers], routes!(export_subscriptions))
        .allow(&[Scope::Subscribers], routes!(export_users_file))
}

/// Export subscriptions with all that an import needs, keys included
///
/// The reply is CSV if `Accept` asks for `text/csv`, and NDJSON otherwise.
#[utoipa::path(get, path = "/v1/subscriptions/export", tag = "subscriptions", params(Selection), responses(
    (status = 200, description = "One line for each",
        content((String = "application/x-ndjson"), (String = "text/csv"))),
))]
async fn export_subscriptions(Caller(client, selection): Caller<Selection>, headers: HeaderMap) -> Reply<Response> {
    let format = accepted(&headers);
    let walk = selection.walk(&client).await?;
    // Without the filters, which may name a user or an address.
    client.record(Action::ExportSubscriptions, None).await?;
    Ok(file(format, export(walk, client.directory.old_vapid_keys.clone(), format)))
}

/// Export the users who have a record, with their attributes
///
/// The reply is CSV if `Accept` asks for `text/csv`, and NDJSON otherwise.
#[utoipa::path(get, path = "/v1/export/users", operation_id = "export_users", tag = "users", responses(
    (status = 200, description = "One line for each",
        content((String = "application/x-ndjson"), (String = "text/csv"))),
))]
async fn export_users_file(Caller(client, _): Caller, headers: HeaderMap) -> Reply<Response> {
    let format = accepted(&headers);
    client.record(Action::ExportUsers, None).await?;
    Ok(file(format, export_users(client.directory.clone(), format).await?))
}

fn accepted(headers: &HeaderMap) -> Format {
    if lowercase_header(headers, header::ACCEPT).contains("text/csv") { Format::Csv } else { Format::JsonLines }
}

fn file(format: Format, lines: impl Stream<Item = Result<Vec<u8>, StoreError>> + Send + 'static) -> Response {
    let content_type = if format == Format::Csv { "text/csv; charset=utf-8" } else { "application/x-ndjson" };
    // An error breaks the connection off, so that a part cannot be taken for the whole.
    let lines = lines.inspect_err(|error| tracing::warn!(%error, "an export was broken off"));
    ([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store")], Body::from_stream(lines))
        .into_response()
}
