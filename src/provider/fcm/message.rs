use serde_json::{Value, json};

use super::schema;
use crate::domain::{Invalid, Members, Notification, Priority, Warning, excerpt};
use crate::provider::apns::{self, PushType};
use crate::provider::draft::{Content, Draft, is_https, members, object, pruned};
use crate::provider::webpush;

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

/// FCM takes only text. The name is spelled as Fanfare spells it, so that it replaces that header instead of doubling it.
fn as_header((name, value): (String, Value)) -> (String, Value) {
    let name = match name.to_ascii_lowercase() {
        lower if lower == "ttl" => "TTL".into(),
        lower if lower == "urgency" => "Urgency".into(),
        lower if lower.starts_with("apns-") => lower,
        _ => name,
    };
    (name, if value.is_number() { value.to_string().into() } else { value })
}

fn portable_message(content: &Content) -> Value {
    let Content { message, notification, ttl, .. } = *content;
    let high = message.priority == Priority::High;
    let for_android = |shown: &Notification| {
        object([
            ("tag", message.tag.as_str().into()),
            ("sound", shown.sound_name().into()),
            ("notification_count", shown.badge_number().into()),
            ("channel_id", shown.android_channel.as_deref().into()),
        ])
    };
    let android = object([
        ("ttl", format!("{ttl}s").into()),
        ("priority", if high { "HIGH" } else { "NORMAL" }.into()),
        ("collapse_key", message.collapse_key.as_deref().into()),
        ("notification", notification.map(for_android).into()),
    ]);
    let link = notification.and_then(|shown| shown.url.as_deref()).filter(|url| is_https(url));
    let for_browsers = object([
        ("headers", json!({"TTL": ttl.to_string(), "Urgency": if high { "high" } else { "normal" }})),
        ("notification", notification.map(|shown| pruned(webpush::options(shown, &message.tag))).into()),
        ("fcm_options", object([("link", link.into())])),
    ]);
    let texts = |shown: &Notification| {
        let [title, body, image] = [&shown.title, &shown.body, &shown.image].map(|text| text.as_deref().into());
        object([("title", title), ("body", body), ("image", image)])
    };
    object([
        ("notification", notification.map(texts).into()),
        ("android", android),
        ("apns", object([("payload", object([("aps", pruned(apns::portable_aps(content)))]))])),
        ("webpush", for_browsers),
    ])
}

/// `sent` is the message with the caller's changes. FCM makes the alert from its `notification`.
fn push_type(sent: &Value) -> PushType {
    let (for_apple, shown) = (&sent["apns"], &sent["notification"]);
    let has_alert = !shown["title"].is_null() || !shown["body"].is_null();
    PushType::of(apns::chosen_type(&for_apple["headers"]), &for_apple["payload"]["aps"], has_alert)
}

/// FCM's message without its target.
pub fn draft(content: &Content) -> Result<Draft, Invalid> {
    let (mut payload, changes) = (portable_message(content), overrides(content));
    let push_type = match &changes {
        Some(changes) => {
            members(changes).try_for_each(|(name, change)| check_override(name, change))?;
            let mut sent = payload.clone();
            json_patch::merge(&mut sent, changes);
            push_type(&sent)
        }
        None => push_type(&payload),
    };
    let mut aps = payload["apns"]["payload"]["aps"].take();
    push_type.add_defaults(&mut aps, content);
    let headers = Value::from_iter(push_type.headers(content));
    payload["apns"] = object([("headers", headers), ("payload", object([("aps", aps)]))]);
    payload["data"] = content.app_data().into();
    if let Some(changes) = &changes {
        json_patch::merge(&mut payload, changes);
    }
    for (platform, field) in
        [(None, "data"), (Some("android"), "fcm.android.data"), (Some("webpush"), "fcm.webpush.data")]
    {
        let holder = match platform {
            Some(name) => payload.get_mut(name),
            None => Some(&mut payload),
        };
        let Some(Value::Object(data)) = holder.and_then(|holder| holder.get_mut("data")) else { continue };
        // A platform's own `data` replaces the message's.
        data.extend(content.receipt.map(|gap| ("receipt".into(), gap.into())));
        for (key, value) in data {
            check_key(field, key)?;
            if !value.is_string() {
                *value = value.to_string().into();
            }
        }
    }
    let headers = [("content-type".into(), "application/json".into())].into();
    Ok(Draft { headers, size, payload, limit: MAX_BYTES })
}

pub fn warnings(content: &Content) -> Vec<Warning> {
    let changes = overrides(content).unwrap_or_default();
    let mut warnings = schema::unknown_names("fcm", &changes);
    warnings.extend(apns::payload_warnings("fcm.apns.payload", &changes["apns"]["payload"]));
    let url = content.notification.and_then(|shown| shown.url.as_deref());
    if url.is_some_and(|url| !is_https(url)) && changes["webpush"]["fcm_options"]["link"].is_null() {
        let detail = "a browser that is reached through FCM opens only an https:// URL, so a click there opens \
                      nothing; give one, here or as `fcm.webpush.fcm_options.link`";
        warnings.push(Warning::new("url_not_https", "notification.url", detail));
    }
    warnings
}

/// All of a message's members but its target are objects. Which ones exist is left to FCM, which may add some.
fn check_override(name: &str, change: &Value) -> Result<(), Invalid> {
    let name = excerpt(name);
    let detail = match name.as_str() {
        "message" => "`fcm` is merged over FCM's message itself; leave the `message` around it out".into(),
        _ if change.is_object() || change.is_null() => return Ok(()),
        _ => format!("`fcm.{name}` must be an object, as the members of FCM's message are"),
    };
    Err(Invalid::new("invalid_value", format!("fcm.{name}"), detail))
}

pub fn check_data(data: &Members) -> Result<(), Invalid> {
    data.keys().try_for_each(|key| check_key("data", key))
}

fn check_key(field: &str, key: &str) -> Result<(), Invalid> {
    if ["from", "message_type"].contains(&key) || key.starts_with("google") || key.starts_with("gcm") {
        let key = excerpt(key);
        let detail = format!(
            "FCM reserves the data key `{key}`, as it does `from`, `message_type` and all that start with `google` or \
             `gcm`; rename it"
        );
        return Err(Invalid::new("reserved_data_key", format!("{field}.{key}"), detail));
    }
    Ok(())
}

/// Google does not say exactly what it counts, so this is the JSON of all that reaches the device on the platform
/// that gets most.
fn size(payload: &Value) -> usize {
    let bytes = |pointers: &[&str]| -> usize {
        pointers.iter().filter_map(|pointer| payload.pointer(pointer)).map(|part| part.to_string().len()).sum()
    };
    let platforms = [
        ["/android/data", "/android/notification"].as_slice(),
        &["/apns/payload"],
        &["/webpush/data", "/webpush/notification"],
    ];
    bytes(&["/data", "/notification"]) + platforms.into_iter().map(bytes).max().unwrap_or(0)
}
