//! What push services' replies mean. All are read alike, since an extra host may relay any of them.

use crate::channel::answer::{Answer, Reply, Verdict};

/// How Chrome, Mozilla, Apple and Edge say that a subscription was made under another VAPID key,
/// and the words with which Chrome refuses an endpoint that may yet recover.
const NOT_OURS: [&str; 5] = [
    "do not correspond to the credentials",
    "vapid public key mismatch",
    "vapidpkhashmismatch",
    "does not match with the one included in channel",
    "invalid push subscription endpoint",
];

pub fn classify(reply: &Reply) -> Answer {
    let header = |name| {
        reply
            .headers
            .get(name)
            .and_then(|value| value.to_str().ok())
    };
    if (200..300).contains(&reply.status) {
        // Edge's service can report a failure in a header of a successful reply.
        let status = header("x-wns-status").or(header("x-wns-notificationstatus"));
        return match status.map(str::to_ascii_lowercase).as_deref() {
            Some("dropped") => reply.answer(Verdict::MessageRejected, "X-WNS-Status: dropped"),
            Some("channelthrottled") => {
                reply.answer(Verdict::Throttled, "X-WNS-Status: channelthrottled")
            }
            _ => reply.answer(Verdict::Accepted, ""),
        };
    }
    let words = header("x-wns-error-description").map_or_else(|| reply.text(), str::to_owned);
    let lowercase = words.to_lowercase();
    let says = |phrase: &str| lowercase.contains(phrase);
    let verdict = match reply.status {
        400 | 401 | 403 if NOT_OURS.into_iter().any(says) => Verdict::ForeignCredentials,
        400..500 if says("idletimeout") => Verdict::Unreachable,
        404 if says("badpath") => Verdict::BadAddress,
        410 if says("domain") && says("block") => Verdict::Credentials,
        404 | 410 => Verdict::Gone(None),
        406 => Verdict::Throttled,
        _ => reply.verdict_by_status(),
    };
    Answer {
        reconnect: verdict == Verdict::Unreachable,
        ..reply.answer(verdict, words)
    }
}
