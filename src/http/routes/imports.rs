//! Imports. A file is taken in whole and checked before any row is stored, and memory does not grow
//! with it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::domain::{Channel, DateOrder, Scope, parsed_size};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, lowercase_header};
use crate::http::intake::{Share, next_chunk};
use crate::http::problem::{Problem, Reply};
use crate::http::state::Api;
use crate::import::{EmptyCells, Format, Report, Source, Spool, Subject};
use crate::service::{Caller, ImportOptions, OnConflict};

/// About the most memory that an import holds.
const IMPORT_BYTES: usize = 16 << 20;
const MAX_FILE_GIB: u64 = 16;
/// How long an upload may stall. It is longer than for other bodies, since a file is often piped
/// from a query.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Subscribers], routes!(import_subscriptions))
        .allow(&[Scope::Subscribers], routes!(import_users))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SubscriptionsParams {
    /// What becomes of an address that is known; `skip` by default.
    on_conflict: Option<OnConflict>,
    /// The channel of the tokens whose rows do not tell it.
    channel: Option<Channel>,
    /// The public key that its browsers subscribed under, if that is one of `webpush.old_keys`.
    vapid_key: Option<String>,
    /// Where a file has the parts under names of its own, such as
    /// `token:deviceToken,user:owner.id`.
    map: Option<String>,
    /// With `remove`, an empty cell removes its attribute.
    empty: Option<EmptyCells>,
    /// How to read a date such as 01/02/2026.
    date_order: Option<DateOrder>,
    /// Report, and store nothing.
    dry_run: Option<bool>,
    /// Answer with NDJSON: lines with `progress`, and a last one with the `report` or an `error`.
    progress: Option<bool>,
}

/// Import subscriptions from NDJSON, a JSON array or CSV
///
/// A bad row is reported by its line, and the others go in. A file that is refused or cut off
/// stores nothing.
#[utoipa::path(
    post,
    path = "/v1/subscriptions/import",
    tag = "subscriptions",
    params(SubscriptionsParams),
    request_body(
        content(
            (String = "application/x-ndjson"),
            (String = "text/csv"),
            (Vec<std::collections::BTreeMap<String, serde_json::Value>> = "application/json")
        )
    ),
    responses(
        (
            status = 200,
            description = "What became of the rows",
            content((Report = "application/json"), (String = "application/x-ndjson"))
        )
    )
)]
async fn import_subscriptions(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<SubscriptionsParams>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    let options = ImportOptions {
        subject: Subject::Subscriptions,
        source: source(&headers)?,
        map: params.map,
        on_conflict: params.on_conflict.unwrap_or(OnConflict::Skip),
        channel: params.channel,
        vapid_key: params.vapid_key,
        empty: params.empty.unwrap_or_default(),
        date_order: params.date_order,
        dry_run: params.dry_run.unwrap_or(false),
    };
    run(&api, &caller, options, body, params.progress == Some(true)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UsersParams {
    /// What becomes of a user who has a record; `update` by default, which merges.
    on_conflict: Option<OnConflict>,
    /// Where a file has the user under another name, such as `user:customer_id`.
    map: Option<String>,
    /// With `remove`, an empty cell removes its attribute.
    empty: Option<EmptyCells>,
    /// How to read a date such as 01/02/2026.
    date_order: Option<DateOrder>,
    /// Report, and store nothing.
    dry_run: Option<bool>,
    /// Answer with NDJSON: lines with `progress`, and a last one with the `report` or an `error`.
    progress: Option<bool>,
}

/// Import users' attributes from NDJSON, a JSON array or CSV
///
/// Each column or member but `user` is an attribute. A JSON row may have them in `attributes`
/// instead.
#[utoipa::path(post, path = "/v1/import/users", tag = "users", params(UsersParams),
    request_body(content((String = "application/x-ndjson"), (String = "text/csv"),
        (Vec<std::collections::BTreeMap<String, serde_json::Value>> = "application/json"))),
    responses((status = 200, description = "What became of the rows",
        content((Report = "application/json"), (String = "application/x-ndjson")))))]
async fn import_users(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<UsersParams>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    let options = ImportOptions {
        subject: Subject::Users,
        source: source(&headers)?,
        map: params.map,
        on_conflict: params.on_conflict.unwrap_or(OnConflict::Update),
        channel: None,
        vapid_key: None,
        empty: params.empty.unwrap_or_default(),
        date_order: params.date_order,
        dry_run: params.dry_run.unwrap_or(false),
    };
    run(&api, &caller, options, body, params.progress == Some(true)).await
}

fn source(headers: &HeaderMap) -> Reply<Source> {
    let unsupported = |detail| {
        Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "unsupported_media_type",
            detail,
        )
    };
    let content_type = lowercase_header(headers, header::CONTENT_TYPE);
    let mut parts = content_type.split(';').map(str::trim);
    let format = match parts.next().unwrap_or_default() {
        "text/csv" | "text/tab-separated-values" => Format::Csv,
        "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Format::JsonLines,
        "application/json" => Format::Json,
        _ => {
            return Err(unsupported(
                "set Content-Type to application/x-ndjson, application/json or text/csv",
            ));
        }
    };
    let encoding = parts
        .find_map(|part| part.strip_prefix("charset="))
        .map(|label| {
            let known =
                encoding_rs::Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes());
            known.ok_or_else(|| {
                unsupported("the `charset` is not one that browsers know; save the file as UTF-8")
            })
        });
    if !["", "identity"].contains(&lowercase_header(headers, header::CONTENT_ENCODING).as_str()) {
        return Err(unsupported(
            "send the file uncompressed, or with `fanfare import`, which unpacks gzip",
        ));
    }
    Ok(Source {
        format,
        encoding: encoding.transpose()?,
    })
}

async fn run(
    api: &Api,
    caller: &Caller,
    options: ImportOptions,
    body: Body,
    with_progress: bool,
) -> Reply<Response> {
    let planned = api.services.plan_import(caller, options).await?;
    let (place, mut share) = api.intake.admit_import().await?;
    let file = take_in(body, &mut share).await?;
    let import = api.services.approve_import(caller, planned, file).await?;
    let total = import.rows();
    let (progress, rows_done) = watch::channel(0);
    let share = share.into_permit();
    let storing = async move {
        let report = import.run(move |rows| _ = progress.send(rows)).await;
        // The import counts against the intake's limits until here.
        drop(place);
        drop(share);
        report.map_err(Problem::from)
    };
    if !with_progress {
        return Ok(Json(storing.await?).into_response());
    }
    let steps = futures::stream::unfold(rows_done, move |mut rows_done| async move {
        rows_done.changed().await.ok()?;
        let rows = *rows_done.borrow_and_update();
        Some((
            json!({"progress": {"rows": rows, "total": total}}),
            rows_done,
        ))
    });
    // It runs in a task of its own, so that a caller who reads slowly does not hold the import up.
    let last =
        tokio::spawn(storing).map(
            |ended| match ended.unwrap_or_else(|error| Err(error.into())) {
                Ok(report) => json!({"report": report}),
                Err(problem) => json!({"error": problem}),
            },
        );
    let lines = steps
        .chain(last.into_stream())
        .map(|line| Ok::<_, Infallible>(format!("{line}\n")));
    Ok((
        [(header::CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response())
}

async fn take_in(body: Body, share: &mut Share<'_>) -> Reply<Spool> {
    let mut chunks = body.into_data_stream();
    let mut spool = Spool::default();
    let mut memory = 0;
    while let Some(chunk) = next_chunk(&mut chunks, LONGEST_SILENCE).await? {
        if memory < IMPORT_BYTES {
            memory = IMPORT_BYTES.min(memory + parsed_size(&chunk));
            share.grow_to(memory, IMPORT_BYTES).await?;
        }
        if spool.length() > MAX_FILE_GIB << 30 {
            let detail = format!("the file is over {MAX_FILE_GIB} GiB; import it in parts");
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "body_too_large",
                detail,
            ));
        }
        spool = spool.append(chunk).await.map_err(|error| {
            let detail = format!(
                "the file cannot be kept while it is checked: {}; give the service a TMPDIR that \
                 it can write to, and that has room",
                error.kind()
            );
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "no_room_for_file", detail)
        })?;
    }
    Ok(spool)
}
