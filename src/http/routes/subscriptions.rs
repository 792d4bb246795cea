//! A backend's routes for subscriptions.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::domain::{
    Channel, Invalid, Name, Patch, RegistrationInput, Scope, Status, SubscriptionView, read_json,
};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::list::{List, Paging, read_time};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::Selection;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Register], routes!(register_subscription))
        .allow(&[Scope::Register], routes!(change_subscription))
        .allow(&[Scope::Register], routes!(log_out))
        .allow(&[Scope::Subscribers], routes!(list_subscriptions))
        .allow(&[Scope::Subscribers], routes!(get_subscription))
        .allow(&[Scope::Subscribers], routes!(delete_subscription))
}

/// Register a device, or register it again
#[utoipa::path(
    post,
    path = "/v1/subscriptions",
    tag = "subscriptions",
    request_body = RegistrationInput,
    responses(
        (status = 201, description = "A new subscription", body = SubscriptionView),
        (status = 200, description = "The address was known", body = SubscriptionView)
    )
)]
async fn register_subscription(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Input(input, _permit): Input<RegistrationInput>,
) -> Reply<(StatusCode, Json<SubscriptionView>)> {
    let outcome = api.services.register(&caller, input).await?;
    let status = if outcome.is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    Ok((status, Json(outcome.subscription)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SelectionParams {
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

impl SelectionParams {
    pub fn read(self) -> Result<Selection, Invalid> {
        let Self {
            topic,
            user,
            channel,
            status,
            r#where,
            inactive_since,
            address,
        } = self;
        let inactive_since = read_time("inactive_since", inactive_since)?;
        let unreadable = |error| {
            Invalid::new(
                "invalid_parameter",
                "where",
                format!("`where` must be JSON: {error}"),
            )
        };
        let filter = r#where
            .map(|text| read_json(text.as_bytes()))
            .transpose()
            .map_err(unreadable)?;
        Ok(Selection {
            topic,
            user,
            channel,
            status,
            filter,
            inactive_since,
            address,
        })
    }
}

/// It repeats `SelectionParams` and `Paging`, since serde cannot flatten them and still refuse
/// unknown parameters.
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
///
/// With a filter, a page may be short, or empty, and still have a `next_cursor`.
#[utoipa::path(
    get,
    path = "/v1/subscriptions",
    tag = "subscriptions",
    params(SelectionParams, Paging),
    responses((status = 200, description = "One page", body = List<SubscriptionView>))
)]
async fn list_subscriptions(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<ListParams>,
) -> Reply<Json<List<SubscriptionView>>> {
    let ListParams {
        topic,
        user,
        channel,
        status,
        r#where,
        inactive_since,
        address,
        cursor,
        limit,
    } = params;
    let page = Paging { cursor, limit }.read()?;
    let selection = SelectionParams {
        topic,
        user,
        channel,
        status,
        r#where,
        inactive_since,
        address,
    }
    .read()?;
    Ok(Json(
        api.services
            .list_subscriptions(&caller, selection, page)
            .await?
            .into(),
    ))
}

/// Read a subscription
#[utoipa::path(
    get,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((status = 200, description = "The subscription", body = SubscriptionView))
)]
async fn get_subscription(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<Json<SubscriptionView>> {
    Ok(Json(api.services.subscription(&caller, &id).await?))
}

/// Change a subscription's user, topics, attributes, mutes, locale or time zone
#[utoipa::path(
    patch,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    request_body = Patch,
    responses((status = 200, description = "The subscription", body = SubscriptionView))
)]
async fn change_subscription(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
    Input(patch, _permit): Input<Patch>,
) -> Reply<Json<SubscriptionView>> {
    Ok(Json(
        api.services
            .change_subscription(&caller, &id, patch)
            .await?,
    ))
}

/// Delete a subscription
#[utoipa::path(
    delete,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is deleted"))
)]
async fn delete_subscription(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<StatusCode> {
    api.services.delete_subscription(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct Logout {
    /// False if the address is unknown, or is no longer that user's.
    logged_out: bool,
}

/// Clear a device's user, topics and attributes, if it is still that user's
///
/// The body is an address, as in a registration, and the `user`.
#[utoipa::path(
    post,
    path = "/v1/subscriptions/logout",
    tag = "subscriptions",
    request_body = RegistrationInput,
    responses((status = 200, description = "Whether anything was cleared", body = Logout))
)]
async fn log_out(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Input(input, _permit): Input<RegistrationInput>,
) -> Reply<Json<Logout>> {
    let logged_out = api.services.log_out(&caller, input).await?;
    Ok(Json(Logout { logged_out }))
}
