//! Tells operators' own services what has happened, at least once. The engine only writes notices
//! into the store, and this reads them there, so a receiver that hangs holds up no send.

mod courier;
mod dispatch;
mod receiver;
mod receiver_state;
mod status;

pub use dispatch::Webhooks;
pub use receiver::{CALL_TIMEOUT, Receiver};
pub use status::{TestResult, WebhookStatus};
