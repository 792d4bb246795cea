//! Google's Application Default Credentials: a metadata server, workload identity federation or impersonation.

use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use google_cloud_auth::credentials::{AccessToken, AccessTokenCredentials, Builder};
use http::HeaderValue;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::oauth::{LEAST_GAP, SCOPE};
use crate::config::read_text_file;
use crate::domain::read_json;
use crate::provider::answer::{Answer, Verdict};

/// A federated token is exchanged only under this scope.
const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The library keeps its token fresh, but gives up for good after one refusal, and cannot be told that a token is
/// stale. In both cases its credentials are made anew.
pub struct DefaultCredentials {
    current: Mutex<Option<AccessTokenCredentials>>,
    /// The end of the last try, and its failure. It is held during a try, so there is one at a time.
    last_try: tokio::sync::Mutex<Option<(Instant, Option<Answer>)>>,
    timeout: Duration,
}

fn find() -> anyhow::Result<AccessTokenCredentials> {
    // The parser's words may quote a key in the file.
    let found = Builder::default().with_scopes([SCOPE, CLOUD_PLATFORM]).build_access_token_credentials().ok();
    found.context(
        "the file that GOOGLE_APPLICATION_CREDENTIALS names, or gcloud's, cannot be read as Google's credentials",
    )
}

fn header(AccessToken { token, .. }: AccessToken) -> Option<HeaderValue> {
    HeaderValue::try_from(format!("Bearer {token}")).ok()
}

impl DefaultCredentials {
    pub fn new(timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self { current: Some(find()?).into(), last_try: Default::default(), timeout })
    }

    fn at_hand(&self) -> Option<HeaderValue> {
        let credentials = self.current.lock().clone()?;
        header(credentials.access_token().now_or_never()?.ok()?)
    }

    pub async fn get(&self) -> Result<HeaderValue, Answer> {
        if let Some(header) = self.at_hand() {
            return Ok(header);
        }
        let (asked_at, mut last_try) = (Instant::now(), self.last_try.lock().await);
        match (self.at_hand(), &*last_try) {
            (Some(header), _) => return Ok(header),
            (None, Some((ended, Some(failure)))) if asked_at < *ended + LEAST_GAP => return Err(failure.clone()),
            (None, Some((ended, _))) => tokio::time::sleep_until(*ended + LEAST_GAP).await,
            (None, None) => {}
        }
        let fetched = self
            .fetch()
            .await
            .inspect_err(|failure| tracing::warn!(cause = failure.words.text, "no access token for FCM"));
        *last_try = Some((Instant::now(), fetched.clone().err()));
        fetched
    }

    async fn fetch(&self) -> Result<HeaderValue, Answer> {
        let fail = |verdict, cause: String| Answer::unanswered(verdict, format!("default credentials: {cause}"));
        let credentials = find().map_err(|error| fail(Verdict::Credentials, error.to_string()))?;
        let token = timeout(self.timeout, credentials.access_token()).await;
        let token = token.map_err(|_| fail(Verdict::Unreachable, "no token within `send.timeout`".into()))?.map_err(
            |error| {
                let verdict = if error.is_transient() { Verdict::Unreachable } else { Verdict::Credentials };
                fail(verdict, anyhow::Error::from(error).root_cause().to_string())
            },
        )?;
        *self.current.lock() = Some(credentials);
        header(token).ok_or_else(|| fail(Verdict::Credentials, "the token is malformed".into()))
    }

    /// Many calls learn at once that a token is stale; only the first has anything to discard.
    pub fn discard(&self, stale: &HeaderValue) {
        if self.at_hand().is_some_and(|header| header == stale) {
            *self.current.lock() = None;
        }
    }
}

/// From where Google's other libraries take it: a variable, the credentials' file, or else the metadata server.
pub async fn default_project(client: &reqwest::Client) -> anyhow::Result<String> {
    let variable = |name| std::env::var(name).ok().filter(|value: &String| !value.is_empty());
    if let Some(project) = variable("GOOGLE_CLOUD_PROJECT") {
        return Ok(project);
    }
    if let Some(path) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
        let file: Value = read_json(read_text_file(path.as_ref())?.as_bytes())?;
        return Ok(file["project_id"].as_str().context("the credentials' file names none")?.into());
    }
    let host = variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
    let request =
        client.get(format!("http://{host}/computeMetadata/v1/project/project-id")).header("metadata-flavor", "Google");
    Ok(request.send().await?.error_for_status()?.text().await?.trim().into())
}
