//! A subscription as a document.

use std::sync::Arc;

use mongodb::bson::{Binary, Document, RawDocument, RawDocumentBuf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::commands::decode;
use super::documents::binary;
use crate::domain::{
    ActivityToken, Address, Attributes, InstallationId, Mutes, Name, Profile, Status, Subscription,
    SubscriptionKey, Time, UserMark,
};
use crate::store::damage::Salvage;
use crate::store::error::{Result, StoreError};
use crate::store::records::typed_names;

#[derive(Serialize, Deserialize)]
struct SubscriptionDocument {
    #[serde(rename = "_id")]
    key: SubscriptionKey,
    app: Arc<str>,
    hash: Binary,
    address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_user: Option<UserMark>,
    topics: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locale: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
    #[serde(default, skip_serializing_if = "Mutes::is_empty")]
    muted: Mutes,
    /// This is stored only if it differs from `registered_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_user_at: Option<Time>,
    /// These are stored only for their index, and are never read back.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    typed_names: Vec<String>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    inactive_since: Option<Time>,
    registered_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    vapid_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    installation: Option<InstallationId>,
    /// This too is stored only for its index.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    activity: Option<String>,
    revision: i64,
}

impl From<Subscription> for SubscriptionDocument {
    fn from(subscription: Subscription) -> Self {
        let profile = subscription.profile;
        Self {
            key: subscription.key,
            hash: binary(subscription.address.hash(&subscription.app).0),
            typed_names: typed_names(&subscription.app, &profile.attributes),
            activity: subscription
                .address
                .live_activity()
                .map(ActivityToken::index_key),
            installation: subscription.installation,
            app: subscription.app,
            address: subscription.address,
            user: profile.user,
            last_user: profile.last_user,
            topics: profile.topics,
            locale: profile.locale,
            timezone: profile.timezone,
            attributes: profile.attributes,
            muted: profile.muted,
            user_since: Some(subscription.user_since)
                .filter(|since| *since != subscription.registered_at),
            lost_user_at: subscription.lost_user_at,
            status: subscription.status,
            inactive_since: subscription.inactive_since,
            registered_at: subscription.registered_at,
            vapid_key: subscription.vapid_key,
            revision: subscription.revision,
        }
    }
}

impl From<SubscriptionDocument> for Subscription {
    fn from(document: SubscriptionDocument) -> Self {
        Self {
            key: document.key,
            app: document.app,
            address: document.address,
            profile: Profile {
                user: document.user,
                last_user: document.last_user,
                topics: document.topics,
                locale: document.locale,
                timezone: document.timezone,
                attributes: document.attributes,
                muted: document.muted,
            },
            status: document.status,
            inactive_since: document.inactive_since,
            registered_at: document.registered_at,
            user_since: document.user_since.unwrap_or(document.registered_at),
            lost_user_at: document.lost_user_at,
            vapid_key: document.vapid_key,
            installation: document.installation,
            revision: document.revision,
        }
    }
}

/// Returns `None` if the member is absent, or is not a `T`.
pub fn member_of<T: DeserializeOwned>(document: &Document, name: &str) -> Option<T> {
    mongodb::bson::deserialize_from_bson(document.get(name)?.clone()).ok()
}

fn subscription(stored: &RawDocument) -> Result<Subscription> {
    if let Ok(whole) = decode::<SubscriptionDocument>(stored)
        && whole.attributes.is_whole()
    {
        return Ok(whole.into());
    }
    let document: Document = decode(stored)?;
    let salvage = Salvage {
        key: member_of(&document, "_id")
            .ok_or_else(|| StoreError::Unreadable("a subscription's key".into()))?,
        app: member_of(&document, "app").unwrap_or_default(),
        address: member_of(&document, "address"),
        user: member_of(&document, "user"),
        last_user: member_of(&document, "last_user"),
        lost_user_at: member_of(&document, "lost_user_at"),
        topics: member_of(&document, "topics"),
        attributes: member_of(&document, "attributes"),
        muted: member_of(&document, "muted"),
        installation: member_of(&document, "installation"),
        revision: member_of(&document, "revision").unwrap_or_default(),
    };
    Ok(salvage.into())
}

pub fn subscriptions_in(documents: &[RawDocumentBuf]) -> Result<Vec<Subscription>> {
    documents
        .iter()
        .map(|document| subscription(document))
        .collect()
}

pub fn new_subscription(subscription: Subscription) -> RawDocumentBuf {
    mongodb::bson::serialize_to_raw_document_buf(&SubscriptionDocument::from(subscription))
        .expect("it is plain data")
}
