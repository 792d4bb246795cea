use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::problem::{Problem, Reply};
use crate::domain::{
    Action, AttributeChanges, Audience, Invalid, MuteChanges, Mutes, Name, Scope, SubscriptionView, User, Values,
    check_user, present,
};
use crate::store::{Erased, UserPatch};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Register], routes!(change_user))
        .allow(&[Scope::Subscribers], routes!(get_user))
        .allow(&[Scope::Subscribers], routes!(erase_user))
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
    /// Only if the stored record cannot be read whole. The user then gets no message that depends on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    damaged: bool,
    /// The oldest 1,000, of any status. `GET /v1/subscriptions?user=` lists them all. Absent for a key without the
    /// scope `subscribers`, which is shown only the attributes and mutes that it has just set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    subscriptions: Option<Vec<SubscriptionView>>,
}

async fn record_of(client: &Client, user: &Name) -> crate::store::Result<Option<User>> {
    Ok(client.directory.store.users(&client.name, vec![user.clone()]).await?.pop().flatten())
}

async fn view(client: &Client, user: Name, record: Option<User>) -> Reply<Json<UserView>> {
    let theirs = Audience { users: Some([user.clone()].into()), ..Audience::everyone() };
    let mut subscriptions = client.walk(theirs.into(), None).step().await?;
    if record.is_none() && subscriptions.is_empty() {
        let detail = "this app has neither a record nor a subscription of that user; names are case-sensitive";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", detail));
    }
    let damaged = record.as_ref().is_some_and(User::is_damaged);
    let (mut attributes, muted) = record.map(|record| (record.attributes, record.muted)).unwrap_or_default();
    let of_devices = subscriptions.iter_mut().map(|subscription| &mut subscription.profile.attributes);
    client.directory.read_as_declared(of_devices.chain([&mut attributes]).collect()).await?;
    Ok(Json(UserView {
        user,
        attributes: attributes.values(),
        muted,
        damaged,
        subscriptions: Some(subscriptions.into_iter().map(Into::into).collect()),
    }))
}

/// Read a user's attributes and subscriptions
#[utoipa::path(get, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "The user", body = UserView)))]
async fn get_user(Caller(client, _): Caller, Segment(user): Segment) -> Reply<Json<UserView>> {
    let record = record_of(&client, &Name(user.clone())).await?;
    view(&client, Name(user), record).await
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
    Caller(client, _): Caller,
    Segment(user): Segment,
    Input(input, _room): Input<PatchInput>,
) -> Reply<Json<UserView>> {
    let name = Name::new(&user)
        .ok_or_else(|| Invalid::new("invalid_value", "user", "a user's name is 1 to 255 bytes long"))?;
    check_user("user", &name)?;
    let attributes = input.attributes.unwrap_or_else(|| Some(AttributeChanges::default()));
    let mutes = MuteChanges::new(input.muted.map(Option::unwrap_or_default), input.add_muted, input.remove_muted);
    let mut patch = UserPatch { name, attributes: attributes.map(AttributeChanges::check).transpose()?, mutes };
    if let Some(changes) = &mut patch.attributes {
        client.directory.convert(changes).await?;
    }
    let held = async { Ok(record_of(&client, &patch.name).await?.map(|record| record.muted).unwrap_or_default()) };
    client.check_mutes(&patch.mutes, held).await?;
    let record = client.directory.patch_user(&patch).await?;
    if client.grant.has(Scope::Subscribers) {
        return view(&client, patch.name, Some(record)).await;
    }
    // Or an empty change would read any user.
    let User { name, attributes, muted, .. } = patch.apply(None)?;
    Ok(Json(UserView { user: name, attributes: attributes.values(), muted, damaged: false, subscriptions: None }))
}

#[derive(Serialize, ToSchema)]
struct Erasure {
    /// The number of subscriptions that the user had.
    deleted: usize,
    /// Only if the user had a record of attributes or mutes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_record: bool,
    /// Only if there were deliveries, former devices or variables of theirs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_history: bool,
}

/// Erase a user: their subscriptions, attributes, variables, mutes, caps and history
#[utoipa::path(delete, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "Nothing of the user is left", body = Erasure)))]
async fn erase_user(Caller(client, _): Caller, Segment(user): Segment) -> Reply<Json<Erasure>> {
    client.record(Action::EraseUser, None).await?;
    let (deleted, Erased { had_record, had_history }) = client.directory.erase(Name(user)).await?;
    Ok(Json(Erasure { deleted, had_record, had_history }))
}
