//! Whom a broadcast is for.

pub mod definition;
pub mod filter;
