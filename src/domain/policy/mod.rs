//! Categories, with the caps and quiet hours that hold messages back.

pub mod cap;
pub mod category;
pub mod quiet_hours;
pub mod rules;
