//! The use cases, one file for each. A use case takes a caller and checked input, and returns a
//! value or a `Refusal`. Nothing here knows of HTTP.

mod attributes;
mod audience;
mod audience_checks;
mod audit;
mod broadcast_search;
mod broadcast_status;
mod browsers;
mod caller;
mod categories;
mod deliveries;
mod destinations;
mod doctor;
mod dry_run;
mod errors;
mod export;
mod health;
mod history;
mod import;
mod keys;
mod page;
mod receipts;
mod retry;
mod selection;
mod send;
mod services;
mod steer;
mod subscriptions;
mod users;
mod webhooks;

pub use attributes::{Attribute, AttributeUse};
pub use audience::{AudienceSize, Topic};
pub use audit::AuditFilter;
pub use broadcast_search::BroadcastFilter;
pub use broadcast_status::BroadcastStatus;
pub use browsers::{BrowserProof, BrowserSubscribing};
pub use caller::Caller;
pub use categories::{Precondition, version_of};
pub use deliveries::{DeliveryFilter, DeliveryRecord, EngagementFilter};
pub use doctor::Diagnosis;
pub use dry_run::DryRun;
pub use export::ExportedFile;
pub use history::HistoryEntry;
pub use import::ImportOptions;
pub use page::{Page, PageRequest, Period};
pub use selection::Selection;
pub use send::{SendRequest, Sent};
pub use services::Services;
pub use users::{Erasure, UserDetails};

pub use crate::directory::{OnConflict, UserPatch};
pub use crate::engine::{DestinationState, Waiting};
pub use crate::webhook::{TestResult, WebhookStatus};
