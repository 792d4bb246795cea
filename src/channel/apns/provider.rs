//! Sets up an app's routes to APNs, and addresses and authorises its requests.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;
use url::Url;

use super::token::ProviderTokens;
use super::{answers, message, push_type};
use crate::channel::answer::{Answer, Reply, Verdict};
use crate::channel::contract::{AppSetup, Descriptor, Provider, Request, Route, SentAs};
use crate::channel::draft::Rendered;
use crate::config;
use crate::domain::{Address, Destination, Environment};

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: message::draft,
    check_data: message::check_data,
    warnings: message::warnings,
    routes: |app| Box::pin(async { routes(app) }),
    credentials: (
        "apns.key_file",
        ", `key_id`, `team_id` and `topic` as Apple's developer account shows them",
    ),
};

/// Makes a route for each environment that has a key. Routes with the same key share its token.
fn routes(app: &AppSetup) -> anyhow::Result<Vec<Route>> {
    let settings = &app.settings.apns;
    let config::Apns {
        team_id: Some(team_id),
        topic: Some(topic),
        url,
        sandbox_url,
        ..
    } = settings
    else {
        return Ok(Vec::new());
    };
    let mut routes = Vec::new();
    let mut by_setting = HashMap::new();
    for (environment, url, apple) in [
        (
            Environment::Production,
            url.as_ref(),
            "https://api.push.apple.com",
        ),
        (
            Environment::Sandbox,
            sandbox_url.as_ref().or(url.as_ref()),
            "https://api.sandbox.push.apple.com",
        ),
    ] {
        let Some((setting, key_id, pem)) = settings.key_for(environment) else {
            continue;
        };
        let tokens = match by_setting.entry(setting) {
            Entry::Occupied(shared) => Arc::clone(shared.get()),
            Entry::Vacant(first) => {
                let tokens = pem.and_then(|pem| {
                    ProviderTokens::new(pem.as_bytes(), key_id.clone(), team_id.clone())
                });
                let tokens = Arc::new(tokens.with_context(|| app.describe(setting))?);
                first.insert(Arc::clone(&tokens));
                tokens
            }
        };
        let base = url
            .map_or(apple, Url::as_str)
            .trim_end_matches('/')
            .to_owned();
        let provider = Apns {
            base,
            topic: HeaderValue::try_from(topic)?,
            extra_topics: settings.extra_topics.clone(),
            tokens,
        };
        routes.push(Route::unpaced(
            Destination::apns(environment),
            Arc::new(provider),
        ));
    }
    Ok(routes)
}

struct Apns {
    base: String,
    topic: HeaderValue,
    extra_topics: Vec<String>,
    tokens: Arc<ProviderTokens>,
}

impl Apns {
    fn post(
        &self,
        token: &str,
        bundle_id: Option<&str>,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Option<Request> {
        let own = match bundle_id {
            Some(id) => HeaderValue::try_from(id).ok()?,
            None => self.topic.clone(),
        };
        let suffix = headers
            .get(push_type::HEADER)
            .and_then(|name| push_type::topic_suffix(name.to_str().ok()?));
        let missing_suffix = suffix
            .map(str::as_bytes)
            .filter(|suffix| !own.as_bytes().ends_with(suffix));
        let topic = match missing_suffix {
            Some(suffix) => HeaderValue::from_bytes(&[own.as_bytes(), suffix].concat()).ok()?,
            None => own.clone(),
        };
        let sent_as = match headers.entry("apns-topic").or_insert(topic) {
            topic if *topic == self.topic => SentAs::App,
            topic if *topic == own => SentAs::Device(0),
            _ => SentAs::Message,
        };
        let uri = format!("{}/3/device/{token}", self.base).try_into().ok()?;
        Some(Request {
            sent_as,
            ..Request::new(uri, headers, body)
        })
    }
}

#[async_trait]
impl Provider for Apns {
    fn speaks_only_http2(&self) -> bool {
        true
    }

    fn request(&self, rendered: &Rendered, address: &Address, _: Option<&str>) -> Option<Request> {
        let Address::Apns { token, .. } = address else {
            return None;
        };
        self.post(
            token,
            address.bundle_id(),
            rendered.headers(),
            rendered.payload.clone().into(),
        )
    }

    async fn authorize(&self, _: &mut Request) -> Result<HeaderValue, Answer> {
        self.tokens
            .header(Instant::now())
            .map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))
    }

    fn judge(&self, reply: &Reply, authorization: &HeaderValue, sent_as: SentAs) -> Answer {
        let answer = answers::classify(reply, sent_as);
        if answer.verdict == Verdict::StaleToken {
            self.tokens.discard(authorization, Instant::now());
        } else if answer.words.text == answers::TOO_MANY_RENEWALS {
            self.tokens.stop_renewing(Instant::now());
        }
        answer
    }

    /// APNs checks the provider token first, so a device token of zeros is refused only if the
    /// credentials hold.
    fn probes(&self) -> Vec<(Option<String>, Request)> {
        let headers =
            [("apns-push-type", "background"), ("apns-priority", "5")].map(|(name, value)| {
                (
                    http::HeaderName::from_static(name),
                    HeaderValue::from_static(value),
                )
            });
        let probe = |bundle_id: Option<&String>| {
            let headers = headers.iter().cloned().collect();
            let body = br#"{"aps":{"content-available":1}}"#.into();
            let request = self.post(
                &"0".repeat(64),
                bundle_id.map(String::as_str),
                headers,
                body,
            )?;
            // It is sent as the app, so that a refusal of the bundle id is not blamed on the
            // made-up token.
            let request = Request {
                sent_as: SentAs::App,
                ..request
            };
            Some((bundle_id.cloned(), request))
        };
        let extra_topics = self.extra_topics.iter().map(Some);
        std::iter::once(None)
            .chain(extra_topics)
            .filter_map(probe)
            .collect()
    }
}
