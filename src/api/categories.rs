use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::{Action, Category, CategoryInput, Name, Scope, hash_key, to_json};
use crate::store::{Expected, Search, StoreError, Unreadable};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send], routes!(list_categories))
        .allow(&[Scope::Send], routes!(get_category))
        .allow(&[Scope::Admin], routes!(put_category))
        .allow(&[Scope::Admin], routes!(delete_category))
}

fn missing() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "not_found", "this app has no such category; names are case-sensitive")
}

fn entity_tag(category: &Category) -> String {
    format!("\"{:.32}\"", hash_key(&to_json(category)))
}

fn with_entity_tag(category: Category) -> Response {
    ([(header::ETAG, entity_tag(&category))], Json(category)).into_response()
}

fn edit_conflict() -> Problem {
    let detail = "the category is no longer as you read it; read it again, and make your change to that";
    Problem::new(StatusCode::PRECONDITION_FAILED, "edit_conflict", detail)
}

/// What the request's `If-Match` or `If-None-Match` expects to be stored.
async fn expected(client: &Client, name: &Name, headers: &HeaderMap) -> Reply<Expected<Category>> {
    let wanted = headers.get(header::IF_MATCH).map(|tags| tags.to_str().unwrap_or_default());
    let wants_none = headers.get(header::IF_NONE_MATCH).is_some_and(|tags| tags == "*");
    if wanted.is_none() && !wants_none {
        return Ok(Expected::Anything);
    }
    // A proxy that compresses a reply marks its tag as weak.
    let tags = || wanted.into_iter().flat_map(|tags| tags.split(',')).map(|tag| tag.trim().trim_start_matches("W/"));
    match client.directory.store.category(&client.name, name).await? {
        None if wanted.is_none() => Ok(Expected::Nothing),
        Some(stored) if tags().any(|tag| tag == "*" || tag == entity_tag(&stored)) => Ok(Expected::Exactly(stored)),
        _ => Err(edit_conflict()),
    }
}

/// List categories by name
#[utoipa::path(get, path = "/v1/categories", tag = "categories", params(Paging), responses(
    (status = 200, description = "One page", body = List<Category>),
))]
async fn list_categories(Caller(client, paging): Caller<Paging>) -> Reply<Json<List<Category>>> {
    let (after, limit) = paging.read::<String>()?;
    let found = client.directory.store.categories_after(&client.name, &after.unwrap_or_default(), limit + 1).await?;
    Ok(Json(List::page(found.into_iter().map(|category| (category.name.clone(), category)).collect(), limit)))
}

/// Make a category, or replace its cap and quiet hours
///
/// The change also holds for broadcasts that are under way.
#[utoipa::path(put, path = "/v1/categories/{name}", tag = "categories", params(("name" = String, Path),
        ("If-Match" = Option<String>, Header, nullable = false, description = "Only if it still has this `ETag`"),
        ("If-None-Match" = Option<String>, Header, nullable = false, description = "`*`: only if there is none")),
    request_body = CategoryInput,
    responses((status = 200, description = "The category", body = Category, headers(("ETag" = String)))))]
async fn put_category(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(name): Segment,
    headers: HeaderMap,
    Input(input, _room): Input<CategoryInput>,
) -> Reply<Response> {
    let category = input.check(&name)?;
    let expected = expected(&client, &category.name, &headers).await?;
    client.record(Action::PutCategory, Some(category.name.0.clone())).await?;
    if !api.engine.store.put_category(&client.name, &category, expected).await? {
        return Err(edit_conflict());
    }
    // Even if nothing seems changed, so that sending a request again finishes one that was broken off.
    api.engine.steering.wake_category(&client.name, &category.name).await?;
    Ok(with_entity_tag(category))
}

/// Read a category
#[utoipa::path(get, path = "/v1/categories/{name}", tag = "categories", params(("name" = String, Path)),
    responses((status = 200, description = "The category", body = Category, headers(("ETag" = String)))))]
async fn get_category(Caller(client, _): Caller, Segment(name): Segment) -> Reply<Response> {
    client.directory.store.category(&client.name, &Name(name)).await?.map(with_entity_tag).ok_or_else(missing)
}

/// Delete a category that no unfinished broadcast uses
///
/// Those who have muted it keep that, in case it is made again.
#[utoipa::path(delete, path = "/v1/categories/{name}", tag = "categories", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
async fn delete_category(Caller(client, _): Caller, Segment(name): Segment) -> Reply<StatusCode> {
    let (store, name) = (&client.directory.store, Name(name));
    let search = Search { only_unfinished: true, category: Some(name.clone()), ..Search::default() };
    if let Some(id) = store.broadcasts(&client.name, search, 1).await?.first().map(Unreadable::id_of) {
        let detail = format!("unfinished broadcasts use this category, such as {id}; wait for them, or cancel them");
        return Err(Problem::new(StatusCode::CONFLICT, "category_in_use", detail));
    }
    match store.category(&client.name, &name).await {
        Ok(None) => return Err(missing()),
        Ok(Some(_)) | Err(StoreError::Unreadable(_)) => {}
        Err(error) => return Err(error.into()),
    }
    client.record(Action::DeleteCategory, Some(name.0.clone())).await?;
    store.delete_category(&client.name, &name).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(missing)
}
