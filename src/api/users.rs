use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::caller::{Caller, Segment};
use super::input::Input;
use super::problem::{Problem, Reply};
use super::state::Routes;
use super::tenant::Tenant;
use crate::domain::{
    AttributeChanges, Audience, Invalid, MuteChanges, Mutes, Name, SubscriptionView, User, Values, present,
};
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
    /// Categories that none of their devices is sent.
    #[schema(value_type = Vec<Name>)]
    muted: Mutes,
    /// The oldest 1,000, of any status. `GET /v1/subscriptions?user=` lists them all.
    subscriptions: Vec<SubscriptionView>,
}

async fn record_of(tenant: &Tenant, user: &Name) -> crate::store::Result<Option<User>> {
    Ok(tenant.directory.store.users(&tenant.name, vec![user.clone()]).await?.pop())
}

async fn view(tenant: &Tenant, user: Name, record: Option<User>) -> Reply<Json<UserView>> {
    let theirs = Audience { users: Some([user.clone()].into()), ..Audience::default() };
    let subscriptions = tenant.walk(theirs.into(), None).step().await?;
    if record.is_none() && subscriptions.is_empty() {
        let detail = "this app has neither a record nor a subscription of that user; names are case-sensitive";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", detail));
    }
    let (attributes, muted) = record.map(|record| (record.attributes.values(), record.muted)).unwrap_or_default();
    Ok(Json(UserView { user, attributes, muted, subscriptions: subscriptions.into_iter().map(Into::into).collect() }))
}

/// Read a user's attributes and subscriptions
#[utoipa::path(get, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "The user", body = UserView)))]
async fn get_user(Caller(tenant, _): Caller, Segment(user): Segment) -> Reply<Json<UserView>> {
    let record = record_of(&tenant, &Name(user.clone())).await?;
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
    /// Categories that none of their devices is sent.
    #[serde(default, deserialize_with = "present")]
    muted: Option<Option<Vec<Name>>>,
    add_muted: Option<Vec<Name>>,
    remove_muted: Option<Vec<Name>>,
}

/// Change a user's attributes and mutes, also before they have a device
#[utoipa::path(patch, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    request_body = PatchInput, responses((status = 200, description = "The user", body = UserView)))]
async fn change_user(
    Caller(tenant, _): Caller,
    Segment(user): Segment,
    Input(input, _room): Input<PatchInput>,
) -> Reply<Json<UserView>> {
    let name = Name::new(&user)
        .ok_or_else(|| Invalid::new("invalid_value", "user", "a user's name is 1 to 255 bytes long"))?;
    let attributes = input.attributes.unwrap_or_else(|| Some(AttributeChanges::default()));
    let mutes = MuteChanges::new(input.muted.map(Option::unwrap_or_default), input.add_muted, input.remove_muted);
    let patch = UserPatch { name, attributes: attributes.map(AttributeChanges::check).transpose()?, mutes };
    let held = async { Ok(record_of(&tenant, &patch.name).await?.map(|record| record.muted).unwrap_or_default()) };
    tenant.check_mutes(&patch.mutes, held).await?;
    let record = tenant.directory.patch_user(&patch).await?;
    view(&tenant, patch.name, Some(record)).await
}

#[derive(Serialize, ToSchema)]
struct Erasure {
    /// The number of subscriptions that the user had.
    deleted: usize,
    /// Only if the user had a record of attributes or mutes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_record: bool,
}

/// Erase a user: their subscriptions, attributes, variables, mutes, caps and history
#[utoipa::path(delete, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "Nothing of the user is left", body = Erasure)))]
async fn erase_user(Caller(tenant, _): Caller, Segment(user): Segment) -> Reply<Json<Erasure>> {
    let (deleted, had_record) = tenant.directory.erase(Name(user)).await?;
    Ok(Json(Erasure { deleted, had_record }))
}
