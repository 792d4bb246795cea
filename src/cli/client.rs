//! The HTTP client of a running service.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Host, Url};

use super::output::{items, say};

/// This also keeps a caller from hanging on a service that has frozen.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Refuses the names that a URL's path cannot hold.
pub fn parse_name(name: &str) -> Result<String, &'static str> {
    if ["", ".", ".."].contains(&name) {
        Err("give a name")
    } else {
        Ok(name.to_owned())
    }
}

#[derive(clap::Args)]
pub struct Connection {
    /// The service's base URL
    #[arg(
        long,
        env = "FANFARE_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:8080",
        help_heading = "Service"
    )]
    // This is not a `Url`: clap would repeat a wrong value, and that may be the key.
    pub service: String,
    /// The app's API key
    #[arg(
        long,
        env = "FANFARE_API_KEY",
        hide_env_values = true,
        value_name = "FANFARE_API_KEY",
        help_heading = "Service"
    )]
    pub api_key: String,
    /// Print the result as JSON
    #[arg(long, help_heading = "Service")]
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no answer from the service; check FANFARE_URL, and that `fanfare serve` is running")]
    Unreachable(#[source] reqwest::Error),
    #[error("{detail} ({status})")]
    Refused { status: StatusCode, detail: String },
}

impl ClientError {
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Refused { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
        }
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    connection: Connection,
}

impl Client {
    pub fn new(connection: Connection) -> anyhow::Result<Self> {
        let cure = "FANFARE_URL must begin with http:// or https://";
        let url = Url::parse(&connection.service).ok().context(cure)?;
        let is_local = match url.host().context(cure)? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        let mut builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if is_local {
            builder = builder.no_proxy();
        }
        Ok(Self {
            http: builder.build()?,
            url,
            connection,
        })
    }

    /// `path` is what follows `/v1`.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        // On the service's own machine, the variable may list several keys. The first is used.
        let key = self
            .connection
            .api_key
            .split(',')
            .next()
            .unwrap_or_default();
        self.http.request(method, url).bearer_auth(key.trim())
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().await.map_err(ClientError::Unreachable)?;
        self.check(response).await
    }

    /// Turns a refusal into an error. With `--json`, it also prints the problem.
    pub async fn check(&self, response: Response) -> Result<Response, ClientError> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem: Value = response.json().await.unwrap_or_default();
        if self.connection.json && problem.is_object() {
            say(&problem);
        }
        let detail = problem["detail"]
            .as_str()
            .unwrap_or("the answer is not Fanfare's; check FANFARE_URL");
        Err(ClientError::Refused {
            status,
            detail: detail.to_owned(),
        })
    }

    pub async fn fetch(&self, request: RequestBuilder) -> Result<Value, ClientError> {
        let response = self.send(request).await?;
        response.json().await.map_err(ClientError::Unreachable)
    }

    /// Fetches every page of a list, and returns them as one.
    pub async fn fetch_all(&self, path: &[&str]) -> Result<Value, ClientError> {
        self.fetch_up_to(usize::MAX, path, &[("limit", 1000)]).await
    }

    /// Returns the first `most` items of a list, as one page. A page of a search may be short
    /// before the end.
    pub async fn fetch_up_to(
        &self,
        most: usize,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<Value, ClientError> {
        let mut all = Vec::new();
        let mut cursor = None::<String>;
        loop {
            let request = self
                .request(Method::GET, path)
                .query(query)
                .query(&[("cursor", cursor)]);
            let page = self.fetch(request.timeout(REQUEST_TIMEOUT)).await?;
            all.extend(items(&page["items"]).cloned());
            cursor = page["next_cursor"].as_str().map(str::to_owned);
            if cursor.is_none() || all.len() >= most {
                // If the list is cut short, the cursor is dropped, since it would skip the items
                // that were cut off.
                let cursor = cursor.filter(|_| all.len() <= most);
                all.truncate(most);
                return Ok(serde_json::json!({"items": all, "next_cursor": cursor}));
            }
        }
    }

    /// Prints a reply as it came with `--json`, and in `describe`'s words without.
    pub fn show<T: DeserializeOwned>(
        &self,
        reply: &Value,
        describe: impl Fn(&T) -> String,
    ) -> anyhow::Result<T> {
        let read = T::deserialize(reply)
            .context("the answer is not what this version of the command expects")?;
        say(if self.connection.json {
            reply.to_string()
        } else {
            super::output::printable(&describe(&read))
        });
        Ok(read)
    }
}
