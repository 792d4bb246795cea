//! The types of attributes. One reader turns a cell, a JSON value or a filter's operand into a
//! value of a type, so they cannot disagree.

mod column;
mod declarations;
mod number;
mod reader;
mod time;
mod version;

pub use column::{
    ColumnHints, ColumnSurvey, ColumnType, is_missing_marker, is_only_text, is_spreadsheet_error,
};
pub use declarations::Declarations;
pub use number::DecimalMark;
pub use reader::{DeclaredType, Notation};
pub use time::{DateOrder, iso_moment, time_in_number};
pub use version::compare_as_versions;

#[cfg(test)]
mod tests;
