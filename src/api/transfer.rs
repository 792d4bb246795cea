//! Import and export. Both stream, so neither grows with the file.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::Deserialize;
use tokio_util::io::StreamReader;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client};
use super::intake::next_chunk;
use super::problem::{Problem, Reply};
use super::state::Api;
use super::subscriptions::Selection;
use crate::domain::{Action, Channel, Scope, parsed_size};
use crate::import::{Fallback, Format, Import, ImportError, Mapping, Report, Source, Subject, export, export_users};
use crate::store::{OnConflict, StoreError};

/// About the most memory that an import holds.
const IMPORT_BYTES: usize = 16 << 20;
/// Longer than for other bodies, since a file is often piped from a query.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Subscribers], routes!(import_subscriptions))
        .allow(&[Scope::Subscribers], routes!(export_subscriptions))
        .allow(&[Scope::Subscribers], routes!(import_users))
        .allow(&[Scope::Subscribers], routes!(export_users_file))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ImportParams {
    /// What becomes of an address that is known; `skip` by default.
    on_conflict: Option<OnConflict>,
    /// The channel of the tokens whose rows do not tell it.
    channel: Option<Channel>,
    /// The public key that its browsers subscribed under, if that is one of `webpush.old_keys`.
    vapid_key: Option<String>,
    /// Where a file has the parts under names of its own, such as `token:deviceToken,user:owner.id`.
    map: Option<String>,
    /// Report, and store nothing.
    dry_run: Option<bool>,
}

fn lowercase(headers: &HeaderMap, name: HeaderName) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}

fn source(headers: &HeaderMap) -> Reply<Source> {
    let unsupported = |detail| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", detail);
    let content_type = lowercase(headers, header::CONTENT_TYPE);
    let mut parts = content_type.split(';').map(str::trim);
    let format = match parts.next().unwrap_or_default() {
        "text/csv" | "text/tab-separated-values" => Format::Csv,
        "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Format::JsonLines,
        "application/json" => Format::Json,
        _ => return Err(unsupported("set Content-Type to application/x-ndjson, application/json or text/csv")),
    };
    let encoding = parts.find_map(|part| part.strip_prefix("charset=")).map(|label| {
        let known = encoding_rs::Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes());
        known.ok_or_else(|| unsupported("the `charset` is not one that browsers know; save the file as UTF-8"))
    });
    if !["", "identity"].contains(&lowercase(headers, header::CONTENT_ENCODING).as_str()) {
        return Err(unsupported("send the file uncompressed, or with `fanfare import`, which unpacks gzip"));
    }
    Ok(Source { format, encoding: encoding.transpose()? })
}

/// Import subscriptions from NDJSON, a JSON array or CSV
///
/// A bad row is reported by its line, and the others go in. An import that was cut off can be run again.
#[utoipa::path(post, path = "/v1/subscriptions/import", tag = "subscriptions", params(ImportParams),
    request_body(content((String = "application/x-ndjson"), (String = "text/csv"),
        (Vec<std::collections::BTreeMap<String, serde_json::Value>> = "application/json"))),
    responses((status = 200, description = "What became of the rows", body = Report)))]
async fn import_subscriptions(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<ImportParams>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Report>> {
    let import = Import {
        directory: client.directory.clone(),
        hosts: client.hosts.clone(),
        fallback: Fallback {
            channel: params.channel,
            vapid_key: params.vapid_key.map(|key| client.hosts.identities.check_vapid_key(&key)).transpose()?,
        },
        mapping: Mapping::new(Subject::Subscriptions, params.map.as_deref().unwrap_or_default())?,
        on_conflict: params.on_conflict.unwrap_or_default(),
        dry_run: params.dry_run.unwrap_or(false),
    };
    run(&api, &client, import, source(&headers)?, body).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UsersParams {
    /// What becomes of a user who has a record; `update` by default, which merges.
    on_conflict: Option<OnConflict>,
    /// Where a file has the user under another name, such as `user:customer_id`.
    map: Option<String>,
    /// Report, and store nothing.
    dry_run: Option<bool>,
}

/// Import users' attributes from NDJSON, a JSON array or CSV
///
/// A JSON row has `user` and `attributes`. In CSV, each column but `user` is an attribute.
#[utoipa::path(post, path = "/v1/import/users", tag = "users", params(UsersParams),
    request_body(content((String = "application/x-ndjson"), (String = "text/csv"),
        (Vec<std::collections::BTreeMap<String, serde_json::Value>> = "application/json"))),
    responses((status = 200, description = "What became of the rows", body = Report)))]
async fn import_users(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<UsersParams>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Report>> {
    let import = Import {
        directory: client.directory.clone(),
        hosts: client.hosts.clone(),
        fallback: Fallback::default(),
        mapping: Mapping::new(Subject::Users, params.map.as_deref().unwrap_or_default())?,
        on_conflict: params.on_conflict.unwrap_or(OnConflict::Update),
        dry_run: params.dry_run.unwrap_or(false),
    };
    run(&api, &client, import, source(&headers)?, body).await
}

async fn run(api: &Api, client: &Client, import: Import, source: Source, body: Body) -> Reply<Json<Report>> {
    let (_place, mut share) = api.intake.admit_import().await?;
    if !import.dry_run {
        let action =
            if import.mapping.subject == Subject::Users { Action::ImportUsers } else { Action::ImportSubscriptions };
        client.record(action, None).await?;
    }
    let mut cut_off = None;
    let chunks =
        futures::stream::try_unfold((body.into_data_stream(), &mut share, 0), async |(mut chunks, share, size)| {
            let Some(chunk) = next_chunk(&mut chunks, LONGEST_SILENCE).await? else { return Ok(None) };
            let size = if size < IMPORT_BYTES { IMPORT_BYTES.min(size + parsed_size(&chunk)) } else { size };
            share.grow_to(size, IMPORT_BYTES).await?;
            Ok(Some((chunk, (chunks, share, size))))
        });
    let chunks = chunks.map_err(|problem: Problem| {
        cut_off = Some(problem);
        io::Error::other("the body was cut off")
    });
    let dry_run = import.dry_run;
    let (report, ending) = import.run(source, StreamReader::new(chunks.boxed())).await;
    let Err(error) = ending else { return Ok(Json(report)) };
    let problem = cut_off.unwrap_or_else(|| match error {
        ImportError::Unreadable(detail) => Problem::unreadable("unreadable_file", detail),
        ImportError::Refused(invalid) => invalid.into(),
        ImportError::Directory(error) => error.into(),
    });
    Err(match report.created + report.updated {
        stored if stored == 0 || dry_run => problem,
        stored => {
            problem.noting(&format!("The rows before that are stored ({stored}), and the import can be run again"))
        }
    })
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
    if lowercase(headers, header::ACCEPT).contains("text/csv") { Format::Csv } else { Format::JsonLines }
}

fn file(format: Format, lines: impl Stream<Item = Result<Vec<u8>, StoreError>> + Send + 'static) -> Response {
    let content_type = if format == Format::Csv { "text/csv; charset=utf-8" } else { "application/x-ndjson" };
    // An error breaks the connection off, so that a part cannot be taken for the whole.
    let lines = lines.inspect_err(|error| tracing::warn!(%error, "an export was broken off"));
    ([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store")], Body::from_stream(lines))
        .into_response()
}
