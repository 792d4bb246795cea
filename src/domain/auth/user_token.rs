//! A backend tells a phone or a browser who its user is with a JWT, which it signs under
//! `public.secret`.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::json;

use crate::domain::{Name, Refusal, Time};

/// As seconds this is in the year 5138, and as milliseconds in 1973.
const LATEST_EXPIRY: f64 = 1e11;

#[derive(Deserialize)]
struct Claims {
    sub: Name,
    exp: f64,
    nbf: Option<f64>,
}

/// Signs and checks one app's tokens.
pub struct UserTokens {
    app: String,
    secret: String,
    validation: Validation,
}

pub fn refuse_user_token(cause: &str) -> Refusal {
    let detail = format!("`user_token` is refused: {cause}");
    Refusal::forbidden("invalid_user_token", detail).about("user_token")
}

impl UserTokens {
    pub fn new(app: &str, secret: &str) -> Self {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[app]);
        // Times are judged by the store's clock, which all nodes share.
        validation.required_spec_claims.clear();
        validation.validate_exp = false;
        Self {
            app: app.to_owned(),
            secret: secret.to_owned(),
            validation,
        }
    }

    pub fn sign(&self, user: &Name, life: Duration, now: Time) -> anyhow::Result<String> {
        let claims = json!({"sub": user, "aud": self.app, "exp": (now + life).seconds()});
        let key = EncodingKey::from_secret(self.secret.as_bytes())?;
        let token = jsonwebtoken::encode(&Header::default(), &claims, &key)?;
        Ok(token)
    }

    /// Returns the user whom the token names.
    pub fn check(&self, token: &str, now: Time) -> Result<Name, Refusal> {
        let decoded = DecodingKey::from_secret(self.secret.as_bytes())
            .and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &self.validation));
        let claims = decoded.map_err(|error| {
            refuse_user_token(match error.kind() {
                ErrorKind::InvalidSignature => "it is not signed with this app's `public.secret`",
                ErrorKind::InvalidAudience => "its `aud` is not this app's name",
                _ => "it must be a JWT that is signed with HS256, and has `sub` and `exp`",
            })
        });
        let Claims { sub, exp, nbf } = claims?.claims;
        let now = now.seconds() as f64;
        let cause = if exp <= now {
            "it has expired; ask the backend for a new one"
        } else if exp > LATEST_EXPIRY {
            "its `exp` must be in seconds, not milliseconds"
        } else if nbf.is_some_and(|start| start > now + CLOCK_SLACK_SECONDS) {
            "its `nbf` has not come yet"
        } else {
            return Ok(sub);
        };
        Err(refuse_user_token(cause))
    }
}

/// A backend's clock may be a little ahead, and its new token must still work at once.
const CLOCK_SLACK_SECONDS: f64 = 60.0;

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use serde_json::Value;

    use super::*;

    const SECRET: &str = "0123456789abcdef";
    const NOW: Time = Time(1_000_000_000_000);
    const LATER: i64 = 1_000_000_001;

    fn signed(algorithm: Algorithm, secret: &str, claims: Value) -> String {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &key).unwrap()
    }

    #[test]
    fn a_backends_token_names_its_user() {
        let tokens = UserTokens::new("shop", SECRET);
        let ana = Name("ana".into());
        let own = tokens.sign(&ana, Duration::from_secs(1), NOW).unwrap();
        assert_eq!(tokens.check(&own, NOW).unwrap(), ana);
        let numbered = signed(Algorithm::HS256, SECRET, json!({"sub": 42, "exp": LATER}));
        assert_eq!(tokens.check(&numbered, NOW).unwrap().0, "42");
    }

    #[test]
    fn every_other_token_is_refused() {
        let good = json!({"sub": "ana", "exp": LATER});
        let with = |claims| signed(Algorithm::HS256, SECRET, claims);
        let part = |value: &Value| URL_SAFE_NO_PAD.encode(value.to_string());
        let refused = [
            signed(Algorithm::HS256, "another app's secret", good.clone()),
            signed(Algorithm::HS512, SECRET, good.clone()),
            format!("{}.{}.", part(&json!({"alg": "none"})), part(&good)),
            format!("{}.{}.", part(&json!({"alg": "HS256"})), part(&good)),
            with(json!({"sub": "ana"})),
            with(json!({"exp": LATER})),
            with(json!({"sub": "", "exp": LATER})),
            with(json!({"sub": "ana", "exp": LATER - 1})),
            with(json!({"sub": "ana", "exp": LATER * 1000})),
            with(json!({"sub": "ana", "exp": LATER + 900, "nbf": LATER + 600})),
            with(json!({"sub": "ana", "exp": LATER, "aud": "blog"})),
            "ana".into(),
        ];
        for token in refused {
            let refusal = UserTokens::new("shop", SECRET)
                .check(&token, NOW)
                .unwrap_err();
            assert_eq!(refusal.code, "invalid_user_token", "{token}");
        }
    }
}
