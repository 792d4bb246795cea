//! Values that a broadcast brings for its templates. Unlike attributes, they may be nested.

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::domain::subscriber::attributes::MAX_BYTES;
use crate::domain::{Attributes, Values, with_own_budget};

/// One recipient's variables. The serialised form serves only a request's fingerprint.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Variables {
    pub values: Attributes,
    /// The names that were given as null, and are not among `values`.
    #[serde(skip)]
    pub null_names: Vec<String>,
}

/// Drops null members at any depth, since a backend sends null for what it does not know. Returns
/// false if the value itself is null.
fn keep_known(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => members.retain(|_, member| keep_known(member)),
        Value::Array(items) => {
            for item in items {
                keep_known(item);
            }
        }
        _ => {}
    }
    !value.is_null()
}

impl<'de> Deserialize<'de> for Variables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut values: Values = with_own_budget(deserializer)?;
        let null_names = values
            .extract_if(.., |_, value| !keep_known(value))
            .map(|(name, _)| name)
            .collect();
        let values = Attributes::of(&values);
        if values.0.len() > MAX_BYTES {
            return Err(D::Error::invalid_value(
                Unexpected::Map,
                &"at most 16 KiB of JSON",
            ));
        }
        Ok(Self { values, null_names })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_is_missing_at_any_depth() {
        let Variables { values: kept, .. } =
            serde_json::from_str(r#"{"a": null, "b": {"c": null, "d": [{"e": null}]}}"#).unwrap();
        assert_eq!(kept.0, r#"{"b":{"d":[{}]}}"#);
    }
}
