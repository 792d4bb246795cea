//! Fanfare broadcasts push notifications to FCM, Web Push and APNs, and counts every recipient's outcome.
//!
//! It is a service: its interface is the HTTP API and the `fanfare` command, and [`run`] is the crate's only public
//! item. Each module imports only from those below it in this order: `cli`, `app`, `api`, `import`, `webhook`,
//! `engine`, `provider`, `store`, `config` and `metrics`, `flow`, `domain`. Only `cli` sees `sandbox`.

mod api;
mod app;
mod cli;
mod config;
mod domain;
mod engine;
mod flow;
mod import;
mod metrics;
mod provider;
mod sandbox;
mod store;
mod webhook;

pub use cli::run;
