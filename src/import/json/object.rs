//! Reads one JSON object as a row. Nested members get dotted names.

use serde_json::{Map, Value};

use crate::domain::{DeclaredType, Invalid, Notation, Time, check_attribute};
use crate::import::columns::{Column, Subject, attribute_in};
use crate::import::mapping::Mapping;
use crate::import::row::Row;
use crate::import::sink::Sink;

/// How MongoDB's tools wrap a value that JSON has no type for.
const WRAPPED_NUMBERS: [&str; 4] = [
    "$numberLong",
    "$numberInt",
    "$numberDouble",
    "$numberDecimal",
];
const WRAPPED_TEXTS: [&str; 3] = ["$oid", "$date", "$uuid"];
/// Each name repeats its parents', so without this a row could take far more memory than its text.
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct Members {
    names: Vec<String>,
    values: Vec<Value>,
}

impl Members {
    pub fn of(value: Value) -> Result<Self, Invalid> {
        let Value::Object(object) = value else {
            let detail = "a row must be a JSON object; send an array of them as application/json";
            return Err(Invalid::whole("invalid_value", detail));
        };
        let mut members = Self::default();
        members.add("", object);
        Ok(members)
    }

    fn add(&mut self, parent: &str, object: Map<String, Value>) {
        for (own_name, value) in object {
            let stays_whole = own_name.eq_ignore_ascii_case("tags")
                || (parent.is_empty() && own_name == "live_activity");
            let is_unneeded = parent != "attributes"
                && (own_name == "expirationTime" || (own_name == "keys" && value.is_null()));
            let name = if parent.is_empty() {
                own_name
            } else {
                format!("{parent}.{own_name}")
            };
            if is_unneeded {
                continue;
            }
            match unwrapped(value) {
                Value::Object(inner)
                    if !inner.is_empty() && !stays_whole && name.len() < MAX_NAME_BYTES =>
                {
                    self.add(&name, inner);
                }
                value => {
                    self.names.push(name);
                    self.values.push(value);
                }
            }
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn has_key(&self, mapping: &Mapping, wrapper: &str) -> bool {
        mapping.has_key(&mapping.identify(&self.names, wrapper))
    }

    pub fn name_of_user_or_topics(&self, mapping: &Mapping) -> Option<&str> {
        let mut named = self.names().zip(mapping.identify(&self.names, ""));
        named
            .find(|(_, column)| matches!(column, Some(Column::User | Column::Topics)))
            .map(|(name, _)| name)
    }

    /// `wrapper` is the member that holds the array which this object is in.
    pub fn into_row(self, wrapper: &str, sink: &mut Sink) -> Result<Row, Invalid> {
        let mut columns = sink.mapping.identify(&self.names, wrapper);
        let has_attributes = columns
            .iter()
            .flatten()
            .any(|column| [Column::Attribute, Column::Attributes].contains(column));
        if sink.mapping.subject == Subject::Users && !has_attributes {
            // As in a table of users, every other member is an attribute. One that no attribute can
            // hold is reported as ignored.
            for ((column, name), value) in columns.iter_mut().zip(&self.names).zip(&self.values) {
                if column.is_none() && check_attribute(attribute_in(name), value).is_ok() {
                    *column = Some(Column::Attribute);
                }
            }
        }
        let unused = || {
            self.names()
                .zip(&columns)
                .filter(|(_, column)| column.is_none())
                .map(|(name, _)| name)
        };
        for name in unused() {
            sink.ignore(name);
        }
        if !sink.mapping.has_key(&columns) {
            return Err(sink.mapping.no_key("the row", self.names()));
        }
        sink.note_sources(&columns);
        // For example, `owner` is an object, and `map` should have named a member of it.
        if let Some(name) = unused().find(|name| sink.mapping.is_inside_a_value(name, &columns)) {
            return Err(Mapping::not_plain(name));
        }
        // Fanfare's own export is exact, whatever a token holds.
        let is_export = self.names.first().is_some_and(|name| name == "id")
            && self.values[0]
                .as_str()
                .is_some_and(|id| id.starts_with("sub_"));
        let mut row = Row::default();
        for ((column, name), value) in columns.into_iter().zip(&self.names).zip(self.values) {
            match (column, value) {
                (None, _) => {}
                (Some(Column::Attribute), value) => row.set_attribute(attribute_in(name), value),
                (Some(column), Value::String(text))
                    if !is_export
                        && ![Column::User, Column::Topics, Column::Muted].contains(&column)
                        && text.trim().len() < text.len() =>
                {
                    row.set(column, text.trim().into());
                }
                (Some(column), value) => row.set(column, value),
            }
        }
        Ok(row)
    }
}

/// Replaces MongoDB's wrappers, such as `{"$numberLong": "7"}`, with plain values.
fn unwrapped(value: Value) -> Value {
    let only_member = value
        .as_object()
        .filter(|object| object.len() == 1)
        .and_then(|object| object.iter().next());
    match only_member.map(|(name, inner)| (name.as_str(), inner)) {
        Some((name, inner)) if WRAPPED_NUMBERS.contains(&name) => {
            // `NaN` and `Infinity` are no values.
            DeclaredType::Number
                .read(inner, Notation::default())
                .unwrap_or_default()
        }
        Some(("$date", inner)) if !inner.is_string() => unwrapped(inner.clone())
            .as_i64()
            .map(|milliseconds| Time(milliseconds).rfc3339())
            .into(),
        Some((name, inner)) if WRAPPED_TEXTS.contains(&name) => inner.clone(),
        _ => match value {
            Value::Array(items) => items.into_iter().map(unwrapped).collect(),
            other => other,
        },
    }
}
