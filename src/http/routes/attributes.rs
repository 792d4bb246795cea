//! The attributes that are in use, and their declared types.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{DeclaredType, Scope};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{Attribute, AttributeUse};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Attributes], routes!(list_attributes))
        .allow(&[Scope::Attributes], routes!(get_attribute))
        .allow(
            &[Scope::Admin],
            routes!(declare_attribute, undeclare_attribute),
        )
}

/// List the attributes that are in use or declared, with their types
#[utoipa::path(get, path = "/v1/attributes", tag = "audiences", params(Paging), responses(
    (status = 200, description = "One page", body = List<Attribute>),
))]
async fn list_attributes(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<Attribute>>> {
    Ok(Json(
        api.services
            .list_attributes(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Read an attribute's types, and how many have it
#[utoipa::path(
    get,
    path = "/v1/attributes/{name}",
    tag = "audiences",
    params(("name" = String, Path)),
    responses((status = 200, description = "The attribute", body = AttributeUse))
)]
async fn get_attribute(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<Json<AttributeUse>> {
    Ok(Json(api.services.attribute_use(&caller, name).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Declaration {
    r#type: DeclaredType,
}

/// Declare an attribute's type
///
/// Values are converted to it as they are written, and those that were stored earlier are read as
/// that type.
#[utoipa::path(
    put,
    path = "/v1/attributes/{name}",
    tag = "audiences",
    params(("name" = String, Path)),
    request_body = Declaration,
    responses((status = 200, description = "The attribute", body = Attribute))
)]
async fn declare_attribute(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
    Input(declaration, _permit): Input<Declaration>,
) -> Reply<Json<Attribute>> {
    Ok(Json(
        api.services
            .declare(&caller, name, declaration.r#type)
            .await?,
    ))
}

/// Take an attribute's declaration back
///
/// Its values stay as they are stored.
#[utoipa::path(
    delete,
    path = "/v1/attributes/{name}",
    tag = "audiences",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is no longer declared"))
)]
async fn undeclare_attribute(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<StatusCode> {
    api.services.undeclare(&caller, name).await?;
    Ok(StatusCode::NO_CONTENT)
}
