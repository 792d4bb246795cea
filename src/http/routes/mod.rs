//! A file for each resource. Each registers its routes with their scopes and their OpenAPI
//! description.

pub mod attributes;
pub mod audience;
pub mod audit;
pub mod broadcasts;
pub mod browsers;
pub mod categories;
pub mod deliveries;
pub mod destinations;
pub mod exports;
pub mod health;
pub mod imports;
pub mod keys;
pub mod pages;
pub mod receipts;
pub mod send;
pub mod subscriptions;
pub mod users;
pub mod webhooks;
