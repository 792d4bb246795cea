//! One message of a user's history, as the API shows it.

use serde::Serialize;
use utoipa::ToSchema;

use super::delivery::{DeliveryEngagement, DeliveryView};
use crate::domain::{Broadcast, Cause, Channel, Name, Outcome, Reason};
use crate::service::HistoryEntry;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum UserOutcome {
    Success,
    Failed,
    Cancelled,
    Pending,
    NoDevice,
}

/// A delivery's members, and its broadcast's. With the outcome `no_device`, those about a device
/// are null.
#[derive(Serialize, ToSchema)]
pub struct UserDelivery {
    broadcast: String,
    name: Option<Name>,
    /// As the sender wrote it: untranslated, and a template is not filled in.
    title: Option<String>,
    /// As the sender wrote it, too.
    body: Option<String>,
    category: Option<Name>,
    subscription: Option<String>,
    channel: Option<Channel>,
    destination: Option<String>,
    outcome: UserOutcome,
    reason: Option<Reason>,
    attempts: u32,
    provider_status: Option<u16>,
    provider_message: Option<String>,
    /// The time of its outcome; null while it is pending.
    #[schema(format = DateTime)]
    at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    due_at: Option<String>,
    #[serde(flatten)]
    engagement: DeliveryEngagement,
}

impl UserDelivery {
    fn without_device(Broadcast { id, spec, .. }: &Broadcast, variant: Option<u8>) -> Self {
        let shown = spec.message_of(variant).notification.as_ref();
        Self {
            broadcast: id.to_string(),
            name: spec.name.clone(),
            title: shown.and_then(|shown| shown.title.clone()),
            body: shown.and_then(|shown| shown.body.clone()),
            category: spec.category.clone(),
            subscription: None,
            channel: None,
            destination: None,
            outcome: UserOutcome::NoDevice,
            reason: None,
            attempts: 0,
            provider_status: None,
            provider_message: None,
            at: Some(spec.schedule.starts_at.rfc3339()),
            waiting: None,
            due_at: None,
            engagement: DeliveryEngagement::default(),
        }
    }
}

impl From<HistoryEntry> for UserDelivery {
    fn from(
        HistoryEntry {
            broadcast,
            delivery,
        }: HistoryEntry,
    ) -> Self {
        let Some(record) = delivery else {
            return Self::without_device(&broadcast, None);
        };
        let variant = record.entry.variant;
        let delivery = DeliveryView::from(record);
        Self {
            subscription: delivery.subscription,
            channel: Some(delivery.channel),
            destination: Some(delivery.destination),
            outcome: match delivery.outcome {
                Outcome::Success => UserOutcome::Success,
                Outcome::Failed => UserOutcome::Failed,
                Outcome::Cancelled => UserOutcome::Cancelled,
                Outcome::Pending => UserOutcome::Pending,
            },
            reason: delivery.reason,
            attempts: delivery.attempts,
            provider_status: delivery.provider_status,
            provider_message: delivery.provider_message,
            at: delivery.at,
            waiting: delivery.waiting,
            due_at: delivery.due_at,
            engagement: delivery.engagement,
            ..Self::without_device(&broadcast, variant)
        }
    }
}
