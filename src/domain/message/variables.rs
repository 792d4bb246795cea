//! Values that a broadcast brings for its templates. Unlike attributes, they may be nested.

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::domain::subscriber::attributes::MAX_BYTES;
use crate::domain::{Attributes, Values, with_own_budget};

/// One recipient's. Its serialised form serves only a request's fingerprint.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Variables {
    pub values: Attributes,
    /// The names that were given as null, and are not among `values`.
    #[serde(skip)]
    pub null_names: Vec<String>,
}

/// A backend sends null for what it does not know, so such members are dropped at any depth. False
/// for a null.
fn keep_known(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => members.retain(|_, member| keep_known(member)),
        Value::Array(items) => items.iter_mut().for_each(|item| _ = keep_known(item)),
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
        match Attributes::of(&values) {
            text if text.0.len() <= MAX_BYTES => Ok(Self {
                values: text,
                null_names,
            }),
            _ => Err(D::Error::invalid_value(
                Unexpected::Map,
                &"at most 16 KiB of JSON",
            )),
        }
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
