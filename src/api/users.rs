use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::caller::{Caller, Segment};
use super::input::Input;
use super::problem::{Problem, Reply};
use super::state::Routes;
use super::subscriptions::SubscriptionView;
use super::tenant::Tenant;
use crate::domain::{AttributeChanges, Audience, Invalid, Name, User, Values, present};
use crate::store::UserPatch;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_user, change_user, erase_user))
}

#[derive(Serialize, ToSchema)]
#[schema(as = User)]
struct UserView {
    user: Name,
    #[schema(value_type = BTreeMap<String, Value>)]
    attributes: Values,
    /// Empty: nothing can be muted in this release.
    muted: Vec<String>,
    /// The oldest 1,000, of any status. `GET /v1/subscriptions?user=` lists them all.
    subscriptions: Vec<SubscriptionView>,
}

async fn view(tenant: &Tenant, user: Name, record: Option<User>) -> Reply<Json<UserView>> {
    let theirs = Audience { users: Some([user.clone()].into()), ..Audience::default() };
    let subscriptions = tenant.walk(theirs.into(), None).step().await?;
    if record.is_none() && subscriptions.is_empty() {
        let detail = "this app has neither a record nor a subscription of that user; names are case-sensitive";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", detail));
    }
    let attributes = record.map(|record| record.attributes.values()).unwrap_or_default();
    Ok(Json(UserView {
        user,
        attributes,
        muted: Vec::new(),
        subscriptions: subscriptions.into_iter().map(Into::into).collect(),
    }))
}

/// Read a user's attributes and subscriptions
#[utoipa::path(get, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "The user", body = UserView)))]
async fn get_user(Caller(tenant, _): Caller, Segment(user): Segment) -> Reply<Json<UserView>> {
    let record = tenant.directory.store.users(&tenant.name, vec![Name(user.clone())]).await?.pop();
    view(&tenant, Name(user), record).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = UserPatch)]
struct PatchInput {
    /// Merged over the user's; null removes one.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<Option<AttributeChanges>>,
}

/// Change a user's attributes, also before they have a device
#[utoipa::path(patch, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    request_body = PatchInput, responses((status = 200, description = "The user", body = UserView)))]
async fn change_user(
    Caller(tenant, _): Caller,
    Segment(user): Segment,
    Input(input, _room): Input<PatchInput>,
) -> Reply<Json<UserView>> {
    let name = serde_json::from_value(user.into())
        .map_err(|_| Invalid::new("invalid_value", "user", "a user's name is 1 to 255 bytes long"))?;
    let attributes = input.attributes.unwrap_or_else(|| Some(AttributeChanges::default()));
    let patch = UserPatch { name, attributes: attributes.map(AttributeChanges::check).transpose()? };
    let record = tenant.directory.patch_user(&patch).await?;
    view(&tenant, patch.name, Some(record)).await
}

#[derive(Serialize, ToSchema)]
struct Erasure {
    /// The number of subscriptions that the user had.
    deleted: usize,
    /// Only if the user had a record of attributes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_record: bool,
}

/// Erase a user: their subscriptions, attributes and variables
#[utoipa::path(delete, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "Nothing of the user is left", body = Erasure)))]
async fn erase_user(Caller(tenant, _): Caller, Segment(user): Segment) -> Reply<Json<Erasure>> {
    let (deleted, had_record) = tenant.directory.erase(Name(user)).await?;
    Ok(Json(Erasure { deleted, had_record }))
}
