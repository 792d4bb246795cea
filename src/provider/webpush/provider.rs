use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderValue, Uri};

use super::vapid::{VapidKey, VapidTokens};

use super::{answers, encryption, message};
use crate::domain::Address;
use crate::provider::answer::{Answer, Reply, Verdict};
use crate::provider::channel::{AppSetup, Descriptor, Provider, Request, Route};
use crate::provider::draft::Rendered;

const PLACEHOLDER_SUBJECT: &str = "mailto:fanfare@example.com";

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: |content| Ok(message::draft(content)),
    check_data: |_| Ok(()),
    warnings: message::warnings,
    routes,
    credentials: ("webpush.private_key", " to the key that browsers subscribed under"),
};

/// One for each push service, sharing the tokens' cache.
fn routes(app: &AppSetup) -> anyhow::Result<Vec<Route>> {
    let subject = app.settings.webpush.subject.as_deref().unwrap_or_else(|| {
        tracing::warn!("{} is not set, so push services cannot tell you of trouble", app.describe("webpush.subject"));
        PLACEHOLDER_SUBJECT
    });
    let provider =
        Arc::new(WebPush { tokens: VapidTokens::new(VapidKey::parse(app.vapid_private_key)?, subject.to_owned()) });
    Ok(app.hosts.services().iter().map(|service| Route::unpaced(service.clone(), provider.clone())).collect())
}

struct WebPush {
    tokens: VapidTokens,
}

#[async_trait]
impl Provider for WebPush {
    fn encrypts(&self) -> bool {
        true
    }

    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let Address::Browser { endpoint, keys } = address else { return None };
        let body = encryption::encrypt(keys, rendered.payload.as_bytes())?;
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
