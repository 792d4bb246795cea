use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderValue, Uri};
use url::Url;

use super::oauth::{AccessTokens, ServiceAccount};

use super::{answers, message};
use crate::domain::{Address, Destination};
use crate::provider::answer::{Answer, Reply, Verdict};
use crate::provider::channel::{AppSetup, Descriptor, Provider, Request, Route};
use crate::provider::draft::Rendered;

const GOOGLE: &str = "https://fcm.googleapis.com";

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: message::draft,
    check_data: message::check_data,
    warnings: message::warnings,
    routes: |app| Ok(route(app).with_context(|| app.describe("fcm.credentials"))?.into_iter().collect()),
    credentials: ("fcm.credentials", " to a current key file of a service account that may send with the FCM API"),
};

fn route(app: &AppSetup) -> anyhow::Result<Option<Route>> {
    let settings = &app.settings.fcm;
    let Some(account) = settings.account_json()? else { return Ok(None) };
    let account = ServiceAccount::parse(&account)?;
    let project = settings.project_id.as_ref().or(account.project_id.as_ref());
    let project = project.context("the service account has no `project_id`; set `fcm.project_id`")?;
    let base = settings.url.as_ref().map_or(GOOGLE, Url::as_str).trim_end_matches('/');
    let provider = Arc::new(Fcm {
        uri: format!("{base}/v1/projects/{project}/messages:send").parse().context("the project's id is malformed")?,
        tokens: AccessTokens::new(account, app.network.client(app.timeout)?),
    });
    Ok(Some(Route { destination: Destination::fcm(), provider, rate: settings.rate, ramp: settings.ramp }))
}

struct Fcm {
    uri: Uri,
    tokens: AccessTokens,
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
        let members = rendered.payload.as_bytes().strip_prefix(b"{")?;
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
