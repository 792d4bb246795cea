use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, Uri};
use tokio::time::Instant;
use url::Url;

use super::token::ProviderTokens;

use super::{answers, message, push_type};
use crate::config;
use crate::domain::{Address, Destination, Environment};
use crate::provider::answer::{Answer, Reply, Verdict};
use crate::provider::channel::{AppSetup, Descriptor, Provider, Request, Route};
use crate::provider::draft::Rendered;

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: message::draft,
    check_data: message::check_data,
    warnings: message::warnings,
    routes,
    credentials: ("apns.key_file", ", `key_id`, `team_id` and `topic` as Apple's developer account shows them"),
};

/// One for each environment, sharing a token.
fn routes(app: &AppSetup) -> anyhow::Result<Vec<Route>> {
    let settings = &app.settings.apns;
    let config::Apns { key_id: Some(key_id), team_id: Some(team_id), topic: Some(topic), url, sandbox_url, .. } =
        settings
    else {
        return Ok(Vec::new());
    };
    let tokens =
        settings.key_pem().and_then(|pem| ProviderTokens::new(pem.as_bytes(), key_id.clone(), team_id.clone()));
    let setting = if settings.key.is_some() { "apns.key" } else { "apns.key_file" };
    let (tokens, topic) = (Arc::new(tokens.with_context(|| app.describe(setting))?), HeaderValue::try_from(topic)?);
    let route = |environment, url: Option<&Url>, apple| {
        let base = url.map_or(apple, Url::as_str).trim_end_matches('/').to_owned();
        Route::unpaced(
            Destination::apns(environment),
            Arc::new(Apns { base, topic: topic.clone(), tokens: tokens.clone() }),
        )
    };
    Ok(vec![
        route(Environment::Production, url.as_ref(), "https://api.push.apple.com"),
        route(Environment::Sandbox, sandbox_url.as_ref().or(url.as_ref()), "https://api.sandbox.push.apple.com"),
    ])
}

struct Apns {
    base: String,
    topic: HeaderValue,
    tokens: Arc<ProviderTokens>,
}

impl Apns {
    fn post(&self, token: &str, mut headers: HeaderMap, body: Vec<u8>) -> Option<Request> {
        let suffix = headers.get(push_type::HEADER).and_then(|name| push_type::topic_suffix(name.to_str().ok()?));
        let topic = match suffix.map(str::as_bytes).filter(|suffix| !self.topic.as_bytes().ends_with(suffix)) {
            Some(suffix) => HeaderValue::from_bytes(&[self.topic.as_bytes(), suffix].concat()).ok()?,
            None => self.topic.clone(),
        };
        let chose_sender = *headers.entry("apns-topic").or_insert(topic) != self.topic;
        let uri = format!("{}/3/device/{token}", self.base).try_into().ok()?;
        Some(Request { chose_sender, ..Request::new(uri, headers, body) })
    }
}

#[async_trait]
impl Provider for Apns {
    fn speaks_only_http2(&self) -> bool {
        true
    }

    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let Address::Apns { token, .. } = address else { return None };
        self.post(token, rendered.headers.clone(), rendered.payload.clone().into())
    }

    async fn authorize(&self, _: &Uri) -> Result<HeaderValue, Answer> {
        self.tokens.header(Instant::now()).map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))
    }

    fn judge(&self, reply: &Reply, authorization: &HeaderValue, chose_topic: bool) -> Answer {
        let answer = answers::classify(reply, chose_topic);
        if answer.verdict == Verdict::StaleToken {
            self.tokens.discard(authorization, Instant::now());
        } else if answer.words.text == answers::TOO_MANY_RENEWALS {
            self.tokens.stop_renewing(Instant::now());
        }
        answer
    }

    /// APNs checks the provider token first, so a device token of zeros is refused only if the credentials hold.
    fn probe(&self) -> Option<Request> {
        let headers = [("apns-push-type", "background"), ("apns-priority", "5")]
            .map(|(name, value)| (http::HeaderName::from_static(name), HeaderValue::from_static(value)));
        self.post(&"0".repeat(64), headers.into_iter().collect(), br#"{"aps":{"content-available":1}}"#.into())
    }
}
