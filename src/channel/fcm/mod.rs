//! Firebase Cloud Messaging, HTTP v1: one request for each recipient.

mod adc;
mod answers;
mod message;
mod oauth;
mod provider;
mod schema;

pub(super) use provider::DESCRIPTOR;
