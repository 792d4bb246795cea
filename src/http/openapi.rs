//! Builds the OpenAPI document from the routes' own entries, and adds what holds for all routes.

use std::sync::{Arc, OnceLock};

use super::problem::Problem;
use super::state::Api;
use crate::domain::{self, DateOrder, Kind, Previous};
use crate::import::EmptyCells;
use crate::service::{EngagementFilter, OnConflict};
use axum::extract::State;
use axum::http::header;
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use serde_json::{Value, json};
use utoipa::OpenApi;

#[derive(OpenApi)]
#[openapi(
    info(title = "Fanfare"),
    components(
        schemas(
            Problem,
            OnConflict,
            Previous,
            Kind,
            domain::State,
            EngagementFilter,
            EmptyCells,
            DateOrder,
            domain::Action
        )
    ),
    security(("api_key" = []))
)]
struct Frame;

/// The document is made when it is first asked for, since it takes memory and most nodes are never
/// asked.
pub fn route(describe_routes: fn(&Arc<Api>) -> utoipa::openapi::OpenApi) -> MethodRouter<Arc<Api>> {
    let document = Arc::new(OnceLock::new());
    get(async move |State(api): State<Arc<Api>>| {
        let body = document.get_or_init(|| complete(describe_routes(&api)));
        ([(header::CONTENT_TYPE, "application/json")], body.clone())
    })
}

fn complete(routes: utoipa::openapi::OpenApi) -> Bytes {
    let mut document = json!(Frame::openapi().merge_from(routes));
    document["components"]["securitySchemes"] = json!({
        "api_key": {"type": "http", "scheme": "bearer"},
        "installation_secret": {"type": "http", "scheme": "bearer"},
    });
    let problem = |description| {
        let schema = json!({"$ref": "#/components/schemas/Problem"});
        json!({
            "description": description,
            "content": {"application/problem+json": {"schema": schema}},
        })
    };
    let paths = document["paths"]
        .as_object_mut()
        .into_iter()
        .flat_map(|paths| paths.values_mut());
    for operation in paths
        .filter_map(Value::as_object_mut)
        .flat_map(|methods| methods.values_mut())
    {
        operation["responses"]["4XX"] =
            problem("Refused; `detail` says why, and a 429 has `Retry-After`");
        operation["responses"]["503"] = problem("The store is away; try again after `Retry-After`");
    }
    document.to_string().into()
}
