//! The store of a single node: one file, one writer thread that commits in groups, and a few readers.

mod addresses;
mod broadcasts;
mod cluster;
mod database;
mod rows;
mod subscriptions;
mod transitions;
mod worker;

pub use database::{Sqlite, read_secret};
