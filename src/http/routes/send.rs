//! Sending a broadcast, and sending it again to those for whom it failed.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{BroadcastInput, JsonError, RetryInput, Scope, read_json};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment, Wait, idempotency_key};
use crate::http::intake::BROADCAST_BYTES;
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::http::views::BroadcastView;
use crate::service::{DryRun, SendRequest, Sent};

const RETRY_BYTES: usize = 4096;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send], routes!(send_broadcast))
        .allow(&[Scope::Send], routes!(retry_broadcast))
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum SendReply {
    Broadcast(Box<BroadcastView>),
    DryRun(DryRun),
}

/// Send a broadcast
#[utoipa::path(post, path = "/v1/broadcasts", tag = "broadcasts", request_body = BroadcastInput,
    params(Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "For 24 hours, the same key and body answer the same broadcast")),
    responses(
        (status = 202, description = "It is stored and will be sent", body = BroadcastView),
        (status = 200, description = "It ended within `wait`, or was a dry run", body = SendReply),
))]
async fn send_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, wait): Authorized<Wait>,
    headers: HeaderMap,
    Input(input, permit): Input<Box<BroadcastInput>, BROADCAST_BYTES>,
) -> Reply<Response> {
    // A wrong `wait` must be refused before anything is stored.
    wait.max_wait()?;
    let idempotency_key = idempotency_key(&headers)?.map(str::to_owned);
    if input.dry_run == Some(true) {
        // It is boxed, so that it does not enlarge the future of every real send.
        let dry_run = Box::pin(api.services.dry_run(&caller, input)).await?;
        return Ok(Json(SendReply::DryRun(dry_run)).into_response());
    }
    let sent = api
        .services
        .send(
            &caller,
            SendRequest {
                input,
                idempotency_key,
                permit: Some(permit),
            },
        )
        .await?;
    answer(&api, sent, &wait, "../").await
}

/// Send a broadcast again, to those for whom it failed
///
/// Whom an earlier retry has reached is left out. While one with the same reasons is under way,
/// that is the answer.
#[utoipa::path(
    post,
    path = "/v1/broadcasts/{id}/retry",
    tag = "broadcasts",
    request_body = Option<RetryInput>,
    params(
        ("id" = String, Path),
        Wait,
        (
            "Idempotency-Key" = Option<String>,
            Header,
            nullable = false,
            description = "The same key and reasons answer the same retry"
        )
    ),
    responses(
        (status = 202, description = "The retry is stored and will be sent", body = BroadcastView),
        (status = 200, description = "It ended within `wait`", body = BroadcastView)
    )
)]
async fn retry_broadcast(
    State(api): State<Arc<Api>>,
    Authorized(caller, wait): Authorized<Wait>,
    Segment(id): Segment,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    // A wrong `wait` must be refused before anything is stored.
    wait.max_wait()?;
    let idempotency_key = idempotency_key(&headers)?;
    let (input, _) = api.intake.read_json(body, RETRY_BYTES, read_retry).await?;
    let sent = api
        .services
        .retry(&caller, &id, input, idempotency_key)
        .await?;
    answer(&api, sent, &wait, "../../../").await
}

fn read_retry(body: &[u8]) -> Result<RetryInput, JsonError> {
    if body.trim_ascii().is_empty() {
        Ok(RetryInput::default())
    } else {
        read_json(body)
    }
}

/// Builds the reply to a send or a retry. `way_to_root` is the relative path from the request to
/// the service's root, which a proxy may have put under a prefix.
async fn answer(api: &Api, sent: Sent, wait: &Wait, way_to_root: &str) -> Reply<Response> {
    let replayed = matches!(sent, Sent::Before(_)).then_some([("idempotent-replayed", "true")]);
    let view = BroadcastView::from(api.services.status_of_sent(sent, wait.max_wait()?).await?);
    let ended_within_wait = wait.wait.is_some() && view.finished_at.is_some();
    let status = if ended_within_wait {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    let location = [(
        header::LOCATION,
        format!("{way_to_root}v1/broadcasts/{}", view.id),
    )];
    Ok((
        status,
        location,
        replayed,
        Json(SendReply::Broadcast(Box::new(view))),
    )
        .into_response())
}
