//! Starts broadcasts that are due, and lists their audiences into batches.

mod chains;
mod listing;
mod reviews;
mod turns;

pub use chains::{Chains, SMALL};
pub use listing::{add_page, first_due, offer, settle_unsendable};
pub use reviews::Planner;
