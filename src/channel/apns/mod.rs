//! The Apple Push Notification service, with token authentication.

mod answers;
mod live_activity;
mod message;
mod provider;
mod push_type;
mod token;

pub(super) use answers::verdict_for_reason;
pub(super) use message::{chosen_type, payload_warnings};
pub(super) use provider::DESCRIPTOR;
pub(super) use push_type::{PushType, portable_aps};
