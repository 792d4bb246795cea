//! The channels, and checking a message against all that it could reach.

use std::collections::BTreeSet;
use std::time::Duration;

use super::channel::Descriptor;
use super::draft::{Content, Draft};
use super::{apns, fcm, webpush};
use crate::domain::{Broadcast, Channel, Destination, Invalid, Warning, excerpt};

pub fn descriptor(channel: Channel) -> &'static Descriptor {
    match channel {
        Channel::Fcm => &fcm::DESCRIPTOR,
        Channel::WebPush => &webpush::DESCRIPTOR,
        Channel::Apns => &apns::DESCRIPTOR,
    }
}

/// Refuses what a provider among `reached` would refuse, in any locale. Size and warnings matter only on the channels
/// that are `configured`, where something would be sent.
pub fn check_message(
    broadcast: &Broadcast,
    reached: &BTreeSet<&Destination>,
    configured: impl Fn(Channel) -> bool,
) -> Result<Vec<Warning>, Invalid> {
    let mut warnings = Vec::new();
    if reached.contains(&Destination::safari()) {
        warnings.extend(webpush::safari_warning(&Content::new(broadcast, None, broadcast.created_at, Duration::ZERO)));
    }
    for channel in reached.iter().map(|destination| destination.channel()).collect::<BTreeSet<_>>() {
        warnings.extend(check_channel(broadcast, channel, configured(channel))?);
    }
    Ok(warnings)
}

fn check_channel(broadcast: &Broadcast, channel: Channel, configured: bool) -> Result<Vec<Warning>, Invalid> {
    let (message, mut warnings) = (&broadcast.spec.message, Vec::new());
    for locale in [None].into_iter().chain(message.locales.keys().map(|tag| Some(tag.as_str()))) {
        let content = Content::new(broadcast, locale, broadcast.created_at, Duration::ZERO);
        let Draft { size, limit, .. } = (descriptor(channel).draft)(&content)?;
        let locale = locale.map(excerpt);
        if configured && size > limit {
            let detail = format!(
                "the message{} is {size} bytes on {}, which takes at most {limit} bytes; shorten it, or leave that \
                 channel out with `audience.channels`",
                locale.as_ref().map(|tag| format!(" in {tag}")).unwrap_or_default(),
                channel.name(),
            );
            return Err(Invalid {
                code: "message_too_large",
                field: locale.map(|tag| format!("locales.{tag}")),
                detail,
            });
        }
        if configured && warnings.is_empty() {
            warnings = (descriptor(channel).warnings)(&content);
        }
    }
    Ok(warnings)
}
