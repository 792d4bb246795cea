//! The store of a single node: one file, one writer thread that commits in groups, and a few
//! readers.

mod addresses;
mod attributes;
mod backup;
mod broadcasts;
mod categories;
mod cluster;
mod copying;
mod database;
mod dump;
mod format_3;
mod history;
mod keys;
mod migrate;
mod receipts;
mod rows;
mod steps;
mod subscription_rows;
mod subscriptions;
mod transitions;
mod users;
mod webhooks;
mod worker;

pub use backup::back_up;
pub use database::{Sqlite, read_secret, table_names};
