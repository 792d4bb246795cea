//! A service account's access token. It is cached, and renewed early while the old one still works.
//! Only one refresh runs at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::HeaderValue;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;

use crate::channel::answer::{Answer, Reply, Verdict};
use crate::config::pasted_key;
use crate::domain::{Time, read_json};

pub const SCOPE: &str = "https://www.googleapis.com/auth/firebase.messaging";
/// Google wants this audience even when `token_uri` names a different URL.
const AUDIENCE: &str = "https://oauth2.googleapis.com/token";
const LONGEST_LIFE_SECONDS: u64 = 3600;
const RENEW_EARLY: Duration = Duration::from_secs(225);
const RETIRE_EARLY: Duration = Duration::from_secs(10);
/// Keeps a refusing provider, or a failing token endpoint, from causing a fetch for each call.
pub const LEAST_GAP: Duration = Duration::from_millis(500);

pub struct ServiceAccount {
    pub project_id: Option<String>,
    email: String,
    key_id: Option<String>,
    key: EncodingKey,
    token_uri: Url,
}

impl ServiceAccount {
    /// Parses a service account's JSON. No error quotes the text, which holds the private key.
    pub fn parse(json: &str) -> anyhow::Result<Self> {
        let advice = "it is not a service account's key file; make one in the Firebase console, \
                      under Project settings, Service accounts";
        let file: Value = read_json(json.as_bytes()).context(advice)?;
        let kind = file["type"].as_str().unwrap_or_default();
        anyhow::ensure!(
            !kind.contains("external") && !kind.contains("impersonated"),
            "the file is for federation or impersonation; name it in \
             GOOGLE_APPLICATION_CREDENTIALS, and set this to `adc`"
        );
        let text = |name: &str| file[name].as_str().map(str::to_owned);
        let needed = |name| {
            text(name)
                .with_context(|| format!("`{name}` is missing"))
                .context(advice)
        };
        let email = needed("client_email")?;
        let pem = needed("private_key")?;
        let key = EncodingKey::from_rsa_pem(pasted_key(&pem).as_bytes())
            .ok()
            .context("its `private_key` is not an RSA key in PEM")?;
        let account = Self {
            project_id: text("project_id"),
            email,
            key_id: text("private_key_id"),
            key,
            token_uri: text("token_uri")
                .as_deref()
                .unwrap_or(AUDIENCE)
                .parse()
                .context("its `token_uri` is no URL")?,
        };
        account
            .assertion()
            .context("its `private_key` cannot sign")?;
        Ok(account)
    }

    fn assertion(&self) -> jsonwebtoken::errors::Result<String> {
        let now = Time::system().seconds();
        let expiry = now + LONGEST_LIFE_SECONDS as i64;
        let claims =
            json!({"iss": self.email, "scope": SCOPE, "aud": AUDIENCE, "iat": now, "exp": expiry});
        let mut header = Header::new(Algorithm::RS256);
        header.kid = self.key_id.clone();
        jsonwebtoken::encode(&header, &claims, &self.key)
    }
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
    retire_at: Instant,
}

type Refresh = Shared<BoxFuture<'static, Result<HeaderValue, Answer>>>;

#[derive(Default)]
struct Cache {
    token: Option<Token>,
    refresh: Option<Refresh>,
    last_fetch: Option<Instant>,
}

#[derive(Clone)]
pub struct AccessTokens {
    account: Arc<ServiceAccount>,
    client: reqwest::Client,
    cache: Arc<Mutex<Cache>>,
}

impl AccessTokens {
    pub fn new(account: ServiceAccount, client: reqwest::Client) -> Self {
        Self {
            account: account.into(),
            client,
            cache: Arc::default(),
        }
    }

    pub async fn get(&self) -> Result<HeaderValue, Answer> {
        let refresh = {
            let mut cache = self.cache.lock();
            let now = Instant::now();
            if let Some(token) = &cache.token
                && now < token.retire_at
            {
                let header = token.header.clone();
                if now >= token.renew_at {
                    // The refresh runs in its own task, so this call need not wait for it.
                    drop(self.refresh(&mut cache));
                }
                return Ok(header);
            }
            self.refresh(&mut cache)
        };
        refresh.await
    }

    /// Discards the token if it is still `stale`. Many calls may report the same token at once.
    pub fn discard(&self, stale: &HeaderValue) {
        self.cache
            .lock()
            .token
            .take_if(|token| token.header == stale);
    }

    /// Returns the refresh that is under way, and starts one if there is none. It has a task of its
    /// own, so it outlives whoever asked.
    fn refresh(&self, cache: &mut Cache) -> Refresh {
        let tokens = self.clone();
        let last_fetch = cache.last_fetch;
        let run = async move {
            if let Some(last) = last_fetch {
                tokio::time::sleep_until(last + LEAST_GAP).await;
            }
            let started = Instant::now();
            let fetched = tokens.fetch().await;
            let mut cache = tokens.cache.lock();
            cache.refresh = None;
            cache.last_fetch = Some(started);
            let token = fetched.inspect_err(|failure| {
                tracing::warn!(cause = failure.words.text, "no access token for FCM")
            })?;
            Ok(cache.token.insert(token).header.clone())
        };
        let start = || {
            let refresh = run.boxed().shared();
            tokio::spawn(refresh.clone());
            refresh
        };
        cache.refresh.get_or_insert_with(start).clone()
    }

    async fn fetch(&self) -> Result<Token, Answer> {
        let unreachable = |error: reqwest::Error| {
            let error = anyhow::Error::from(error.without_url());
            Answer::unanswered(Verdict::Unreachable, format!("token endpoint: {error:#}"))
        };
        let assertion = self
            .account
            .assertion()
            .map_err(|error| Answer::unanswered(Verdict::Credentials, error.to_string()))?;
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", &assertion),
        ];
        let asked = Instant::now();
        let response = self
            .client
            .post(self.account.token_uri.clone())
            .form(&form)
            .send()
            .await
            .map_err(unreachable)?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let reply = Reply {
            status,
            headers,
            body: response.bytes().await.map_err(unreachable)?.into(),
        };

        let body = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        let granted = body["access_token"].as_str().filter(|_| status == 200);
        if let Some(header) =
            granted.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok())
        {
            let expires_in = body["expires_in"].as_u64().unwrap_or(u64::MAX);
            let life = Duration::from_secs(expires_in.min(LONGEST_LIFE_SECONDS));
            let renew_at = asked + life - RENEW_EARLY.min(life / 2);
            let retire_at = asked + life - RETIRE_EARLY.min(life / 4);
            return Ok(Token {
                header,
                renew_at,
                retire_at,
            });
        }
        let error = body["error"].as_str().unwrap_or("no access token");
        let is_temporary = [
            "internal_failure",
            "server_error",
            "temporarily_unavailable",
        ]
        .contains(&error);
        let refused =
            (400..500).contains(&status) && ![408, 429].contains(&status) && !is_temporary;
        let text = format!(
            "token endpoint: {error} {}",
            body["error_description"].as_str().unwrap_or_default()
        );
        let verdict = if refused {
            Verdict::Credentials
        } else {
            Verdict::Unreachable
        };
        Err(reply.answer(verdict, text.trim_end()))
    }
}
