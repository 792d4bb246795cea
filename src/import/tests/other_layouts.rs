//! Files with names and shapes of their own, and rows that must cost only themselves.

use super::*;

fn mapped(map: &str, format: Format, file: &str) -> (Vec<(String, Option<String>)>, Report) {
    let source = Source {
        format,
        encoding: None,
    };
    let mapping = Mapping::new(Subject::Subscriptions, map).unwrap();
    let (rows, report, ending) =
        subscriptions_with(Some(Channel::Fcm), &mapping, source, file.as_bytes());
    ending.unwrap();
    let brief = |row: Subscription| {
        (
            row.address.text().to_owned(),
            row.profile.user.map(|Name(user)| user),
        )
    };
    (rows.into_iter().map(brief).collect(), report)
}

#[test]
fn a_map_finds_any_column_or_member_and_without_it_the_error_names_them() {
    let (p256dh, auth) = KEYS.split_once(',').unwrap();
    let endpoint = "https://fcm.googleapis.com/wp/t";
    let browser = format!(
        r#"{{"_id": {{"$oid": "1"}}, "userId": {{"$oid": "u1"}}, "at": {{"$date": {{"$numberLong": "5"}}}}, "subscription": {{"endpoint": "{endpoint}", "keys": {{"p256dh": "{p256dh}", "auth": "{auth}"}}}}}}"#
    );
    let parse = r#"{"results": [{"deviceToken": "t", "owner": {"objectId": "u1"}}]}"#;
    let django = r#"[{"model": "app.device", "fields": {"registration_id": "t", "user": {"$numberLong": "7"}}}]"#;
    let with_keys = "endpoint:subscription.endpoint,p256dh:subscription.keys.p256dh,auth:subscription.keys.auth,user:userId";
    for (file, map, address, user, seen) in [
        (
            parse,
            "token:deviceToken,user:owner.objectId",
            "t",
            "u1",
            "`deviceToken`, `owner.objectId`",
        ),
        (
            parse,
            "token=results.deviceToken, user=results.owner.objectId",
            "t",
            "u1",
            "`deviceToken`",
        ),
        (
            django,
            "token:fields.registration_id,user:fields.user",
            "t",
            "7",
            "`fields.registration_id`",
        ),
        (
            &browser,
            with_keys,
            endpoint,
            "u1",
            "`subscription.endpoint`",
        ),
        (
            &browser,
            "endpoint:subscription.endpoint,user:userId",
            endpoint,
            "u1",
            "`userId`",
        ),
    ] {
        assert_eq!(
            mapped(map, Format::Json, file).0,
            [(address.into(), Some(user.into()))],
            "{map}"
        );
        let detail = &mapped("", Format::Json, file).1.errors[0].detail;
        assert!(
            detail.contains("`map`") && detail.contains(seen),
            "{detail}"
        );
    }
    let table = "token;Push ID;user;Owner\nsession;t;admin;u1\n";
    assert_eq!(
        mapped("token:push id,user:Owner", Format::Csv, table).0,
        [("t".into(), Some("u1".into()))]
    );
}

#[test]
fn a_map_that_is_wrong_says_so() {
    for (map, cause) in [
        ("tokn:a", "`tokn`"),
        ("token", "pairs"),
        ("user:a,user:b", "twice"),
    ] {
        assert!(
            Mapping::new(Subject::Subscriptions, map)
                .err()
                .unwrap()
                .detail
                .contains(cause),
            "{map}"
        );
    }
    let source = Source {
        format: Format::Csv,
        encoding: None,
    };
    let mapping = Mapping::new(Subject::Subscriptions, "user:owner").unwrap();
    assert!(
        subscriptions_with(None, &mapping, source, b"fid\na\n")
            .2
            .unwrap_err()
            .to_string()
            .contains("`owner`")
    );
    for (map, member) in [("user:owner", "owner"), ("", "user")] {
        let report = mapped(
            map,
            Format::Json,
            &format!(r#"{{"token": "t", "{member}": {{"id": 7}}}}"#),
        )
        .1;
        assert!(report.errors[0].detail.contains(&format!("`{member}.id`")));
    }
}

#[test]
fn a_row_with_an_array_of_objects_is_no_wrapper() {
    let row = r#"{"history": [{"token": "earlier"}], "token": "t"}"#;
    assert_eq!(mapped("", Format::Json, row).0, [("t".into(), None)]);
}

#[test]
fn a_wrapper_gives_every_array_of_subscriptions_and_no_other() {
    for file in [
        r#"{"android": [{"token": "a"}], "ios": [{"token": "b"}], "next": null}"#,
        r#"{"links": [{"rel": "next"}], "results": [{"token": "a"}, {"token": "b"}], "more": [{"rel": "x"}]}"#,
        r#"{"data": {"devices": [{"token": "a"}, {"token": "b"}]}, "page": 1}"#,
        "{\"count\": 2,\n \"results\": [\n {\"token\": \"a\"},\n {\"token\": \"b\"}\n]}",
    ] {
        let (rows, report) = mapped("", Format::Json, file);
        assert_eq!(
            (rows, report.rejected),
            (vec![("a".into(), None), ("b".into(), None)], 0),
            "{file}"
        );
    }
    let source = Source {
        format: Format::Json,
        encoding: None,
    };
    let nested = br#"{"user": "u1", "devices": [{"token": "a"}]}"#;
    let (rows, _, ending) =
        subscriptions_with(Some(Channel::Fcm), &Mapping::default(), source, nested);
    assert!(
        rows.is_empty()
            && ending
                .unwrap_err()
                .to_string()
                .contains("`user` stands beside")
    );
}

#[test]
fn a_map_keeps_the_usual_names_beside_the_address_and_tells_of_a_source_that_no_row_has() {
    for (map, format, file) in [
        (
            "token:fields.registration_id",
            Format::Json,
            r#"[{"fields": {"registration_id": "t", "active": false, "user": 7}}]"#,
        ),
        (
            "identifier:push",
            Format::Csv,
            "push,device_type,notification_types,user\nt,1,-2,7\n",
        ),
        (
            "token:identifier",
            Format::Csv,
            "identifier,device_type,notification_types,user\nt,1,-2,7\n",
        ),
    ] {
        let source = Source {
            format,
            encoding: None,
        };
        let rows = subscriptions_with(
            Some(Channel::Fcm),
            &Mapping::new(Subject::Subscriptions, map).unwrap(),
            source,
            file.as_bytes(),
        )
        .0;
        assert_eq!(
            (rows[0].status, &rows[0].profile.user),
            (crate::domain::Status::Gone, &Some(Name("7".into()))),
            "{map}"
        );
    }
    let report = mapped(
        "user:ownr.id",
        Format::Json,
        r#"{"token": "t", "owner": {"id": 7}}"#,
    )
    .1;
    assert!(report.warnings[0].detail.contains("`ownr.id`"));
}

#[test]
fn a_row_that_is_too_long_costs_only_itself_in_every_format() {
    let long = "x".repeat(3 << 20);
    let many = vec!["0"; 200_000].join(",");
    let objects = |between: &str, value: &str| {
        [
            r#"{"token": "a"}"#,
            &format!(r#"{{"token": "b", "note": {value}}}"#),
            "7",
            r#"{"token": "c"}"#,
        ]
        .join(between)
    };
    let text = format!(r#""]\"{long}""#);
    for (format, file, lines) in [
        (Format::JsonLines, objects("\n", &text), [2, 3]),
        (
            Format::JsonLines,
            objects("\n", &format!("[{many}]")),
            [2, 3],
        ),
        (Format::Json, format!("[{}]", objects(",", &text)), [2, 3]),
        (
            Format::Json,
            format!(r#"{{"results": [{}]}}"#, objects(",", &text)),
            [2, 3],
        ),
        (
            Format::Csv,
            format!("token,note\na,\nb,{long}\n,x\nc,\n"),
            [3, 4],
        ),
        (
            Format::Csv,
            format!("token,note\na,\nb,\"one\n{long}\n\"\"three\"\n,x\nc,\n"),
            [3, 6],
        ),
    ] {
        let (rows, report) = mapped("", format, &file);
        assert_eq!(rows, [("a".into(), None), ("c".into(), None)], "{file:.40}");
        assert_eq!(
            Vec::from_iter(report.errors.iter().map(|error| error.line)),
            lines,
            "{file:.40}"
        );
        assert_eq!(report.errors[0].code, "row_too_long");
    }
}

#[test]
fn whoever_opted_out_of_onesignal_is_not_active() {
    let rows = read(
        Format::Csv,
        "identifier,device_type,notification_types\na,1,1\nb,1,-2\nc,1,\nd,1,0\n",
    )
    .rows;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.2 == Status::Active)),
        [true, false, true, false]
    );
}

#[test]
fn a_zone_that_cannot_be_used_costs_a_warning() {
    let (rows, report) = mapped(
        "",
        Format::Json,
        "{\"token\": \"a\", \"timezone\": 3600}\n{\"token\": \"b\", \"timezone\": \"Asia/Hanoi\"}",
    );
    assert_eq!(
        (rows.len(), report.warnings.len(), report.warnings[1].line),
        (2, 2, 2)
    );
}

#[test]
fn an_error_names_the_cell_or_the_tag_in_plain_words() {
    let tags = format!(
        r#"{{"identifier": "t", "device_type": 1, "tags": {{"bio": "{}"}}}}"#,
        "x".repeat(300)
    );
    for (format, file, detail) in [
        (
            Format::Csv,
            "token,channel\nt,sms\n",
            "`channel` must be one of `fcm`, `webpush`, `apns`, not `sms`",
        ),
        (
            Format::Csv,
            "token,user_id\nt,1.2E+15\n",
            "`user_id` is `1.2E+15`, an id that has lost digits",
        ),
        (Format::Json, r#"{"token": 7}"#, "`token` must be text"),
        (
            Format::Json,
            r#"{"token": "t", "topics": ["a", ""]}"#,
            "`topics[1]` must be text of 1 to 255 bytes",
        ),
        (
            Format::Json,
            r#"{"token": "t",}"#,
            "the row is not JSON: a comma has nothing after it at column 15",
        ),
        (Format::Json, &tags, "the tag `bio` is too long"),
    ] {
        let said = &mapped("", format, file).1.errors[0].detail;
        assert!(said.starts_with(detail), "{said}");
    }
}
