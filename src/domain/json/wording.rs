//! Serde's errors in the manual's words. They quote no value, which could be a token or as long as
//! the request.

use std::fmt::Display;

use super::strict::TOO_MANY;
use crate::domain::{Invalid, excerpt};

/// An inline recipient is parsed as a registration, but may not set these members. Clients may
/// still send them as null.
const NOT_FOR_RECIPIENTS: &[&str] = &[
    "user",
    "topics",
    "add_topics",
    "remove_topics",
    "muted",
    "add_muted",
    "remove_muted",
    "attributes",
    "previous",
];
const AUDIENCE_LIMITS: &str = "give at most 1000 topics, and 10000 of anything else";

/// `parent` names the value that was read, unless that is a whole body.
pub fn explain(parent: &str, error: &serde_path_to_error::Error<impl Display>) -> Invalid {
    let path = excerpt(&[parent, error.path().to_string().trim_start_matches('.')].concat());
    let subject = if path.is_empty() {
        "it".to_owned()
    } else {
        format!("`{path}`")
    };
    let whole = error.inner().to_string();
    let cause = without_place(&whole);
    let named = |opening: &str| cause.strip_prefix(opening)?.strip_suffix('`');
    let wanted = cause
        .rsplit_once(", expected ")
        .map(|(_, wanted)| plain_kind(wanted));

    let invalid = if cause.starts_with("unknown field") {
        let mut allowed = wanted.unwrap_or("nothing").to_owned();
        if allowed.contains("`fid`") {
            let unusable = if path.contains("recipients[") {
                NOT_FOR_RECIPIENTS
            } else {
                &["variables"]
            };
            for member in unusable {
                allowed = allowed.replace(&format!(", `{member}`"), "");
            }
        }
        Invalid::whole(
            "unknown_member",
            format!("{subject} is not known; this place takes {allowed}"),
        )
    } else if let Some(name) = named("missing field `") {
        Invalid::new(
            "invalid_value",
            name,
            format!("{subject} needs the member `{name}`"),
        )
    } else if let Some(name) = named("duplicate field `") {
        Invalid::new(
            "invalid_value",
            name,
            format!("{subject} has `{name}` twice; give it once"),
        )
    } else if cause == TOO_MANY {
        return too_many(&path);
    } else if let Some(wanted) = wanted {
        Invalid::whole("invalid_value", format!("{subject} must be {wanted}"))
    } else {
        Invalid::whole(
            "invalid_value",
            format!("{subject} cannot be read: {}", excerpt(cause)),
        )
    };
    if path.is_empty() {
        invalid
    } else {
        invalid.within(&path)
    }
}

/// Refuses a list that is far too long, with the code that it would get if it were only a little
/// too long.
fn too_many(path: &str) -> Invalid {
    let names: Vec<_> = path.split(['.', '[']).collect();
    let (code, field, limit) = match names[..] {
        [name @ ("data" | "fcm" | "apns" | "webpush"), ..] => (
            "message_too_large",
            name.to_owned(),
            "a provider takes about 4096 bytes",
        ),
        ["locales", ..] => ("invalid_locales", "locales".into(), "give at most 200"),
        ["audience", "where", ..] | ["where", ..] => {
            ("invalid_filter", path.to_owned(), "list at most 20000")
        }
        ["attributes", ..] => (
            "too_many_attributes",
            "attributes".into(),
            "give at most 200, and 16 KiB in all",
        ),
        ["variables", ..] => (
            "invalid_variables",
            "variables".into(),
            "give at most 16 KiB each to 10000 users",
        ),
        ["audience", name, ..] => (
            "audience_too_long",
            format!("audience.{name}"),
            AUDIENCE_LIMITS,
        ),
        [
            name @ ("users" | "subscriptions" | "recipients" | "except_topics"),
            ..,
        ] => ("audience_too_long", name.to_owned(), AUDIENCE_LIMITS),
        [name @ ("topics" | "add_topics" | "remove_topics")] => (
            "too_many_topics",
            name.to_owned(),
            "a subscription holds at most 1000",
        ),
        _ => ("invalid_value", path.to_owned(), "shorten it"),
    };
    Invalid::new(
        code,
        &field,
        format!("`{field}` has far {TOO_MANY}; {limit}"),
    )
}

fn plain_kind(kind: &str) -> &str {
    match kind {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" => "a whole number",
        "f64" => "a number",
        "a string" => "text",
        "a boolean" => "true or false",
        "a sequence" => "an array",
        _ if kind == "a map" || kind.starts_with("struct ") => "a JSON object",
        _ => kind,
    }
}

fn without_place(cause: &str) -> &str {
    cause
        .rsplit_once(" at line ")
        .map_or(cause, |(cause, _)| cause)
}

pub fn of_break(error: &serde_json::Error) -> String {
    let whole = error.to_string();
    let cause = match without_place(&whole) {
        _ if error.is_eof() => "the text ends too early",
        "recursion limit exceeded" => "it is nested too deeply",
        "key must be a string" => "a member's name needs double quotes",
        "expected value" | "expected ident" => {
            "a value is missing, or text lacks its double quotes"
        }
        "trailing characters" => "more text follows the end",
        "trailing comma" => "a comma has nothing after it",
        cause if cause.starts_with("control character") => {
            "text holds a raw line break or another control character"
        }
        cause => cause,
    };
    cause.to_owned()
}
