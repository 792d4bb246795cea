//! How migration 3 rewrites the records of formats 1 and 2, for both stores.
//!
//! Each rewrite is safe to repeat, so a migration that was cut off goes on. A record that cannot be
//! read is left as it is, for the running service to set aside.

use serde_json::{Value, json};

use super::old_ledger;
use crate::domain::{Address, LEDGER_MARK, Outcome, Subscription, Time, plain_endpoint};
use crate::store::records::Change;

/// Returns the ledger in format 3, or `None` if there is nothing to write. Format 1 did not keep
/// the time of an outcome, so `nearest_time` stands in for it.
pub fn rewrite_ledger(packed: &[u8], nearest_time: Time) -> Option<Vec<u8>> {
    // An old ledger begins with its number of entries, which is never zero.
    if packed.first() == Some(&LEDGER_MARK) {
        return None;
    }
    let mut ledger = old_ledger::read(packed).ok()?;
    for entry in ledger
        .entries
        .iter_mut()
        .filter(|entry| entry.outcome().0 != Outcome::Pending)
    {
        entry.at.get_or_insert(nearest_time);
    }
    Some(ledger.pack())
}

pub struct OldBroadcast {
    pub spec: Value,
    /// This is null if the broadcast has no audience.
    pub audience: Value,
    pub created_at: i64,
    /// The index by person has the people whom the broadcast names. Format 1 had no such index.
    pub is_indexed: bool,
    pub has_ended: bool,
}

/// What migration 3 stores beside a retry or a correction.
pub struct Kinship {
    pub replaces: Option<String>,
    pub retry_of: Option<String>,
}

impl Kinship {
    /// Returns the broadcast whose family this one joins.
    pub fn parent(&self) -> Option<&str> {
        self.replaces.as_deref().or(self.retry_of.as_deref())
    }
}

impl OldBroadcast {
    /// Returns `None` if the broadcast is damaged.
    pub fn read(
        spec: &str,
        audience: Option<&str>,
        created_at: i64,
        is_indexed: bool,
        has_ended: bool,
    ) -> Option<Self> {
        let spec: Value = serde_json::from_str(spec).ok()?;
        let audience: Value = serde_json::from_str(audience.unwrap_or("null")).ok()?;
        let is_whole = spec["message"].is_object() && (audience.is_object() || audience.is_null());
        is_whole.then_some(Self {
            spec,
            audience,
            created_at,
            is_indexed,
            has_ended,
        })
    }

    pub fn kinship(&self) -> Kinship {
        let id = |value: &Value| value.as_str().map(str::to_owned);
        Kinship {
            replaces: id(&self.spec["replaces"]),
            retry_of: id(&self.spec["retry_of"]["source"]),
        }
    }

    pub fn join_family(&mut self, founder: &str, position: i64) {
        self.spec["family"] = json!({"founder": founder, "position": position});
    }

    /// Returns when the first recipients of a `local_time` broadcast were due. The old formats did
    /// not store that, so the broadcast's start stands in for it.
    pub fn first_due(&self) -> Option<i64> {
        self.spec["schedule"]["starts_at"]
            .as_i64()
            .filter(|_| !self.spec["schedule"]["local_time"].is_null())
    }

    pub fn rewrite(&mut self) {
        self.rewrite_spec();
        self.rewrite_audience();
    }

    pub fn audience_text(&self) -> Option<String> {
        self.audience.is_object().then(|| self.audience.to_string())
    }

    fn rewrite_spec(&mut self) {
        let spec = &mut self.spec;
        // Format 1 kept the locales only as they were merged.
        if spec["message"]["given_locales"].is_null() {
            spec["message"]["given_locales"] = spec["message"]["locales"].clone();
        }
        let is_retry = spec["retry_of"].is_object();
        if is_retry {
            spec["retry_of"]["first_accepted_at"] = spec["retry_of"]["first"][1].clone();
        }
        let had_values =
            spec["has_variables"] == true || !spec["summary"]["recipient_count"].is_null();
        if self.has_ended && had_values {
            spec["values_dropped"] = json!(true);
        }
        // Format 1 did not note when a device changed hands, so a retry of its send to users cannot
        // tell who has each device.
        if !self.is_indexed && !is_retry && !spec["summary"]["user_count"].is_null() {
            spec["owners_unknown"] = json!(true);
        }
    }

    fn rewrite_audience(&mut self) {
        let Some(audience) = self
            .audience
            .as_object_mut()
            .filter(|audience| !audience.contains_key("kind"))
        else {
            return;
        };
        // In the old formats a VoIP push also went to ordinary tokens. A null `kind` sets no
        // condition, so a push that is under way keeps the audience that it was accepted with.
        let takes_voip = audience.remove("takes_voip") == Some(json!(true));
        audience.insert(
            "kind".into(),
            if takes_voip {
                Value::Null
            } else {
                json!("ordinary")
            },
        );
        if let Some(same_owner) = audience.remove("same_owner") {
            audience.insert("held_since".into(), same_owner["since"].clone());
        } else if audience.get("subscriptions").is_some_and(Value::is_array) {
            audience.insert("held_since".into(), json!(self.created_at));
        }
    }
}

/// Format 1 stored an endpoint as the caller spelled it. Returns the standard spelling, if that
/// differs.
pub fn respelled(address: &Address) -> Option<Address> {
    let Address::Browser { endpoint, keys } = address else {
        return None;
    };
    let plain = plain_endpoint(endpoint);
    (plain != *endpoint).then(|| Address::Browser {
        endpoint: plain,
        keys: keys.clone(),
    })
}

/// Returns the changes, in order, that give `stored` its `plain` address. If a `twin` already has
/// that address, it is the same browser. The two then become one, and the later registration
/// decides whose it is.
pub fn respell(
    stored: Subscription,
    plain: Address,
    twin: Option<Subscription>,
    now: Time,
) -> Vec<Change> {
    let Some(twin) = twin else {
        return vec![Change::Replace(Subscription {
            address: plain,
            revision: stored.revision + 1,
            ..stored
        })];
    };
    let (later, earlier) = if stored.registered_at > twin.registered_at {
        (&stored, &twin)
    } else {
        (&twin, &stored)
    };
    let mut merged = Subscription {
        key: twin.key,
        revision: twin.revision + 1,
        ..later.clone()
    };
    merged.address = respelled(&later.address).unwrap_or_else(|| later.address.clone());
    // If the two have too many topics together, the later registration keeps only its own.
    merged.profile.inherit(&earlier.profile).ok();
    // Waiting messages name the twin's key, and were meant for the twin's user.
    let changes_hands = twin.profile.user.is_some() && merged.profile.user != twin.profile.user;
    merged.lost_user_at = if changes_hands {
        Some(now)
    } else {
        twin.lost_user_at
    };
    vec![Change::Replace(merged), Change::delete(&stored)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Name, SubscriptionKey};

    const NOW: Time = Time(9000);

    fn registered(key: i64, user: &str, at: i64) -> Subscription {
        let address = Address::Token("token".into());
        let mut subscription =
            Subscription::new(SubscriptionKey(key), "default".into(), address, Time(at));
        subscription.profile.user = Some(Name(user.into()));
        subscription
    }

    fn merged(stored: Subscription, twin: Subscription) -> Subscription {
        let plain = twin.address.clone();
        match respell(stored, plain, Some(twin), NOW).remove(0) {
            Change::Replace(merged) => merged,
            _ => panic!("the twin is replaced first"),
        }
    }

    #[test]
    fn a_twin_that_goes_to_another_user_gets_none_of_its_waiting_messages() {
        let merged = merged(registered(1, "bo", 2000), registered(2, "al", 1000));
        assert_eq!(merged.profile.user, Some(Name("bo".into())));
        assert!(merged.has_lost_user_since(Time(3000)));
    }

    #[test]
    fn a_twin_that_keeps_its_user_keeps_its_waiting_messages() {
        let merged = merged(registered(1, "bo", 1000), registered(2, "al", 2000));
        assert_eq!(merged.profile.user, Some(Name("al".into())));
        assert!(!merged.has_lost_user_since(Time(0)));
    }
}
