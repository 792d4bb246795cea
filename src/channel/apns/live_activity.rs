//! The `aps` of a push that starts, updates or ends a Live Activity.

use serde_json::{Value, json};

use crate::channel::json::pruned;
use crate::domain::{ActivityEvent, LiveActivity, Notification, Time};

pub const PUSH_TYPE: &str = "liveactivity";

pub fn aps(activity: &LiveActivity, shown: Option<&Notification>) -> Value {
    let alert = |shown: &Notification| json!({"title": shown.title, "body": shown.body, "sound": shown.sound_name()});
    let mut aps = pruned(json!({
        "timestamp": activity.timestamp,
        "event": activity.event,
        "alert": shown.map(alert),
        "attributes-type": activity.r#type,
        // With this, iOS 18 makes the token by which the new activity is updated.
        "input-push-token": (activity.event == ActivityEvent::Start).then_some(1),
        "stale-date": activity.stale_at.map(Time::seconds),
        "dismissal-date": activity.dismiss_at.map(Time::seconds),
        "relevance-score": activity.relevance,
    }));
    // These two are added after the pruning, since the app decodes them exactly as they were given.
    aps["content-state"] = activity.state.clone().into();
    if let Some(attributes) = &activity.attributes {
        aps["attributes"] = attributes.clone().into();
    }
    aps
}
