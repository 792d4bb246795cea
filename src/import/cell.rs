//! Text in a CSV cell. What `write` makes, a spreadsheet does not run and `read` gives back unchanged.

use std::borrow::Cow;

use serde_json::Value;

use crate::domain::Name;

/// How database dumps spell an absent value.
const NULLS: [&str; 2] = ["NULL", "\\N"];

/// Counts text that is already guarded too, so that the guard which `read` takes off is always ours.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@'])
}

/// A formula gets an apostrophe. Text that reading would trim or drop gets one before its JSON.
pub fn write(text: &str) -> Cow<'_, str> {
    if text != text.trim() || text.contains(char::is_control) || NULLS.contains(&text) || text.starts_with("'\"") {
        format!("'{}", Value::from(text)).into()
    } else if is_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn read(cell: &str) -> Option<String> {
    let cell = cell.trim();
    match cell.strip_prefix('\'') {
        Some(guarded) if is_formula(guarded) => Some(guarded.to_owned()),
        Some(json) if json.starts_with('"') => Some(serde_json::from_str(json).unwrap_or_else(|_| cell.to_owned())),
        _ => (!NULLS.contains(&cell)).then(|| cell.to_owned()),
    }
}

/// With commas, unless only a JSON array can hold them.
pub fn join_topics(topics: &[Name]) -> String {
    let names: Vec<_> = topics.iter().map(|Name(name)| name.as_str()).collect();
    let is_plain = |name: &&str| !name.contains(',') && !name.starts_with('[') && name.trim() == *name;
    if names.iter().all(is_plain) { names.join(",") } else { Value::from(names).to_string() }
}

pub fn split_topics(text: &str) -> Value {
    let array = Some(text).filter(|text| text.starts_with('[')).and_then(|text| serde_json::from_str(text).ok());
    array.unwrap_or_else(|| text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect())
}
