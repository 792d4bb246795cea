mod config;
mod domain;
mod flow;
mod metrics;
mod store;
mod provider;
