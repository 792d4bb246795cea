//! Fanfare broadcasts push notifications to FCM, Web Push and APNs, and counts every recipient's
//! outcome.
//!
//! It is a service: its interface is the HTTP API and the `fanfare` command, and [`run`] is the
//! crate's only public item. `CONTRIBUTING.md` has a map of the folders, and
//! `tests/it/structure.rs` says which may import which.

mod apps;
mod channel;
mod cli;
mod config;
mod directory;
mod domain;
mod engine;
mod flow;
mod http;
mod import;
mod metrics;
mod node;
mod sandbox;
mod service;
mod store;
mod supervisor;
mod webhook;

pub use cli::run;
