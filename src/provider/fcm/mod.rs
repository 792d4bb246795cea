//! Firebase Cloud Messaging, HTTP v1: one request for each recipient.

mod answers;
mod message;
mod oauth;
mod schema;

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderValue, Uri};
use url::Url;

pub(super) use message::{draft, warnings};
use oauth::{AccessTokens, ServiceAccount};

use super::answer::Reply;
use super::{Answer, Network, Provider, Rendered, Request, Verdict};
use crate::config;
use crate::domain::Address;

const GOOGLE: &str = "https://fcm.googleapis.com";

pub struct Fcm {
    uri: Uri,
    tokens: AccessTokens,
}

impl Fcm {
    /// `None` if FCM is not configured.
    pub fn new(settings: &config::Fcm, network: &Network, timeout: Duration) -> anyhow::Result<Option<Self>> {
        let Some(account) = settings.account_json()? else { return Ok(None) };
        let account = ServiceAccount::parse(&account)?;
        let project = settings.project_id.as_ref().or(account.project_id.as_ref());
        let project = project.context("the service account has no `project_id`; set `fcm.project_id`")?;
        let base = settings.url.as_ref().map_or(GOOGLE, Url::as_str).trim_end_matches('/');
        Ok(Some(Self {
            uri: format!("{base}/v1/projects/{project}/messages:send")
                .parse()
                .context("the project's id is malformed")?,
            tokens: AccessTokens::new(account, network.client(timeout)?),
        }))
    }
}

#[async_trait]
impl Provider for Fcm {
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request> {
        let (opening, target) = match address {
            Address::Token(token) => (r#"{"message":{"token":"#, token),
            Address::Fid(fid) => (r#"{"message":{"fid":"#, fid),
            _ => return None,
        };
        // The target is spliced in front of the rendered object's members.
        let members = rendered.payload.strip_prefix(b"{")?;
        let mut body = Vec::with_capacity(opening.len() + target.len() + members.len() + 4);
        body.extend_from_slice(opening.as_bytes());
        serde_json::to_writer(&mut body, target).ok()?;
        if members != b"}" {
            body.push(b',');
        }
        body.extend_from_slice(members);
        body.push(b'}');
        Some(Request::new(self.uri.clone(), rendered.headers.clone(), body))
    }

    async fn authorize(&self, _: &Uri) -> Result<HeaderValue, Answer> {
        self.tokens.get().await
    }

    fn judge(&self, reply: &Reply, authorization: &HeaderValue, _: bool) -> Answer {
        let answer = answers::classify(reply);
        if answer.verdict == Verdict::StaleToken {
            self.tokens.discard(authorization);
        }
        answer
    }

    fn probe(&self) -> Option<Request> {
        let body = r#"{"validate_only":true,"message":{"token":"fanfare-doctor","data":{"probe":"1"}}}"#;
        let json = (http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Some(Request::new(self.uri.clone(), [json].into_iter().collect(), body))
    }
}
