//! The types that an app has declared for its attributes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reader::{DeclaredType, Notation};
use crate::domain::{Attributes, Invalid, Values, excerpt};

/// The declared types, by the attribute's name. The serialised form is stored with a broadcast.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Declarations(pub BTreeMap<String, DeclaredType>);

impl Declarations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn type_of(&self, name: &str) -> Option<DeclaredType> {
        self.0.get(name).copied()
    }

    pub fn of_names<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Self {
        let declared = names
            .into_iter()
            .filter_map(|name| Some((name.clone(), self.type_of(name)?)));
        Self(declared.collect())
    }

    /// Converts a value that is being written. Null stays, since it removes the attribute.
    pub fn convert_value(&self, name: &str, value: &mut Value) -> Result<(), Invalid> {
        if let Some(declared) = self.type_of(name).filter(|_| !value.is_null()) {
            *value = declared
                .read(value, Notation::default())
                .ok_or_else(|| Self::refusal(name, declared))?;
        }
        Ok(())
    }

    pub fn refusal(name: &str, declared: DeclaredType) -> Invalid {
        let name = excerpt(name);
        let detail = format!(
            "the attribute `{name}` is declared as {declared}, and the value is not one, or could \
             mean two things; write it like {}",
            declared.example()
        );
        Invalid::new("invalid_attribute", format!("attributes.{name}"), detail)
    }

    /// Converts changes that are being written.
    pub fn convert(&self, changes: Attributes) -> Result<Attributes, Invalid> {
        if self.is_empty() {
            return Ok(changes);
        }
        let mut values = changes.values();
        for (name, value) in &mut values {
            self.convert_value(name, value)?;
        }
        Ok(Attributes::of(&values))
    }

    /// Reads a value that may have been stored before its declaration. One that is not of its type
    /// counts as missing.
    pub fn read_value(&self, name: &str, stored: Value) -> Option<Value> {
        match self.type_of(name) {
            Some(declared) => declared.read(&stored, Notation::default()),
            None => Some(stored),
        }
    }

    pub fn read(&self, stored: &Attributes) -> Values {
        let read = |(name, value): (String, Value)| {
            self.read_value(&name, value).map(|value| (name, value))
        };
        stored.values().into_iter().filter_map(read).collect()
    }
}
