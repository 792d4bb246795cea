//! Looking before sending: the topics in use, and an audience's size.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa_axum::routes;

use crate::domain::{AudienceInput, Invalid, JsonError, Scope, read_json};
use crate::http::access::Routes;
use crate::http::extract::Authorized;
use crate::http::intake::BROADCAST_BYTES;
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{AudienceSize, Topic};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send], routes!(list_topics))
        .allow(&[Scope::Send], routes!(count_audience))
}

/// List topics by name, with their sizes
#[utoipa::path(get, path = "/v1/topics", tag = "audiences", params(Paging), responses(
    (status = 200, description = "One page", body = List<Topic>),
))]
async fn list_topics(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<Topic>>> {
    Ok(Json(
        api.services
            .list_topics(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Count the active subscriptions in an audience
///
/// The body is an audience, bare or as the one member `audience`.
#[utoipa::path(
    post,
    path = "/v1/audience/count",
    tag = "audiences",
    request_body = AudienceInput,
    responses((status = 200, description = "Its size at this moment", body = AudienceSize))
)]
async fn count_audience(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    body: Body,
) -> Reply<Json<AudienceSize>> {
    let (audience, _permit) = api
        .intake
        .read_json(body, BROADCAST_BYTES, read_audience)
        .await?;
    Ok(Json(api.services.count_audience(&caller, audience).await?))
}

fn read_audience(bytes: &[u8]) -> Result<AudienceInput, JsonError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        audience: &'a RawValue,
    }
    let without_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let audience = match serde_json::from_slice::<Wrapped>(without_mark) {
        Ok(wrapped) => wrapped.audience.get().as_bytes(),
        Err(_) => bytes,
    };
    read_json(audience).map_err(|error| match error {
        JsonError::Refused(invalid) if invalid.code == "too_many_topics" => Invalid {
            code: "audience_too_long",
            ..invalid
        }
        .into(),
        other => other,
    })
}
