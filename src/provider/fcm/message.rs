use serde_json::{Value, json};

use crate::domain::{Invalid, Priority};
use crate::provider::draft::pruned;
use crate::provider::{Content, Draft, apns};

const MAX_BYTES: usize = 4096;

/// FCM's message without its target.
pub fn draft(content: &Content) -> Result<Draft, Invalid> {
    let Content { message, notification, ttl, .. } = *content;
    let high = message.priority == Priority::High;
    let tag = notification.map(|_| &message.tag);
    let mut payload = pruned(json!({
        "notification": notification.map(|shown| json!({"title": shown.title, "body": shown.body, "image": shown.image})),
        "android": {
            "ttl": format!("{ttl}s"),
            "priority": if high { "HIGH" } else { "NORMAL" },
            "collapse_key": message.collapse_key,
            "notification": {"tag": tag},
        },
        "apns": {"headers": apns::headers(content), "payload": {"aps": apns::flags(content)}},
        "webpush": {
            "headers": {"TTL": ttl.to_string(), "Urgency": if high { "high" } else { "normal" }},
            "notification": {"tag": tag, "icon": notification.and_then(|shown| shown.icon.as_ref())},
            "fcm_options": {"link": notification.and_then(|shown| shown.url.as_ref()).filter(|url| url.starts_with("https://"))},
        },
    }));
    payload["data"] = content.app_data().into();
    if let Some(changes) = &message.fcm {
        changes.iter().try_for_each(|(name, change)| check_override(name, change))?;
        json_patch::merge(&mut payload, &changes.clone().into());
    }
    for (pointer, field) in
        [("/data", "data"), ("/android/data", "fcm.android.data"), ("/webpush/data", "fcm.webpush.data")]
    {
        for (key, value) in payload.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten() {
            check_key(field, key)?;
            if !value.is_string() {
                *value = value.to_string().into();
            }
        }
    }
    let headers = [("content-type".into(), "application/json".into())].into();
    Ok(Draft { headers, size: size(&payload), payload, limit: MAX_BYTES })
}

/// All of a message's members but its target are objects. Which ones exist is left to FCM, which may add some.
fn check_override(name: &str, change: &Value) -> Result<(), Invalid> {
    let detail = match name {
        "message" => "`fcm` is merged over FCM's message itself; leave the `message` around it out".into(),
        _ if change.is_object() || change.is_null() => return Ok(()),
        _ => format!("`fcm.{name}` must be an object, as the members of FCM's message are"),
    };
    Err(Invalid::new("invalid_value", format!("fcm.{name}"), detail))
}

fn check_key(field: &str, key: &str) -> Result<(), Invalid> {
    if ["from", "message_type"].contains(&key) || key.starts_with("google") || key.starts_with("gcm") {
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
