//! The options that make a message, for a broadcast or a stored template.

use serde_json::{Value, json};

use super::body::{Body, list_or_null, merge, parse_json};
use crate::domain::has_tags;

#[derive(clap::Args)]
pub struct Message {
    /// The notification's title
    #[arg(long, help_heading = "Message")]
    title: Option<String>,
    /// Its text
    #[arg(long, help_heading = "Message")]
    body: Option<String>,
    /// What a click opens
    #[arg(long, help_heading = "Message")]
    url: Option<String>,
    /// The URL of a large picture
    #[arg(long, help_heading = "Message")]
    image: Option<String>,
    /// The URL of an icon
    #[arg(long, help_heading = "Message")]
    icon: Option<String>,
    /// The name of a sound [default: the system's]
    #[arg(long, help_heading = "Message")]
    sound: Option<String>,
    /// Make no sound
    #[arg(long, help_heading = "Message", conflicts_with = "sound")]
    silent: bool,
    /// The number on the app's icon; 0 clears it
    #[arg(long, help_heading = "Message", value_parser = parse_badge)]
    badge: Option<Value>,
    /// What iOS groups it by
    #[arg(long, help_heading = "Message")]
    thread: Option<String>,
    /// The category that the iOS app has registered
    #[arg(long, help_heading = "Message")]
    ios_category: Option<String>,
    /// The notification channel that the Android app has made
    #[arg(long, help_heading = "Message")]
    android_channel: Option<String>,
    /// A button in browsers; up to three
    #[arg(
        long,
        help_heading = "Message",
        value_name = "ID|TITLE[|URL]",
        value_parser = parse_action
    )]
    action: Vec<Value>,
    /// A JSON object for the app
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    data: Option<Value>,
    /// Translations, such as {"ko": {"title": "…"}}
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    locales: Option<Value>,
    /// Versions to compare, such as [{"name": "a", "notification": {"title": "…"}}, …]
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    variants: Option<Value>,
    /// Let devices report that it arrived, and that it was clicked
    #[arg(long, help_heading = "Message")]
    track: bool,
    /// Seconds for which the provider keeps it
    #[arg(long, help_heading = "Message")]
    ttl: Option<u32>,
    /// Whether it may wake a device
    #[arg(long, help_heading = "Message", value_parser = ["high", "normal"])]
    priority: Option<String>,
    /// A later message with this key replaces it
    #[arg(long, help_heading = "Message")]
    collapse_key: Option<String>,
    /// JSON to merge over FCM's message
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    fcm: Option<Value>,
    /// JSON to merge over APNs's payload
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    apns: Option<Value>,
    /// JSON with a `notification` to merge over the browser's, or a whole `payload`
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    webpush: Option<Value>,

    /// The category whose mutes, cap and quiet hours apply
    #[arg(long, help_heading = "Control")]
    category: Option<String>,
    /// The zone of those who have none
    #[arg(long, help_heading = "Control")]
    default_timezone: Option<String>,
    /// at_most_once never repeats a message that may have arrived
    #[arg(long, help_heading = "Control", value_parser = ["at_least_once", "at_most_once"])]
    delivery: Option<String>,
}

fn parse_badge(text: &str) -> Result<Value, &'static str> {
    let number = text.parse::<u32>().map(Value::from).ok();
    number
        .or(has_tags(text).then(|| text.into()))
        .ok_or("give a whole number, 0 or more, or a template")
}

fn parse_action(text: &str) -> Result<Value, &'static str> {
    let mut parts = text.splitn(3, '|');
    let (id, title) = parts
        .next()
        .zip(parts.next())
        .ok_or("give 'ID|TITLE' or 'ID|TITLE|URL'")?;
    match parts.next() {
        Some(url) => Ok(json!({"id": id, "title": title, "url": url})),
        None => Ok(json!({"id": id, "title": title})),
    }
}

impl Message {
    pub fn add_to(&self, body: &mut Body) {
        let notification = json!({
            "title": self.title,
            "body": self.body,
            "url": self.url,
            "image": self.image,
            "icon": self.icon,
            "sound": if self.silent { json!(false) } else { json!(self.sound) },
            "badge": self.badge,
            "thread": self.thread,
            "ios_category": self.ios_category,
            "android_channel": self.android_channel,
            "actions": list_or_null(&self.action),
        });
        let top_level = json!({
            "data": self.data,
            "locales": self.locales,
            "variants": self.variants,
            "track": self.track.then_some(true),
            "ttl": self.ttl,
            "priority": self.priority,
            "collapse_key": self.collapse_key,
            "fcm": self.fcm,
            "apns": self.apns,
            "webpush": self.webpush,
            "category": self.category,
            "default_timezone": self.default_timezone,
            "delivery": self.delivery,
        });
        merge(body, Some("notification"), &notification);
        merge(body, None, &top_level);
    }
}
