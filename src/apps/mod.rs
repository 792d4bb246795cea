//! The apps that this node serves: each one's settings, credentials and keys.

mod app;
mod keyring;
mod public_rules;
mod registry;
mod setup;

pub use app::App;
pub use keyring::{Keyring, new_key};
pub use registry::{Apps, SettingsState};
pub use setup::{AppParts, Workshop, api_keys, check_credentials, made_vapid_key};
