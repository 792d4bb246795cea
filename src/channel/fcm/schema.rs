//! The names in FCM's message. FCM refuses any other, but it may add some, so an unknown one is
//! only a warning.

use serde_json::Value;

use crate::channel::draft::{is_among, unknown_override};
use crate::channel::json::members;
use crate::domain::Warning;

const OBJECTS: [(&str, &str); 12] = [
    (
        "fcm",
        "name notification data android apns webpush fcm_options",
    ),
    ("fcm.notification", "title body image"),
    ("fcm.fcm_options", "analytics_label"),
    (
        "fcm.android",
        "ttl priority collapse_key notification data fcm_options restricted_package_name \
         direct_boot_ok bandwidth_constrained_ok restricted_satellite_ok",
    ),
    (
        "fcm.android.notification",
        "title body icon color sound tag click_action body_loc_key body_loc_args title_loc_key \
         title_loc_args channel_id ticker sticky event_time local_only notification_priority \
         default_sound default_vibrate_timings default_light_settings vibrate_timings visibility \
         notification_count light_settings image proxy bypass_proxy_notification",
    ),
    (
        "fcm.android.notification.light_settings",
        "color light_on_duration light_off_duration",
    ),
    (
        "fcm.android.notification.light_settings.color",
        "red green blue alpha",
    ),
    ("fcm.android.fcm_options", "analytics_label"),
    (
        "fcm.apns",
        "headers payload fcm_options live_activity_token",
    ),
    ("fcm.apns.fcm_options", "analytics_label image"),
    ("fcm.webpush", "headers data notification fcm_options"),
    ("fcm.webpush.fcm_options", "analytics_label link"),
];

fn known_in(field: &str) -> Option<&'static str> {
    OBJECTS
        .iter()
        .find(|(object, _)| *object == field)
        .map(|(_, names)| *names)
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// FCM reads `channelId` as `channel_id`, and refuses a message with both, so an override must use
/// Fanfare's spelling.
pub fn respelled(field: &str, value: &Value) -> Value {
    let (Some(known), Value::Object(members)) = (known_in(field), value) else {
        return value.clone();
    };
    let respell = |(name, member): (&String, _)| {
        let snake = snake_case(name);
        let name = if is_among(&snake, known) {
            snake
        } else {
            name.clone()
        };
        let member = respelled(&format!("{field}.{name}"), member);
        (name, member)
    };
    Value::Object(members.iter().map(respell).collect())
}

/// Warns of each name in `value` that FCM is not known to take. `value` must have been respelled.
pub fn unknown_names(field: &str, value: &Value) -> Vec<Warning> {
    let Some(known) = known_in(field) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for (name, member) in members(value) {
        if member.is_null() {
            continue;
        }
        if is_among(name, known) {
            warnings.extend(unknown_names(&format!("{field}.{name}"), member));
        } else {
            let effect = "FCM is likely to refuse the message for";
            warnings.push(unknown_override(field, name, effect));
        }
    }
    warnings
}
