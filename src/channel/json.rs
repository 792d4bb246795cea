//! Helpers for building providers' messages with `json!`.

use serde_json::Value;

/// The members of `value`. There are none unless it is an object.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Drops the nulls, and the objects that this leaves empty. A caller's own data must be added
/// afterwards, since its nulls must be kept.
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
