//! The audit trail: who did what. An entry names no user, address or attribute, so erasure has nothing to find in it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Author, Time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditAction)]
pub enum Action {
    #[serde(rename = "broadcast.send")]
    SendBroadcast,
    #[serde(rename = "broadcast.replace")]
    ReplaceBroadcast,
    #[serde(rename = "broadcast.pause")]
    PauseBroadcast,
    #[serde(rename = "broadcast.resume")]
    ResumeBroadcast,
    #[serde(rename = "broadcast.pace")]
    PaceBroadcast,
    #[serde(rename = "broadcast.cancel")]
    CancelBroadcast,
    #[serde(rename = "broadcast.retry")]
    RetryBroadcast,
    #[serde(rename = "subscriptions.import")]
    ImportSubscriptions,
    #[serde(rename = "subscriptions.export")]
    ExportSubscriptions,
    #[serde(rename = "subscription.delete")]
    DeleteSubscription,
    #[serde(rename = "users.import")]
    ImportUsers,
    #[serde(rename = "users.export")]
    ExportUsers,
    #[serde(rename = "user.erase")]
    EraseUser,
    #[serde(rename = "key.create")]
    CreateKey,
    #[serde(rename = "key.revoke")]
    RevokeKey,
    #[serde(rename = "category.put")]
    PutCategory,
    #[serde(rename = "category.delete")]
    DeleteCategory,
    #[serde(rename = "destination.pace")]
    PaceDestination,
    #[serde(rename = "destination.hold")]
    HoldDestination,
    #[serde(rename = "destination.release")]
    ReleaseDestination,
}

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Ids sort by age.
    pub id: String,
    pub app: String,
    pub at: Time,
    pub author: Option<Author>,
    pub action: Action,
    pub target: Option<String>,
}

impl AuditEntry {
    pub fn new(app: &str, author: Option<Author>, action: Action, target: Option<String>, at: Time) -> Self {
        // The store's time comes first, since nodes' clocks may differ.
        Self {
            id: format!("{:012x}{}", at.0, uuid::Uuid::now_v7().simple()),
            app: app.into(),
            at,
            author,
            action,
            target,
        }
    }
}
