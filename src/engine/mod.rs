//! Takes a broadcast from its request to its end. All that must survive is in the store, so any
//! part may stop at any point. `docs/architecture.md` follows one send through these files.

mod accepting;
mod active;
mod backlog;
mod chain_counts;
mod clock;
mod ending;
mod lane;
mod machine;
mod node;
mod planner;
mod poller;
mod progress;
mod retention;
mod review_time;
mod routing;
#[cfg(test)]
mod simulation;
mod steering;
mod store_watch;
mod sweeper;
mod throttle;
mod wiring;

pub use accepting::{AcceptError, Accepted};
pub use lane::{DestinationState, Lane};
pub use progress::{Obstacles, Waiting};
pub use retention::IDEMPOTENCY_LIFE;
pub use routing::AppRoutes;
pub use steering::pause_all;
pub use store_watch::StoreState;
pub use wiring::Engine;
