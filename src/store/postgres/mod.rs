//! A PostgreSQL server as the database of one or more nodes. Its statements are in `sql/`.
//!
//! Nothing outlasts a transaction: no prepared statement, setting or lock. So it also works behind
//! a pooler in transaction mode, such as PgBouncer.

mod cells;
mod database;
mod errors;
mod nodes;
mod opening;
mod risks;
mod session;
mod statements;
mod tls;
mod url;

pub use errors::describe;
pub use opening::{check_url, open, read_secret, table_names};
