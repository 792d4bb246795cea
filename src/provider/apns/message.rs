use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use crate::domain::{Invalid, Priority};
use crate::provider::draft::{pruned, short_hash};
use crate::provider::{Content, Draft};

const MAX_BYTES: usize = 4096;
const MAX_VOIP_BYTES: usize = 5120;
const MAX_COLLAPSE_ID_BYTES: usize = 64;

/// Also what FCM is told to pass on to APNs.
pub fn headers(content: &Content) -> BTreeMap<String, String> {
    let Content { message, ttl, now, .. } = *content;
    let alerts = content.notification.is_some();
    let mut headers = BTreeMap::from([
        ("apns-push-type".into(), if alerts { "alert" } else { "background" }.into()),
        // A background push must have priority 5.
        ("apns-priority".into(), if alerts && message.priority == Priority::High { "10" } else { "5" }.into()),
        ("apns-expiration".into(), if ttl == 0 { 0 } else { now.seconds() + i64::from(ttl) }.to_string()),
    ]);
    let tag = &message.tag;
    let fits = tag.len() <= MAX_COLLAPSE_ID_BYTES && tag.bytes().all(|byte| byte.is_ascii_graphic());
    headers.insert("apns-collapse-id".into(), if fits { tag.clone() } else { short_hash(tag) });
    headers
}

/// The members of `aps` that wake the app, or let it attach the image.
pub fn flags(content: &Content) -> Value {
    match content.notification {
        None => json!({"content-available": 1}),
        Some(shown) => json!({"mutable-content": shown.image.as_ref().map(|_| 1)}),
    }
}

pub fn draft(content: &Content) -> Result<Draft, Invalid> {
    let mut payload = content.app_data();
    if payload.contains_key("aps") {
        return Err(Invalid::new(
            "reserved_data_key",
            "data.aps",
            "APNs reserves the data key `aps`; put it in `apns`",
        ));
    }
    let mut aps = flags(content);
    if let Some(shown) = content.notification {
        aps["alert"] = json!({"title": shown.title, "body": shown.body});
        if let Some(image) = &shown.image {
            payload.entry("image").or_insert_with(|| image.as_str().into());
        }
    }
    payload.insert("aps".into(), pruned(aps));

    let (mut payload, mut headers) = (Value::from(payload), headers(content));
    for (name, change) in content.message.apns.iter().flatten() {
        match (name.as_str(), change) {
            ("headers", Value::Object(given)) => {
                for (name, value) in given {
                    set_header(&mut headers, name, value)?;
                }
            }
            // FCM's spelling of the same thing.
            ("payload", Value::Object(_)) => json_patch::merge(&mut payload, change),
            _ => json_patch::merge(&mut payload, &json!({name: change})),
        }
    }
    let voip = headers.get("apns-push-type").is_some_and(|kind| kind == "voip");
    Ok(Draft {
        headers,
        size: payload.to_string().len(),
        payload,
        limit: if voip { MAX_VOIP_BYTES } else { MAX_BYTES },
    })
}

fn set_header(headers: &mut BTreeMap<String, String>, name: &str, value: &Value) -> Result<(), Invalid> {
    let (key, text) = (name.to_ascii_lowercase(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let well_formed = HeaderName::try_from(&key).is_ok() && HeaderValue::try_from(&text).is_ok();
    if !key.starts_with("apns-") || !well_formed || key.len() + text.len() > 512 || headers.len() > 16 {
        let detail = "`apns.headers` takes a few short `apns-*` headers, each with one line of text";
        return Err(Invalid::new("invalid_header", format!("apns.headers.{name}"), detail));
    }
    if value.is_null() {
        headers.remove(&key)
    } else {
        headers.insert(key, text)
    };
    Ok(())
}
