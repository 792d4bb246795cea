//! The provider token. Apple refuses one older than an hour, and renewals less than 20 minutes
//! apart.

use std::time::Duration;

use anyhow::Context;
use http::HeaderValue;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::domain::Time;

const RENEW_AFTER: Duration = Duration::from_mins(50);
const APPLES_LEAST_GAP: Duration = Duration::from_mins(20);
/// Keeps a wrong clock, which makes every token look expired, from causing a renewal for each call.
const LEAST_FORCED_GAP: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Cache {
    token: Option<(HeaderValue, Instant)>,
    keep_until: Option<Instant>,
}

pub struct ProviderTokens {
    key: EncodingKey,
    key_id: String,
    team_id: String,
    cache: Mutex<Cache>,
}

impl ProviderTokens {
    pub fn new(pem: &[u8], key_id: String, team_id: String) -> anyhow::Result<Self> {
        let wanted = "it is not the .p8 key that Apple issues: a P-256 key in PKCS#8 PEM";
        let tokens = Self {
            key: EncodingKey::from_ec_pem(pem).ok().context(wanted)?,
            key_id,
            team_id,
            cache: Mutex::default(),
        };
        tokens.sign().context(wanted)?;
        Ok(tokens)
    }

    pub fn header(&self, now: Instant) -> anyhow::Result<HeaderValue> {
        let mut cache = self.cache.lock();
        if let Some((header, signed_at)) = &cache.token
            && now < *signed_at + RENEW_AFTER
        {
            return Ok(header.clone());
        }
        let header = self.sign()?;
        cache.token = Some((header.clone(), now));
        Ok(header)
    }

    pub fn discard(&self, stale: &HeaderValue, now: Instant) {
        let mut cache = self.cache.lock();
        if cache.keep_until.is_some_and(|until| now < until) {
            return;
        }
        let discarded = cache.token.take_if(|(header, _)| header == stale);
        if discarded.is_some() {
            cache.keep_until = Some(now + LEAST_FORCED_GAP);
        }
    }

    pub fn stop_renewing(&self, now: Instant) {
        self.cache.lock().keep_until = Some(now + APPLES_LEAST_GAP);
    }

    fn sign(&self) -> anyhow::Result<HeaderValue> {
        let mut header = Header::new(Algorithm::ES256);
        header.typ = None;
        header.kid = Some(self.key_id.clone());
        let claims = json!({"iss": self.team_id, "iat": Time::system().seconds()});
        let token = jsonwebtoken::encode(&header, &claims, &self.key)?;
        Ok(format!("bearer {token}").try_into()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens() -> ProviderTokens {
        ProviderTokens::new(
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .unwrap()
                .serialize_pem()
                .as_bytes(),
            "KEY".into(),
            "TEAM".into(),
        )
        .unwrap()
    }

    #[test]
    fn it_is_renewed_between_20_and_60_minutes_of_age() {
        let tokens = tokens();
        let start = Instant::now();
        let [first, at_20, at_59] =
            [0, 20, 59].map(|minutes| tokens.header(start + Duration::from_mins(minutes)).unwrap());
        assert_eq!(first, at_20);
        assert_ne!(first, at_59);
    }

    #[test]
    fn a_refused_token_is_renewed_unless_apple_asked_to_stop() {
        let tokens = tokens();
        let start = Instant::now();
        let first = tokens.header(start).unwrap();
        tokens.discard(&first, start);
        let second = tokens.header(start).unwrap();
        assert_ne!(first, second);
        tokens.stop_renewing(start);
        let later = start + Duration::from_mins(19);
        tokens.discard(&second, later);
        assert_eq!(tokens.header(later).unwrap(), second);
    }
}
