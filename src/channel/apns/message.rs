use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::push_type::{self, PushType};
use crate::channel::draft::{Content, Draft, is_among, unknown_override};
use crate::channel::json::{members, pruned};
use crate::domain::{Invalid, Members, Warning, excerpt, to_json};

const MAX_BYTES: usize = 4096;
const MAX_VOIP_BYTES: usize = 5120;
const APS_MEMBERS: &str = "alert badge sound thread-id category content-available mutable-content target-content-id \
    interruption-level relevance-score filter-criteria stale-date content-state timestamp event dismissal-date \
    attributes-type attributes input-push-token input-push-channel content-changed url-args";
const ALERT_MEMBERS: &str = "title subtitle body launch-image title-loc-key title-loc-args subtitle-loc-key \
    subtitle-loc-args loc-key loc-args action-loc-key action summary-arg summary-arg-count sound";

pub fn check_data(data: &Members) -> Result<(), Invalid> {
    let reserved = || {
        Invalid::new(
            "reserved_data_key",
            "data.aps",
            "APNs reserves the data key `aps`; put it in `apns`",
        )
    };
    if data.contains_key("aps") {
        Err(reserved())
    } else {
        Ok(())
    }
}

pub fn draft(content: &Content) -> Result<Draft, Invalid> {
    let mut payload = content.app_data();
    check_data(&payload)?;
    if let Some(image) = content
        .notification
        .and_then(|shown| shown.image.as_deref())
    {
        payload.entry("image").or_insert_with(|| image.into());
    }
    let (changes, given_headers) = overrides(content);
    let merged = |push_type| {
        let mut whole = Value::from(payload.clone());
        // APNs wants an `aps`, even an empty one.
        whole["aps"] = match push_type::portable_aps(content, push_type) {
            Value::Null => json!({}),
            aps => aps,
        };
        if let Some(shown) = content.notification {
            whole["aps"]["alert"] = pruned(json!({"title": shown.title, "body": shown.body}));
        }
        changes
            .iter()
            .for_each(|change| json_patch::merge(&mut whole, change));
        whole
    };
    let push_type = PushType::of(chosen_type(&given_headers), &merged(None)["aps"], false);
    let mut headers = BTreeMap::from(
        push_type
            .headers(content)
            .map(|(name, value)| (name.to_owned(), value)),
    );
    members(&given_headers).try_for_each(|(name, value)| set_header(&mut headers, name, value))?;

    let voip = headers
        .get(push_type::HEADER)
        .is_some_and(|kind| kind == "voip");
    let limit = if voip { MAX_VOIP_BYTES } else { MAX_BYTES };
    Ok(Draft {
        headers,
        size: str::len,
        payload: to_json(&merged(Some(&push_type))),
        limit,
    })
}

/// The changes to the payload, and the headers.
fn overrides(content: &Content) -> (Vec<Value>, Value) {
    let mut changes = Vec::new();
    let mut headers = Value::Null;
    for (name, change) in content.message.apns.iter().flatten() {
        match (name.as_str(), change) {
            ("headers", Value::Object(_)) => headers = change.clone(),
            // FCM's spelling of the same thing.
            ("payload", Value::Object(_)) => changes.push(change.clone()),
            _ => changes.push(json!({name: change})),
        }
    }
    (changes, headers)
}

pub fn chosen_type(headers: &Value) -> Option<&str> {
    members(headers)
        .find(|(name, _)| name.eq_ignore_ascii_case(push_type::HEADER))?
        .1
        .as_str()
}

fn set_header(
    headers: &mut BTreeMap<String, String>,
    name: &str,
    value: &Value,
) -> Result<(), Invalid> {
    let key = name.to_ascii_lowercase();
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let well_formed = HeaderName::try_from(&key).is_ok() && HeaderValue::try_from(&text).is_ok();
    if !key.starts_with("apns-")
        || !well_formed
        || key.len() + text.len() > 512
        || headers.len() > 16
    {
        let detail =
            "`apns.headers` takes a few short `apns-*` headers, each with one line of text";
        return Err(Invalid::new(
            "invalid_header",
            format!("apns.headers.{}", excerpt(name)),
            detail,
        ));
    }
    if value.is_null() {
        headers.remove(&key)
    } else {
        headers.insert(key, text)
    };
    Ok(())
}

pub fn warnings(content: &Content) -> Vec<Warning> {
    overrides(content)
        .0
        .iter()
        .flat_map(|change| payload_warnings("apns", change))
        .collect()
}

/// APNs takes any payload, and an iPhone ignores what is misplaced or misspelt in it.
pub fn payload_warnings(field: &str, payload: &Value) -> Vec<Warning> {
    let outside = members(payload).filter(|(name, _)| {
        is_among(&name.replace('_', "-"), APS_MEMBERS) || name.starts_with("apns-")
    });
    let outside = outside.map(|(name, _)| {
        let place = if name.starts_with("apns-") {
            "headers"
        } else {
            "aps"
        };
        let name = excerpt(name);
        let detail = format!(
            "an iPhone ignores `{field}.{name}`, and hands it to the app; move it into `{place}`"
        );
        Warning::new("misplaced_override", format!("{field}.{name}"), detail)
    });
    let unknown = members(&payload["aps"]).filter(|(name, _)| !is_among(name, APS_MEMBERS));
    let unknown =
        unknown.map(|(name, _)| unknown_override(&format!("{field}.aps"), name, "iOS ignores"));
    let in_alert =
        members(&payload["aps"]["alert"]).filter(|(name, _)| !is_among(name, ALERT_MEMBERS));
    let in_alert = in_alert
        .map(|(name, _)| unknown_override(&format!("{field}.aps.alert"), name, "iOS ignores"));
    outside.chain(unknown).chain(in_alert).collect()
}
