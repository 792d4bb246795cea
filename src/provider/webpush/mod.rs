//! Web Push (RFC 8030), with encrypted payloads (RFC 8291) and VAPID (RFC 8292).

mod answers;
mod encryption;
mod vapid;

use std::collections::BTreeMap;

use async_trait::async_trait;
use http::{HeaderValue, Uri};
use serde_json::json;

pub use vapid::VapidKey;
use vapid::VapidTokens;

use super::answer::Reply;
use super::draft::{bytes_of, pruned, short_hash};
use super::{Answer, Content, Draft, Provider, Rendered, Request, Verdict};
use crate::domain::{Address, Priority};

pub struct WebPush {
    tokens: VapidTokens,
}

impl WebPush {
    pub fn new(key: VapidKey, subject: String) -> Self {
        Self { tokens: VapidTokens::new(key, subject) }
    }
}

pub(super) fn draft(content: &Content) -> Draft {
    let Content { message, notification, .. } = *content;
    let payload = message.webpush_payload.clone().unwrap_or_else(|| {
        let mut payload = pruned(json!({
            // Marks it as Declarative Web Push, which Safari shows without a service worker.
            "web_push": notification.filter(|shown| shown.title.is_some() && shown.url.is_some()).map(|_| 8030),
            "broadcast": content.broadcast,
            "notification": notification.map(|shown| json!({
                "title": shown.title,
                "body": shown.body,
                "icon": shown.icon,
                "image": shown.image,
                "navigate": shown.url,
                "tag": message.tag,
            })),
        }));
        if let Some(data) = &message.data {
            payload["data"] = data.clone().into();
        }
        payload
    });
    let mut headers = BTreeMap::from([
        ("content-encoding".into(), "aes128gcm".into()),
        ("content-type".into(), "application/octet-stream".into()),
        // Edge's service refuses a TTL of zero.
        ("ttl".into(), content.ttl.max(1).to_string()),
        ("urgency".into(), if message.priority == Priority::High { "high" } else { "normal" }.into()),
    ]);
    // Only on request: Chrome's service keeps just four topics for a device, and throttles messages that have one.
    headers.extend(message.collapse_key.as_deref().map(|key| ("topic".into(), short_hash(key))));
    Draft { headers, size: bytes_of(&payload).len(), payload, limit: encryption::MAX_PLAINTEXT }
}

#[async_trait]
impl Provider for WebPush {
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let Address::Browser { endpoint, keys } = address else { return None };
        let body = encryption::encrypt(keys, &rendered.payload)?;
        Some(Request { uri: endpoint.parse().ok()?, headers: rendered.headers.clone(), body: body.into() })
    }

    async fn authorize(&self, uri: &Uri) -> Result<HeaderValue, Answer> {
        self.tokens.header(uri).map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))
    }

    fn judge(&self, reply: &Reply, _: &HeaderValue) -> Answer {
        answers::classify(reply)
    }

    /// A push service judges credentials only against a real subscription.
    fn probe(&self) -> Option<Request> {
        None
    }
}
