//! Stored templates.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::routes;

use crate::domain::{DefinitionKind, Name, Scope, StoredTemplate};
use crate::http::access::Routes;
use crate::http::entity_tags::{Conditions, precondition, with_entity_tag};
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read], routes!(list_templates))
        .allow(&[Scope::Send, Scope::Read], routes!(get_template))
        .allow(&[Scope::Admin], routes!(put_template))
        .allow(&[Scope::Admin], routes!(delete_template))
}

/// List stored templates by name
#[utoipa::path(get, path = "/v1/templates", tag = "templates", params(Paging), responses(
    (status = 200, description = "One page", body = List<StoredTemplate>),
))]
async fn list_templates(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<StoredTemplate>>> {
    let listing = api
        .services
        .list_definitions::<StoredTemplate>(&caller, paging.read()?);
    Ok(Json(listing.await?.into()))
}

/// Store a template, or replace it
///
/// Broadcasts that have been accepted keep their text.
#[utoipa::path(
    put,
    path = "/v1/templates/{name}",
    tag = "templates",
    params(("name" = String, Path), Conditions),
    request_body = StoredTemplate,
    responses(
        (status = 200, description = "It is stored", body = StoredTemplate, headers(("ETag" = String)))
    )
)]
async fn put_template(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
    headers: HeaderMap,
    Input(mut template, _permit): Input<StoredTemplate>,
) -> Reply<Response> {
    let precondition = precondition(&headers);
    api.services
        .put_template(&caller, &name, &mut template, precondition)
        .await?;
    Ok(with_entity_tag(&template, &template))
}

/// Read a stored template
#[utoipa::path(
    get,
    path = "/v1/templates/{name}",
    tag = "templates",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The template", body = StoredTemplate, headers(("ETag" = String)))
    )
)]
async fn get_template(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<Response> {
    let template: StoredTemplate = api.services.definition(&caller, &Name(name)).await?;
    Ok(with_entity_tag(&template, &template))
}

/// Delete a stored template
#[utoipa::path(
    delete,
    path = "/v1/templates/{name}",
    tag = "templates",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted"))
)]
async fn delete_template(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<StatusCode> {
    let kind = DefinitionKind::Template;
    api.services
        .delete_definition(&caller, kind, &Name(name))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
