//! Who a broadcast is for.

pub mod definition;
pub mod filter;
pub mod input;
pub mod narrowing;
pub mod segment;
pub mod summary;
