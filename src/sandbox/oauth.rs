//! Google's token endpoint.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_lc_rs::signature::RSA_PKCS1_2048_8192_SHA256;
use parking_lot::Mutex;
use serde_json::json;

use super::credentials::{now_seconds, read_jwt};
use super::exchange::Request;
use super::faults::Answer;
use super::{Sandbox, Service};

pub const ACCOUNT: &str = "fanfare@sandbox.example.com";
const USUAL_LIFE_SECONDS: u64 = 3599;
/// Google's run to about this, which matters to header compression.
const TOKEN_BYTES: usize = 1024;

/// Each token, with its expiry.
#[derive(Default)]
pub struct AccessTokens(Mutex<HashMap<String, Instant>>);

impl AccessTokens {
    pub fn is_valid(&self, token: &str) -> bool {
        self.0.lock().get(token).is_some_and(|expiry| Instant::now() < *expiry)
    }

    pub fn revoke_all(&self) {
        self.0.lock().clear();
    }

    fn issue(&self, life: Duration) -> String {
        let (mut tokens, now) = (self.0.lock(), Instant::now());
        let token: String =
            "ya29.".chars().chain(std::iter::repeat_with(fastrand::alphanumeric)).take(TOKEN_BYTES).collect();
        tokens.retain(|_, expiry| now < *expiry);
        tokens.insert(token.clone(), now + life);
        token
    }
}

pub fn judge(sandbox: &Sandbox, request: &Request) -> Result<Answer, Answer> {
    let refuse = |error, description| Answer::new(400, json!({"error": error, "error_description": description}));
    let form: HashMap<_, _> = form_urlencoded::parse(&request.body).collect();
    if form.get("grant_type").is_none_or(|grant| grant != "urn:ietf:params:oauth:grant-type:jwt-bearer") {
        return Err(refuse("unsupported_grant_type", "Invalid grant_type"));
    }
    let key = sandbox.credentials.account_key.public_key_raw();
    let claims = form.get("assertion").and_then(|jwt| read_jwt(jwt, &RSA_PKCS1_2048_8192_SHA256, key));
    let claims = claims.ok_or_else(|| refuse("invalid_grant", "Invalid JWT Signature."))?;
    let ([issued, expires], now) = (["iat", "exp"].map(|name| claims[name].as_i64().unwrap_or(0)), now_seconds());
    let holds = claims["header"]["alg"] == "RS256"
        && claims["iss"] == ACCOUNT
        && claims["aud"] == "https://oauth2.googleapis.com/token"
        && claims["scope"].as_str().is_some_and(|scope| scope.contains("/auth/firebase.messaging"))
        && (issued - 300..expires).contains(&now)
        && expires - issued <= 3600;
    if !holds {
        return Err(refuse("invalid_grant", "Invalid JWT: check iss, aud, scope, iat and exp."));
    }
    let life = sandbox.faults[&Service::Oauth].borrow().token_life_seconds.unwrap_or(u64::MAX).min(USUAL_LIFE_SECONDS);
    let token = sandbox.access_tokens.issue(Duration::from_secs(life));
    Ok(Answer::new(200, json!({"access_token": token, "expires_in": life, "token_type": "Bearer"})))
}
