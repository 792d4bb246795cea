//! The kinds of event that are sent to webhooks.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

/// What a webhook can be told of.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
    ToSchema,
)]
pub enum EventType {
    #[serde(rename = "subscription.deactivated")]
    #[strum(serialize = "subscription.deactivated")]
    SubscriptionDeactivated,
    #[serde(rename = "broadcast.ended")]
    #[strum(serialize = "broadcast.ended")]
    BroadcastEnded,
    #[serde(rename = "destination.changed")]
    #[strum(serialize = "destination.changed")]
    DestinationChanged,
}

impl EventType {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
