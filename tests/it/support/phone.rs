//! An app on a phone, and the tokens with which its backend names its user.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{Http, Reply, Settings, now_ms};

const ROUTE: &str = "/v1/public/default/installation";
pub const PUBLIC_SECRET: &str = "a secret of the backend, long enough";
pub const PHONES: Settings = &[
    ("PUBLIC__PHONES", "true"),
    ("PUBLIC__SECRET", PUBLIC_SECRET),
    ("PUBLIC__TOPICS", "news,sport"),
    ("PUBLIC__ATTRIBUTES", "theme"),
];

/// Makes a JWT by hand, so that it does not depend on the library that checks it.
pub fn signed_token(secret: &str, claims: Value) -> String {
    let header = URL_SAFE_NO_PAD.encode(r#"{"alg":"HS256","typ":"JWT"}"#);
    let text = format!("{header}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let signature = hmac::sign(&key, text.as_bytes());
    format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature))
}

pub fn user_token(user: &str) -> String {
    signed_token(
        PUBLIC_SECRET,
        json!({"sub": user, "exp": now_ms() / 1000 + 3600}),
    )
}

/// One installation. Its secret is made from its name.
pub struct Phone(Http);

impl Phone {
    pub fn new(api: &Http, name: &str) -> Self {
        let mut client = api.clone();
        client.key = format!("{name:-<32}");
        Self(client)
    }

    pub async fn put(&self, change: Value) -> Reply {
        self.0.put(ROUTE, change).await
    }

    pub async fn get(&self) -> Reply {
        self.0.get(ROUTE).await
    }

    pub async fn delete(&self) -> Reply {
        self.0.delete(ROUTE).await
    }
}
