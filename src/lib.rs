mod config;
mod domain;
mod engine;
mod flow;
mod metrics;
mod provider;
mod store;
