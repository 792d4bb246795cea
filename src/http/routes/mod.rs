//! A file for each resource. Each registers its routes with their scopes and their OpenAPI
//! description.

pub mod attributes;
pub mod audience;
pub mod audit;
pub mod broadcasts;
pub mod browsers;
pub mod bulk;
pub mod categories;
pub mod deliveries;
pub mod delivery_export;
pub mod destinations;
pub mod exports;
pub mod health;
pub mod imports;
pub mod installations;
pub mod keys;
pub mod pages;
pub mod receipts;
pub mod segments;
pub mod send;
pub mod stats;
pub mod subscriptions;
pub mod templates;
pub mod users;
pub mod webhooks;
