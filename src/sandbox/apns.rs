//! APNs. A device token is the hex of a recipient's name.

use aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED;
use serde_json::{Value, json};

use super::credentials::{now_seconds, read_jwt};
use super::faults::{Answer, Behaviour};
use super::request::{Reading, Request};
use super::state::Sandbox;

pub const KEY_ID: &str = "SANDBOXKEY";
/// The same key under these ids is limited to one environment, as newer keys are.
const PRODUCTION_KEY_ID: &str = "SANDBOXPRO";
const DEVELOPMENT_KEY_ID: &str = "SANDBOXDEV";
pub const TEAM_ID: &str = "SANDBOXTEA";
pub const TOPIC: &str = "com.example.fanfare";
/// Paths with this prefix stand for Apple's development host.
pub const DEVELOPMENT_PREFIX: &str = "/development";
const PUSH_TYPES: [&str; 8] = [
    "alert",
    "background",
    "voip",
    "liveactivity",
    "location",
    "complication",
    "fileprovider",
    "mdm",
];

fn refusal(status: u16, reason: &str) -> Answer {
    Answer::new(status, json!({"reason": reason}))
}

fn is_live_activity(aps: &Value) -> bool {
    let has_own_members = match aps["event"].as_str() {
        Some("start") => {
            aps["attributes-type"].is_string()
                && aps["attributes"].is_object()
                && !aps["alert"].is_null()
        }
        Some("update" | "end") => true,
        _ => false,
    };
    let is_time_or_absent = |name: &str| aps[name].is_null() || aps[name].is_i64();
    has_own_members
        && aps["timestamp"].is_u64()
        && (aps["content-state"].is_object() || aps["event"] == "end")
        && is_time_or_absent("stale-date")
        && is_time_or_absent("dismissal-date")
}

pub fn judge(
    sandbox: &Sandbox,
    request: &Request,
    reading: &mut Reading,
) -> Result<Answer, Answer> {
    let path = request
        .head
        .uri
        .path()
        .trim_start_matches(DEVELOPMENT_PREFIX);
    let device = path
        .strip_prefix("/3/device/")
        .ok_or_else(|| refusal(404, "BadPath"))?;
    reading.name = hex::decode(device)
        .ok()
        .and_then(|name| String::from_utf8(name).ok())
        .unwrap_or(device.into());
    reading.payload = serde_json::from_slice(&request.body).unwrap_or_default();

    let token = request
        .header("authorization")
        .and_then(|header| header.strip_prefix("bearer "));
    let token = token.ok_or_else(|| refusal(403, "MissingProviderToken"))?;
    let key = &sandbox.credentials.apns_key;
    let is_ours = |claims: &Value| {
        let key_ids = [KEY_ID, PRODUCTION_KEY_ID, DEVELOPMENT_KEY_ID];
        claims["header"]["alg"] == "ES256"
            && key_ids.iter().any(|id| claims["header"]["kid"] == *id)
            && claims["iss"] == TEAM_ID
    };
    let verify = || read_jwt(token, &ECDSA_P256_SHA256_FIXED, key.public_key_raw());
    let claims = sandbox
        .verified_once(token, verify)
        .filter(is_ours)
        .ok_or_else(|| refusal(403, "InvalidProviderToken"))?;

    reading.signer = claims["header"]["kid"].as_str().map(str::to_owned);
    let is_development = request.head.uri.path().starts_with(DEVELOPMENT_PREFIX);
    let of_other_environment = if is_development {
        PRODUCTION_KEY_ID
    } else {
        DEVELOPMENT_KEY_ID
    };
    let header = |name| request.header(name);
    let kind = header("apns-push-type").unwrap_or_default();
    let priority = header("apns-priority").unwrap_or("10");
    let suffix = match kind {
        "voip" => ".voip",
        "liveactivity" => ".push-type.liveactivity",
        _ => "",
    };
    let max_bytes = if kind == "voip" { 5120 } else { 4096 };
    // Each rule has what must hold, and the status and the reason with which it is refused.
    let rules = [
        (
            claims["header"]["kid"] != of_other_environment,
            403,
            "BadEnvironmentKeyIdInToken",
        ),
        (
            claims["iat"]
                .as_i64()
                .is_some_and(|issued| now_seconds() - issued < 3600),
            403,
            "ExpiredProviderToken",
        ),
        (!device.is_empty(), 400, "MissingDeviceToken"),
        (header("apns-topic").is_some(), 400, "MissingTopic"),
        (
            header("apns-topic").is_some_and(|topic| topic.starts_with(TOPIC)),
            400,
            "TopicDisallowed",
        ),
        (
            header("apns-topic").is_some_and(|topic| topic.ends_with(suffix)),
            400,
            "BadTopic",
        ),
        (
            kind == "voip" || !reading.name.starts_with("voip"),
            400,
            "DeviceTokenNotForTopic",
        ),
        (
            kind == "liveactivity" || !reading.name.starts_with("activity"),
            400,
            "DeviceTokenNotForTopic",
        ),
        (PUSH_TYPES.contains(&kind), 400, "InvalidPushType"),
        (
            ["10", "5", "1"].contains(&priority) && (kind != "background" || priority == "5"),
            400,
            "BadPriority",
        ),
        (
            header("apns-expiration").is_none_or(|time| time.parse::<u32>().is_ok()),
            400,
            "BadExpirationDate",
        ),
        (
            header("apns-collapse-id").is_none_or(|id| id.len() <= 64),
            400,
            "BadCollapseId",
        ),
        (reading.payload.is_object(), 400, "PayloadEmpty"),
        // Apple's documentation says what such a push needs, but not with which reason it refuses.
        (
            kind != "liveactivity" || priority != "1",
            400,
            "BadPriority",
        ),
        (
            kind != "liveactivity" || is_live_activity(&reading.payload["aps"]),
            400,
            "BadLiveActivityPayload",
        ),
        (request.body.len() <= max_bytes, 413, "PayloadTooLarge"),
    ];
    if let Some((_, status, reason)) = rules.into_iter().find(|(holds, ..)| !holds) {
        return Err(refusal(status, reason));
    }
    Ok(match Behaviour::of(&reading.name) {
        Behaviour::Good | Behaviour::Slow | Behaviour::Hanging => Answer::new(200, Value::Null),
        Behaviour::Gone => Answer::new(
            410,
            json!({"reason": "Unregistered", "timestamp": jiff::Timestamp::now().as_millisecond()}),
        ),
        Behaviour::Malformed => refusal(400, "BadDeviceToken"),
        Behaviour::Foreign => refusal(400, "DeviceTokenNotForTopic"),
        Behaviour::Throttled => refusal(429, "TooManyRequests"),
        Behaviour::Failing => refusal(503, "ServiceUnavailable"),
    })
}
