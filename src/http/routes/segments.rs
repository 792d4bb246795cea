//! Saved segments.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{DefinitionKind, Name, Scope, Segment};
use crate::http::access::Routes;
use crate::http::entity_tags::{Conditions, precondition, with_entity_tag};
use crate::http::extract::{self, Authorized, Input};
use crate::http::intake::BROADCAST_BYTES;
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{Caller, Page};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read], routes!(list_segments))
        .allow(&[Scope::Send, Scope::Read], routes!(get_segment))
        .allow(&[Scope::Admin], routes!(put_segment))
        .allow(&[Scope::Admin], routes!(delete_segment))
}

#[derive(Serialize, ToSchema)]
#[schema(as = SavedSegment)]
struct SegmentView {
    #[schema(value_type = String)]
    name: Option<Name>,
    /// Without the scope `subscribers`, it has `user_count` and `except_user_count` in the place of
    /// `users` and `except_users`.
    #[schema(value_type = BTreeMap<String, Value>)]
    audience: Value,
}

fn view(caller: &Caller, segment: &Segment) -> SegmentView {
    let audience = if caller.grant.has(Scope::Subscribers) {
        json!(segment.audience)
    } else {
        segment.audience_without_users()
    };
    SegmentView {
        name: segment.name.clone(),
        audience,
    }
}

/// List saved segments by name
#[utoipa::path(get, path = "/v1/segments", tag = "segments", params(Paging), responses(
    (status = 200, description = "One page", body = List<SegmentView>),
))]
async fn list_segments(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<SegmentView>>> {
    let Page { items, next } = api
        .services
        .list_definitions(&caller, paging.read()?)
        .await?;
    let items = items.iter().map(|segment| view(&caller, segment)).collect();
    Ok(Json(Page::<_, SegmentView> { items, next }.into()))
}

/// Save a segment, or replace it
///
/// Broadcasts that have been accepted keep their audience.
#[utoipa::path(
    put,
    path = "/v1/segments/{name}",
    tag = "segments",
    params(("name" = String, Path), Conditions),
    request_body = Segment,
    responses(
        (status = 200, description = "It is saved", body = SegmentView, headers(("ETag" = String)))
    )
)]
async fn put_segment(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    extract::Segment(name): extract::Segment,
    headers: HeaderMap,
    Input(mut segment, _permit): Input<Segment, BROADCAST_BYTES>,
) -> Reply<Response> {
    let precondition = precondition(&headers);
    api.services
        .put_segment(&caller, &name, &mut segment, precondition)
        .await?;
    Ok(with_entity_tag(&segment, view(&caller, &segment)))
}

/// Read a saved segment
#[utoipa::path(
    get,
    path = "/v1/segments/{name}",
    tag = "segments",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The segment", body = SegmentView, headers(("ETag" = String)))
    )
)]
async fn get_segment(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    extract::Segment(name): extract::Segment,
) -> Reply<Response> {
    let segment: Segment = api.services.definition(&caller, &Name(name)).await?;
    Ok(with_entity_tag(&segment, view(&caller, &segment)))
}

/// Delete a saved segment
#[utoipa::path(
    delete,
    path = "/v1/segments/{name}",
    tag = "segments",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted"))
)]
async fn delete_segment(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    extract::Segment(name): extract::Segment,
) -> Reply<StatusCode> {
    let kind = DefinitionKind::Segment;
    api.services
        .delete_definition(&caller, kind, &Name(name))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
