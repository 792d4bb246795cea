//! The JSON of providers' messages. It borrows its texts and leaves out what is absent, so a message is written in one
//! pass. Building a tree of values first would take twice as long.

use serde::{Serialize, Serializer};
use serde_json::Value;

pub type Member<'a> = (&'static str, Json<'a>);

pub enum Json<'a> {
    Absent,
    Text(&'a str),
    /// Absent if all its members are.
    Object(&'a [Member<'a>]),
    Value(Value),
}

impl Json<'_> {
    fn is_absent(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Object(members) => members.iter().all(|(_, member)| member.is_absent()),
            Self::Text(_) | Self::Value(_) => false,
        }
    }

    pub fn text(text: Option<&str>) -> Json<'_> {
        text.map_or(Json::Absent, Json::Text)
    }

    pub fn value(value: Option<impl Into<Value>>) -> Self {
        value.map_or(Self::Absent, |value| Self::Value(value.into()))
    }

    /// Null if it is absent.
    pub fn to_value(&self) -> Value {
        if self.is_absent() { Value::Null } else { serde_json::json!(self) }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Absent => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Value(value) => value.serialize(serializer),
            Self::Object(members) => {
                let present = members.iter().filter(|(_, member)| !member.is_absent());
                serializer.collect_map(present.map(|(name, member)| (name, member)))
            }
        }
    }
}

/// None, unless `value` is an object.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Drops the nulls, and the objects that this leaves empty, from a message written with `json!`.
pub fn pruned(mut value: Value) -> Value {
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| {
            *member = pruned(member.take());
            !member.is_null()
        });
        if members.is_empty() {
            return Value::Null;
        }
    }
    value
}
