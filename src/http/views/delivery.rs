//! One recipient's outcome, as the API shows it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Cause, Channel, Name, Outcome, Reason, RecipientState, SubscriptionKey, Time};
use crate::service::DeliveryRecord;

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    /// Null for one of `audience.recipients`.
    pub subscription: Option<String>,
    /// Its index in `audience.recipients`.
    #[serde(skip_serializing_if = "Option::is_none")]
    recipient: Option<i64>,
    /// Whose device it was when it was sent; null if nobody's, or once they are erased. Only for the
    /// scope `subscribers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    user: Option<Option<Name>>,
    pub channel: Channel,
    pub destination: String,
    pub outcome: Outcome,
    /// Why it failed or was cancelled; while it is pending, why its last attempt failed.
    pub reason: Option<Reason>,
    pub attempts: u32,
    pub provider_status: Option<u16>,
    /// The provider's own words, or what happened instead of an answer.
    pub provider_message: Option<String>,
    /// The time of its outcome; null while it is pending.
    #[schema(format = DateTime, required)]
    pub at: Option<String>,
    /// While it is pending, what it is waiting for. It is absent if only its turn has not come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Cause>,
    /// While it is pending, the earliest time of its next attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub due_at: Option<String>,
    #[serde(flatten)]
    pub engagement: DeliveryEngagement,
}

/// Which variant a recipient got, and what its device has reported.
#[derive(Default, Serialize, ToSchema)]
pub struct DeliveryEngagement {
    #[schema(required)]
    variant: Option<Name>,
    #[schema(format = DateTime, required)]
    received_at: Option<String>,
    #[schema(format = DateTime, required)]
    clicked_at: Option<String>,
    /// The button, if the first click was on one.
    #[schema(required)]
    clicked_action: Option<String>,
}

impl From<DeliveryRecord> for DeliveryView {
    fn from(record: DeliveryRecord) -> Self {
        let DeliveryRecord {
            member,
            is_inline,
            destination,
            entry,
            provider_message,
            waiting,
            variant,
            seen,
            user,
        } = record;
        let (outcome, reason) = entry.outcome();
        Self {
            subscription: (!is_inline).then(|| SubscriptionKey(member).to_string()),
            recipient: is_inline.then_some(member),
            user,
            channel: destination.channel(),
            destination: destination.name().to_owned(),
            outcome,
            reason,
            attempts: entry.attempts,
            provider_status: entry.status,
            provider_message,
            at: entry.at.map(Time::rfc3339),
            waiting,
            due_at: match entry.state {
                RecipientState::Waiting { due, .. } => Some(due.rfc3339()),
                _ => None,
            },
            engagement: DeliveryEngagement {
                variant,
                received_at: seen.as_ref().map(|seen| seen.received_at.rfc3339()),
                clicked_at: seen
                    .as_ref()
                    .and_then(|seen| seen.clicked_at)
                    .map(Time::rfc3339),
                clicked_action: seen.and_then(|seen| seen.action),
            },
        }
    }
}
