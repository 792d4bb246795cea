//! What a browser receives, before encryption.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::encryption::MAX_PLAINTEXT;
use crate::channel::draft::{Content, Draft, is_among, short_hash, text_of, unknown_override};
use crate::channel::json::pruned;
use crate::domain::{Members, Notification, Priority, Warning, json_length, to_json};

/// Marks Declarative Web Push, which Safari can show without a service worker.
const DECLARATIVE: u32 = 8030;
const OPTIONS: &str = "title body icon image badge navigate tag silent actions data dir lang \
    renotify requireInteraction timestamp vibrate app_badge mutable";

pub fn draft(content: &Content) -> Draft {
    let message = content.message;
    let payload = message.webpush_payload.clone().unwrap_or_else(|| {
        let plain = plain_payload(content);
        // The declarative form repeats the data, and so may not fit. The plain form is then sent,
        // which Safari hands whole to the service worker.
        declarative(&plain, content)
            .filter(|marked| json_length(marked) <= MAX_PLAINTEXT)
            .unwrap_or(plain)
    });
    let urgency = if message.priority == Priority::High {
        "high"
    } else {
        "normal"
    };
    let mut headers = BTreeMap::from([
        ("content-encoding".into(), "aes128gcm".into()),
        ("content-type".into(), "application/octet-stream".into()),
        // Edge's service refuses a TTL of zero.
        ("ttl".into(), content.ttl.max(1).to_string()),
        ("urgency".into(), urgency.into()),
    ]);
    // A topic is set only on request. Chrome's service keeps just four topics for a device, and
    // throttles messages that have one.
    if let Some(key) = message.collapse_key.as_deref() {
        headers.insert("topic".into(), short_hash(key));
    }
    Draft {
        headers,
        size: |payload| text_of(payload).len(),
        payload: to_json(&payload),
        limit: MAX_PLAINTEXT,
    }
}

/// Builds the notification options that FCM's web clients get too.
pub fn options(shown: &Notification, tag: &str) -> Value {
    let actions = shown.actions.iter().flatten();
    let actions: Vec<_> = actions
        .map(|action| {
            pruned(json!({"action": action.id, "title": action.title, "navigate": action.url}))
        })
        .collect();
    pruned(json!({
        "icon": shown.icon,
        "tag": tag,
        "silent": shown.is_silent().then_some(true),
        "actions": (!actions.is_empty()).then_some(actions),
    }))
}

fn plain_payload(content: &Content) -> Value {
    let Content {
        message,
        notification,
        ..
    } = *content;
    let mut payload = pruned(json!({
        "broadcast": content.broadcast,
        "receipt": content.receipt,
        "app_badge": notification.and_then(Notification::badge_number),
        "notification": notification.map(|shown| {
            let Notification { title, body, image, url, .. } = shown;
            let mut texts = json!({"title": title, "body": body, "image": image, "navigate": url});
            json_patch::merge(&mut texts, &options(shown, &message.tag));
            texts
        }),
    }));
    if let Some(changes) = &message.webpush_notification {
        payload["notification"]["tag"] = message.tag.as_str().into();
        json_patch::merge(&mut payload["notification"], &changes.clone().into());
    }
    if let Some(data) = content.data {
        payload["data"] = data.clone().into();
    }
    payload
}

/// Builds the declarative form of a message. Safari keeps only its notification, so the data and
/// the id go in there too.
fn declarative(plain: &Value, content: &Content) -> Option<Value> {
    let shown = &plain["notification"];
    // Safari never tells the service worker of a click on a declarative message, so a tracked
    // message cannot be declarative.
    if content.receipt.is_some() {
        return None;
    }
    let url = shown["navigate"]
        .as_str()
        .filter(|_| shown["title"].is_string())?;
    let mut carried = pruned(json!({"broadcast": content.broadcast, "url": url}));
    if let Some(data) = plain.get("data") {
        carried["data"] = data.clone();
    }
    if let Some(own) = shown.get("data") {
        if !own.is_object() {
            return None;
        }
        json_patch::merge(&mut carried, own);
    }
    // `mutable` wakes the service worker, which replaces an earlier notification with the same tag.
    // Safari 18 looks for `mutable` and the badge inside the notification.
    let mutable = shown["mutable"].as_bool().unwrap_or(true);
    let flags = pruned(json!({"mutable": mutable, "app_badge": plain["app_badge"]}));
    let mut marked = json!({"web_push": DECLARATIVE});
    marked.as_object_mut()?.extend(plain.as_object()?.clone());
    json_patch::merge(&mut marked, &flags);
    json_patch::merge(&mut marked["notification"], &flags);
    marked["notification"]["data"] = carried;
    Some(marked)
}

pub fn warnings(content: &Content) -> Vec<Warning> {
    let field = "webpush.notification";
    let message = content.message;
    if message.webpush_payload.is_some() && message.webpush_notification.is_some() {
        let detail = "`webpush.payload` replaces all that a browser receives, so \
                      `webpush.notification` is not used";
        return vec![Warning::new("unused_override", field, detail)];
    }
    let names = message
        .webpush_notification
        .iter()
        .flat_map(|members| members.keys());
    names
        .filter(|name| !is_among(name, OPTIONS))
        .map(|name| unknown_override(field, name, "browsers ignore"))
        .collect()
}

/// Warns of a message that shows nothing, for an audience that could include Safari. A payload of
/// the caller's own gets no warning, since only the site's worker knows what it shows.
pub fn safari_warning(content: &Content) -> Option<Warning> {
    let message = content.message;
    let has_text = |own: &Members| own.contains_key("title") || own.contains_key("body");
    let shows = message.notification.is_some()
        || message.webpush_notification.as_ref().is_some_and(has_text);
    if shows || message.webpush_payload.is_some() {
        return None;
    }
    let detail = "the message shows nothing, and Safari ends a site's subscriptions at the third \
                  push that does not; give a `notification`, or leave Safari out with \
                  `audience.except_destinations`: [\"webpush:apple\"]";
    Some(Warning::new("silent_web_push", "notification", detail))
}
