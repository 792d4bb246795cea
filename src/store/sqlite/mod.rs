//! The database of a single node: one file, one writer thread that commits in groups, and a few
//! readers. Its statements are in `sql/`.

mod backup;
mod connection;
mod database;
mod format_3;
mod imports;
mod migrate;
mod worker;

pub use backup::back_up;
pub use database::{Sqlite, read_secret, table_names};
#[cfg(test)]
pub use migrate::in_memory;
