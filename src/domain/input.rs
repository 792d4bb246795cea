//! Pieces shared by everything that checks a caller's input.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 32;
const EXCERPT_CHARS: usize = 100;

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
        Self {
            code,
            field: Some(field.into()),
            detail: detail.into(),
        }
    }

    pub fn whole(code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            code,
            field: None,
            detail: detail.into(),
        }
    }

    /// Puts `parent` in front of the path of the field that is at fault.
    pub fn within(mut self, parent: &str) -> Self {
        let path = match &self.field {
            Some(field) => format!("{parent}.{field}"),
            None => parent.to_owned(),
        };
        self.field = Some(path);
        self
    }
}

/// Input that was accepted, but is probably a mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: String,
    #[schema(required)]
    pub field: Option<String>,
    pub detail: String,
}

impl Warning {
    pub fn new(code: &str, field: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            field: Some(field.into()),
            detail: detail.into(),
        }
    }
}

/// As much of a caller's text as an error may quote: the beginning of its first line.
pub fn excerpt(text: &str) -> String {
    let kept: String = text
        .chars()
        .take_while(|letter| !letter.is_control())
        .take(EXCERPT_CHARS)
        .collect();
    if kept.len() < text.len() {
        kept + "…"
    } else {
        kept
    }
}

/// The known name that `wrong` is most likely a misspelling of.
pub fn nearest_name<'a>(
    wrong: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let max_distance = (wrong.chars().count() / 3).max(1);
    let distances = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name));
    let (distance, nearest) = distances.min()?;
    (distance <= max_distance).then_some(nearest.as_str())
}

/// A user, a topic or a category: case-sensitive text of 1 to 255 bytes. A whole number means its
/// digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
#[serde(transparent)]
pub struct Name(pub String);

impl Name {
    pub fn new(text: &str) -> Option<Self> {
        (1..=MAX_NAME_BYTES)
            .contains(&text.len())
            .then(|| Self(text.to_owned()))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor)
    }
}

struct NameVisitor;

impl Visitor<'_> for NameVisitor {
    type Value = Name;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "text of 1 to {MAX_NAME_BYTES} bytes, or a whole number"
        )
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
        Name::new(text).ok_or_else(|| E::invalid_length(text.len(), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Name, E> {
        Ok(Name(number.to_string()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Name, E> {
        Ok(Name(number.to_string()))
    }
}

/// With `#[serde(default)]`, tells an absent member from a `null` one, which is then `T`'s to take
/// or refuse.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Free-form JSON is stored inside other JSON, so it must stay well clear of the parser's own
/// limit.
pub fn check_depth(field: &str, value: &Value) -> Result<(), Invalid> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let levels = depth(value);
    if levels > MAX_DEPTH {
        let detail =
            format!("`{field}` is nested {levels} levels deep; flatten it to at most {MAX_DEPTH}");
        return Err(Invalid::new("too_deep", field, detail));
    }
    Ok(())
}
