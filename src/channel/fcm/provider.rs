//! Sets up an app's route to FCM, and addresses and authorises its requests.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderValue, Uri};
use url::Url;

use super::adc::{DefaultCredentials, default_project};
use super::oauth::{AccessTokens, ServiceAccount};

use super::{answers, message};
use crate::channel::answer::{Answer, Reply, Verdict};
use crate::channel::contract::{AppSetup, Descriptor, Provider, Request, Route, SentAs};
use crate::channel::draft::Rendered;
use crate::domain::{Address, Destination};

const GOOGLE: &str = "https://fcm.googleapis.com";

pub const DESCRIPTOR: Descriptor = Descriptor {
    draft: message::draft,
    check_data: message::check_data,
    warnings: message::warnings,
    routes: |app| {
        Box::pin(async {
            let found = route(app)
                .await
                .with_context(|| app.describe("fcm.credentials"))?;
            Ok(found.into_iter().collect())
        })
    },
    credentials: (
        "fcm.credentials",
        " to a current key file of a service account that may send with the FCM API; with `adc`, \
         give that permission to the workload's own account, and check its federation",
    ),
};

async fn route(app: &AppSetup<'_>) -> anyhow::Result<Option<Route>> {
    let settings = &app.settings.fcm;
    let (tokens, project) = if settings.uses_adc() {
        let tokens = Tokens::Default(DefaultCredentials::new(app.timeout)?.into());
        match &settings.project_id {
            Some(project) => (tokens, project.clone()),
            None => {
                // A metadata server is never behind a proxy.
                let client = app.network.clone().without_proxies().client(app.timeout)?;
                let project = default_project(&client)
                    .await
                    .context("the project is not known; set `fcm.project_id`")?;
                (tokens, project)
            }
        }
    } else {
        let Some(account) = settings.account_json()? else {
            return Ok(None);
        };
        let account = ServiceAccount::parse(&account)?;
        let project = settings.project_id.clone().or(account.project_id.clone());
        let project =
            project.context("the service account has no `project_id`; set `fcm.project_id`")?;
        let client = app.network.client(app.timeout)?;
        let tokens = Tokens::OfAccount(AccessTokens::new(account, client));
        (tokens, project)
    };
    let base = settings
        .url
        .as_ref()
        .map_or(GOOGLE, Url::as_str)
        .trim_end_matches('/');
    let provider = Arc::new(Fcm {
        uri: format!("{base}/v1/projects/{project}/messages:send")
            .parse()
            .context("the project's id is malformed")?,
        tokens,
    });
    Ok(Some(Route {
        destination: Destination::fcm(),
        provider,
        rate: settings.rate,
        ramp: settings.ramp,
    }))
}

struct Fcm {
    uri: Uri,
    tokens: Tokens,
}

enum Tokens {
    OfAccount(AccessTokens),
    Default(Box<DefaultCredentials>),
}

#[async_trait]
impl Provider for Fcm {
    fn request(&self, rendered: &Rendered, address: &Address, _: Option<&str>) -> Option<Request> {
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
        Some(Request::new(self.uri.clone(), rendered.headers(), body))
    }

    async fn authorize(&self, request: &mut Request) -> Result<HeaderValue, Answer> {
        match &self.tokens {
            Tokens::OfAccount(tokens) => tokens.get().await,
            // The future is boxed, so that it does not enlarge every call.
            Tokens::Default(tokens) => Box::pin(tokens.authorize(request.http.headers_mut())).await,
        }
    }

    fn judge(&self, reply: &Reply, authorization: &HeaderValue, _: SentAs) -> Answer {
        let answer = answers::classify(reply);
        if answer.verdict == Verdict::StaleToken {
            match &self.tokens {
                Tokens::OfAccount(tokens) => tokens.discard(authorization),
                Tokens::Default(tokens) => tokens.discard(authorization),
            }
        }
        answer
    }

    fn probes(&self) -> Vec<(Option<String>, Request)> {
        let body =
            r#"{"validate_only":true,"message":{"token":"fanfare-doctor","data":{"probe":"1"}}}"#;
        let json = (
            http::header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        let request = Request::new(self.uri.clone(), [json].into_iter().collect(), body);
        vec![(None, request)]
    }
}
