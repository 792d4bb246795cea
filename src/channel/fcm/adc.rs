//! Google's Application Default Credentials: a metadata server, workload identity federation or
//! impersonation.

use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, CacheableResource, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::oauth::{LEAST_GAP, SCOPE};
use crate::channel::answer::{Answer, Verdict};
use crate::config::read_text_file;
use crate::domain::read_json;

/// A federated token is exchanged only under this scope.
const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The library keeps its token fresh, but gives up for good after one refusal, and cannot be told
/// that a token is stale. In both cases its credentials are made anew.
pub struct DefaultCredentials {
    current: Mutex<Option<AccessTokenCredentials>>,
    /// The end of the last try, and its failure. It is held during a try, so there is one at a
    /// time.
    last_try: tokio::sync::Mutex<Option<(Instant, Option<Answer>)>>,
    timeout: Duration,
}

fn find() -> anyhow::Result<AccessTokenCredentials> {
    // The parser's words may quote a key in the file.
    let found = Builder::default()
        .with_scopes([SCOPE, CLOUD_PLATFORM])
        .build_access_token_credentials()
        .ok();
    found.context(
        "the file that GOOGLE_APPLICATION_CREDENTIALS names, or gcloud's, cannot be read as Google's credentials",
    )
}

/// Beside `authorization`, a person's login has `x-goog-user-project`, without which FCM refuses
/// it.
async fn headers_of(credentials: &AccessTokenCredentials) -> Result<HeaderMap, CredentialsError> {
    Ok(match credentials.headers(Extensions::new()).await? {
        CacheableResource::New { data, .. } => data,
        // That answers only a caller who names the headers that it has.
        CacheableResource::NotModified => HeaderMap::new(),
    })
}

/// The library wraps Google's answer in long advice of its own, and the root cause has only the
/// status.
fn googles_words(error: CredentialsError) -> String {
    let error = anyhow::Error::from(error);
    let answer = error
        .chain()
        .find_map(|cause| Some(cause.to_string().split_once("body=<")?.1.to_owned()));
    let answer = answer
        .as_deref()
        .and_then(|answer| answer.rsplit_once('>'))
        .map_or("", |(answer, _)| answer);
    let words = Vec::from_iter(answer.split_whitespace()).join(" ");
    format!("{words:.200} {}", error.root_cause())
        .trim_start()
        .to_owned()
}

impl DefaultCredentials {
    pub fn new(timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self {
            current: Some(find()?).into(),
            last_try: Default::default(),
            timeout,
        })
    }

    fn at_hand(&self) -> Option<HeaderMap> {
        let credentials = self.current.lock().clone()?;
        headers_of(&credentials).now_or_never()?.ok()
    }

    /// Returns the value of `authorization`, and adds the credentials' other headers to `request`.
    pub async fn authorize(&self, request: &mut HeaderMap) -> Result<HeaderValue, Answer> {
        let mut headers = self.get().await?;
        let authorization = headers.remove(AUTHORIZATION);
        request.extend(headers);
        authorization.ok_or_else(|| {
            Answer::unanswered(
                Verdict::Credentials,
                "default credentials: there is no token",
            )
        })
    }

    async fn get(&self) -> Result<HeaderMap, Answer> {
        if let Some(header) = self.at_hand() {
            return Ok(header);
        }
        let asked_at = Instant::now();
        let mut last_try = self.last_try.lock().await;
        match (self.at_hand(), &*last_try) {
            (Some(header), _) => return Ok(header),
            (None, Some((ended, Some(failure)))) if asked_at < *ended + LEAST_GAP => {
                return Err(failure.clone());
            }
            (None, Some((ended, _))) => tokio::time::sleep_until(*ended + LEAST_GAP).await,
            (None, None) => {}
        }
        let fetched = self.fetch().await.inspect_err(|failure| {
            tracing::warn!(cause = failure.words.text, "no access token for FCM")
        });
        *last_try = Some((Instant::now(), fetched.clone().err()));
        fetched
    }

    async fn fetch(&self) -> Result<HeaderMap, Answer> {
        let fail = |verdict, cause: String| {
            Answer::unanswered(verdict, format!("default credentials: {cause}"))
        };
        let credentials = find().map_err(|error| fail(Verdict::Credentials, error.to_string()))?;
        let token = timeout(self.timeout, headers_of(&credentials)).await;
        let token = token
            .map_err(|_| {
                fail(
                    Verdict::Unreachable,
                    "no token within `send.timeout`".into(),
                )
            })?
            .map_err(|error| {
                let verdict = if error.is_transient() {
                    Verdict::Unreachable
                } else {
                    Verdict::Credentials
                };
                fail(verdict, googles_words(error))
            })?;
        *self.current.lock() = Some(credentials);
        Ok(token)
    }

    /// Many calls learn at once that a token is stale; only the first has anything to discard.
    pub fn discard(&self, stale: &HeaderValue) {
        if self
            .at_hand()
            .is_some_and(|headers| headers.get(AUTHORIZATION) == Some(stale))
        {
            *self.current.lock() = None;
        }
    }
}

/// From where Google's other libraries take it: a variable, the credentials' file, or else the
/// metadata server.
pub async fn default_project(client: &reqwest::Client) -> anyhow::Result<String> {
    let variable = |name| {
        std::env::var(name)
            .ok()
            .filter(|value: &String| !value.is_empty())
    };
    if let Some(project) = variable("GOOGLE_CLOUD_PROJECT") {
        return Ok(project);
    }
    if let Some(path) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
        let file: Value = read_json(read_text_file(path.as_ref())?.as_bytes())?;
        return Ok(file["project_id"]
            .as_str()
            .context("the credentials' file names none")?
            .into());
    }
    let host = variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
    let request = client
        .get(format!(
            "http://{host}/computeMetadata/v1/project/project-id"
        ))
        .header("metadata-flavor", "Google");
    Ok(request
        .send()
        .await?
        .error_for_status()?
        .text()
        .await?
        .trim()
        .into())
}
