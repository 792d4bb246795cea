use serde_json::{Value, json};

use super::*;
use crate::domain::User;

/// The rows as `[user, changes]`, and the codes of what went wrong.
fn users_with(map: &str, format: Format, file: impl AsRef<[u8]>) -> (Value, Vec<String>) {
    let (mut users, mapping) = (Vec::new(), Mapping::new(Subject::Users, map).unwrap());
    let deliver = &mut |chunk: Chunk| {
        users.extend(
            chunk.users.into_iter().map(|one| json!([one.name, one.attributes.map(|changes| changes.values())])),
        );
        true
    };
    let source = Source { format, encoding: None };
    let (report, ending) =
        file::read(source, file.as_ref(), Sink::new(&PushHosts::new(&[]), Fallback::default(), &mapping, deliver));
    let refusal = ending
        .err()
        .map(|error| if let ImportError::Refused(invalid) = error { invalid.code.into() } else { error.to_string() });
    (users.into(), report.errors.into_iter().map(|error| error.code).chain(refusal).collect())
}

#[test]
fn a_cell_is_a_number_only_in_a_numbers_own_spelling() {
    for (cell, value) in [
        ("7", json!(7)),
        ("-1.5", json!(-1.5)),
        ("007", json!("007")),
        ("1.50", json!("1.50")),
        ("1e5", json!("1e5")),
        ("+49301234", json!("+49301234")),
        ("123456789012345678901234", json!("123456789012345678901234")),
        ("TRUE", json!(true)),
        ("[1]", json!([1])),
        ("[draft]", json!("[draft]")),
    ] {
        assert_eq!(users_with("", Format::Csv, format!("user,a\n1,{cell}\n")), (json!([["1", {"a": value}]]), vec![]));
    }
}

#[test]
fn a_table_of_users_as_people_save_it_reads_like_a_clean_one() {
    let clean = "user,role,city\nAna María,user,Köln\n7,admin,\n";
    let expected = (json!([["Ana María", {"role": "user", "city": "Köln"}], ["7", {"role": "admin"}]]), vec![]);
    for file in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n").replace(',', ";")),
        format!("Our users, today\n{clean}"),
        clean.replace('\n', ",,\n").replace("user,role", "User, role"),
        clean.replace("7,admin,", "user,role,city\n7.0,admin,NULL"),
        ",user,role,city\n0,Ana María,user,Köln\n1,7,admin,\n".into(),
    ] {
        assert_eq!(users_with("", Format::Csv, &file), expected, "{file}");
    }
    assert_eq!(users_with("user:id", Format::Csv, clean.replacen("user", "id", 1)), expected);
}

#[test]
fn a_header_that_is_unclear_stops_the_import() {
    for (file, code) in [
        ("id,role\n1,user\n2,admin\n", "no_header"),
        ("id,role\r\n1,user\r\n2,admin\r\n", "no_header"),
        ("user,plan,plan\n1,a,b\n", "ambiguous_header"),
        ("user,User\n1,2\n", "ambiguous_header"),
        ("user,home.city\n1,Bonn\n", "invalid_attribute"),
    ] {
        assert_eq!(users_with("", Format::Csv, file), (json!([]), vec![code.into()]), "{file}");
    }
    assert_eq!(users_with("", Format::Csv, windows_1252("user,größe\n1,2\n")).1, ["unknown_encoding"]);
}

#[test]
fn only_the_same_header_again_is_passed_over() {
    let (users, errors) =
        users_with("", Format::Csv, "user,plan,role\nplan,,user\nrole,user,plan\na,2,b\nplan,user,city\nc,3,d\n");
    assert_eq!(users, json!([["plan", {"role": "user"}], ["2", {"role": "a", "plan": "b"}]]));
    assert_eq!(errors, ["ambiguous_header"]);
}

#[test]
fn a_device_is_kept_whatever_its_attributes_hold() {
    for (format, file) in [
        (Format::Csv, "fid,attributes,attributes.a\nf,hello,\n"),
        (Format::Json, r#"{"fid": "f", "attributes": {"device": {"os": "a"}}}"#),
    ] {
        let (found, report, _) = subscriptions_in(Source { format, encoding: None }, file.as_bytes());
        assert_eq!((found.len(), report.warnings.len()), (1, 1), "{file}");
    }
}

#[test]
fn a_bad_row_costs_only_itself() {
    let rows = [
        json!({"user": 1, "attributes": {"home": {"city": "Bonn"}}}),
        json!({"attributes": {"plan": "pro"}}),
        json!({"user": 2, "attributes": {"plan": null, "keys": null, "note": " as it is "}}),
        json!({"user": 3, "attributes": 7}),
        json!({"user": 4, "attributes": null}),
    ];
    let (users, errors) = users_with("", Format::JsonLines, rows.map(|row| row.to_string()).join("\n"));
    assert_eq!(users, json!([["2", {"plan": null, "keys": null, "note": " as it is "}], ["4", null]]));
    assert_eq!(errors, ["invalid_attribute", "user_required", "invalid_value"]);
}

#[test]
fn a_tag_that_cannot_be_an_attribute_stays_a_topic() {
    let row = json!({"identifier": "t", "device_type": 1, "tags": {"a.b": "x", "level": "3", "zip": "007"}});
    let (found, report, _) =
        subscriptions_in(Source { format: Format::Json, encoding: None }, row.to_string().as_bytes());
    assert_eq!(
        (found[0].profile.topics.len(), found[0].profile.attributes.0.as_str()),
        (3, r#"{"level":3,"zip":"007"}"#)
    );
    assert!(report.warnings[0].detail.contains("`a.b`"));
}

const TRICKY: &str = "([-=+@'\" ,;\\[\\]\\\\aé7]|NULL|true|user|attributes|1E\\+9){1,4}";

proptest! {
    #![proptest_config(crate::flow::seeded())]

    #[test]
    fn any_attribute_survives_an_export_and_no_text_is_a_formula(
        texts in prop::collection::btree_map(TRICKY, "([-=+@'\" ,\\[\\]\t\r\n\\\\é7.]|NULL|true|user){0,4}", 1..4),
        user in TRICKY,
    ) {
        let mut values = texts.into_iter().map(|(name, text)| (name, text.into())).collect::<crate::domain::Values>();
        values.extend([("list".into(), json!(["a,b", 1.5, false])), ("number".into(), json!(u64::MAX))]);
        let (expected, columns) = ((json!([[user, values]]), vec![]), values.keys().cloned().collect());
        let users = [User { name: Name(user), attributes: Attributes::of(&values), muted: Default::default(), revision: 0 }];
        let table = [export_users::header(&columns), export_users::write(&users, Some(&columns))].concat();
        prop_assert_eq!(&users_with("", Format::Csv, &table), &expected);
        prop_assert_eq!(&users_with("", Format::JsonLines, export_users::write(&users, None)), &expected);
        for record in csv::ReaderBuilder::new().has_headers(false).from_reader(&table[..]).records() {
            prop_assert!(record.unwrap().iter().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r', ' '])));
        }
    }
}
