//! A subscription as the API and webhooks show it.

use serde::Serialize;
use utoipa::ToSchema;

use super::address::{Address, Environment};
use super::attributes::Values;
use super::mutes::Mutes;
use super::push_kind::ActivityToken;
use super::subscription::{Profile, Status, Subscription};
use crate::domain::{Channel, Name, Time, Warning};

/// It has one of `token`, `fid` and `endpoint`, except in the reply to a PATCH by a key without
/// `subscribers`.
#[derive(Serialize, ToSchema)]
#[schema(as = Subscription)]
pub struct SubscriptionView {
    id: String,
    channel: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<Environment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle_id: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    voip: bool,
    /// It is a token of Live Activities, and gets no other broadcast.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    live_activity: Option<ActivityToken>,
    user: Option<Name>,
    topics: Vec<Name>,
    /// Its own. Its user's go over them.
    #[schema(value_type = BTreeMap<String, Value>)]
    attributes: Values,
    /// Categories that it is not sent. Its user's hold as well.
    #[schema(value_type = Vec<Name>)]
    muted: Mutes,
    locale: Option<String>,
    timezone: Option<String>,
    status: Status,
    /// When it was deactivated; null while it is active.
    #[schema(format = DateTime)]
    inactive_since: Option<String>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime)]
    registered_at: String,
    /// Only in the reply to a registration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

impl SubscriptionView {
    pub fn without_address(self) -> Self {
        Self {
            token: None,
            fid: None,
            endpoint: None,
            ..self
        }
    }

    pub fn with_warnings(self, warnings: Vec<Warning>) -> Self {
        Self { warnings, ..self }
    }
}

impl From<Subscription> for SubscriptionView {
    fn from(subscription: Subscription) -> Self {
        let Subscription {
            key,
            address,
            profile,
            status,
            inactive_since,
            registered_at,
            ..
        } = subscription;
        let channel = address.channel();
        let Profile {
            user,
            topics,
            locale,
            timezone,
            attributes,
            muted,
            ..
        } = profile;
        let bundle_id = address.bundle_id().map(str::to_owned);
        let voip = address.is_voip();
        let live_activity = address.live_activity().cloned();
        let (token, fid, endpoint, environment) = match address {
            // A damaged address is empty.
            Address::Token(token) => (
                Some(token).filter(|token| !token.is_empty()),
                None,
                None,
                None,
            ),
            Address::Fid(fid) => (None, Some(fid), None, None),
            Address::Browser { endpoint, .. } => (None, None, Some(endpoint), None),
            Address::Apns {
                token, environment, ..
            } => (Some(token), None, None, Some(environment)),
        };
        let id = key.to_string();
        let created_at = key.created_at().rfc3339();
        let registered_at = registered_at.rfc3339();
        Self {
            id,
            channel,
            token,
            fid,
            endpoint,
            environment,
            bundle_id,
            voip,
            live_activity,
            user,
            topics,
            attributes: attributes.values(),
            muted,
            locale,
            timezone,
            status,
            inactive_since: inactive_since.map(Time::rfc3339),
            created_at,
            registered_at,
            warnings: Vec::new(),
        }
    }
}
