use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body as JSON. A body that is not JSON is kept as a string.
    pub body: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = String::from_utf8(response.bytes().await.unwrap().into()).unwrap();
        let is_json = headers.get("content-type").is_some_and(|kind| {
            ["application/json", "application/problem+json"].contains(&kind.to_str().unwrap())
        });
        Self {
            status,
            headers,
            body: if is_json {
                serde_json::from_str(&text).unwrap()
            } else {
                text.into()
            },
        }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(
            (200..300).contains(&self.status),
            "{} {}",
            self.status,
            self.body
        );
        self.body
    }

    #[track_caller]
    pub fn text(self) -> String {
        self.ok().as_str().unwrap().to_owned()
    }

    /// Asserts the refusal's status and code, and returns its `detail`.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        assert_eq!(
            (self.status, self.body["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.body
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(
            self.headers.contains_key("retry-after"),
            [429, 503].contains(&status)
        );
        self.body["detail"].as_str().unwrap().to_owned()
    }
}

#[derive(Clone)]
pub struct Http {
    pub url: String,
    pub key: String,
    client: reqwest::Client,
}

impl Http {
    pub fn new(url: &str, key: &str) -> Self {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(super::PATIENCE * 2);
        Self {
            url: url.trim_end_matches('/').into(),
            key: key.into(),
            client: client.build().unwrap(),
        }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(
            Method::from_bytes(method.as_bytes()).unwrap(),
            format!("{}{path}", self.url),
        );
        if self.key.is_empty() {
            request
        } else {
            request.bearer_auth(&self.key)
        }
    }

    /// Makes a request. If `body` is null, the request has no body.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        let request = self.request(method, path);
        Reply::to(if body.is_null() {
            request
        } else {
            request.json(&body)
        })
        .await
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.call("GET", path, Value::Null).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.call("PUT", path, body).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.call("POST", path, body).await
    }
}
