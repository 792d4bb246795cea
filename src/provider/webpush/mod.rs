//! Web Push (RFC 8030), with encrypted payloads (RFC 8291) and VAPID (RFC 8292).

mod answers;
mod encryption;
mod message;
mod vapid;

use async_trait::async_trait;
use http::{HeaderValue, Uri};

pub(super) use message::{draft, options, safari_warning, warnings};
pub use vapid::VapidKey;
use vapid::VapidTokens;

use super::answer::Reply;
use super::{Answer, Provider, Rendered, Request, Verdict};
use crate::domain::Address;

pub struct WebPush {
    tokens: VapidTokens,
}

impl WebPush {
    pub fn new(key: VapidKey, subject: String) -> Self {
        Self { tokens: VapidTokens::new(key, subject) }
    }
}

#[async_trait]
impl Provider for WebPush {
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let Address::Browser { endpoint, keys } = address else { return None };
        let body = encryption::encrypt(keys, &rendered.payload)?;
        Some(Request::new(endpoint.parse().ok()?, rendered.headers.clone(), body))
    }

    async fn authorize(&self, uri: &Uri) -> Result<HeaderValue, Answer> {
        self.tokens.header(uri).map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))
    }

    fn judge(&self, reply: &Reply, _: &HeaderValue, _: bool) -> Answer {
        answers::classify(reply)
    }

    /// A push service judges credentials only against a real subscription.
    fn probe(&self) -> Option<Request> {
        None
    }
}
