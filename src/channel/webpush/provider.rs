//! Sets up an app's routes to push services, and encrypts and authorises its requests.

use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderValue;

use crate::channel::vapid::VapidTokens;

use super::{answers, encryption, message};
use crate::channel::answer::{Answer, Reply, Verdict};
use crate::channel::contract::{AppSetup, Descriptor, Provider, Request, Route, SentAs};
use crate::channel::draft::Rendered;
use crate::domain::Address;

const PLACEHOLDER_SUBJECT: &str = "mailto:fanfare@example.com";

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: |content| Ok(message::draft(content)),
    check_data: |_| Ok(()),
    warnings: message::warnings,
    routes: |app| Box::pin(async { Ok(routes(app)) }),
    credentials: (
        "webpush.private_key",
        " to the key that browsers subscribed under",
    ),
};

/// Makes a route for each push service. They share one cache of tokens.
fn routes(app: &AppSetup) -> Vec<Route> {
    let subject = app.settings.webpush.subject.as_deref().unwrap_or_else(|| {
        tracing::warn!(
            "{} is not set, so push services cannot tell you of trouble",
            app.describe("webpush.subject")
        );
        PLACEHOLDER_SUBJECT
    });
    let provider = Arc::new(WebPush {
        tokens: app
            .vapid_keys
            .iter()
            .map(|key| VapidTokens::new(key.clone(), subject.to_owned()))
            .collect(),
    });
    app.hosts
        .services()
        .iter()
        .map(|service| Route::unpaced(service.clone(), provider.clone()))
        .collect()
}

struct WebPush {
    /// There is one entry for each key, and the current key's comes first.
    tokens: Vec<VapidTokens>,
}

#[async_trait]
impl Provider for WebPush {
    fn encrypts(&self) -> bool {
        true
    }

    fn request(
        &self,
        rendered: &Rendered,
        address: &Address,
        vapid_key: Option<&str>,
    ) -> Option<Request> {
        let Address::Browser { endpoint, keys } = address else {
            return None;
        };
        let body = encryption::encrypt(keys, rendered.payload.as_bytes())?;
        let old_key = (1..self.tokens.len())
            .find(|index| Some(self.tokens[*index].fingerprint()) == vapid_key);
        Some(Request {
            sent_as: old_key.map_or(SentAs::App, SentAs::Device),
            ..Request::new(endpoint.parse().ok()?, rendered.headers(), body)
        })
    }

    async fn authorize(&self, request: &mut Request) -> Result<HeaderValue, Answer> {
        let index = match request.sent_as {
            SentAs::Device(index) => index,
            SentAs::App | SentAs::Message => 0,
        };
        self.tokens[index]
            .header(request.http.uri())
            .map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))
    }

    fn judge(&self, reply: &Reply, _: &HeaderValue, _: SentAs) -> Answer {
        answers::classify(reply)
    }

    /// There are no probes, since a push service judges credentials only for a real subscription.
    fn probes(&self) -> Vec<(Option<String>, Request)> {
        Vec::new()
    }
}
