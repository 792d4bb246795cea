//! A push service, and the browser behind it. A real service accepts what no browser could decrypt; this one does not.

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey, UnparsedPublicKey, agree};
use aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED;
use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::Sandbox;
use super::credentials::{now_seconds, read_jwt};
use super::exchange::{Reading, Request};
use super::faults::{Answer, Behaviour};

const MAX_BYTES: usize = 4096;

/// All of the sandbox's browsers have the same keys, on every run, so that registrations outlive a restart.
pub struct Browser {
    private_key: PrivateKey,
    public_key: Vec<u8>,
    auth: [u8; 16],
}

impl Browser {
    pub fn new() -> anyhow::Result<Self> {
        let scalar = digest::digest(&digest::SHA256, b"the sandbox's browser");
        let private_key = PrivateKey::from_private_key(&ECDH_P256, scalar.as_ref())?;
        Ok(Self {
            public_key: private_key.compute_public_key()?.as_ref().into(),
            private_key,
            auth: *b"sandbox's secret",
        })
    }

    pub fn keys(&self) -> Value {
        json!({"p256dh": URL_SAFE_NO_PAD.encode(&self.public_key), "auth": URL_SAFE_NO_PAD.encode(self.auth)})
    }

    /// RFC 8291, in the steps that its section 3.4 spells out.
    fn decrypt(&self, body: &[u8]) -> Option<Vec<u8>> {
        let (salt, rest) = body.split_first_chunk::<16>()?;
        let (record_size, rest) = rest.split_first_chunk::<4>()?;
        let (sender, record) = rest.strip_prefix(&[65])?.split_first_chunk::<65>()?;
        if record.len() > u32::from_be_bytes(*record_size) as usize {
            return None;
        }
        let mac = |key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), data);
        let sender_key = UnparsedPublicKey::new(&ECDH_P256, sender);
        let combined = agree(&self.private_key, sender_key, (), |shared| Ok(mac(&self.auth, shared))).ok()?;
        let input_key = mac(combined.as_ref(), &[b"WebPush: info\0", &self.public_key[..], sender, &[1]].concat());
        let secret = mac(salt, input_key.as_ref());
        let key = mac(secret.as_ref(), b"Content-Encoding: aes128gcm\0\x01");
        let nonce = mac(secret.as_ref(), b"Content-Encoding: nonce\0\x01");

        let cipher = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key.as_ref()[..16]).ok()?);
        let (nonce, mut record) = (Nonce::try_assume_unique_for_key(&nonce.as_ref()[..12]).ok()?, record.to_vec());
        let padded = cipher.open_in_place(nonce, Aad::empty(), &mut record).ok()?;
        let delimiter = padded.iter().rposition(|byte| *byte != 0)?;
        (padded[delimiter] == 2).then(|| padded[..delimiter].to_vec())
    }
}

/// In the form of Mozilla's service.
fn refusal(code: u16, errno: u16, message: &str) -> Answer {
    Answer::new(code, json!({"code": code, "errno": errno, "message": message}))
}

fn vapid_claims(header: &str) -> Option<Value> {
    let part = |name| header.strip_prefix("vapid ")?.split(',').find_map(|part| part.trim().strip_prefix(name));
    read_jwt(part("t=")?, &ECDSA_P256_SHA256_FIXED, &URL_SAFE_NO_PAD.decode(part("k=")?).ok()?)
}

pub fn judge(sandbox: &Sandbox, request: &Request, reading: &mut Reading) -> Result<Answer, Answer> {
    let name = request.head.uri.path().strip_prefix("/push/");
    reading.name = name.ok_or_else(|| refusal(404, 102, "Invalid URL endpoint"))?.to_owned();
    let plaintext = sandbox.browser.decrypt(&request.body);
    if let Some(text) = &plaintext {
        reading.payload = serde_json::from_slice(text).unwrap_or_else(|_| String::from_utf8_lossy(text).into());
    }

    let header = |name| request.header(name);
    let claims = header("authorization").and_then(|vapid| sandbox.verified_once(vapid, || vapid_claims(vapid)));
    let (claims, now) = (claims.ok_or_else(|| refusal(401, 109, "Invalid VAPID signature"))?, now_seconds());
    let is_contact = |subject: &str| subject.starts_with("mailto:") || subject.starts_with("https:");
    let is_topic = |topic: &str| topic.len() <= 32 && URL_SAFE_NO_PAD.decode(topic).is_ok();
    let is_urgency = |urgency| ["very-low", "low", "normal", "high"].contains(&urgency);
    let has_old_headers = header("encryption").or(header("crypto-key")).is_some();
    let rules = [
        (claims["aud"] == sandbox.url(request.service), 401, 109, "Invalid audience"),
        (claims["exp"].as_i64().is_some_and(|expiry| (now..=now + 86_400).contains(&expiry)), 401, 109, "Invalid exp"),
        (claims["sub"].as_str().is_some_and(is_contact), 401, 109, "Invalid sub"),
        (request.body.len() <= MAX_BYTES, 413, 104, "The payload is too large"),
        (header("ttl").is_some(), 400, 111, "Missing TTL value"),
        (header("ttl").is_some_and(|ttl| ttl.parse::<u32>().is_ok_and(|ttl| ttl > 0)), 400, 112, "Invalid TTL value"),
        (header("topic").is_none_or(is_topic), 400, 113, "Invalid topic"),
        (header("urgency").is_none_or(is_urgency), 400, 110, "Invalid urgency"),
        (header("content-encoding") == Some("aes128gcm") && !has_old_headers, 400, 110, "Invalid encryption headers"),
        (plaintext.is_some(), 400, 110, "The payload cannot be decrypted"),
    ];
    if let Some((_, status, errno, message)) = rules.into_iter().find(|(holds, ..)| !holds) {
        return Err(refusal(status, errno, message));
    }
    Ok(match Behaviour::of(&reading.name) {
        Behaviour::Good | Behaviour::Slow | Behaviour::Hanging => Answer::new(201, Value::Null),
        Behaviour::Gone => refusal(410, 106, "No such subscription"),
        Behaviour::Malformed => Answer::new(404, json!({"reason": "BadPath"})),
        Behaviour::Foreign => refusal(401, 109, "VAPID public key mismatch"),
        Behaviour::Throttled => Answer::new(429, "Too many requests").with("retry-after", "1"),
        Behaviour::Failing => refusal(503, 201, "Service unavailable"),
    })
}
