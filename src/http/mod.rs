//! The HTTP API. A route parses its request, checks the key's scope, calls one use case, and shapes
//! the reply.

mod access;
mod client_address;
mod entity_tags;
mod extract;
mod intake;
mod list;
mod openapi;
mod problem;
mod router;
mod routes;
mod server;
mod state;
mod views;

pub use router::{metrics_router, router};
pub use server::{Server, listen};
pub use state::Api;
pub use views::BroadcastView;
