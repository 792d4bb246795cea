//! Builds the payload and the headers of an APNs request, and checks the caller's overrides.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::live_activity;
use super::push_type::{self, PushType};
use crate::channel::draft::{Content, Draft, is_among, unknown_override};
use crate::channel::json::{members, pruned};
use crate::domain::{Invalid, Members, Warning, excerpt, to_json};

const MAX_BYTES: usize = 4096;
const MAX_VOIP_BYTES: usize = 5120;
const MAX_HEADERS: usize = 16;
const MAX_HEADER_BYTES: usize = 512;
const APS_MEMBERS: &str = "alert badge sound thread-id category content-available mutable-content \
    target-content-id interruption-level relevance-score filter-criteria stale-date content-state \
    timestamp event dismissal-date attributes-type attributes input-push-token input-push-channel \
    content-changed url-args";
const ALERT_MEMBERS: &str = "title subtitle body launch-image title-loc-key title-loc-args \
    subtitle-loc-key subtitle-loc-args loc-key loc-args action-loc-key action summary-arg \
    summary-arg-count sound";

pub fn check_data(data: &Members) -> Result<(), Invalid> {
    if data.contains_key("aps") {
        let detail = "APNs reserves the data key `aps`; put it in `apns`";
        return Err(Invalid::new("reserved_data_key", "data.aps", detail));
    }
    Ok(())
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
        whole["aps"] = match content.live_activity {
            Some(activity) => live_activity::aps(activity, content.notification),
            None => ordinary_aps(content, push_type),
        };
        for change in &changes {
            json_patch::merge(&mut whole, change);
        }
        whole
    };
    // The type follows from the payload, and then adds its own defaults to that payload.
    let of_activity = content.live_activity.map(|_| live_activity::PUSH_TYPE);
    let chosen = chosen_type(&given_headers).or(of_activity);
    let push_type = PushType::of(chosen, &merged(None)["aps"], false);
    let mut headers = BTreeMap::from(
        push_type
            .headers(content)
            .map(|(name, value)| (name.to_owned(), value)),
    );
    for (name, value) in members(&given_headers) {
        set_header(&mut headers, name, value)?;
    }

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

fn ordinary_aps(content: &Content, push_type: Option<&PushType>) -> Value {
    // APNs wants an `aps`, even an empty one.
    let mut aps = match push_type::portable_aps(content, push_type) {
        Value::Null => json!({}),
        aps => aps,
    };
    if let Some(shown) = content.notification {
        aps["alert"] = pruned(json!({"title": shown.title, "body": shown.body}));
    }
    aps
}

/// Splits the caller's `apns` into changes to the payload, and headers.
fn overrides(content: &Content) -> (Vec<Value>, Value) {
    let mut changes = Vec::new();
    let mut headers = Value::Null;
    for (name, change) in content.message.apns.iter().flatten() {
        match (name.as_str(), change) {
            ("headers", Value::Object(_)) => headers = change.clone(),
            // FCM wraps the same members in `payload`, so that spelling is accepted too.
            ("payload", Value::Object(_)) => changes.push(change.clone()),
            _ => changes.push(json!({name: change})),
        }
    }
    (changes, headers)
}

/// Returns the push type that the caller's own headers name, if any.
pub fn chosen_type(headers: &Value) -> Option<&str> {
    let (_, value) =
        members(headers).find(|(name, _)| name.eq_ignore_ascii_case(push_type::HEADER))?;
    value.as_str()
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
        || key.len() + text.len() > MAX_HEADER_BYTES
        || headers.len() > MAX_HEADERS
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
        headers.remove(&key);
    } else {
        headers.insert(key, text);
    }
    Ok(())
}

pub fn warnings(content: &Content) -> Vec<Warning> {
    let (changes, _) = overrides(content);
    changes
        .iter()
        .flat_map(|change| payload_warnings("apns", change))
        .collect()
}

/// Warns of members that are misplaced or misspelt. APNs accepts any payload, and an iPhone
/// silently ignores such members.
pub fn payload_warnings(field: &str, payload: &Value) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (name, _) in members(payload) {
        let place = if name.starts_with("apns-") {
            "headers"
        } else if is_among(&name.replace('_', "-"), APS_MEMBERS) {
            "aps"
        } else {
            continue;
        };
        let path = format!("{field}.{}", excerpt(name));
        let detail =
            format!("an iPhone ignores `{path}`, and hands it to the app; move it into `{place}`");
        warnings.push(Warning::new("misplaced_override", path, detail));
    }
    for (path, object, known) in [
        ("aps", &payload["aps"], APS_MEMBERS),
        ("aps.alert", &payload["aps"]["alert"], ALERT_MEMBERS),
    ] {
        for (name, _) in members(object) {
            if !is_among(name, known) {
                let parent = format!("{field}.{path}");
                warnings.push(unknown_override(&parent, name, "iOS ignores"));
            }
        }
    }
    warnings
}
