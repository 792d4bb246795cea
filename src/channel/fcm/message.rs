//! Builds FCM's message, merges the caller's overrides into it, and measures it.

use std::collections::HashMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::schema;
use crate::channel::apns::{self, PushType};
use crate::channel::draft::{Content, Draft, is_https};
use crate::channel::json::{members, pruned};
use crate::channel::webpush;
use crate::domain::{Invalid, Members, Notification, Priority, Warning, excerpt, to_json};

const MAX_BYTES: usize = 4096;

fn overrides(content: &Content) -> Option<Value> {
    let mut changes = schema::respelled("fcm", &content.message.fcm.clone()?.into());
    for pointer in ["/apns/headers", "/webpush/headers"] {
        if let Some(Value::Object(headers)) = changes.pointer_mut(pointer) {
            *headers = std::mem::take(headers).into_iter().map(as_header).collect();
        }
    }
    Some(changes)
}

/// Normalises a caller's header. A number becomes text, since FCM takes only text. The name gets
/// Fanfare's spelling, so that it replaces Fanfare's header instead of doubling it.
fn as_header((name, value): (String, Value)) -> (String, Value) {
    let name = match name.to_ascii_lowercase() {
        lower if lower == "ttl" => "TTL".into(),
        lower if lower == "urgency" => "Urgency".into(),
        lower if lower.starts_with("apns-") => lower,
        _ => name,
    };
    if value.is_number() {
        return (name, Value::String(value.to_string()));
    }
    (name, value)
}

/// Builds the message as it is before the caller's changes. Without a `push_type`, it lacks the
/// APNs headers and defaults that depend on the type.
fn portable_message(content: &Content, push_type: Option<&PushType>, data: Members) -> Value {
    let Content {
        message,
        notification: shown,
        ttl,
        ..
    } = *content;
    let is_high = message.priority == Priority::High;
    let apple_headers = push_type.map(|push_type| Value::from_iter(push_type.headers(content)));
    let link = shown
        .and_then(|shown| shown.url.as_deref())
        .filter(|url| is_https(url));
    let mut portable = pruned(json!({
        "notification": shown.map(|shown| {
            json!({"title": shown.title, "body": shown.body, "image": shown.image})
        }),
        "android": {
            "ttl": format!("{ttl}s"),
            "priority": if is_high { "HIGH" } else { "NORMAL" },
            "collapse_key": message.collapse_key,
            "notification": {
                "tag": shown.map(|_| &message.tag),
                "sound": shown.and_then(Notification::sound_name),
                "notification_count": shown.and_then(Notification::badge_number),
                "channel_id": shown.and_then(|shown| shown.android_channel.as_deref()),
            },
        },
        "apns": {
            "headers": apple_headers,
            "payload": {"aps": apns::portable_aps(content, push_type)},
        },
        "webpush": {
            "headers": {"TTL": ttl.to_string(), "Urgency": if is_high { "high" } else { "normal" }},
            "notification": shown.map(|shown| webpush::options(shown, &message.tag)),
            "fcm_options": {"link": link},
        },
    }));
    portable["data"] = data.into();
    portable
}

/// Decides the APNs push type of `sent`, which is the message with the caller's changes. FCM makes
/// the alert from its `notification`.
fn push_type(sent: &Value) -> PushType {
    let for_apple = &sent["apns"];
    let shown = &sent["notification"];
    let has_alert = !shown["title"].is_null() || !shown["body"].is_null();
    PushType::of(
        apns::chosen_type(&for_apple["headers"]),
        &for_apple["payload"]["aps"],
        has_alert,
    )
}

/// Drafts FCM's message without its target.
pub fn draft(content: &Content) -> Result<Draft, Invalid> {
    let payload = match overrides(content) {
        Some(changes) => to_json(&changed_message(content, &changes)?),
        None => {
            let mut data = content.app_data();
            let has_alert = content.notification.is_some();
            make_texts("data", &mut data)?;
            let push_type = PushType::of(None, &Value::Null, has_alert);
            to_json(&portable_message(content, Some(&push_type), data))
        }
    };
    let headers = [("content-type".into(), "application/json".into())].into();
    Ok(Draft {
        headers,
        size,
        payload,
        limit: MAX_BYTES,
    })
}

fn changed_message(content: &Content, changes: &Value) -> Result<Value, Invalid> {
    for (name, change) in members(changes) {
        check_override(name, change)?;
    }
    let changed = |push_type| {
        let mut message = portable_message(content, push_type, content.app_data());
        json_patch::merge(&mut message, changes);
        message
    };
    let push_type = push_type(&changed(None));
    let mut message = changed(Some(&push_type));
    for (pointer, field) in [
        ("/data", "data"),
        ("/android/data", "fcm.android.data"),
        ("/webpush/data", "fcm.webpush.data"),
    ] {
        let Some(Value::Object(data)) = message.pointer_mut(pointer) else {
            continue;
        };
        // A platform's own `data` replaces the message's.
        if let Some(gap) = content.receipt {
            data.insert("receipt".into(), gap.into());
        }
        make_texts(field, data)?;
    }
    Ok(message)
}

/// FCM takes only text as data, so any other value goes as its JSON.
fn make_texts(field: &str, data: &mut Members) -> Result<(), Invalid> {
    for value in data.values_mut() {
        if !value.is_string() {
            *value = Value::String(value.to_string());
        }
    }
    data.keys().try_for_each(|key| check_key(field, key))
}

pub fn warnings(content: &Content) -> Vec<Warning> {
    let changes = overrides(content).unwrap_or_default();
    let mut warnings = schema::unknown_names("fcm", &changes);
    warnings.extend(apns::payload_warnings(
        "fcm.apns.payload",
        &changes["apns"]["payload"],
    ));
    let url = content.notification.and_then(|shown| shown.url.as_deref());
    if url.is_some_and(|url| !is_https(url)) && changes["webpush"]["fcm_options"]["link"].is_null()
    {
        let detail = "a browser that is reached through FCM opens only an https:// URL, so a \
                      click there opens nothing; give one, here or as \
                      `fcm.webpush.fcm_options.link`";
        warnings.push(Warning::new("url_not_https", "notification.url", detail));
    }
    warnings
}

/// Checks that an override is an object, as every member of a message but its target is. An unknown
/// name is not refused, since FCM may add some.
fn check_override(name: &str, change: &Value) -> Result<(), Invalid> {
    let name = excerpt(name);
    let detail = match name.as_str() {
        "message" => {
            "`fcm` is merged over FCM's message itself; leave the `message` around it out".into()
        }
        _ if change.is_object() || change.is_null() => return Ok(()),
        _ => format!("`fcm.{name}` must be an object, as the members of FCM's message are"),
    };
    Err(Invalid::new("invalid_value", format!("fcm.{name}"), detail))
}

pub fn check_data(data: &Members) -> Result<(), Invalid> {
    data.keys().try_for_each(|key| check_key("data", key))
}

fn check_key(field: &str, key: &str) -> Result<(), Invalid> {
    if ["from", "message_type"].contains(&key)
        || key.starts_with("google")
        || key.starts_with("gcm")
    {
        let key = excerpt(key);
        let detail = format!(
            "FCM reserves the data key `{key}`, as it does `from`, `message_type` and all that \
             start with `google` or `gcm`; rename it"
        );
        return Err(Invalid::new(
            "reserved_data_key",
            format!("{field}.{key}"),
            detail,
        ));
    }
    Ok(())
}

/// Google does not say exactly what it counts, so this measures the JSON of all that reaches the
/// device, on the platform that gets the most.
fn size(payload: &str) -> usize {
    type Parts<'a> = HashMap<String, &'a RawValue>;
    // Parsing fails if the data uses a key that serde_json reserves for itself. The whole message
    // is then counted.
    let Ok(message) = serde_json::from_str::<Parts>(payload) else {
        return payload.len();
    };
    let bytes = |parts: &Parts, names: &[&str]| -> usize {
        names
            .iter()
            .filter_map(|name| parts.get(*name))
            .map(|part| part.get().len())
            .sum()
    };
    let shown = ["data", "notification"].as_slice();
    let platforms = [
        ("android", shown),
        ("apns", &["payload"]),
        ("webpush", shown),
    ];
    let platform_bytes = platforms.iter().filter_map(|(platform, names)| {
        let json = message.get(*platform)?.get();
        let parts: Parts = serde_json::from_str(json).ok()?;
        Some(bytes(&parts, names))
    });
    bytes(&message, shown) + platform_bytes.max().unwrap_or(0)
}
