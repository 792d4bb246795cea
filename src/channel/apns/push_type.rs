//! A push's type follows its payload as it is finally sent, and its priority, topic and defaults
//! follow the type. FCM is told the same for the iPhones that it reaches.

use serde_json::{Value, json};

use crate::channel::draft::{Content, short_hash};
use crate::channel::json::pruned;
use crate::domain::{Notification, Priority};

pub const HEADER: &str = "apns-push-type";
const MAX_COLLAPSE_ID_BYTES: usize = 64;
const TOPIC_SUFFIXES: [(&str, &str); 8] = [
    ("voip", ".voip"),
    ("pushtotalk", ".voip-ptt"),
    ("liveactivity", ".push-type.liveactivity"),
    ("controls", ".push-type.controls"),
    ("widgets", ".push-type.widgets"),
    ("location", ".location-query"),
    ("complication", ".complication"),
    ("fileprovider", ".pushkit.fileprovider"),
];

pub fn topic_suffix(push_type: &str) -> Option<&'static str> {
    TOPIC_SUFFIXES
        .iter()
        .find(|(known, _)| *known == push_type)
        .map(|(_, suffix)| *suffix)
}

/// Builds `aps` without its texts, using the defaults of `push_type` where the caller gave nothing.
/// Returns null if that leaves no members.
pub fn portable_aps(content: &Content, push_type: Option<&PushType>) -> Value {
    let shown = content.notification;
    let is_alert = push_type.is_some_and(|kind| kind.name == "alert" && kind.has_alert);
    let sound = match shown.filter(|shown| shown.sound.is_some()) {
        Some(shown) => shown.sound_name(),
        None => is_alert.then_some("default"),
    };
    // A mutable push wakes the app's extension, which fetches the image or reports the receipt.
    let is_mutable = shown.is_some_and(|shown| shown.image.is_some() || content.receipt.is_some());
    let is_background = push_type.is_some_and(|kind| kind.name == "background");
    pruned(json!({
        "sound": sound,
        "badge": shown.and_then(Notification::badge_number),
        "thread-id": shown.and_then(|shown| shown.thread.as_deref()),
        "category": shown.and_then(|shown| shown.ios_category.as_deref()),
        "mutable-content": is_mutable.then_some(1),
        "content-available": is_background.then_some(1),
    }))
}

pub struct PushType {
    name: String,
    has_alert: bool,
}

impl PushType {
    /// Decides the push's type. `aps` has the caller's changes merged in, and `chosen` is the type
    /// that the caller's own header names.
    pub fn of(chosen: Option<&str>, aps: &Value, has_alert: bool) -> Self {
        let has_alert = has_alert || !aps["alert"].is_null();
        let is_noticed = has_alert || !aps["badge"].is_null() || !aps["sound"].is_null();
        let implied = if is_noticed { "alert" } else { "background" };
        Self {
            name: chosen.unwrap_or(implied).to_owned(),
            has_alert,
        }
    }

    pub fn headers(&self, content: &Content) -> [(&'static str, String); 4] {
        let Content {
            message, ttl, now, ..
        } = *content;
        // A message without a notification may have the priority `normal` only by default, and not
        // by the caller's choice.
        let may_wait = message.priority == Priority::Normal
            && (message.priority_given || message.notification.is_some());
        let is_slow = self.name == "background" || may_wait;
        let tag = &message.tag;
        let fits =
            tag.len() <= MAX_COLLAPSE_ID_BYTES && tag.bytes().all(|byte| byte.is_ascii_graphic());
        let collapse_id = if fits { tag.clone() } else { short_hash(tag) };
        let expiration = if ttl == 0 {
            0
        } else {
            now.seconds() + i64::from(ttl)
        };
        let priority = if is_slow { "5" } else { "10" };
        [
            ("apns-collapse-id", collapse_id),
            ("apns-expiration", expiration.to_string()),
            ("apns-priority", priority.into()),
            (HEADER, self.name.clone()),
        ]
    }
}
