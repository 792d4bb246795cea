//! A broadcast's message in one provider's shape, before it is addressed. Checking, previewing and
//! sending all start from the same draft, so what was checked is what is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::domain::{
    Broadcast, BroadcastId, LiveActivity, Members, Message, Notification, RECEIPT_CHARS, Texts,
    Time, Warning, excerpt,
};

pub(super) const HTTPS: &str = "https://";
/// A call adds this many headers: the authorisation, the length and, for APNs, the topic.
const ADDED_HEADERS: usize = 3;

/// Stands for each recipient's receipt in a draft. It is random, so that no caller's text can be
/// taken for it.
static RECEIPT_GAP: LazyLock<String> = LazyLock::new(|| {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(RECEIPT_CHARS)
        .collect()
});

/// The content to draft, either for all recipients of one locale or for a single recipient.
#[derive(Clone, Copy)]
pub struct Content<'a> {
    pub(super) broadcast: BroadcastId,
    pub(super) receipt: Option<&'static str>,
    pub(super) message: &'a Message,
    pub(super) live_activity: Option<&'a LiveActivity>,
    pub(super) notification: Option<&'a Notification>,
    pub(super) data: Option<&'a Members>,
    /// The time to live in seconds, shortened so that it ends by `expires_at`.
    pub(super) ttl: u32,
    pub(super) now: Time,
}

impl<'a> Content<'a> {
    /// `message` is the broadcast's, or one of its variants'. `shelf_life` is how long after `now`
    /// the message may yet be sent.
    pub fn new(
        broadcast: &'a Broadcast,
        message: &'a Message,
        locale: Option<&str>,
        now: Time,
        shelf_life: Duration,
    ) -> Self {
        let receipt = broadcast.spec.track.then(|| RECEIPT_GAP.as_str());
        let expires_at = broadcast.spec.schedule.expires_at;
        let seconds_left = expires_at.map(|expiry| expiry.since(now + shelf_life).as_secs());
        let max_ttl = seconds_left.and_then(|seconds| u32::try_from(seconds).ok());
        let ttl = message.ttl.min(max_ttl.unwrap_or(u32::MAX));
        let notification = message.notification_in(locale);
        let data = message.data.as_ref();
        Self {
            broadcast: broadcast.id,
            receipt,
            message,
            live_activity: broadcast.spec.live_activity.as_deref(),
            notification,
            data,
            ttl,
            now,
        }
    }

    /// Replaces the notification and the data with those of `texts`.
    pub fn saying(self, texts: &'a Texts) -> Self {
        Self {
            notification: texts.notification.as_ref(),
            data: texts.data.as_ref(),
            ..self
        }
    }

    /// Returns the caller's data, with the broadcast's id, the receipt and the notification's URL
    /// added. The caller's own `broadcast` and `url` are kept.
    pub(super) fn app_data(&self) -> Map<String, Value> {
        let mut data = self.data.cloned().unwrap_or_default();
        data.entry("broadcast")
            .or_insert_with(|| self.broadcast.to_string().into());
        if let Some(gap) = self.receipt {
            data.insert("receipt".into(), gap.into());
        }
        if let Some(url) = self.notification.and_then(|shown| shown.url.as_deref()) {
            data.entry("url").or_insert_with(|| url.into());
        }
        data
    }
}

pub struct Draft {
    pub headers: BTreeMap<String, String>,
    /// The payload as JSON. A string is sent without its quotes and escapes.
    pub payload: String,
    /// Counts the payload's bytes as the provider does for `limit`.
    pub size: fn(&str) -> usize,
    pub limit: usize,
}

pub struct Rendered {
    pub(super) headers: Arc<HeaderMap>,
    pub(super) payload: String,
}

impl Rendered {
    /// Copies the headers, with room for those that a call adds.
    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + ADDED_HEADERS);
        for (name, value) in self.headers.iter() {
            headers.insert(name, value.clone());
        }
        headers
    }

    /// Fills in the receipt for one recipient of a tracked broadcast.
    pub fn with_receipt(&self, receipt: &str) -> Self {
        let payload = self.payload.replace(&*RECEIPT_GAP, receipt);
        Self {
            headers: self.headers.clone(),
            payload,
        }
    }
}

impl Draft {
    pub fn render(&self) -> Rendered {
        let header = |(name, value): (&String, &String)| {
            Some((
                HeaderName::try_from(name).ok()?,
                HeaderValue::try_from(value).ok()?,
            ))
        };
        Rendered {
            headers: Arc::new(self.headers.iter().filter_map(header).collect()),
            payload: text_of(&self.payload),
        }
    }
}

/// Makes the warning for an override with an unknown name. `effect` says what the provider or the
/// device does about it.
pub(super) fn unknown_override(parent: &str, name: &str, effect: &str) -> Warning {
    let field = format!("{parent}.{}", excerpt(name));
    let detail =
        format!("`{field}` is not a known name, and {effect} an unknown one; check its spelling");
    Warning::new("unknown_override", field, detail)
}

pub(super) fn is_https(url: &str) -> bool {
    url.get(..HTTPS.len())
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case(HTTPS))
}

/// Says whether `name` is one of `names`, which are separated by spaces.
pub(super) fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// Returns what is sent for `payload`: a JSON string loses its quotes and escapes.
pub(super) fn text_of(payload: &str) -> String {
    if payload.starts_with('"')
        && let Ok(text) = serde_json::from_str::<String>(payload)
    {
        return text;
    }
    payload.to_owned()
}

/// Hashes `key` to 32 base64url characters, which every provider's collapse header accepts.
pub(super) fn short_hash(key: &str) -> String {
    let hash = digest::digest(&digest::SHA256, key.as_bytes());
    URL_SAFE_NO_PAD.encode(&hash.as_ref()[..24])
}
