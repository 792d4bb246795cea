//! Reads a value as a type.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::number::{DecimalMark, is_digits, read_number};
use super::time::{DateOrder, iso_moment, read_time, time_in_number};
use super::version::{shortest_version, version_core};

/// Spreadsheets save a boolean in their user's language.
pub const TRUTH_WORDS: [(&str, &str); 10] = [
    ("true", "false"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
    ("verdadeiro", "falso"),
    ("vero", "falso"),
    ("waar", "onwaar"),
    ("sant", "falskt"),
    ("PRAWDA", "FAŁSZ"),
    ("ИСТИНА", "ЛОЖЬ"),
];
const SHORT_TRUTH_WORDS: [(&str, &str); 5] = [
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("1", "0"),
    ("on", "off"),
];

/// The type of an attribute, or of a list's items.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeclaredType {
    Text,
    Number,
    Boolean,
    Time,
    Version,
}

/// How a column writes its numbers and dates. Where that is not known, a text that could mean two
/// things is not read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Notation {
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

pub fn read_boolean(text: &str) -> Option<bool> {
    TRUTH_WORDS
        .iter()
        .chain(&SHORT_TRUTH_WORDS)
        .find_map(|(yes, no)| {
            let is_yes = text.eq_ignore_ascii_case(yes);
            (is_yes || text.eq_ignore_ascii_case(no)).then_some(is_yes)
        })
}

/// Returns the value on which both readings agree, or the only reading.
fn agreed<T: PartialEq>(readings: [Option<T>; 2]) -> Option<T> {
    match readings {
        [Some(a), Some(b)] => (a == b).then_some(a),
        [a, b] => a.or(b),
    }
}

impl DeclaredType {
    /// Returns `None` if the value, or an item of it, cannot be read as this type.
    pub fn read(self, value: &Value, notation: Notation) -> Option<Value> {
        match (self, value) {
            (_, Value::String(text)) => self.read_text(text, notation),
            (_, Value::Array(items)) => {
                items.iter().map(|item| self.read(item, notation)).collect()
            }
            (_, Value::Null | Value::Object(_)) => None,
            (Self::Number, Value::Number(_)) | (Self::Boolean, Value::Bool(_)) => {
                Some(value.clone())
            }
            (Self::Time, Value::Number(number)) => {
                time_in_number(number.as_f64()?).map(Value::String)
            }
            // pandas writes a code as `10115.0` if its column has gaps.
            (Self::Text, Value::Number(number)) => {
                Some(number.to_string().trim_end_matches(".0").into())
            }
            (_, Value::Number(_) | Value::Bool(_)) => self.read_text(&value.to_string(), notation),
        }
    }

    pub fn read_text(self, text: &str, notation: Notation) -> Option<Value> {
        let trimmed = text.trim();
        match self {
            Self::Text => Some(text.into()),
            Self::Boolean => {
                read_boolean(trimmed.strip_suffix(".0").unwrap_or(trimmed)).map(Value::Bool)
            }
            Self::Version => version_core(trimmed).map(|_| trimmed.into()),
            Self::Number => {
                let read = |mark| read_number(trimmed, mark).map(|spelled| spelled.number);
                let number = match notation.decimal_mark {
                    Some(mark) => read(mark),
                    // Programs write `1.250` with a decimal point, whatever country they run in.
                    None if !trimmed.contains(',') => {
                        read(DecimalMark::Point).or_else(|| read(DecimalMark::Comma))
                    }
                    None => agreed([DecimalMark::Point, DecimalMark::Comma].map(read)),
                };
                number.map(Value::Number)
            }
            Self::Time => {
                let read = |order| read_time(trimmed, order).map(|spelled| spelled.text);
                let time = match notation.date_order {
                    Some(order) => read(order),
                    None => agreed([DateOrder::DayFirst, DateOrder::MonthFirst].map(read)),
                };
                // A number with so few digits is a year or a spreadsheet's count of days. Read as
                // seconds, it would be a day in 1970.
                let is_count_of_days = trimmed
                    .split('.')
                    .next()
                    .is_some_and(|whole| whole.len() <= 5 && is_digits(whole));
                let in_number = || {
                    trimmed
                        .parse()
                        .ok()
                        .filter(|number: &f64| number.is_finite() && !is_count_of_days)
                };
                time.or_else(|| time_in_number(in_number()?))
                    .map(Value::String)
            }
        }
    }

    /// Reads a stored value or an operand for a filter. A filter infers a type from a value's form,
    /// so the result is spelled to be compared as this type.
    pub fn read_to_compare(self, value: &Value) -> Option<Value> {
        if let Value::Array(items) = value {
            return items
                .iter()
                .map(|item| self.read_to_compare(item))
                .collect();
        }
        Some(match (self, self.read(value, Notation::default())?) {
            (Self::Version, Value::String(text)) => shortest_version(version_core(&text)?).into(),
            // The added NUL keeps it from being taken for a time, and changes no order.
            (Self::Text, Value::String(text)) if iso_moment(&text).is_some() => {
                (text + "\0").into()
            }
            (_, value) => value,
        })
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Text => "\"pro\"",
            Self::Number => "1250.75",
            Self::Boolean => "true",
            Self::Time => "2026-01-31T09:00:00Z, or Unix seconds",
            Self::Version => "\"2.10.0\"",
        }
    }
}
