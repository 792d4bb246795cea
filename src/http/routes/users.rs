//! A user's attributes and mutes, and their erasure.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{
    AttributeChanges, Invalid, MuteChanges, Mutes, Name, Scope, SubscriptionView, Values,
    check_user, present,
};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{Erasure, UserDetails, UserPatch};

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
    /// Only if the stored record cannot be read whole. The user then gets no message that depends
    /// on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    damaged: bool,
    /// The oldest 1,000, of any status. `GET /v1/subscriptions?user=` lists them all. Absent for a
    /// key without the scope `subscribers`, which is shown only the attributes and mutes that it
    /// has just set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    subscriptions: Option<Vec<SubscriptionView>>,
}

impl From<UserDetails> for UserView {
    fn from(details: UserDetails) -> Self {
        Self {
            user: details.name,
            attributes: details.attributes.values(),
            muted: details.muted,
            damaged: details.is_damaged,
            subscriptions: details
                .subscriptions
                .map(|all| all.into_iter().map(SubscriptionView::from).collect()),
        }
    }
}

/// Read a user's attributes and subscriptions
#[utoipa::path(get, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "The user", body = UserView)))]
async fn get_user(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(user): Segment,
) -> Reply<Json<UserView>> {
    Ok(Json(api.services.user(&caller, Name(user)).await?.into()))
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

impl PatchInput {
    fn check(self, user: &str) -> Result<UserPatch, Invalid> {
        let too_long = || {
            Invalid::new(
                "invalid_value",
                "user",
                "a user's name is 1 to 255 bytes long",
            )
        };
        let name = Name::new(user).ok_or_else(too_long)?;
        check_user("user", &name)?;
        // Absent attributes are a change of nothing, and null removes them all.
        let attributes = self
            .attributes
            .unwrap_or_else(|| Some(AttributeChanges::default()));
        let attributes = attributes.map(AttributeChanges::check).transpose()?;
        let mutes = MuteChanges::new(
            self.muted.map(Option::unwrap_or_default),
            self.add_muted,
            self.remove_muted,
        );
        Ok(UserPatch {
            name,
            attributes,
            mutes,
        })
    }
}

/// Change a user's attributes and mutes, also before they have a device
#[utoipa::path(
    patch,
    path = "/v1/users/{user}",
    tag = "users",
    params(("user" = String, Path)),
    request_body = PatchInput,
    responses((status = 200, description = "The user", body = UserView))
)]
async fn change_user(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(user): Segment,
    Input(input, _permit): Input<PatchInput>,
) -> Reply<Json<UserView>> {
    let patch = input.check(&user)?;
    Ok(Json(api.services.change_user(&caller, patch).await?.into()))
}

/// Erase a user: their subscriptions, attributes, variables, mutes, caps and history
#[utoipa::path(delete, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, description = "Nothing of the user is left", body = Erasure)))]
async fn erase_user(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(user): Segment,
) -> Reply<Json<Erasure>> {
    Ok(Json(api.services.erase_user(&caller, Name(user)).await?))
}
