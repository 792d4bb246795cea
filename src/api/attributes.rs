//! The attributes that are in use, and their declared types.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use crate::domain::{Action, AttributeType, DeclaredType, Invalid, Scope, check_attribute_name};
use crate::store::HolderCounts;

const MAX_DECLARATIONS: usize = 2000;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Attributes], routes!(list_attributes))
        .allow(&[Scope::Attributes], routes!(get_attribute))
        .allow(&[Scope::Admin], routes!(declare_attribute, undeclare_attribute))
}

#[derive(Serialize, ToSchema)]
struct Attribute {
    name: String,
    /// Those of its values, as they were stored. It is empty if nobody has the attribute.
    types: BTreeSet<AttributeType>,
    #[schema(required)]
    declared: Option<DeclaredType>,
}

#[derive(Serialize, ToSchema)]
struct AttributeUse {
    #[serde(flatten)]
    attribute: Attribute,
    /// How many users have it.
    users: u64,
    /// How many subscriptions have it themselves.
    subscriptions: u64,
}

async fn read(client: &Client, name: String) -> Reply<Attribute> {
    check_attribute_name(&name).map_err(|fault| Invalid::new("invalid_attribute", "name", fault))?;
    let declared = client.directory.store.declarations(&client.name).await?.type_of(&name);
    let types = client.directory.types_of(std::slice::from_ref(&name)).await?.remove(&name).unwrap_or_default();
    Ok(Attribute { name, types, declared })
}

/// List the attributes that are in use or declared, with their types
#[utoipa::path(get, path = "/v1/attributes", tag = "audiences", params(Paging), responses(
    (status = 200, description = "One page", body = List<Attribute>),
))]
async fn list_attributes(Caller(client, paging): Caller<Paging>) -> Reply<Json<List<Attribute>>> {
    let (after, limit) = paging.read::<String>()?;
    let in_use = client.directory.attributes_after(after.as_deref(), limit + 1).await?;
    let declarations = client.directory.store.declarations(&client.name).await?;

    // The store orders names by what follows them in its index, which is a dot.
    let place = |name: &str| format!("{name}.");
    let first = after.as_deref().map(place);
    let unused =
        declarations.0.keys().filter(|name| Some(place(name)) > first).map(|name| (name.clone(), BTreeSet::new()));
    let mut attributes = BTreeMap::new();
    for (name, types) in unused.chain(in_use) {
        let declared = declarations.type_of(&name);
        attributes.insert(place(&name), (name.clone(), Attribute { name, types, declared }));
    }
    Ok(Json(List::page(attributes.into_values().collect(), limit)))
}

/// Read an attribute's types, and how many have it
#[utoipa::path(get, path = "/v1/attributes/{name}", tag = "audiences", params(("name" = String, Path)),
    responses((status = 200, description = "The attribute", body = AttributeUse)))]
async fn get_attribute(Caller(client, _): Caller, Segment(name): Segment) -> Reply<Json<AttributeUse>> {
    let attribute = read(&client, name).await?;
    if attribute.types.is_empty() && attribute.declared.is_none() {
        let detail = "nobody has this attribute, and it is not declared; names are case-sensitive";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", detail));
    }
    let HolderCounts { users, subscriptions } =
        client.directory.store.count_holders(&client.name, &attribute.name).await?;
    Ok(Json(AttributeUse { attribute, users, subscriptions }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Declaration {
    r#type: DeclaredType,
}

/// Declare an attribute's type
///
/// Values are converted to it as they are written, and those that were stored earlier are read as that type.
#[utoipa::path(put, path = "/v1/attributes/{name}", tag = "audiences", params(("name" = String, Path)),
    request_body = Declaration, responses((status = 200, description = "The attribute", body = Attribute)))]
async fn declare_attribute(
    Caller(client, _): Caller,
    Segment(name): Segment,
    Input(declaration, _room): Input<Declaration>,
) -> Reply<Json<Attribute>> {
    let attribute = read(&client, name).await?;
    let store = &client.directory.store;
    if attribute.declared.is_none() && store.declarations(&client.name).await?.0.len() >= MAX_DECLARATIONS {
        let detail = format!("the app has declared {MAX_DECLARATIONS} attributes, which is the most; take some back");
        return Err(Problem::new(StatusCode::CONFLICT, "too_many_attributes", detail));
    }
    let declared = Some(declaration.r#type);
    client.record(Action::DeclareAttribute, Some(attribute.name.clone())).await?;
    store.declare(&client.name, &attribute.name, declared).await?;
    Ok(Json(Attribute { declared, ..attribute }))
}

/// Take an attribute's declaration back
///
/// Its values stay as they are stored.
#[utoipa::path(delete, path = "/v1/attributes/{name}", tag = "audiences", params(("name" = String, Path)),
    responses((status = 204, description = "It is no longer declared")))]
async fn undeclare_attribute(Caller(client, _): Caller, Segment(name): Segment) -> Reply<StatusCode> {
    let attribute = read(&client, name).await?;
    if attribute.declared.is_none() {
        let detail = "this attribute is not declared; names are case-sensitive";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", detail));
    }
    client.record(Action::UndeclareAttribute, Some(attribute.name.clone())).await?;
    client.directory.store.declare(&client.name, &attribute.name, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
