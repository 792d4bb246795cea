//! Web Push (RFC 8030), with encrypted payloads (RFC 8291) and VAPID (RFC 8292).

mod answers;
mod encryption;
mod message;
mod provider;

pub(super) use message::{options, safari_warning};
pub(super) use provider::DESCRIPTOR;
