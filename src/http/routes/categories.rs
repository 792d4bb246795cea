//! Categories, with their caps and quiet hours.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::routes;

use crate::domain::{Category, CategoryInput, Name, Scope};
use crate::http::access::Routes;
use crate::http::entity_tags::{Conditions, precondition, with_entity_tag};
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send], routes!(list_categories))
        .allow(&[Scope::Send], routes!(get_category))
        .allow(&[Scope::Admin], routes!(put_category))
        .allow(&[Scope::Admin], routes!(delete_category))
}

/// List categories by name
#[utoipa::path(get, path = "/v1/categories", tag = "categories", params(Paging), responses(
    (status = 200, description = "One page", body = List<Category>),
))]
async fn list_categories(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<Category>>> {
    Ok(Json(
        api.services
            .list_categories(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Make a category, or replace it
///
/// The change also holds for broadcasts that are under way.
#[utoipa::path(
    put,
    path = "/v1/categories/{name}",
    tag = "categories",
    params(("name" = String, Path), Conditions),
    request_body = CategoryInput,
    responses(
        (status = 200, description = "The category", body = Category, headers(("ETag" = String)))
    )
)]
async fn put_category(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
    headers: HeaderMap,
    Input(input, _permit): Input<CategoryInput>,
) -> Reply<Response> {
    let category = input.check(&name)?;
    api.services
        .put_category(&caller, &category, precondition(&headers))
        .await?;
    Ok(with_entity_tag(&category, &category))
}

/// Read a category
#[utoipa::path(
    get,
    path = "/v1/categories/{name}",
    tag = "categories",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The category", body = Category, headers(("ETag" = String)))
    )
)]
async fn get_category(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<Response> {
    let category = api.services.category(&caller, &Name(name)).await?;
    Ok(with_entity_tag(&category, &category))
}

/// Delete a category that no unfinished broadcast uses
///
/// Those who have muted it keep that, in case it is made again.
#[utoipa::path(
    delete,
    path = "/v1/categories/{name}",
    tag = "categories",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted"))
)]
async fn delete_category(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<StatusCode> {
    api.services.delete_category(&caller, &Name(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
