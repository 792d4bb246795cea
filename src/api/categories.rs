use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Segment};
use super::input::Input;
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::{Action, Category, CategoryInput, Name, Scope};
use crate::store::{Search, Unreadable};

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
#[utoipa::path(put, path = "/v1/categories/{name}", tag = "categories", params(("name" = String, Path)),
    request_body = CategoryInput, responses((status = 200, description = "The category", body = Category)))]
async fn put_category(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(name): Segment,
    Input(input, _room): Input<CategoryInput>,
) -> Reply<Json<Category>> {
    let category = input.check(&name)?;
    client.record(Action::PutCategory, Some(category.name.0.clone())).await?;
    api.engine.store.put_category(&client.name, &category).await?;
    // Even if nothing seems changed, so that sending a request again finishes one that was broken off.
    api.engine.steering.wake_category(&client.name, &category.name).await?;
    Ok(Json(category))
}

/// Read a category
#[utoipa::path(get, path = "/v1/categories/{name}", tag = "categories", params(("name" = String, Path)),
    responses((status = 200, description = "The category", body = Category)))]
async fn get_category(Caller(client, _): Caller, Segment(name): Segment) -> Reply<Json<Category>> {
    client.directory.store.category(&client.name, &Name(name)).await?.map(Json).ok_or_else(missing)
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
    store.category(&client.name, &name).await?.ok_or_else(missing)?;
    client.record(Action::DeleteCategory, Some(name.0.clone())).await?;
    store.delete_category(&client.name, &name).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(missing)
}
