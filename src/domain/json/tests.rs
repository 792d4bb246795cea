use super::*;
use crate::domain::{BroadcastInput, Cap, RegistrationInput};

fn refusal<T: for<'a> Deserialize<'a>>(json: &str) -> Invalid {
    match read_json::<T>(json.as_bytes()).map(drop) {
        Err(JsonError::Refused(invalid)) => invalid,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_refusal_names_the_member_and_what_it_takes() {
    for (json, detail) in [
        (
            r#"{"channel": "sms"}"#,
            "`channel` must be one of `fcm`, `webpush`, `apns`",
        ),
        (
            r#"{"channel": {"fcm": null}}"#,
            "`channel` must be one of `fcm`, `webpush`, `apns`",
        ),
        (r#"{"token": 7}"#, "`token` must be text"),
        (
            r#"{"topics": "a, expected b"}"#,
            "`topics` must be an array",
        ),
        (r#"{"keys": ["a", "b"]}"#, "`keys` must be a JSON object"),
        (
            r#"{"keys": {"auth": "a"}}"#,
            "`keys` needs the member `p256dh`",
        ),
        (r#"{"previous": {"fid": 7}}"#, "`previous.fid` must be text"),
        (
            r#"{"fid": "a", "fid": "b"}"#,
            "it has `fid` twice; give it once",
        ),
        ("[]", "it must be a JSON object"),
    ] {
        assert_eq!(refusal::<RegistrationInput>(json).detail, detail);
    }
    assert_eq!(
        refusal::<Cap>(r#"{"limit": 1.5, "per": "1h"}"#).detail,
        "`limit` must be a whole number"
    );
}

#[test]
fn only_members_that_are_allowed_there_are_offered() {
    let typo = r#"{"tokn": "a"}"#;
    assert!(
        refusal::<RegistrationInput>(typo)
            .detail
            .contains("`token`, `fid`")
    );
    assert!(
        refusal::<RegistrationInput>(typo)
            .detail
            .contains("`topics`")
    );
    let detail =
        refusal::<BroadcastInput>(&format!(r#"{{"audience": {{"recipients": [{typo}]}}}}"#)).detail;
    assert!(
        detail.contains("`timezone`")
            && !["`user`", "`topics`", "`previous`"]
                .iter()
                .any(|name| detail.contains(name))
    );
}

#[test]
fn a_long_name_or_value_is_not_echoed() {
    let long = "x".repeat(100_000);
    for json in [
        format!(r#"{{"{long}": 1}}"#),
        format!(r#"{{"topics": "{long}"}}"#),
        format!(r#"{{"channel": "{long}"}}"#),
    ] {
        let Invalid { field, detail, .. } = refusal::<RegistrationInput>(&json);
        assert!(field.unwrap().len() < 120 && detail.len() < 500, "{detail}");
    }
}

#[test]
fn reading_stops_at_too_many_values() {
    let zeros = |count| vec!["0"; count].join(",");
    let nested = vec![format!("[{}]", zeros(100)); 400].join(",");
    for (members, code, field) in [
        (
            format!(r#""data": {{"a": [{}]}}"#, zeros(50_000)),
            "message_too_large",
            "data",
        ),
        (
            format!(r#""fcm": {{"a": [{nested}]}}"#),
            "message_too_large",
            "fcm",
        ),
        (
            format!(r#""audience": {{"users": [{}]}}"#, zeros(50_000)),
            "audience_too_long",
            "audience.users",
        ),
    ] {
        let invalid = refusal::<BroadcastInput>(&format!("{{{members}}}"));
        assert_eq!(
            (invalid.code, invalid.field.as_deref()),
            (code, Some(field))
        );
    }
    assert_eq!(
        refusal::<RegistrationInput>(&format!(r#"{{"topics": [{}]}}"#, zeros(50_000))).code,
        "too_many_topics"
    );
}

#[test]
fn broken_text_is_told_with_its_place() {
    for (json, told) in [
        (
            &b"{\n  \"token\": \"a\",\n}"[..],
            "a comma has nothing after it at line 3, column 1",
        ),
        (
            b"{'token': 1}",
            "a member's name needs double quotes at line 1, column 2",
        ),
        (
            b"{\"unknown\": 1, ",
            "the text ends too early at line 1, column 15",
        ),
        (
            b"{\n\"user\": \"Jos\xe9\"}",
            "the text is not UTF-8 at line 2, column 13",
        ),
    ] {
        assert_eq!(
            read_json::<RegistrationInput>(json)
                .map(drop)
                .unwrap_err()
                .to_string(),
            told
        );
    }
}
