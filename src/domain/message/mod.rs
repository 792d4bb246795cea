//! What a broadcast says: texts, languages, templates and variants.

pub mod content;
pub mod live_activity;
pub mod locale;
pub mod notification;
pub mod template;
pub mod texts;
pub mod variables;
pub mod variant;
