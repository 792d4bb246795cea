//! Subscriptions and users: their addresses, attributes and mutes.

pub mod address;
pub mod attribute_names;
pub mod attributes;
pub mod hand_over;
pub mod identities;
pub mod installation;
pub mod installation_id;
pub mod locator;
pub mod mutes;
pub mod person;
pub mod push_kind;
pub mod reader_settings;
pub mod registration;
pub mod scalar;
pub mod subscription;
pub mod subscription_view;
pub mod typing;
pub mod user;
pub mod zone;
