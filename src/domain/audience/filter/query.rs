//! A filter as a caller wrote it.

use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::domain::excerpt;

/// Any JSON in which no object has a name twice. Keeping only the last would drop a condition, and
/// widen the audience.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Query(pub Value);

impl<'de> Deserialize<'de> for Query {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QueryVisitor)
    }
}

struct QueryVisitor;

macro_rules! visit_as_it_is {
    ($($method:ident($kind:ty))+) => {$(
        fn $method<E>(self, value: $kind) -> Result<Query, E> {
            Ok(Query(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for QueryVisitor {
    type Value = Query;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    visit_as_it_is!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_unit<E>(self) -> Result<Query, E> {
        Ok(Query(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Query, A::Error> {
        let mut values = Vec::new();
        while let Some(Query(item)) = items.next_element::<Query>()? {
            values.push(item);
        }
        Ok(Query(Value::Array(values)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Query, A::Error> {
        let mut object = Map::new();
        while let Some((name, Query(value))) = members.next_entry::<String, _>()? {
            if object.contains_key(&name) {
                return Err(A::Error::custom(format!(
                    "duplicate field `{}`",
                    excerpt(&name)
                )));
            }
            object.insert(name, value);
        }
        Ok(Query(object.into()))
    }
}
