//! A broadcast as it is asked for and as it is stored, its schedule, and its family.

pub mod family;
pub mod id;
pub mod reference;
pub mod request;
pub mod retry;
pub mod schedule;
pub mod stored;
pub mod stored_template;
mod turns;
