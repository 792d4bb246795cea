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

/// Google's default credentials. Their library keeps its token fresh, but gives up for good after
/// one refusal, and cannot be told that a token is stale. In both cases the credentials are made
/// anew.
pub struct DefaultCredentials {
    current: Mutex<Option<AccessTokenCredentials>>,
    /// The lock is held while a token is fetched, so only one fetch runs at a time.
    last_try: tokio::sync::Mutex<Option<LastTry>>,
    timeout: Duration,
}

/// The last attempt to fetch a token.
struct LastTry {
    ended_at: Instant,
    failure: Option<Answer>,
}

fn find_credentials() -> anyhow::Result<AccessTokenCredentials> {
    // The parser's error is dropped, since it may quote a key in the file.
    let found = Builder::default()
        .with_scopes([SCOPE, CLOUD_PLATFORM])
        .build_access_token_credentials()
        .ok();
    found.context(
        "the file that GOOGLE_APPLICATION_CREDENTIALS names, or gcloud's, cannot be read as \
         Google's credentials",
    )
}

/// Returns all the headers that the credentials need. Besides `authorization`, a person's login has
/// `x-goog-user-project`, without which FCM refuses it.
async fn headers_of(credentials: &AccessTokenCredentials) -> Result<HeaderMap, CredentialsError> {
    Ok(match credentials.headers(Extensions::new()).await? {
        CacheableResource::New { data, .. } => data,
        // This is returned only to a caller that names the headers it already has, as we never do.
        CacheableResource::NotModified => HeaderMap::new(),
    })
}

/// Describes an error by Google's own answer. The library wraps that in long advice, and the root
/// cause has only the status.
fn describe_error(error: CredentialsError) -> String {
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
            current: Some(find_credentials()?).into(),
            last_try: Default::default(),
            timeout,
        })
    }

    fn cached_headers(&self) -> Option<HeaderMap> {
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
        if let Some(header) = self.cached_headers() {
            return Ok(header);
        }
        let asked_at = Instant::now();
        let mut last_try = self.last_try.lock().await;
        // Another call may have fetched a token while this one waited for the lock.
        if let Some(headers) = self.cached_headers() {
            return Ok(headers);
        }
        if let Some(last) = &*last_try {
            let next_try_at = last.ended_at + LEAST_GAP;
            if let Some(failure) = &last.failure
                && asked_at < next_try_at
            {
                return Err(failure.clone());
            }
            tokio::time::sleep_until(next_try_at).await;
        }
        let fetched = self.fetch().await.inspect_err(|failure| {
            tracing::warn!(cause = failure.words.text, "no access token for FCM")
        });
        *last_try = Some(LastTry {
            ended_at: Instant::now(),
            failure: fetched.as_ref().err().cloned(),
        });
        fetched
    }

    async fn fetch(&self) -> Result<HeaderMap, Answer> {
        let fail = |verdict, cause: String| {
            Answer::unanswered(verdict, format!("default credentials: {cause}"))
        };
        let credentials =
            find_credentials().map_err(|error| fail(Verdict::Credentials, error.to_string()))?;
        let Ok(fetched) = timeout(self.timeout, headers_of(&credentials)).await else {
            let cause = "no token within `send.timeout`".to_owned();
            return Err(fail(Verdict::Unreachable, cause));
        };
        let token = fetched.map_err(|error| {
            let verdict = if error.is_transient() {
                Verdict::Unreachable
            } else {
                Verdict::Credentials
            };
            fail(verdict, describe_error(error))
        })?;
        *self.current.lock() = Some(credentials);
        Ok(token)
    }

    /// Discards the token if it is still `stale`. Many calls may report the same token at once.
    pub fn discard(&self, stale: &HeaderValue) {
        if self
            .cached_headers()
            .is_some_and(|headers| headers.get(AUTHORIZATION) == Some(stale))
        {
            *self.current.lock() = None;
        }
    }
}

/// Finds the project's id where Google's other libraries do: in a variable, in the credentials'
/// file, or else at the metadata server.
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
    let url = format!("http://{host}/computeMetadata/v1/project/project-id");
    let request = client.get(url).header("metadata-flavor", "Google");
    let response = request.send().await?.error_for_status()?;
    let project = response.text().await?;
    Ok(project.trim().into())
}
