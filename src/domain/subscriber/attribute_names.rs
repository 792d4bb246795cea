//! The attributes that a filter or a template reads. Only their values are parsed out of a
//! recipient's JSON.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::attributes::Attributes;

/// Distinct names, sorted with the shorter first so that a search seldom has to compare texts.
#[derive(Clone, Debug, PartialEq)]
pub struct AttributeNames(Vec<String>);

impl AttributeNames {
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut names = Vec::from_iter(names.into_iter().map(Into::into));
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names.dedup();
        Self(names)
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.0
            .binary_search_by(|known| (known.len(), known.as_str()).cmp(&(name.len(), name)))
            .ok()
    }

    /// Returns each name's value, in the order of the names. A value comes from the last of
    /// `layers` that has it.
    pub fn pick<'a>(&self, layers: impl IntoIterator<Item = &'a Attributes>) -> Vec<Option<Value>> {
        let mut values = vec![None; self.0.len()];
        for layer in layers {
            if layer.is_empty() || self.0.is_empty() {
                continue;
            }
            let picker = Picker {
                names: self,
                values: &mut values,
            };
            let mut json = serde_json::Deserializer::from_str(&layer.0);
            json.deserialize_map(picker).ok();
        }
        values
    }
}

struct Picker<'a> {
    names: &'a AttributeNames,
    values: &'a mut [Option<Value>],
}

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(place) = members.next_key_seed(PlaceIn(self.names))? {
            match place {
                Some(place) => self.values[place] = Some(members.next_value()?),
                None => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Reads a name as its place among others, without copying it.
struct PlaceIn<'a>(&'a AttributeNames);

impl<'de> DeserializeSeed<'de> for PlaceIn<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, name: D) -> Result<Self::Value, D::Error> {
        name.deserialize_str(self)
    }
}

impl Visitor<'_> for PlaceIn<'_> {
    type Value = Option<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.place_of(name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_layer_wins_whatever_a_name_holds() {
        let [under, over] = [json!({"a\"é": 1, "b": 1, "c": 1}), json!({"b": [2]})]
            .map(|one| Attributes(one.to_string()));
        let names = AttributeNames::new(["a\"é", "z", "b", "z"]);
        assert_eq!(names.all(), ["b", "z", "a\"é"]);
        assert_eq!(
            names.pick([&under, Attributes::NONE, &over]),
            [Some(json!([2])), None, Some(json!(1))]
        );
    }
}
