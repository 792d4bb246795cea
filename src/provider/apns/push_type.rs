//! A push's type follows its payload as it is finally sent, and its priority, topic and defaults follow the type.
//! FCM is told the same for the iPhones that it reaches.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::domain::Priority;
use crate::provider::draft::{Content, short_hash};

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
    TOPIC_SUFFIXES.iter().find(|(known, _)| *known == push_type).map(|(_, suffix)| *suffix)
}

/// The notification's members of `aps`, but for its texts.
pub fn portable_aps(content: &Content) -> Value {
    content.notification.map_or(Value::Null, |shown| {
        json!({
            "sound": shown.sound_name(),
            "badge": shown.badge_number(),
            "thread-id": shown.thread,
            "category": shown.ios_category,
            // It wakes the app's extension, which fetches the image or reports the receipt.
            "mutable-content": (shown.image.is_some() || content.receipt.is_some()).then_some(1),
        })
    })
}

pub struct PushType {
    name: String,
    has_alert: bool,
}

impl PushType {
    /// `aps` has the caller's changes merged in, and `chosen` is the caller's own header.
    pub fn of(chosen: Option<&str>, aps: &Value, has_alert: bool) -> Self {
        let has_alert = has_alert || !aps["alert"].is_null();
        let is_noticed = has_alert || !aps["badge"].is_null() || !aps["sound"].is_null();
        Self { name: chosen.unwrap_or(if is_noticed { "alert" } else { "background" }).to_owned(), has_alert }
    }

    /// Adds to `aps` what this type has unless the caller says otherwise.
    pub fn add_defaults(&self, aps: &mut Value, content: &Content) {
        let has_own_sound = content.notification.is_some_and(|shown| shown.sound.is_some());
        match self.name.as_str() {
            "background" => aps["content-available"] = 1.into(),
            "alert" if self.has_alert && !has_own_sound => aps["sound"] = "default".into(),
            _ => {}
        }
    }

    pub fn headers(&self, content: &Content) -> BTreeMap<String, String> {
        let Content { message, ttl, now, .. } = *content;
        // Without a notification, `normal` may be only the default.
        let may_wait =
            message.priority == Priority::Normal && (message.priority_given || message.notification.is_some());
        let is_slow = self.name == "background" || may_wait;
        let tag = &message.tag;
        let fits = tag.len() <= MAX_COLLAPSE_ID_BYTES && tag.bytes().all(|byte| byte.is_ascii_graphic());
        BTreeMap::from([
            (HEADER.into(), self.name.clone()),
            ("apns-priority".into(), if is_slow { "5" } else { "10" }.into()),
            ("apns-expiration".into(), if ttl == 0 { 0 } else { now.seconds() + i64::from(ttl) }.to_string()),
            ("apns-collapse-id".into(), if fits { tag.clone() } else { short_hash(tag) }),
        ])
    }
}
