//! FCM's HTTP v1 API.

use serde_json::{Value, json};

use super::credentials::PROJECT;
use super::faults::{Answer, Behaviour};
use super::request::{Reading, Request};
use super::state::Sandbox;

const TARGETS: [&str; 4] = ["token", "fid", "topic", "condition"];
const MAX_BYTES: usize = 4096;
const MAX_TTL_SECONDS: f64 = 2_419_200.0;
/// Google's JSON takes each name in camel case too.
const NAMES: [(&str, &str); 10] = [
    (
        "",
        "token fid topic condition name notification data android apns webpush fcm_options",
    ),
    ("/notification", "title body image"),
    ("/fcm_options", "analytics_label"),
    (
        "/android",
        "bandwidth_constrained_ok collapse_key data direct_boot_ok fcm_options notification \
         priority restricted_package_name restricted_satellite_ok ttl",
    ),
    (
        "/android/notification",
        "body body_loc_args body_loc_key bypass_proxy_notification channel_id click_action color \
         default_light_settings default_sound default_vibrate_timings event_time icon image \
         light_settings local_only notification_count notification_priority proxy sound sticky \
         tag ticker title title_loc_args title_loc_key vibrate_timings visibility",
    ),
    ("/android/fcm_options", "analytics_label"),
    ("/apns", "headers payload fcm_options live_activity_token"),
    ("/apns/fcm_options", "analytics_label image"),
    ("/webpush", "headers data notification fcm_options"),
    ("/webpush/fcm_options", "analytics_label link"),
];

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for word in words {
        joined.push_str(&word[..1].to_uppercase());
        joined.push_str(&word[1..]);
    }
    joined
}

fn error(code: u16, status: &str, message: &str, details: &[Value]) -> Answer {
    Answer::new(
        code,
        json!({"error": {"code": code, "message": message, "status": status, "details": details}}),
    )
}

fn fcm_error(code: &str) -> Value {
    json!({"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code})
}

fn invalid(field: &str, description: &str) -> Answer {
    let violation = json!({
        "@type": "type.googleapis.com/google.rpc.BadRequest",
        "fieldViolations": [{"field": field, "description": description}],
    });
    error(
        400,
        "INVALID_ARGUMENT",
        description,
        &[fcm_error("INVALID_ARGUMENT"), violation],
    )
}

pub fn judge(
    sandbox: &Sandbox,
    request: &Request,
    reading: &mut Reading,
) -> Result<Answer, Answer> {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    reading.payload = body.get_mut("message").map(Value::take).unwrap_or_default();
    let targets: Vec<_> = TARGETS
        .iter()
        .filter_map(|target| reading.payload[target].as_str())
        .collect();
    reading.name = targets.concat();

    let token = request
        .header("authorization")
        .and_then(|header| header.strip_prefix("Bearer "));
    if !token.is_some_and(|token| sandbox.access_tokens.is_valid(token)) {
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": "ACCESS_TOKEN_EXPIRED",
        });
        return Err(error(
            401,
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials.",
            &[info],
        ));
    }
    if request.head.uri.path() != format!("/v1/projects/{PROJECT}/messages:send") {
        return Err(error(
            403,
            "PERMISSION_DENIED",
            "Permission 'cloudmessaging.messages.create' denied.",
            &[],
        ));
    }
    if targets.len() != 1 {
        return Err(invalid(
            "message",
            "Recipient of the message is not set, or is set twice.",
        ));
    }
    check(&reading.payload)?;

    Ok(match Behaviour::of(&reading.name) {
        Behaviour::Good | Behaviour::Slow | Behaviour::Hanging => Answer::new(
            200,
            json!({"name": format!("projects/{PROJECT}/messages/{}", fastrand::u64(..))}),
        ),
        Behaviour::Gone => error(
            404,
            "NOT_FOUND",
            "Requested entity was not found.",
            &[fcm_error("UNREGISTERED")],
        ),
        Behaviour::Malformed => invalid(
            "message.token",
            "The registration token is not a valid FCM registration token",
        ),
        Behaviour::Foreign => error(
            403,
            "PERMISSION_DENIED",
            "SenderId mismatch",
            &[fcm_error("SENDER_ID_MISMATCH")],
        ),
        Behaviour::Throttled => error(
            429,
            "RESOURCE_EXHAUSTED",
            "Quota exceeded.",
            &[fcm_error("QUOTA_EXCEEDED")],
        )
        .with("retry-after", "1"),
        Behaviour::Failing => error(
            503,
            "UNAVAILABLE",
            "The service is unavailable.",
            &[fcm_error("UNAVAILABLE")],
        ),
    })
}

fn members<'a>(
    message: &'a Value,
    pointer: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    message
        .pointer(pointer)
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
}

fn check(message: &Value) -> Result<(), Answer> {
    let fault = |pointer: &str, description| {
        let field = format!("message{}", pointer.replace('/', "."));
        Err(invalid(&field, description))
    };
    for (pointer, known) in NAMES {
        let is_known = |name: &str| {
            known
                .split(' ')
                .any(|known| known == name || camel_case(known) == name)
        };
        if members(message, pointer).any(|(name, _)| !is_known(name)) {
            return fault(
                pointer,
                "Invalid JSON payload received. Unknown name: Cannot find field.",
            );
        }
        let object = message.pointer(pointer).unwrap_or(&Value::Null);
        if !object.is_object() && !object.is_null() {
            return fault(pointer, "Invalid value: an object is expected.");
        }
    }
    if message
        .pointer("/android/notification/notification_count")
        .is_some_and(|count| !count.is_u64())
    {
        return fault(
            "/android/notification/notification_count",
            "Invalid value (TYPE_INT32).",
        );
    }
    for pointer in [
        "/data",
        "/notification",
        "/android/data",
        "/apns/headers",
        "/webpush/headers",
        "/webpush/data",
    ] {
        if members(message, pointer).any(|(_, value)| !value.is_string()) {
            return fault(pointer, "Invalid value (TYPE_STRING).");
        }
    }
    let is_reserved = |key: &str| {
        ["from", "message_type"].contains(&key)
            || key.starts_with("google.")
            || key.starts_with("gcm.")
    };
    if members(message, "/data").any(|(key, _)| is_reserved(key)) {
        return fault("/data", "Invalid data payload key.");
    }
    let text = |pointer| {
        message
            .pointer(pointer)
            .map(|value| value.as_str().unwrap_or_default())
    };
    let seconds = |ttl: &str| {
        ttl.strip_suffix('s')?
            .parse()
            .ok()
            .filter(|ttl| (0.0..=MAX_TTL_SECONDS).contains(ttl))
    };
    if text("/android/ttl").is_some_and(|ttl| seconds(ttl).is_none()) {
        return fault("/android/ttl", "Invalid duration.");
    }
    if text("/android/priority")
        .is_some_and(|priority| !["high", "normal"].contains(&&*priority.to_lowercase()))
    {
        return fault("/android/priority", "Invalid priority.");
    }
    if text("/webpush/fcm_options/link").is_some_and(|link| !link.starts_with("https://")) {
        return fault("/webpush/fcm_options/link", "The link must be HTTPS.");
    }
    let carried = members(message, "/data").chain(members(message, "/notification"));
    let bytes: usize = carried
        .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
        .sum();
    if bytes > MAX_BYTES {
        return Err(error(
            400,
            "INVALID_ARGUMENT",
            "Android message is too big",
            &[fcm_error("INVALID_ARGUMENT")],
        ));
    }
    Ok(())
}
