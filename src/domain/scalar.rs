//! One plain value of an attribute, and how two of them compare.

use std::cmp::Ordering;

use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

/// `time` is text that is an RFC 3339 time or date. A `list` has its items' types beside it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumString, IntoStaticStr, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
// In the order in which MongoDB sorts them.
pub enum AttributeType {
    Number,
    Text,
    Time,
    List,
    Boolean,
}

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Number(&'a Number),
    Text(&'a str),
    /// With its text, unless it is `$ago`.
    Time(Timestamp, Option<&'a str>),
    Boolean(bool),
}

/// Jiff also reads other forms of ISO 8601, and `20260131` may well be an order's number.
fn moment(text: &str) -> Option<Timestamp> {
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => {
            Offset::UTC.to_timestamp(text.parse::<civil::Date>().ok()?.to_datetime(civil::Time::MIN)).ok()
        }
        [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', _, _, zone @ ..] => {
            text.parse().ok().filter(|_| matches!(zone, [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]))
        }
        _ => None,
    }
}

/// Exact, also where a whole number has more digits than a fraction keeps.
fn compare_numbers(a: &Number, b: &Number) -> Ordering {
    let rough = a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal);
    let whole = |number: &Number| number.as_i128().or(number.as_f64().map(|fraction| fraction as i128));
    rough.then_with(|| whole(a).cmp(&whole(b)))
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Number(number) => Some(Self::Number(number)),
            Value::String(text) => Some(moment(text).map_or(Self::Text(text), |time| Self::Time(time, Some(text)))),
            Value::Bool(flag) => Some(Self::Boolean(*flag)),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    /// A list's items, or else the value itself.
    pub fn all_in(value: &'a Value) -> impl Iterator<Item = Self> {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Self::of)
    }

    pub fn kind(self) -> AttributeType {
        match self {
            Self::Number(_) => AttributeType::Number,
            Self::Text(_) => AttributeType::Text,
            Self::Time(..) => AttributeType::Time,
            Self::Boolean(_) => AttributeType::Boolean,
        }
    }

    /// `None` for values of different types.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(compare_numbers(a, b)),
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(&b)),
            (Self::Time(a, _), Self::Time(b, _)) => Some(a.cmp(&b)),
            (Self::Text(a) | Self::Time(_, Some(a)), Self::Text(b) | Self::Time(_, Some(b))) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// A total order, in which the same values are equal as in `compare`.
    pub fn sort_order(self, other: Self) -> Ordering {
        self.kind().cmp(&other.kind()).then_with(|| self.compare(other).unwrap_or(Ordering::Equal))
    }
}
