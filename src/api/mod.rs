//! The HTTP API: a file for each resource, each registering its routes together with their OpenAPI description.

mod audience;
mod broadcast_list;
mod broadcast_view;
mod broadcasts;
mod caller;
mod categories;
mod deliveries;
mod destinations;
mod doctor;
mod dry_run;
mod gate;
mod health;
mod input;
mod intake;
mod list;
mod openapi;
mod pages;
mod problem;
mod public;
mod receipts;
mod retry;
mod router;
mod sending;
mod state;
mod subscriptions;
mod tenant;
mod transfer;
mod user_deliveries;
mod users;
mod webhooks;

pub use broadcast_view::BroadcastView;
pub use doctor::Diagnosis;
pub use public::Peer;
pub use router::{metrics_router, router};
pub use state::Api;
pub use tenant::{KeyHash, Tenant, hash_key};
