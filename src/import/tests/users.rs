use serde_json::{Value, json};

use super::*;
use crate::domain::User;

/// The rows as `[user, changes]`, and the codes of what went wrong.
fn users_with(map: &str, format: Format, file: impl AsRef<[u8]>) -> (Value, Vec<String>) {
    let mut users = Vec::new();
    let mapping = Mapping::new(Subject::Users, map).unwrap();
    let deliver = &mut |chunk: Chunk| {
        users.extend(
            chunk
                .users
                .into_iter()
                .map(|one| json!([one.name, one.attributes.map(|changes| changes.values())])),
        );
        true
    };
    let source = Source {
        format,
        encoding: None,
    };
    let (report, ending) = read_twice(
        source,
        file.as_ref(),
        Fallback::default(),
        &mapping,
        deliver,
    );
    let refusal = ending.err().map(|error| {
        if let ImportError::Refused(invalid) = error {
            invalid.code.into()
        } else {
            error.to_string()
        }
    });
    (
        users.into(),
        report
            .errors
            .into_iter()
            .map(|error| error.code)
            .chain(refusal)
            .collect(),
    )
}

/// What the cells of one column are read as, in a file with the delimiter. Both orders of the rows
/// must agree.
fn column_with(delimiter: char, cells: &[&str]) -> Result<Value, String> {
    let read = |cells: &[&str]| {
        let rows = cells
            .iter()
            .enumerate()
            .map(|(user, cell)| format!("u{user}{delimiter}\"{cell}\"\n"));
        let file = format!("user{delimiter}a\n{}", String::from_iter(rows));
        let (users, mut errors) = users_with("", Format::Csv, file);
        let values = users
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[1]["a"].clone());
        errors.pop().map_or(Ok(Vec::from_iter(values)), Err)
    };
    let backwards = read(&Vec::from_iter(cells.iter().rev().copied()));
    let backwards = backwards.map(|values| Vec::from_iter(values.into_iter().rev()));
    assert_eq!(read(cells), backwards, "{cells:?}");
    backwards.map(Value::from)
}

#[test]
fn a_column_has_the_one_type_that_fits_all_its_cells() {
    for (cells, values) in [
        (&["10115", "01067"][..], json!(["10115", "01067"])),
        (&["99", "120.55", "120.50"], json!([99, 120.55, 120.5])),
        (
            &["1,250.75", "1.25075E+03", "-3"],
            json!([1250.75, 1250.75, -3]),
        ),
        (
            &["7", "n/a", "NaN", "#DIV/0!"],
            json!([7, null, null, null]),
        ),
        (&["2.9.0", "2.10"], json!(["2.9.0", "2.10"])),
        (
            &["31.01.2026", "01.02.2026"],
            json!(["2026-01-31", "2026-02-01"]),
        ),
        (
            &["1/31/2026", "2/1/2026"],
            json!(["2026-01-31", "2026-02-01"]),
        ),
        (&["Jan 31, 2026"], json!(["2026-01-31"])),
        (&["t", "f"], json!([true, false])),
        (&["TRUE", "false"], json!([true, false])),
        (&["{1,7}", "{}"], json!([[1, 7], []])),
        (&["[1]"], json!([[1]])),
        (
            &["['a' 'b']", "{'c', 'd'}"],
            json!([["a", "b"], ["c", "d"]]),
        ),
        (&["{'a': 1}"], json!(["{'a': 1}"])),
        (
            &["31.01.2026", "00.01.1900", "31.12.2999"],
            json!(["2026-01-31", null, "2999-12-31"]),
        ),
        (&["WAAR", "ONWAAR", "#N/B"], json!([true, false, null])),
        (
            &["R$ 1.250,75", "R$ 3", "#¡DIV/0!"],
            json!([1250.75, 3, null]),
        ),
        (&["#WOW!"], json!(["#WOW!"])),
        (&["'01067", "10115"], json!(["01067", "10115"])),
        (&["[draft]"], json!(["[draft]"])),
        (&["Null", "Ana", "NULL"], json!(["Null", "Ana", null])),
        (&["+49301234"], json!(["+49301234"])),
        (
            &["123456789012345678901234"],
            json!(["123456789012345678901234"]),
        ),
    ] {
        assert_eq!(column_with(',', cells), Ok(values), "{cells:?}");
    }
    assert_eq!(column_with(';', &["1250,75", "3"]), Ok(json!([1250.75, 3])));
}

#[test]
fn a_column_with_two_readings_refuses_the_file() {
    for cells in [
        &["1,250"][..],
        &["2.9", "2.10"],
        &["01/02/2026"],
        &["26/01/15", "25/12/20"],
        &["1.251", "999"],
        &["31.01.2026", "30.02.2026"],
        &["192.168.100.200"],
    ] {
        assert_eq!(
            column_with(',', cells),
            Err("ambiguous_column".into()),
            "{cells:?}"
        );
    }
}

#[test]
fn an_id_that_a_spreadsheet_has_formatted_is_mended_or_rejected() {
    let file = "user,a\n\"=\"\"00123\"\"\",x\n'00124,x\n1235.00,x\n\"1,234\",x\n#REF!,x\n";
    let (users, errors) = users_with("", Format::Csv, file);
    let names: Value = users
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[0].clone())
        .collect();
    assert_eq!(names, json!(["00123", "00124", "1235"]));
    assert_eq!(errors, ["invalid_value", "invalid_value"]);
}

#[test]
fn what_mysql_or_another_language_would_garble_is_not_read_in_silence() {
    let (users, errors) = users_with("", Format::Csv, "user,name\n1,\"Joe \\\"Big\\\" X\"\n");
    assert!(
        users == json!([]) && errors[0].contains("backslash"),
        "{errors:?}"
    );
    for (file, code) in [
        (
            "token\tchannel\tuser\nt1\tfcm\t\"open\nt2\tfcm\t5 ft\"\n",
            "rows_in_cell",
        ),
        ("fid,attributes.seen\nf,2026年1月31日\n", "column_type"),
    ] {
        let source = Source {
            format: Format::Csv,
            encoding: None,
        };
        let (_, report, _) = subscriptions_in(source, file.as_bytes());
        assert_eq!(report.warnings[0].code, code);
    }
}

#[test]
fn a_json_row_without_attributes_has_its_other_members_as_attributes() {
    let row = r#"{"user": "7", "plan": "pro", "visits": {"$numberInt": "3"}}"#;
    assert_eq!(
        users_with("", Format::JsonLines, row),
        (json!([["7", {"plan": "pro", "visits": 3}]]), vec![])
    );
}

#[test]
fn the_columns_of_an_analytics_tool_lose_their_dollar() {
    let (users, errors) = users_with("", Format::Csv, "user,$email,$city\n7,a@example.com,Bonn\n");
    assert_eq!(
        users,
        json!([["7", {"email": "a@example.com", "city": "Bonn"}]])
    );
    assert!(errors.is_empty());
}

#[test]
fn numbered_users_of_two_models_are_not_merged() {
    let file = |first, second| {
        let header = "subscribable_type,subscribable_id,endpoint,public_key,auth_token";
        let row = |model, id| format!("{model},{id},https://fcm.googleapis.com/{model},{KEYS}");
        format!(
            "{header}\n{}\n{}\n",
            row("Admin", first),
            row("Customer", second)
        )
    };
    assert!(
        read(Format::Csv, file("7", "7"))
            .failure
            .unwrap()
            .contains("`subscribable_type`")
    );
    assert_eq!(
        read(Format::Csv, file("admin-7", "customer-7")).rows.len(),
        2
    );
}

#[test]
fn a_tag_that_says_false_is_a_boolean() {
    let row = json!({"identifier": "t", "device_type": 1, "tags": {"vip": "false"}});
    let (found, ..) = subscriptions_in(
        Source {
            format: Format::Json,
            encoding: None,
        },
        row.to_string().as_bytes(),
    );
    assert_eq!(found[0].profile.attributes.0, r#"{"vip":false}"#);
}

#[test]
fn a_table_of_users_as_people_save_it_reads_like_a_clean_one() {
    let clean = "user,role,city\nAna María,user,Köln\n7,admin,\n";
    let expected = (
        json!([["Ana María", {"role": "user", "city": "Köln"}], ["7", {"role": "admin"}]]),
        vec![],
    );
    for file in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n").replace(',', ";")),
        format!("Our users, today\n{clean}"),
        clean
            .replace('\n', ",,\n")
            .replace("user,role", "User, role"),
        clean.replace("7,admin,", "user,role,city\n7.0,admin,NULL"),
        ",user,role,city\n0,Ana María,user,Köln\n1,7,admin,\n".into(),
    ] {
        assert_eq!(users_with("", Format::Csv, &file), expected, "{file}");
    }
    assert_eq!(
        users_with("user:id", Format::Csv, clean.replacen("user", "id", 1)),
        expected
    );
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
        assert_eq!(
            users_with("", Format::Csv, file),
            (json!([]), vec![code.into()]),
            "{file}"
        );
    }
    assert_eq!(
        users_with("", Format::Csv, windows_1252("user,größe\n1,2\n")).1,
        ["unknown_encoding"]
    );
}

#[test]
fn only_the_same_header_again_is_passed_over() {
    let file = "user,plan,role\nplan,,user\nrole,user,plan\na,2,b\n";
    let users = json!([["plan", {"role": "user"}], ["2", {"role": "a", "plan": "b"}]]);
    assert_eq!(users_with("", Format::Csv, file), (users, vec![]));
    let with_another_header = format!("{file}plan,user,city\nc,3,d\n");
    assert_eq!(
        users_with("", Format::Csv, with_another_header),
        (json!([]), vec!["ambiguous_header".into()])
    );
}

#[test]
fn a_device_is_kept_whatever_its_attributes_hold() {
    for (format, file) in [
        (Format::Csv, "fid,attributes,attributes.a\nf,hello,\n"),
        (
            Format::Json,
            r#"{"fid": "f", "attributes": {"device": {"os": "a"}}}"#,
        ),
    ] {
        let (found, report, _) = subscriptions_in(
            Source {
                format,
                encoding: None,
            },
            file.as_bytes(),
        );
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
    let (users, errors) = users_with(
        "",
        Format::JsonLines,
        rows.map(|row| row.to_string()).join("\n"),
    );
    assert_eq!(
        users,
        json!([["2", {"plan": null, "keys": null, "note": " as it is "}], ["4", null]])
    );
    assert_eq!(
        errors,
        ["invalid_attribute", "user_required", "invalid_value"]
    );
}

#[test]
fn a_tag_that_cannot_be_an_attribute_stays_a_topic() {
    let row = json!({"identifier": "t", "device_type": 1, "tags": {"a.b": "x", "level": "3", "zip": "007"}});
    let (found, report, _) = subscriptions_in(
        Source {
            format: Format::Json,
            encoding: None,
        },
        row.to_string().as_bytes(),
    );
    assert_eq!(
        (
            found[0].profile.topics.len(),
            found[0].profile.attributes.0.as_str()
        ),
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
        let expected = (json!([[user, values]]), vec![]);
        let users = [User::from_stored(Name(user), Some(Attributes::of(&values)), Some(Default::default()), 0)];
        let mut columns = Default::default();
        export_users::add_columns(&mut columns, &users);
        let table = [export_users::header(&columns), export_users::write(&users, Some(&columns))].concat();
        prop_assert_eq!(&users_with("", Format::Csv, &table), &expected);
        prop_assert_eq!(&users_with("", Format::JsonLines, export_users::write(&users, None)), &expected);
        for record in csv::ReaderBuilder::new().has_headers(false).from_reader(&table[..]).records() {
            prop_assert!(record.unwrap().iter().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r', ' '])));
        }
    }
}
