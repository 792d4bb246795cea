//! The channels, and checking a message against all that it could reach.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::contract::Descriptor;
use super::draft::{Content, Draft};
use super::{apns, fcm, webpush};
use crate::domain::{
    Broadcast, Channel, Destination, Invalid, Members, Message, Templates, Texts, Warning, excerpt,
    has_tags, json_length,
};

/// A message whose JSON is no longer than this fits every channel, since no payload is larger than
/// three times that JSON plus a few hundred bytes.
const PLAIN_BYTES: usize = 1024;

pub fn descriptor(channel: Channel) -> &'static Descriptor {
    match channel {
        Channel::Fcm => &fcm::DESCRIPTOR,
        Channel::WebPush => &webpush::DESCRIPTOR,
        Channel::Apns => &apns::DESCRIPTOR,
    }
}

/// Refuses a message that a provider among `reached` would refuse, in any locale. Size and warnings
/// are checked only for the `configured` channels, since nothing is sent on the others.
pub fn check_message(
    broadcast: &Broadcast,
    reached: &BTreeSet<&Destination>,
    configured: impl Fn(Channel) -> bool,
) -> Result<Vec<Warning>, Invalid> {
    let check = |message: &Message| check_one(broadcast, message, reached, &configured);
    let warnings = broadcast.spec.check_each(check)?;
    Ok(warnings.concat())
}

fn check_one(
    broadcast: &Broadcast,
    message: &Message,
    reached: &BTreeSet<&Destination>,
    configured: impl Fn(Channel) -> bool,
) -> Result<Vec<Warning>, Invalid> {
    let accepted_at = broadcast.created_at;
    let content_in = |locale| Content::new(broadcast, message, locale, accepted_at, Duration::ZERO);
    let mut warnings = Vec::from_iter(tags_in_overrides(message));
    if reached.iter().any(|destination| destination.is_safari()) {
        warnings.extend(webpush::safari_warning(&content_in(None)));
    }
    let channels: BTreeSet<_> = reached
        .iter()
        .map(|destination| destination.channel())
        .collect();
    let channels = Vec::from_iter(
        channels
            .into_iter()
            .map(|channel| (channel, configured(channel))),
    );
    for locale in message.every_locale() {
        let fixed = message
            .template
            .then(|| Templates::fixed_part(Texts::of(message, locale)));
        let content = content_in(locale);
        let content = fixed
            .as_ref()
            .map_or(content, |fixed| content.saying(fixed));
        let is_plain = is_plain(&content);
        for &(channel, is_configured) in &channels {
            let descriptor = descriptor(channel);
            if !is_plain {
                check_draft(&content, locale, channel, is_configured)?;
            } else if let Some(data) = content.data {
                (descriptor.check_data)(data)?;
            }
            if is_configured {
                warnings.extend((descriptor.warnings)(&content));
            }
        }
    }
    Ok(warnings)
}

/// Warns of template tags in a provider's overrides, where they are not filled in.
fn tags_in_overrides(message: &Message) -> Option<Warning> {
    fn has_any(value: &Value) -> bool {
        match value {
            Value::String(text) => has_tags(text),
            Value::Array(items) => items.iter().any(has_any),
            Value::Object(members) => members.values().any(has_any),
            _ => false,
        }
    }
    if !message.template {
        return None;
    }
    let in_object = |object: &Option<Members>| {
        object
            .as_ref()
            .is_some_and(|members| members.values().any(has_any))
    };
    let field = if in_object(&message.fcm) {
        "fcm"
    } else if in_object(&message.apns) {
        "apns"
    } else if in_object(&message.webpush_notification) {
        "webpush.notification"
    } else if message.webpush_payload.as_ref().is_some_and(has_any) {
        "webpush.payload"
    } else {
        return None;
    };
    let detail = format!(
        "only `notification`, `locales` and `data` are templates, so `{field}` is sent with its \
         braces"
    );
    Some(Warning::new("template_in_override", field, detail))
}

/// A plain message is short, and has no overrides. Most messages are plain, and drafting them for
/// every channel only to check them would be a quarter of their cost.
fn is_plain(content: &Content) -> bool {
    let message = content.message;
    let has_overrides = message.fcm.is_some()
        || message.apns.is_some()
        || message.webpush_notification.is_some()
        || message.webpush_payload.is_some();
    let keys = (&message.tag, &message.collapse_key);
    let fits = || json_length(&(content.notification, content.data, keys)) <= PLAIN_BYTES;
    !has_overrides && content.live_activity.is_none() && fits()
}

fn check_draft(
    content: &Content,
    locale: Option<&str>,
    channel: Channel,
    is_configured: bool,
) -> Result<(), Invalid> {
    let Draft {
        payload,
        size,
        limit,
        ..
    } = (descriptor(channel).draft)(content)?;
    let size = size(&payload);
    if !is_configured || size <= limit {
        return Ok(());
    }
    let locale = locale.map(excerpt);
    let in_locale = match &locale {
        Some(tag) => format!(" in {tag}"),
        None => String::new(),
    };
    let detail = format!(
        "the message{in_locale} is {size} bytes on {}, which takes at most {limit} bytes; \
         shorten it, or leave that channel out with `audience.channels`",
        channel.name(),
    );
    Err(Invalid {
        code: "message_too_large",
        field: locale.map(|tag| format!("locales.{tag}")),
        detail,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::VariantArray;

    use super::*;
    use crate::domain::{BroadcastInput, Time};

    fn content(broadcast: &Broadcast) -> Content<'_> {
        let message = &broadcast.spec.message;
        Content::new(broadcast, message, None, Time(0), Duration::ZERO)
    }

    #[test]
    fn a_key_that_the_json_parser_keeps_for_itself_is_data_like_any_other() {
        let data = json!({"$serde_json::private::RawValue": "x".repeat(5000)});
        let input =
            json!({"audience": {"all": true}, "data": data, "fcm": {"android": {}}}).to_string();
        let input: BroadcastInput = serde_json::from_str(&input).unwrap();
        let broadcast = input.check_alone(Time(0)).unwrap().broadcast;
        for channel in Channel::VARIANTS {
            let checked = check_draft(&content(&broadcast), None, *channel, true);
            assert_eq!(
                checked.err().map(|refusal| refusal.code),
                Some("message_too_large"),
                "{channel:?}"
            );
        }
    }

    #[test]
    fn the_longest_plain_message_fits_every_channel() {
        // A URL is repeated most often, and FCM escapes nested data twice.
        let growing: [fn(usize) -> serde_json::Value; 2] = [
            |length| {
                let url = format!("https://example.com/{}", "a".repeat(length));
                json!({"title": "a", "url": url})
            },
            |length| json!({"a": ["\"".repeat(length / 2)]}),
        ];
        for (member, grown) in ["notification", "data"].into_iter().zip(growing) {
            let broadcast = |length| {
                let input =
                    json!({"audience": {"all": true}, "track": true, member: grown(length)})
                        .to_string();
                let input: BroadcastInput = serde_json::from_str(&input).unwrap();
                input.check_alone(Time(0)).unwrap().broadcast
            };
            let longest = (0..PLAIN_BYTES)
                .rev()
                .map(broadcast)
                .find(|candidate| is_plain(&content(candidate)))
                .unwrap();
            for channel in Channel::VARIANTS {
                check_draft(&content(&longest), None, *channel, true).unwrap();
            }
        }
    }
}
