//! Finding and changing an app's subscribers, and looking them up in earlier broadcasts. The use
//! cases and the engine share this, and it is written once over the store's ports.

mod earlier_text;
mod ended_activity;
mod failures;
mod history;
mod installations;
mod ledgers;
mod names_in_use;
mod owners;
mod personal;
mod reactions;
mod subscriptions;
mod users;
mod walk;

pub use earlier_text::EarlierText;
pub use ended_activity::delete_ended_tokens;
pub use failures::{Failures, keep_failed};
pub use history::{History, Received, seen_in};
pub use ledgers::readable_batch;
pub use owners::owners_at;
pub use personal::Personal;
pub use subscriptions::{Directory, DirectoryError, OnConflict, Registered};
pub use users::UserPatch;
pub use walk::Walk;

#[cfg(test)]
mod tests;
