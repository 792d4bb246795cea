//! Sending many broadcasts in one request.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{BroadcastId, BroadcastInput, Invalid, JsonError, Scope, hash_key, read_json};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, idempotency_key};
use crate::http::intake::BROADCAST_BYTES;
use crate::http::problem::{Problem, Reply};
use crate::http::state::Api;

const MAX_ITEMS: usize = 1000;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send], routes!(send_bulk))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bulk<Item> {
    broadcasts: Vec<Item>,
}

/// This only describes the body. `read_items` reads it.
#[derive(ToSchema)]
#[expect(dead_code)]
struct NewBroadcasts {
    #[schema(max_items = 1000)]
    broadcasts: Vec<BroadcastInput>,
}

#[derive(Serialize, ToSchema)]
struct BulkReply {
    /// One for each broadcast, in their order.
    items: Vec<BulkItem>,
}

#[derive(Serialize, ToSchema)]
struct BulkItem {
    /// 202 if it is stored, and otherwise the status that it would have been refused with alone.
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    error: Option<Problem>,
}

impl From<Reply<BroadcastId>> for BulkItem {
    fn from(outcome: Reply<BroadcastId>) -> Self {
        match outcome {
            Ok(id) => Self {
                status: StatusCode::ACCEPTED.as_u16(),
                id: Some(id.into()),
                error: None,
            },
            Err(problem) => Self {
                status: problem.status,
                id: None,
                error: Some(problem),
            },
        }
    }
}

type Item = Result<Box<BroadcastInput>, JsonError>;

/// Reads each item by itself, so that a bad one costs no other.
fn read_items(body: &[u8]) -> Result<Vec<Item>, JsonError> {
    let without_mark = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let Ok(Bulk::<&RawValue> { broadcasts }) = serde_json::from_slice(without_mark) else {
        // This reader says what is wrong in the API's own words.
        read_json::<Bulk<IgnoredAny>>(body)?;
        let detail = r#"the body must be {"broadcasts": […]}"#;
        return Err(Invalid::whole("invalid_value", detail).into());
    };
    if broadcasts.len() > MAX_ITEMS {
        let detail = format!(
            "`broadcasts` has {} items; send at most {MAX_ITEMS} in one request",
            broadcasts.len()
        );
        return Err(Invalid::new("too_many_broadcasts", "broadcasts", detail).into());
    }
    let read = |item: &RawValue| read_json(item.get().as_bytes());
    Ok(broadcasts.into_iter().map(read).collect())
}

/// Send up to 1,000 broadcasts at once
///
/// Each is checked by itself, and all that pass are stored before the answer.
#[utoipa::path(
    post,
    path = "/v1/broadcasts/bulk",
    tag = "broadcasts",
    request_body = NewBroadcasts,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "It gives each item without an `idempotency_key` one, by its place")),
    responses((status = 200, description = "What became of each", body = BulkReply))
)]
async fn send_bulk(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<BulkReply>> {
    let request_key = idempotency_key(&headers)?;
    let (items, _permit) = api
        .intake
        .read_json(body, BROADCAST_BYTES, read_items)
        .await?;
    let mut outcomes = Vec::with_capacity(items.len());
    let mut readable = Vec::with_capacity(items.len());
    for (place, item) in items.into_iter().enumerate() {
        match item {
            Ok(mut input) => {
                // The header stands for a key of each item that has none.
                let from_header = || Some(format!("{:.32}/{place}", hash_key(request_key?)));
                input.idempotency_key = input.idempotency_key.take().or_else(from_header);
                readable.push((place, input));
            }
            Err(error) => outcomes.push((place, Err(Problem::from(error)))),
        }
    }
    for (place, sent) in api.services.send_bulk(&caller, readable).await {
        outcomes.push((place, sent.map_err(Problem::from)));
    }
    outcomes.sort_unstable_by_key(|(place, _)| *place);
    let items = outcomes
        .into_iter()
        .map(|(_, outcome)| outcome.into())
        .collect();
    Ok(Json(BulkReply { items }))
}
