//! The Apple Push Notification service, with token authentication.

mod answers;
mod message;
mod push_type;
mod token;

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, Uri};
use tokio::time::Instant;
use url::Url;

pub(super) use answers::verdict_for_reason;
pub(super) use message::{chosen_type, draft, payload_warnings, warnings};
pub(super) use push_type::{PushType, portable_aps};
use token::ProviderTokens;

use super::answer::Reply;
use super::{Answer, Provider, Rendered, Request, Verdict};
use crate::config;
use crate::domain::{Address, Environment};

pub struct Apns {
    base: String,
    topic: HeaderValue,
    tokens: Arc<ProviderTokens>,
}

impl Apns {
    /// One provider for each environment, sharing a token; none if APNs is not configured.
    pub fn environments(settings: &config::Apns) -> anyhow::Result<Vec<(Environment, Self)>> {
        let config::Apns { key_id: Some(key_id), team_id: Some(team_id), topic: Some(topic), url, sandbox_url, .. } =
            settings
        else {
            return Ok(Vec::new());
        };
        let tokens = Arc::new(ProviderTokens::new(settings.key_pem()?.as_bytes(), key_id.clone(), team_id.clone())?);
        let topic = HeaderValue::try_from(topic)?;
        let at = |url: Option<&Url>, apple| Self {
            base: url.map_or(apple, Url::as_str).trim_end_matches('/').to_owned(),
            topic: topic.clone(),
            tokens: tokens.clone(),
        };
        Ok(vec![
            (Environment::Production, at(url.as_ref(), "https://api.push.apple.com")),
            (Environment::Sandbox, at(sandbox_url.as_ref().or(url.as_ref()), "https://api.sandbox.push.apple.com")),
        ])
    }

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
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let Address::Apns { token, .. } = address else { return None };
        self.post(token, rendered.headers.clone(), rendered.payload.clone())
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
