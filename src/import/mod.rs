//! Imports subscriptions and users from files, and exports them again. A bad row is rejected
//! without affecting the others, and nothing is stored garbled.

mod cell;
mod column_types;
mod columns;
mod dry_run;
mod error;
mod export;
mod export_users;
mod file;
mod header;
mod json;
mod kind;
mod mapping;
mod passes;
mod report;
mod row;
mod sink;
mod source;
mod spool;
mod table;
mod tidy;

pub use cell::{read_attribute, write as csv_cell};
pub use column_types::{CellRules, EmptyCells};
pub use columns::Subject;
pub use error::ImportError;
pub use export::export;
pub use export_users::export_users;
pub use kind::{TELLING_BYTES, is_json};
pub use mapping::Mapping;
pub use passes::{CheckedImport, Import};
pub use report::{Report, RowError};
pub use row::Fallback;
pub use source::{Format, Source};
pub use spool::Spool;

#[cfg(test)]
mod tests;
