//! Named values of a user or a subscription. They are kept as JSON text, so a broadcast parses only
//! those that it names, and a store never takes a name for one of its own operators.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::scalar::{AttributeType, Scalar};
use crate::domain::{Invalid, excerpt, with_own_budget};

const MAX_NAMES: usize = 200;
const MAX_NAME_BYTES: usize = 128;
pub const MAX_BYTES: usize = 16 << 10;

pub type Values = BTreeMap<String, Value>;

/// A JSON object with its names in order, or no text at all. Its serialised form is that text, and
/// is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Attributes(pub String);

impl Attributes {
    pub const NONE: &Self = &Self(String::new());

    pub fn of(values: &Values) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        Self(serde_json::to_string(values).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns false for a stored text that is damaged.
    pub fn is_whole(&self) -> bool {
        self.is_empty()
            || (self.0.starts_with('{') && serde_json::from_str::<IgnoredAny>(&self.0).is_ok())
    }

    pub fn values(&self) -> Values {
        if self.is_empty() {
            Values::new()
        } else {
            serde_json::from_str(&self.0).unwrap_or_default()
        }
    }

    /// What a store indexes: each name with each of its types, as in `plan.text`.
    pub fn typed_names(&self) -> BTreeSet<String> {
        let mut typed = BTreeSet::new();
        for (name, value) in self.values() {
            for kind in AttributeType::all_in(&value) {
                typed.insert([&name, ".", kind.into()].concat());
            }
        }
        typed
    }

    pub fn changed_by(&self, changes: &Self) -> Result<Self, Invalid> {
        let mut values = self.values();
        values.extend(changes.values());
        values.retain(|_, value| !value.is_null());
        Self::of_changes(&values)
    }

    /// Checks the limits. Only values count towards them, and the nulls that remove values do not.
    pub fn of_changes(values: &Values) -> Result<Self, Invalid> {
        let changed = Self::of(values);
        if values.len() > MAX_NAMES || changed.0.len() > MAX_BYTES {
            let count = values.values().filter(|value| !value.is_null()).count();
            if count < values.len() {
                // Check again without the nulls.
                Self::NONE.changed_by(&changed)?;
                return Ok(changed);
            }
            let detail = format!(
                "that makes {count} attributes of {} bytes, and the most is {MAX_NAMES} of \
                 {MAX_BYTES} in all; remove some by setting them to null",
                changed.0.len()
            );
            return Err(Invalid::new("too_many_attributes", "attributes", detail));
        }
        Ok(changed)
    }
}

pub fn check_attribute_name(name: &str) -> Result<(), String> {
    let fault = match name {
        "" => "is empty".into(),
        _ if name.len() > MAX_NAME_BYTES => format!("is over {MAX_NAME_BYTES} bytes long"),
        _ if name.contains('.') => {
            "has a `.`; use `_` instead, since attributes are not nested".into()
        }
        _ if name.starts_with('$') => "begins with `$`, which is kept for operators".into(),
        _ if name.contains(char::is_control) => "has a control character".into(),
        _ => return Ok(()),
    };
    Err(format!("the attribute's name `{}` {fault}", excerpt(name)))
}

/// Attributes to set, with null for those to remove, as a caller gave them.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct AttributeChanges(pub(super) Attributes);

impl AttributeChanges {
    pub fn of(values: &Values) -> Self {
        Self(Attributes::of(values))
    }

    pub fn check(self) -> Result<Attributes, Invalid> {
        let values = self.0.values();
        for (name, value) in &values {
            check_attribute(name, value)?;
        }
        Attributes::of_changes(&values)
    }
}

pub fn check_attribute(name: &str, value: &Value) -> Result<(), Invalid> {
    let refuse = |detail| {
        Invalid::new(
            "invalid_attribute",
            format!("attributes.{}", excerpt(name)),
            detail,
        )
    };
    check_attribute_name(name).map_err(refuse)?;
    let is_plain = |value: &Value| Scalar::of(value).is_some();
    let is_allowed = match value {
        Value::Null => true,
        Value::Array(items) => items.iter().all(is_plain),
        _ => is_plain(value),
    };
    if is_allowed {
        return Ok(());
    }
    Err(refuse(format!(
        "the attribute `{}` must be text, a number, a boolean or a list of those; give each part a \
         name of its own",
        excerpt(name)
    )))
}

impl<'de> Deserialize<'de> for AttributeChanges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_own_budget(deserializer).map(|values| Self::of(&values))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn given(values: Value) -> Result<Attributes, Invalid> {
        AttributeChanges::of(&serde_json::from_value(values).unwrap()).check()
    }

    #[test]
    fn changes_are_merged_and_null_removes() {
        let before = given(json!({"plan": "free", "age": 30, "vip": true})).unwrap();
        let after = before
            .changed_by(&given(json!({"plan": "pro", "vip": null, "never": null})).unwrap())
            .unwrap();
        assert_eq!(after.0, r#"{"age":30,"plan":"pro"}"#);
    }

    #[test]
    fn a_bad_name_or_value_is_named() {
        let long = "n".repeat(MAX_NAME_BYTES + 1);
        for name in ["", "a.b", "$set", "a\nb", &long] {
            assert_eq!(
                given(json!({name: 1})).unwrap_err().code,
                "invalid_attribute",
                "{name}"
            );
        }
        for value in [json!({"city": "Bonn"}), json!([[1]]), json!([null])] {
            assert_eq!(
                given(json!({"home": value})).unwrap_err().field.unwrap(),
                "attributes.home"
            );
        }
    }

    #[test]
    fn the_limits_hold_for_the_merged_whole() {
        let full = given(
            (0..MAX_NAMES)
                .map(|number| (number.to_string(), 1))
                .collect(),
        )
        .unwrap();
        assert_eq!(
            full.changed_by(&given(json!({"more": 1})).unwrap())
                .unwrap_err()
                .code,
            "too_many_attributes"
        );
        assert!(
            full.changed_by(&given(json!({"more": 1, "0": null})).unwrap())
                .is_ok()
        );
        assert_eq!(
            given(json!({"a": "x".repeat(MAX_BYTES)})).unwrap_err().code,
            "too_many_attributes"
        );
    }

    #[test]
    fn a_list_has_its_items_types_too() {
        let typed = given(json!({"seen": "2026-01-31", "tags": ["a", 1], "vip": false}))
            .unwrap()
            .typed_names();
        assert_eq!(
            Vec::from_iter(typed),
            [
                "seen.time",
                "tags.list",
                "tags.number",
                "tags.text",
                "vip.boolean"
            ]
        );
    }
}
