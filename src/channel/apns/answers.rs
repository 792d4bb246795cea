//! What APNs's replies mean.

use serde::Deserialize;

use crate::channel::answer::{Answer, Reply, Verdict};
use crate::channel::contract::SentAs;
use crate::domain::Time;

pub const TOO_MANY_RENEWALS: &str = "TooManyProviderTokenUpdates";

#[derive(Deserialize)]
struct Refusal {
    reason: String,
    timestamp: Option<Time>,
}

pub fn verdict_for_reason(reason: &str) -> Option<Verdict> {
    Some(match reason {
        "Unregistered" | "ExpiredToken" => Verdict::Gone(None),
        // `BadDeviceToken` is also the answer to a good token in the wrong environment.
        "BadDeviceToken" => Verdict::ForeignCredentials,
        "DeviceTokenNotForTopic" => Verdict::OtherOwner,
        "MissingDeviceToken" | "BadPath" => Verdict::BadAddress,
        "BadCollapseId" | "BadExpirationDate" | "BadMessageId" | "BadPriority"
        | "InvalidPushType" | "DuplicateHeaders" | "PayloadEmpty" | "MethodNotAllowed"
        | "PayloadTooLarge" => Verdict::MessageRejected,
        "BadTopic"
        | "MissingTopic"
        | "TopicDisallowed"
        | "InvalidProviderToken"
        | "MissingProviderToken"
        | "Forbidden"
        | "BadCertificate"
        | "BadCertificateEnvironment"
        | "BadEnvironmentKeyIdInToken"
        | "BadEnvironmentKeyInToken" => Verdict::Credentials,
        "ExpiredProviderToken" => Verdict::StaleToken,
        "UnrelatedKeyIdInToken" | "IdleTimeout" => Verdict::Unreachable,
        TOO_MANY_RENEWALS | "TooManyRequests" => Verdict::Throttled,
        "InternalServerError" | "ServiceUnavailable" | "Shutdown" => Verdict::Unavailable,
        _ => return None,
    })
}

pub fn classify(reply: &Reply, sent_as: SentAs) -> Answer {
    if reply.status == 200 {
        return reply.answer(Verdict::Accepted, "");
    }
    let Ok(Refusal { reason, timestamp }) = serde_json::from_slice(&reply.body) else {
        return reply.answer(reply.verdict_by_status(), reply.text());
    };
    let verdict = match verdict_for_reason(&reason) {
        Some(Verdict::Gone(_)) => Verdict::Gone(timestamp),
        // A key may be limited to some topics, and APNs then blames the key.
        Some(Verdict::Credentials | Verdict::OtherOwner) if sent_as == SentAs::Message => {
            Verdict::MessageRejected
        }
        Some(Verdict::Credentials | Verdict::OtherOwner) if sent_as != SentAs::App => {
            Verdict::ForeignCredentials
        }
        other => other.unwrap_or_else(|| reply.verdict_by_status()),
    };
    Answer {
        reconnect: matches!(verdict, Verdict::StaleToken | Verdict::Unreachable),
        ..reply.answer(verdict, reason)
    }
}
