//! The store that several nodes share. Every write is acknowledged by a majority and touches
//! documents one at a time, so there are no transactions, and a standalone server works too.

mod broadcasts;
mod categories;
mod claim;
mod client;
mod cluster;
mod commands;
mod copying;
mod definitions;
mod digests;
mod documents;
mod dump;
mod figures;
mod format_3;
mod history;
mod keys;
mod look_ups;
mod migrate;
mod opening;
mod receipts;
mod shared_reads;
mod shared_reports;
mod subscription_documents;
mod subscriptions;
mod topics;
mod transitions;
mod users;
mod variables;
mod webhooks;

pub use client::{check_url, collection_names, read_secret};
pub use opening::open;
