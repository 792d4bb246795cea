//! The audit trail: who did what. An entry names no user, address or attribute, so erasure has
//! nothing to find in it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::key::Author;
use crate::domain::{Name, Time};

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
    #[serde(rename = "template.put")]
    PutTemplate,
    #[serde(rename = "template.delete")]
    DeleteTemplate,
    #[serde(rename = "segment.put")]
    PutSegment,
    #[serde(rename = "segment.delete")]
    DeleteSegment,
    #[serde(rename = "deliveries.export")]
    ExportDeliveries,
    #[serde(rename = "attribute.declare")]
    DeclareAttribute,
    #[serde(rename = "attribute.undeclare")]
    UndeclareAttribute,
    #[serde(rename = "destination.pace")]
    PaceDestination,
    #[serde(rename = "destination.hold")]
    HoldDestination,
    #[serde(rename = "destination.release")]
    ReleaseDestination,
}

/// One action in the audit trail. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Ids sort by age.
    pub id: String,
    pub app: String,
    pub at: Time,
    pub author: Option<Author>,
    pub action: Action,
    pub target: Option<String>,
    /// The name of the key that the entry is about. The key may be revoked by the time that the
    /// entry is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_name: Option<Name>,
}

impl AuditEntry {
    pub fn new(
        app: &str,
        author: Option<Author>,
        action: Action,
        target: Option<String>,
        at: Time,
    ) -> Self {
        // The store's time comes first, since nodes' clocks may differ.
        Self {
            id: format!("{}{}", Self::least_id_at(at), uuid::Uuid::now_v7().simple()),
            app: app.into(),
            at,
            author,
            action,
            target,
            target_name: None,
        }
    }

    /// Returns an id that sorts before those of all entries from `time` on.
    pub fn least_id_at(time: Time) -> String {
        format!("{:012x}", time.0.max(0))
    }
}
