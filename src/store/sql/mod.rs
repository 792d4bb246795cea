//! The store on SQL: every statement, and the mapping of its rows. SQLite and PostgreSQL share all
//! of it. Each of them adds a `Database`, which decides where and when a job runs, and a
//! `Connection`, which runs its statements.

pub(super) mod addresses;
pub(super) mod attributes;
mod broadcasts;
mod categories;
mod cluster;
mod connection;
mod copying;
mod database;
mod definitions;
mod dump;
mod figures;
mod grouping;
mod history;
mod keys;
mod leases;
mod migrate;
mod purge;
mod receipts;
mod requests;
mod rows;
mod steps;
mod store;
mod stored_rows;
pub(super) mod subscription_changes;
pub(super) mod subscription_rows;
mod subscriptions;
mod transitions;
mod users;
mod values;
mod webhooks;
mod wiring;

pub use connection::{Connection, Each, ReadEach, ReadRow};
pub use database::{Access, Answer, Database, Durability, Job};
pub use migrate::run_migrations;
pub use store::SqlStore;
pub use values::{Cell, Row, Value};
pub(crate) use values::{IntoValue, values};
