//! The key by which push services know an app, and the tokens signed with it.

use std::collections::HashMap;

use anyhow::Context;
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::encoding::{AsBigEndian, AsDer, EcPrivateKeyBin, Pkcs8V1Der};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::uri::Authority;
use http::{HeaderValue, Uri};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::config::pasted_key;
use crate::domain::{FINGERPRINT_CHARS, Time, decode_base64};

const LIFE_SECONDS: i64 = 12 * 3600;
const MAX_CACHED: usize = 1024;

#[derive(Clone)]
pub struct VapidKey {
    signing: EncodingKey,
    /// The public key: its uncompressed point, as unpadded base64url.
    pub public: String,
}

impl VapidKey {
    /// Makes a new private key, in the form that `parse` and other libraries read.
    pub fn generate() -> anyhow::Result<String> {
        let scalar: EcPrivateKeyBin = PrivateKey::generate(&ECDH_P256)?.as_be_bytes()?;
        Ok(URL_SAFE_NO_PAD.encode(scalar.as_ref()))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = pasted_key(text);
        let bytes = match PrivateKeyDer::from_pem_slice(text.as_bytes()) {
            Ok(der) => Some(der.secret_der().to_vec()),
            Err(_) => decode_base64(&text.replace(char::is_whitespace, "")),
        };
        let key = bytes.and_then(|bytes| private_key_from(&bytes));
        let key = key.context(
            "give a P-256 private key, as 32 bytes in base64url, as PEM text or as DER in base64",
        )?;
        let pkcs8: Pkcs8V1Der = key.as_der()?;
        Ok(Self {
            signing: EncodingKey::from_ec_der(pkcs8.as_ref()),
            public: URL_SAFE_NO_PAD.encode(key.compute_public_key()?),
        })
    }

    pub fn fingerprint(&self) -> &str {
        &self.public[..FINGERPRINT_CHARS]
    }
}

/// Reads a bare scalar or DER. Libraries that treat the scalar as a number drop a leading zero
/// byte, or add one for the sign.
fn private_key_from(bytes: &[u8]) -> Option<PrivateKey> {
    match (bytes.len(), bytes) {
        (31, scalar) => PrivateKey::from_private_key(&ECDH_P256, &[&[0], scalar].concat()).ok(),
        (32, scalar) | (33, [0, scalar @ ..]) => {
            PrivateKey::from_private_key(&ECDH_P256, scalar).ok()
        }
        (_, der) => PrivateKey::from_private_key_der(&ECDH_P256, der).ok(),
    }
}

struct CachedToken {
    header: HeaderValue,
    /// When the token was signed, in seconds since the Unix epoch.
    signed_at: i64,
}

/// Keeps one token for each push service, and renews it at half of its life.
pub struct VapidTokens {
    key: VapidKey,
    subject: String,
    cache: Mutex<HashMap<Authority, CachedToken>>,
}

impl VapidTokens {
    pub fn new(key: VapidKey, subject: String) -> Self {
        Self {
            key,
            subject,
            cache: Mutex::default(),
        }
    }

    pub fn fingerprint(&self) -> &str {
        self.key.fingerprint()
    }

    pub fn header(&self, endpoint: &Uri) -> anyhow::Result<HeaderValue> {
        let authority = endpoint.authority().context("the endpoint has no host")?;
        let now = Time::system().seconds();
        let mut cache = self.cache.lock();
        if let Some(cached) = cache.get(authority)
            && now < cached.signed_at + LIFE_SECONDS / 2
        {
            return Ok(cached.header.clone());
        }
        let host = authority.as_str().to_ascii_lowercase();
        let audience = format!("https://{}", host.strip_suffix(":443").unwrap_or(&host));
        let claims = json!({"aud": audience, "exp": now + LIFE_SECONDS, "sub": self.subject});
        let token =
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.key.signing)?;
        let header = HeaderValue::try_from(format!("vapid t={token}, k={}", self.key.public))?;
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let cached = CachedToken {
            header: header.clone(),
            signed_at: now,
        };
        cache.insert(authority.clone(), cached);
        Ok(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_and_its_pem_are_the_same_key() {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let scalar: EcPrivateKeyBin =
            PrivateKey::from_private_key_der(&ECDH_P256, pair.serialized_der())
                .unwrap()
                .as_be_bytes()
                .unwrap();
        let padded = base64::engine::general_purpose::STANDARD.encode(scalar.as_ref());
        let pem = pair.serialize_pem();
        let der = base64::engine::general_purpose::STANDARD.encode(pair.serialized_der());
        for text in [
            pem.replace('\n', "\r\n"),
            pem.replace('\n', "\\n"),
            format!("\"{pem}\""),
            pem,
            der,
            padded,
        ] {
            assert_eq!(
                VapidKey::parse(&text).unwrap().public,
                URL_SAFE_NO_PAD.encode(pair.public_key_raw())
            );
        }
        assert!(VapidKey::parse(&URL_SAFE_NO_PAD.encode(pair.public_key_raw())).is_err());
    }

    #[test]
    fn a_leading_zero_byte_makes_no_difference() {
        let public = |zeros: usize| {
            VapidKey::parse(&URL_SAFE_NO_PAD.encode([vec![0; zeros], vec![7; 31]].concat()))
                .unwrap()
                .public
        };
        assert_eq!([public(0), public(2)], [public(1), public(1)]);
    }

    #[test]
    fn the_audience_is_the_origin_with_only_an_unusual_port() {
        let tokens = VapidTokens::new(
            VapidKey::parse(&VapidKey::generate().unwrap()).unwrap(),
            "mailto:a@example.org".into(),
        );
        for (endpoint, origin) in [
            ("https://Push.example:443/a", "https://push.example"),
            ("https://push.example:8443/a?b", "https://push.example:8443"),
        ] {
            let header = tokens.header(&endpoint.parse().unwrap()).unwrap();
            let claims = URL_SAFE_NO_PAD
                .decode(header.to_str().unwrap().split('.').nth(1).unwrap())
                .unwrap();
            assert_eq!(
                serde_json::from_slice::<serde_json::Value>(&claims).unwrap()["aud"],
                origin
            );
            assert_eq!(tokens.header(&endpoint.parse().unwrap()).unwrap(), header);
        }
    }
}
