//! The Apple Push Notification service, with token authentication.

mod answers;
mod message;
mod token;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, Uri};
use tokio::time::Instant;
use url::Url;

pub(super) use answers::verdict_for_reason;
pub(super) use message::{draft, flags, headers};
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
        let config::Apns {
            key_file: Some(path),
            key_id: Some(key_id),
            team_id: Some(team_id),
            topic: Some(topic),
            url,
            sandbox_url,
        } = settings
        else {
            return Ok(Vec::new());
        };
        let read = || ProviderTokens::new(&std::fs::read(path)?, key_id.clone(), team_id.clone());
        let tokens = Arc::new(read().with_context(|| format!("cannot use {}", path.display()))?);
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
        headers.entry("apns-topic").or_insert_with(|| self.topic.clone());
        Some(Request { uri: format!("{}/3/device/{token}", self.base).try_into().ok()?, headers, body: body.into() })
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

    fn judge(&self, reply: &Reply, authorization: &HeaderValue) -> Answer {
        let answer = answers::classify(reply);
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
