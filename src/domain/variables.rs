//! Values that a broadcast brings for its templates. Unlike attributes, they may be nested.

use std::collections::BTreeMap;

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::attributes::MAX_BYTES;
use super::{Attributes, Audience, ByUser, Invalid, Name, Target, Values, Warning, with_own_budget};

const MAX_USERS: usize = 10_000;
/// Inline recipients are stored in one document, and MongoDB takes 16 MiB.
const MAX_BYTES_IN_ALL: usize = 10 << 20;

/// One recipient's. Its serialised form serves only a request's fingerprint.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Variables(pub Attributes);

/// A backend sends null for what it does not know, so such members are dropped at any depth. False for a null.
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
        values.retain(|_, value| keep_known(value));
        match Attributes::of(&values) {
            text if text.0.len() <= MAX_BYTES => Ok(Self(text)),
            _ => Err(D::Error::invalid_value(Unexpected::Map, &"at most 16 KiB of JSON")),
        }
    }
}

/// Returns those of the users whom the audience can have.
pub(super) fn check(
    by_user: BTreeMap<Name, Variables>,
    target: &Target,
    is_template: bool,
) -> Result<(ByUser, Option<Warning>), Invalid> {
    let refuse = |detail: String| Err(Invalid::new("invalid_variables", "variables", detail));
    let (inline, named) = match target {
        Target::Inline(_) if !by_user.is_empty() => {
            return refuse("an inline recipient has no user; give each its own `variables`".into());
        }
        Target::Inline(recipients) => (recipients.as_slice(), None),
        Target::Registered(Audience { users, .. }) => ([].as_slice(), users.as_ref()),
    };
    let all = by_user.values().map(|variables| &variables.0).chain(inline.iter().map(|one| &one.variables));
    let bytes: usize = all.map(|variables| variables.0.len()).sum();
    if bytes > 0 && !is_template {
        return refuse("`variables` are for templates; set `template` to true, or leave them out".into());
    }
    if by_user.len() > MAX_USERS || bytes > MAX_BYTES_IN_ALL {
        return refuse(format!(
            "`variables` has {bytes} bytes for {} recipients; send at most 10 MiB for {MAX_USERS} in one broadcast",
            by_user.len().max(inline.len())
        ));
    }
    let is_reached = |user: &Name| named.is_none_or(|named| named.contains(user));
    let warning = by_user.keys().find(|user| !is_reached(user)).map(|_| {
        // Warnings are kept, so this one names nobody.
        let count = by_user.keys().filter(|user| !is_reached(user)).count();
        let detail = format!("{count} of the users in `variables` are not in `audience.users`, and get nothing");
        Warning::new("unused_variables", "variables", detail)
    });
    let kept = by_user.into_iter().filter(|(user, variables)| is_reached(user) && !variables.0.is_empty());
    Ok((ByUser(kept.map(|(user, variables)| (user, variables.0)).collect()), warning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_is_missing_at_any_depth() {
        let Variables(kept) = serde_json::from_str(r#"{"a": null, "b": {"c": null, "d": [{"e": null}]}}"#).unwrap();
        assert_eq!(kept.0, r#"{"b":{"d":[{}]}}"#);
    }
}
