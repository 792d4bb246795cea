//! A push service. A real service accepts what no browser could decrypt; this one does not.

use aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::credentials::{now_seconds, read_jwt};
use super::faults::{Answer, Behaviour};
use super::request::{Reading, Request};
use super::state::Sandbox;

const MAX_BYTES: usize = 4096;

/// Makes a refusal in the form of Mozilla's service.
fn refusal(code: u16, errno: u16, message: &str) -> Answer {
    Answer::new(
        code,
        json!({"code": code, "errno": errno, "message": message}),
    )
}

fn vapid_claims(header: &str) -> Option<Value> {
    let part = |name| {
        header
            .strip_prefix("vapid ")?
            .split(',')
            .find_map(|part| part.trim().strip_prefix(name))
    };
    let token = part("t=")?;
    let public_key = URL_SAFE_NO_PAD.decode(part("k=")?).ok()?;
    read_jwt(token, &ECDSA_P256_SHA256_FIXED, &public_key)
}

pub fn judge(
    sandbox: &Sandbox,
    request: &Request,
    reading: &mut Reading,
) -> Result<Answer, Answer> {
    let name = request.head.uri.path().strip_prefix("/push/");
    reading.name = name
        .ok_or_else(|| refusal(404, 102, "Invalid URL endpoint"))?
        .to_owned();
    let plaintext = sandbox.browser.decrypt(&request.body);
    if let Some(text) = &plaintext {
        reading.payload =
            serde_json::from_slice(text).unwrap_or_else(|_| String::from_utf8_lossy(text).into());
    }

    let header = |name| request.header(name);
    reading.signer =
        header("authorization").and_then(|vapid| Some(vapid.rsplit_once("k=")?.1.into()));
    let claims = header("authorization")
        .and_then(|vapid| sandbox.verified_once(vapid, || vapid_claims(vapid)));
    let claims = claims.ok_or_else(|| refusal(401, 109, "Invalid VAPID signature"))?;
    let now = now_seconds();
    let is_contact =
        |subject: &str| subject.starts_with("mailto:") || subject.starts_with("https:");
    let is_topic = |topic: &str| topic.len() <= 32 && URL_SAFE_NO_PAD.decode(topic).is_ok();
    let is_urgency = |urgency| ["very-low", "low", "normal", "high"].contains(&urgency);
    let has_old_headers = header("encryption").or(header("crypto-key")).is_some();
    // Each rule has what must hold, and the status, errno and message with which it is refused.
    let rules = [
        (
            claims["aud"] == sandbox.url(request.service),
            401,
            109,
            "Invalid audience",
        ),
        (
            claims["exp"]
                .as_i64()
                .is_some_and(|expiry| (now..=now + 86_400).contains(&expiry)),
            401,
            109,
            "Invalid exp",
        ),
        (
            claims["sub"].as_str().is_some_and(is_contact),
            401,
            109,
            "Invalid sub",
        ),
        (
            request.body.len() <= MAX_BYTES,
            413,
            104,
            "The payload is too large",
        ),
        (header("ttl").is_some(), 400, 111, "Missing TTL value"),
        (
            header("ttl").is_some_and(|ttl| ttl.parse::<u32>().is_ok_and(|ttl| ttl > 0)),
            400,
            112,
            "Invalid TTL value",
        ),
        (
            header("topic").is_none_or(is_topic),
            400,
            113,
            "Invalid topic",
        ),
        (
            header("urgency").is_none_or(is_urgency),
            400,
            110,
            "Invalid urgency",
        ),
        (
            header("content-encoding") == Some("aes128gcm") && !has_old_headers,
            400,
            110,
            "Invalid encryption headers",
        ),
        (
            plaintext.is_some(),
            400,
            110,
            "The payload cannot be decrypted",
        ),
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
