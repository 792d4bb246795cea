//! Pieces shared by everything that checks a caller's input.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 32;
const PLAIN_WORDS: [(&str, &str); 7] = [
    ("unknown field", "unknown member"),
    ("missing field", "missing member"),
    ("unknown variant", "unknown value"),
    ("expected u32", "expected a whole number, 0 or more"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected an array"),
    ("expected a map", "expected an object"),
];

/// Input that was understood and refused. `detail` names the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Invalid {
    pub code: &'static str,
    pub field: Option<String>,
    pub detail: String,
}

impl Invalid {
    pub fn new(code: &'static str, field: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { code, field: Some(field.into()), detail: detail.into() }
    }

    pub fn whole(code: &'static str, detail: impl Into<String>) -> Self {
        Self { code, field: None, detail: detail.into() }
    }

    /// The same fault, seen from the object that holds `parent`.
    pub fn within(mut self, parent: &str) -> Self {
        self.field = Some(self.field.map_or_else(|| parent.to_owned(), |field| format!("{parent}.{field}")));
        self
    }
}

impl<E: fmt::Display> From<serde_path_to_error::Error<E>> for Invalid {
    fn from(error: serde_path_to_error::Error<E>) -> Self {
        // Serde quotes the offending value, which can be as long as the request.
        let cause: String = error.inner().to_string().chars().take(600).collect();
        let code = if cause.starts_with("unknown field") { "unknown_member" } else { "invalid_value" };
        let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')).map(str::to_owned);
        let cause = PLAIN_WORDS.iter().fold(cause, |cause, (rusts, ours)| cause.replace(rusts, ours));
        match error.path().to_string().as_str() {
            "." => Self { field: missing, ..Self::whole(code, cause) },
            path => Self { field: missing, ..Self::whole(code, format!("`{path}`: {cause}")) }.within(path),
        }
    }
}

/// A user or a topic: case-sensitive text of 1 to 255 bytes. A whole number means its digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
#[serde(transparent)]
pub struct Name(pub String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor)
    }
}

struct NameVisitor;

impl Visitor<'_> for NameVisitor {
    type Value = Name;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "text of 1 to {MAX_NAME_BYTES} bytes, or a whole number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
        match text.len() {
            1..=MAX_NAME_BYTES => Ok(Name(text.to_owned())),
            length => Err(E::invalid_length(length, &self)),
        }
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Name, E> {
        Ok(Name(number.to_string()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Name, E> {
        Ok(Name(number.to_string()))
    }
}

/// With `#[serde(default)]`, tells an absent member from a `null` one, which is then `T`'s to take or refuse.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Free-form JSON is stored inside other JSON, so it must stay well clear of the parser's own limit.
pub fn check_depth(field: &str, value: &Value) -> Result<(), Invalid> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    match depth(value) {
        ..=MAX_DEPTH => Ok(()),
        levels => Err(Invalid::new(
            "too_deep",
            field,
            format!("`{field}` is nested {levels} levels deep; flatten it to at most {MAX_DEPTH}"),
        )),
    }
}
