use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client, Segment};
use super::input::Input;
use super::list::{List, Paging, time_in_query};
use super::problem::{Problem, Reply};
use crate::domain::{
    Action, Audience, Channel, Filter, Invalid, Locator, Name, Patch, Profile, RegistrationInput, Scope, Status,
    Subscription, SubscriptionKey, SubscriptionView, read_json,
};
use crate::store::{Registered, Walk};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Register], routes!(register_subscription))
        .allow(&[Scope::Register], routes!(change_subscription))
        .allow(&[Scope::Register], routes!(log_out))
        .allow(&[Scope::Subscribers], routes!(list_subscriptions))
        .allow(&[Scope::Subscribers], routes!(get_subscription))
        .allow(&[Scope::Subscribers], routes!(delete_subscription))
}

fn missing() -> Problem {
    Problem::not_found("subscription")
}

fn key_of(id: &str) -> Reply<SubscriptionKey> {
    SubscriptionKey::parse(id).ok_or_else(missing)
}

async fn view(client: &Client, mut subscription: Subscription) -> Reply<SubscriptionView> {
    client.directory.read_as_declared(vec![&mut subscription.profile.attributes]).await?;
    Ok(subscription.into())
}

/// Register a device, or register it again
#[utoipa::path(post, path = "/v1/subscriptions", tag = "subscriptions", request_body = RegistrationInput, responses(
    (status = 201, description = "A new subscription", body = SubscriptionView),
    (status = 200, description = "The address was known", body = SubscriptionView),
))]
async fn register_subscription(
    Caller(client, _): Caller,
    Input(input, _room): Input<RegistrationInput>,
) -> Reply<(StatusCode, Json<SubscriptionView>)> {
    let mut registration = input.check(&client.hosts)?;
    client.directory.convert(&mut registration.attributes).await?;
    client.check_mutes_of(&registration).await?;
    let (mut subscription, registered) = client.directory.register(&registration).await?;
    if !client.grant.has(Scope::Subscribers) {
        // Or registering a token would read whose it is, and what is known of it.
        subscription.profile = Profile::default();
        registration.change(&mut subscription.profile)?;
    }
    let status = if registered == Registered::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(view(&client, subscription).await?.with_warnings(registration.warnings))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    topic: Option<Name>,
    user: Option<Name>,
    channel: Option<Channel>,
    status: Option<Status>,
    /// An audience's `where`, as JSON.
    r#where: Option<String>,
    /// Those that were deactivated at this time or later.
    #[param(format = DateTime)]
    inactive_since: Option<String>,
    /// A whole token, installation id or endpoint.
    address: Option<String>,
}

/// An address does not tell its channel, so it is looked for on each.
async fn subscriptions_at(client: &Client, address: &str) -> Reply<BTreeSet<SubscriptionKey>> {
    let locators =
        Vec::from_iter(Channel::VARIANTS.iter().flat_map(|channel| Locator::new(*channel, "address", address)));
    let found = client.directory.look_up(&locators).await?;
    Ok(locators.iter().filter_map(|locator| found.get(locator)).map(|subscription| subscription.key).collect())
}

async fn read_filter(client: &Client, text: &str) -> Reply<Filter> {
    let unreadable = |error| Invalid::new("invalid_parameter", "where", format!("`where` must be JSON: {error}"));
    let query = read_json(text.as_bytes()).map_err(unreadable)?;
    let store = &client.directory.store;
    let filter = Filter::new(query, store.now(), &store.declarations(&client.name).await?)?;
    client.check_filter(&filter).await.map_err(|problem| problem.about("where"))?;
    Ok(filter)
}

impl Selection {
    pub async fn walk(self, client: &Client) -> Reply<Walk> {
        let inactive_since = self.inactive_since.map(|text| time_in_query("inactive_since", &text)).transpose()?;
        let subscriptions = match &self.address {
            Some(address) => Some(subscriptions_at(client, address).await?),
            None => None,
        };
        let filter = match &self.r#where {
            Some(text) => Some(read_filter(client, text).await?.into()),
            None => None,
        };
        let audience = Audience {
            topics: self.topic.map(|topic| [topic].into()),
            users: self.user.map(|user| [user].into()),
            channels: self.channel.map(|channel| [channel].into()),
            filter,
            subscriptions,
            ..Audience::everyone()
        };
        Ok(client.walk(Arc::new(audience), self.status).inactive_since(inactive_since))
    }
}

/// `Selection` and `Paging`: serde cannot flatten them and still refuse unknown parameters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListParams {
    topic: Option<Name>,
    user: Option<Name>,
    channel: Option<Channel>,
    status: Option<Status>,
    r#where: Option<String>,
    inactive_since: Option<String>,
    address: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

/// List subscriptions, oldest first
#[utoipa::path(get, path = "/v1/subscriptions", tag = "subscriptions", params(Selection, Paging), responses(
    (status = 200, description = "One page", body = List<SubscriptionView>),
))]
async fn list_subscriptions(Caller(client, params): Caller<ListParams>) -> Reply<Json<List<SubscriptionView>>> {
    let ListParams { topic, user, channel, status, r#where, inactive_since, address, cursor, limit } = params;
    let (after, limit) = Paging { cursor, limit }.read()?;
    let walk = Selection { topic, user, channel, status, r#where, inactive_since, address }.walk(&client).await?;
    let mut walk = walk.after(after.unwrap_or_default()).in_steps_of((limit + 1).max(200));
    let mut found = Vec::new();
    while found.len() <= limit && !walk.is_done() {
        found.extend(walk.step().await?);
    }
    client.directory.read_as_declared(found.iter_mut().map(|one| &mut one.profile.attributes).collect()).await?;
    let views = found.into_iter().map(|subscription| (subscription.key, subscription.into()));
    Ok(Json(List::page(views.collect(), limit)))
}

/// Read a subscription
#[utoipa::path(get, path = "/v1/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), responses(
    (status = 200, description = "The subscription", body = SubscriptionView),
))]
async fn get_subscription(Caller(client, _): Caller, Segment(id): Segment) -> Reply<Json<SubscriptionView>> {
    let subscription = client.directory.get(key_of(&id)?).await?.ok_or_else(missing)?;
    view(&client, subscription).await.map(Json)
}

/// Change a subscription's user, topics, attributes, mutes, locale or time zone
#[utoipa::path(patch, path = "/v1/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)),
    request_body = Patch, responses((status = 200, description = "The subscription", body = SubscriptionView)))]
async fn change_subscription(
    Caller(client, _): Caller,
    Segment(id): Segment,
    Input(mut patch, _room): Input<Patch>,
) -> Reply<Json<SubscriptionView>> {
    let key = key_of(&id)?;
    if let Some(changes) = patch.attributes_mut() {
        client.directory.convert(changes).await?;
    }
    let held = async { Ok(client.directory.get(key).await?.map(|known| known.profile.muted).unwrap_or_default()) };
    client.check_mutes(&patch.mutes(), held).await?;
    let mut changed = client.directory.edit(key, |profile| patch.apply(profile)).await?.ok_or_else(missing)?;
    if client.grant.has(Scope::Subscribers) {
        return view(&client, changed).await.map(Json);
    }
    // Or an empty change would read any subscription.
    changed.profile = Default::default();
    patch.apply(&mut changed.profile)?;
    Ok(Json(SubscriptionView::from(changed).without_address()))
}

/// Delete a subscription
#[utoipa::path(delete, path = "/v1/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
async fn delete_subscription(Caller(client, _): Caller, Segment(id): Segment) -> Reply<StatusCode> {
    let key = client.directory.get(key_of(&id)?).await?.ok_or_else(missing)?.key;
    client.record(Action::DeleteSubscription, Some(id)).await?;
    client.directory.delete(key).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(missing)
}

#[derive(Serialize, ToSchema)]
struct Logout {
    /// False if the address is unknown, or is no longer that user's.
    logged_out: bool,
}

/// Clear a device's user, topics and attributes, if it is still that user's
///
/// The body is an address, as in a registration, and the `user`.
#[utoipa::path(post, path = "/v1/subscriptions/logout", tag = "subscriptions", request_body = RegistrationInput,
    responses((status = 200, description = "Whether anything was cleared", body = Logout)))]
async fn log_out(Caller(client, _): Caller, Input(input, _room): Input<RegistrationInput>) -> Reply<Json<Logout>> {
    let locator = input.locator()?;
    if input.user.is_none() {
        let detail = "give the `user` who is logging out, so that a late request cannot log out the device's next user";
        return Err(Invalid::new("user_required", "user", detail).into());
    }
    let is_theirs = |profile: &Profile| profile.user == input.user;
    let found = client.directory.find(&locator).await?.filter(|found| is_theirs(&found.profile));
    let Some(Subscription { key, .. }) = found else { return Ok(Json(Logout { logged_out: false })) };
    let clear = |profile: &mut Profile| {
        if is_theirs(profile) {
            profile.log_out();
        }
        Ok(())
    };
    let after = client.directory.edit(key, clear).await?;
    Ok(Json(Logout { logged_out: after.is_some_and(|after| after.profile.user.is_none()) }))
}
