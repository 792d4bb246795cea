//! One plain value of an attribute, and how two of them compare.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::typing::{compare_as_versions, iso_moment};

/// The type of a stored value. `time` is text that is a time or a date, as RFC 3339 or SQL writes
/// it. A `list` has its items' types beside it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
// The types are in the order in which MongoDB sorts them.
pub enum AttributeType {
    Number,
    Text,
    Time,
    List,
    Boolean,
}

impl AttributeType {
    /// The types that a stored value has.
    pub fn all_in(value: &Value) -> BTreeSet<Self> {
        let list = value.is_array().then_some(Self::List);
        Scalar::all_in(value)
            .map(Scalar::kind)
            .chain(list)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Number(&'a Number),
    Text(&'a str),
    Time(Timestamp),
    Boolean(bool),
}

/// Compares exactly, even where a whole number has more digits than a float keeps.
fn compare_numbers(a: &Number, b: &Number) -> Ordering {
    let rough = a
        .as_f64()
        .partial_cmp(&b.as_f64())
        .unwrap_or(Ordering::Equal);
    let whole = |number: &Number| {
        number
            .as_i128()
            .or(number.as_f64().map(|fraction| fraction as i128))
    };
    rough.then_with(|| whole(a).cmp(&whole(b)))
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Number(number) => Some(Self::Number(number)),
            Value::String(text) => Some(iso_moment(text).map_or(Self::Text(text), Self::Time)),
            Value::Bool(flag) => Some(Self::Boolean(*flag)),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    /// A list's items, or else the value itself.
    pub fn all_in(value: &'a Value) -> impl Iterator<Item = Self> {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .filter_map(Self::of)
    }

    pub fn kind(self) -> AttributeType {
        match self {
            Self::Number(_) => AttributeType::Number,
            Self::Text(_) => AttributeType::Text,
            Self::Time(..) => AttributeType::Time,
            Self::Boolean(_) => AttributeType::Boolean,
        }
    }

    /// Returns `None` for values of different types.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(compare_numbers(a, b)),
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(&b)),
            (Self::Time(a), Self::Time(b)) => Some(a.cmp(&b)),
            (Self::Text(a), Self::Text(b)) => {
                Some(compare_as_versions(a, b).unwrap_or_else(|| a.cmp(b)))
            }
            _ => None,
        }
    }

    /// A total order, by which equal values are found. Texts are equal only letter for letter:
    /// `01067` is not `1067`.
    pub fn sort_order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => self
                .kind()
                .cmp(&other.kind())
                .then_with(|| self.compare(other).unwrap_or(Ordering::Equal)),
        }
    }
}
