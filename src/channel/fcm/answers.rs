//! What FCM's replies mean. Every detail is optional and the wording changes, so a token is given
//! up only on evidence that names the token.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::channel::answer::{Answer, Reply, Verdict};
use crate::channel::apns;

#[derive(Deserialize)]
struct Sent {
    #[serde(rename = "name")]
    _name: IgnoredAny,
}

pub fn classify(reply: &Reply) -> Answer {
    if (200..300).contains(&reply.status) {
        return match serde_json::from_slice::<Sent>(&reply.body) {
            Ok(_) => reply.answer(Verdict::Accepted, ""),
            Err(_) => reply.answer(
                Verdict::Unavailable,
                "the reply is not FCM's; a proxy may have answered instead",
            ),
        };
    }
    let body = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
    let error = &body["error"];
    let details = |kind: &'static str| {
        let all = error["details"].as_array().into_iter().flatten();
        all.filter(move |detail| {
            detail["@type"]
                .as_str()
                .is_some_and(|name| name.ends_with(kind))
        })
    };
    let member = |kind, name: &str| details(kind).find_map(|detail| detail[name].as_str());
    let code = member(".FcmError", "errorCode");
    let from_apns = member(".ApnsError", "reason");
    let message = error["message"].as_str().unwrap_or_default();
    let mut violations = details(".BadRequest")
        .filter_map(|detail| detail["fieldViolations"].as_array())
        .flatten();
    let names_token_field = violations.any(|violation| {
        violation["field"] == "message.token" || violation["field"] == "message.fid"
    });
    let blames_token = names_token_field
        || message.contains("The registration token is not a valid FCM registration token");

    let verdict = match (reply.status, code) {
        (400, _) if details(".ApnsError").next().is_some() => {
            match from_apns.and_then(apns::verdict_for_reason) {
                // Apple refused the credential that Firebase holds. That is not a refusal of ours,
                // and other platforms still work.
                Some(Verdict::Credentials | Verdict::StaleToken | Verdict::OtherOwner) => {
                    Verdict::ForeignCredentials
                }
                Some(Verdict::Unreachable) => Verdict::Unavailable,
                other => other.unwrap_or(Verdict::MessageRejected),
            }
        }
        (400 | 404, _) if message.contains("APNs device token is disabled") => Verdict::Gone(None),
        (400, _) if blames_token => Verdict::BadAddress,
        (401, None) => Verdict::StaleToken,
        (403, Some("SENDER_ID_MISMATCH")) => Verdict::OtherOwner,
        (401 | 403, Some(_)) => Verdict::ForeignCredentials,
        (404, Some("UNREGISTERED" | "UNREGISTERED_FID")) => Verdict::Gone(None),
        (404, _) => Verdict::Credentials,
        (429, _) if member(".ErrorInfo", "reason") == Some("RATE_LIMIT_EXCEEDED") => {
            Verdict::QuotaExhausted
        }
        _ => reply.verdict_by_status(),
    };
    match from_apns.or(code).or(error["status"].as_str()) {
        Some(label) => reply.answer(verdict, format!("{label}: {message}")),
        None => reply.answer(verdict, reply.text()),
    }
}
