//! Makes signed calls to one webhook's URL, following the Standard Webhooks specification.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::{StatusCode, header};
use url::Url;

use crate::channel::retry_after_in;
use crate::config;
use crate::domain::{EventType, Time, hash_key};
use crate::metrics::{Metrics, WebhookMetrics};
use crate::store::queue_name;

/// Standard Webhooks advises 15 to 30 seconds.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Receiver {
    pub app: Arc<str>,
    pub name: String,
    pub(super) events: Vec<EventType>,
    pub(super) metrics: WebhookMetrics,
    url: Url,
    keys: Vec<hmac::Key>,
    client: reqwest::Client,
}

pub(super) struct Call<'a> {
    /// A repeated call has the same id.
    pub id: String,
    pub event: &'a str,
    pub at: Time,
    /// Each item is JSON text.
    pub items: &'a [String],
}

pub(super) struct Failure {
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    pub has_timed_out: bool,
    /// Why the call failed. It quotes neither the URL nor the answer, since either may hold a
    /// secret.
    pub cause: String,
}

impl Receiver {
    /// `client` must not follow redirects.
    pub fn new(
        app: &str,
        name: &str,
        settings: &config::Webhook,
        client: reqwest::Client,
        metrics: &Metrics,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            app: app.into(),
            name: name.into(),
            events: settings.events().collect(),
            metrics: metrics.webhook(app, name),
            url: settings.url.clone().context("a webhook needs a URL")?,
            keys: settings
                .secret
                .iter()
                .map(|secret| hmac::Key::new(hmac::HMAC_SHA256, &secret.0))
                .collect(),
            client,
        })
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = String> {
        self.events
            .iter()
            .map(|event| queue_name(&self.app, &self.name, *event))
    }

    /// Returns the name under which the receiver's state is stored. The name depends on the URL, so
    /// a new URL starts afresh.
    pub(super) fn state_name(&self) -> String {
        format!(
            "{}/{}/{:.16}",
            self.app,
            self.name,
            hash_key(self.url.as_str())
        )
    }

    /// Returns only the origin, since some services have their secret in the path.
    pub(super) fn shown_url(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) async fn call(&self, call: Call<'_>) -> Result<StatusCode, Failure> {
        let Call {
            id,
            event,
            at,
            items,
        } = call;
        let body = format!(
            r#"{{"type":"{event}","timestamp":"{}","data":{{"items":[{}]}}}}"#,
            at.rfc3339(),
            items.join(",")
        );
        let sent_at = Time::system().seconds();
        let signed = format!("{id}.{sent_at}.{body}");
        let signatures = self
            .keys
            .iter()
            .map(|key| format!("v1,{}", STANDARD.encode(hmac::sign(key, signed.as_bytes()))));
        let request = self
            .client
            .post(self.url.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .header(
                header::USER_AGENT,
                concat!("Fanfare/", env!("CARGO_PKG_VERSION")),
            )
            .header("webhook-id", id)
            .header("webhook-timestamp", sent_at)
            .header("webhook-signature", Vec::from_iter(signatures).join(" "));
        let result = request
            .body(body)
            .send()
            .await
            .map_err(unanswered)
            .and_then(|response| judge(&response));
        if result.is_ok() {
            self.metrics.successes.inc();
        } else {
            self.metrics.failures.inc();
        }
        result
    }
}

fn unanswered(error: reqwest::Error) -> Failure {
    let has_timed_out = error.is_timeout();
    let cause = if has_timed_out {
        format!("no answer within {} seconds", CALL_TIMEOUT.as_secs())
    } else {
        let error = anyhow::Error::from(error.without_url());
        format!("no answer: {}", error.root_cause())
    };
    Failure {
        status: None,
        retry_after: None,
        has_timed_out,
        cause,
    }
}

fn judge(response: &reqwest::Response) -> Result<StatusCode, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(status);
    }
    let cure = match status {
        StatusCode::GONE => "; it gets no more calls until a test of it succeeds",
        _ if status.is_redirection() => {
            "; redirects are not followed, so set `url` to where it leads"
        }
        _ => "",
    };
    Err(Failure {
        status: Some(status),
        retry_after: retry_after_in(response.headers()),
        has_timed_out: false,
        cause: format!("it answered {status}{cure}"),
    })
}
