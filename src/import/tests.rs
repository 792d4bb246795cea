mod other_layouts;
mod users;

use proptest::prelude::*;

use super::column_types::FileSurvey;
use super::sink::{Chunk, Pass, Sink};
use super::*;
use crate::domain::{
    Address, Attributes, Channel, Name, Profile, PushHosts, Registration, Status, Subscription,
    Time,
};

const KEYS: &str = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4,BTBZMqHH6r4Tts7J_aSIgg";
const CLEAN: &str = "token,channel,user,topics\nfirst,fcm,José,\"news,sport\"\nsecond,fcm,,news\n";

#[derive(Debug, Default, PartialEq)]
struct Reading {
    rows: Vec<(Address, Profile, Status)>,
    errors: Vec<(u64, String)>,
    failure: Option<String>,
}

/// Both passes over a file, for an app that has no attributes yet.
fn read_twice(
    source: Source,
    file: &[u8],
    fallback: Fallback,
    mapping: &Mapping,
    deliver: &mut dyn FnMut(Chunk) -> bool,
) -> (Report, Result<(), ImportError>) {
    let hosts = PushHosts::new(&[]);
    let mut survey = FileSurvey::default();
    let surveyed = file::survey(
        source,
        file,
        Sink::new(&hosts, fallback.clone(), mapping, Pass::Survey(&mut survey)),
    );
    match surveyed.and_then(|_| Ok(survey.decide(&Default::default())?)) {
        Ok(types) => file::read(
            source,
            file,
            Sink::new(&hosts, fallback, mapping, Pass::Deliver(&types, deliver)),
        ),
        Err(refusal) => (Report::default(), Err(refusal)),
    }
}

fn subscriptions_in(
    source: Source,
    file: &[u8],
) -> (Vec<Subscription>, Report, Result<(), ImportError>) {
    subscriptions_with(None, &Mapping::default(), source, file)
}

fn subscriptions_with(
    channel: Option<Channel>,
    mapping: &Mapping,
    source: Source,
    file: &[u8],
) -> (Vec<Subscription>, Report, Result<(), ImportError>) {
    let mut registrations = Vec::new();
    let deliver = &mut |chunk: Chunk| {
        registrations.extend(chunk.registrations);
        true
    };
    let (report, ending) = read_twice(
        source,
        file,
        Fallback {
            channel,
            vapid_key: None,
        },
        mapping,
        deliver,
    );
    let register = |new: &Registration| new.apply(&"app".into(), "", None, None, Time(1)).unwrap();
    (registrations.iter().map(register).collect(), report, ending)
}

fn read(format: Format, file: impl AsRef<[u8]>) -> Reading {
    let (subscriptions, report, ending) = subscriptions_in(
        Source {
            format,
            encoding: None,
        },
        file.as_ref(),
    );
    Reading {
        rows: subscriptions
            .into_iter()
            .map(|one| (one.address, one.profile, one.status))
            .collect(),
        errors: report
            .errors
            .into_iter()
            .map(|error| (error.line, error.code))
            .collect(),
        failure: ending.err().map(|error| error.to_string()),
    }
}

fn names(texts: &[&str]) -> Vec<Name> {
    texts.iter().map(|text| Name(text.to_string())).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

#[test]
fn a_table_as_people_save_it_reads_like_a_clean_one() {
    let clean = read(Format::Csv, CLEAN);
    assert_eq!(
        (clean.rows.len(), &clean.rows[0].1.topics),
        (2, &names(&["news", "sport"]))
    );
    let with = |delimiter| {
        CLEAN
            .replace(',', delimiter)
            .replace(&format!("news{delimiter}"), "news,")
    };
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("byte-order mark", format!("\u{feff}{CLEAN}").into()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("semicolons", with(";").into()),
        (
            "semicolons, unquoted commas",
            with(";").replace('"', "").into(),
        ),
        ("tabs", with("\t").into()),
        (
            "title",
            format!("Push tokens, exported today\n\n{CLEAN}").into(),
        ),
        (
            "title with a quote",
            format!("\"Token\" list; 5\" screens\n{CLEAN}").into(),
        ),
        ("separator hint", format!("sep=;\r\n{}", with(";")).into()),
        ("empty rows", CLEAN.replace('\n', "\n\n,,,\n  \n").into()),
        (
            "spaces around cells",
            with(" , ").replace('\n', " \n ").into(),
        ),
        (
            "spaces inside quotes",
            CLEAN.replace("first", "\" first \"").into(),
        ),
        ("no last newline", CLEAN.trim_end().into()),
        ("trailing delimiters", CLEAN.replace('\n', ",,\n").into()),
        (
            "letter case",
            CLEAN
                .replace("token,channel", "TOKEN,Channel")
                .replace("fcm", "FCM")
                .into(),
        ),
        (
            "order",
            "topics,user,channel,token\n\"news, sport\",José,fcm,first\nnews,NULL,fcm,second"
                .into(),
        ),
        (
            "two files joined",
            CLEAN
                .replace("second", "token,channel,user,topics\nsecond")
                .into(),
        ),
        (
            "joined with a mark",
            CLEAN
                .replace("second", "\u{feff}\"Token\",channel,user,topics\nsecond")
                .into(),
        ),
        (
            "joined in another order",
            CLEAN
                .replace(
                    "second,fcm,,news",
                    "topics,user,channel,token\nnews,,fcm,second",
                )
                .into(),
        ),
        (
            "ruler",
            CLEAN.replace("first", "------+-------+--\nfirst").into(),
        ),
        ("a spreadsheet's null", CLEAN.replace(",,", ",#N/A,").into()),
        (
            "PostgreSQL's array",
            CLEAN.replace("news,sport", "{news,\"\"sport\"\"}").into(),
        ),
        (
            "Python's list",
            CLEAN.replace("news,sport", "['news', 'sport']").into(),
        ),
        (
            "UTF-16 with its mark",
            utf16(&format!("\u{feff}{}", with("\t"))),
        ),
    ];
    for (name, file) in variants {
        assert_eq!(read(Format::Csv, file), clean, "{name}");
    }
}

#[test]
fn json_as_people_save_it_reads_like_the_table() {
    let first =
        r#"{"channel": "fcm", "token": "first", "user": "José", "topics": ["news", "sport"]}"#;
    let second =
        r#"{"Channel": "FCM", "token": "second", "user": null, "topics": ["news"], "note": 1}"#;
    for file in [
        format!("{first}\n{second}\n").into_bytes(),
        format!("\u{feff}\r\n  {first} \r\n\r\n{second}").into(),
        format!("\u{feff}\n[\r\n  {first},\r\n  {second}\r\n]\r\n").into(),
        format!("\u{feff}{first}\n\u{feff}{second}").into(),
        utf16(&format!("\u{feff}[{first},{second}]")),
        format!(
            "{}\n{second}",
            first.replace(
                "\"fcm\", \"token\": \"first",
                "\" fcm \", \"token\": \" first "
            )
        )
        .into(),
        format!("[{first}]\n[{second}]").into(),
        format!("{first}\n{second}")
            .replace('{', "{\n")
            .replace('}', "\n}")
            .into(),
        format!("{{\"count\": 2, \"results\": [{first}, {second}], \"next\": [\"]}}\"]}}").into(),
        format!("{{ \"results\": [\n{first}\n] }}\n{{\n  \"results\": [\n{second}\n]\n}}\n").into(),
    ] {
        assert_eq!(read(Format::Json, file), read(Format::Csv, CLEAN));
    }
}

#[test]
fn text_in_an_encoding_that_cannot_be_told_is_never_stored() {
    let legacy = read(Format::Csv, windows_1252(CLEAN));
    assert_eq!(
        (legacy.rows.len(), legacy.errors),
        (1, vec![(2, "unknown_encoding".into())])
    );
    assert!(
        read(Format::Csv, utf16(CLEAN))
            .failure
            .unwrap()
            .contains("encoding")
    );
    let line = r#"{"channel": "fcm", "token": "t", "user": "José"}"#;
    for file in [windows_1252(line), utf16(line)] {
        assert_eq!(
            read(Format::Json, file).errors,
            [(1, "unknown_encoding".into())]
        );
    }
    assert_eq!(
        read(Format::Json, windows_1252(&format!("[{line}]"))).errors,
        [(1, "unknown_encoding".into())]
    );

    let told = Source {
        format: Format::Csv,
        encoding: Some(encoding_rs::WINDOWS_1252),
    };
    assert_eq!(
        subscriptions_in(told, &windows_1252(CLEAN)).0[0]
            .profile
            .user,
        names(&["José"]).pop()
    );
    let mistold = Source {
        format: Format::Csv,
        encoding: Some(encoding_rs::EUC_KR),
    };
    assert_eq!(
        subscriptions_in(mistold, &windows_1252(CLEAN)).1.errors[0].code,
        "unknown_encoding"
    );
    let half_a_pair = [utf16("\u{feff}fid,user\na,"), vec![0x00, 0xd8], utf16("\n")].concat();
    assert_eq!(
        read(Format::Csv, half_a_pair).errors,
        [(2, "unknown_encoding".into())]
    );
}

#[test]
fn ids_that_were_taken_for_numbers_are_restored_or_refused() {
    let clean = read(Format::Csv, "fid,user_id,active\na,7,0\n");
    assert_eq!(read(Format::Csv, "fid,user_id,active\na,7.0,0.0\n"), clean);
    assert_eq!(
        read(
            Format::Json,
            r#"{"fid": "a", "user_id": 7.0, "active": 0.0}"#
        ),
        clean
    );
    for rounded in ["1.23457E+15", "1,23457E+15", "1e+20", "12345678901234568.0"] {
        assert_eq!(
            read(Format::Csv, format!("fid;user\na;{rounded}\n")).errors,
            [(2, "rounded_number".into())]
        );
    }
}

#[test]
fn what_is_not_a_whole_row_is_not_stored() {
    for last in ["#end\n", "\u{1a}", "half-a-tok"] {
        let reading = read(Format::Csv, format!("fid,user\na,u\n{last}"));
        assert_eq!(
            (reading.rows.len(), reading.errors),
            (1, vec![(3, "wrong_cell_count".into())]),
            "{last}"
        );
    }
    assert_eq!(
        read(Format::Csv, "fid,user\na\nb").rows.len(),
        2,
        "a file may leave out empty cells throughout"
    );
    assert_eq!(
        read(Format::Csv, "fid,topics\na,\"['x,y']\"\n").errors,
        [(2, "invalid_value".into())]
    );
}

#[test]
fn a_bad_row_is_named_by_its_line_in_the_file() {
    let file = "Title\r\n\r\ntoken,channel,user\r\n\r\na,sms,\"two\r\nlines\"\r\nb,fcm,\r\n,fcm,u\r\nc,fcm,u,x\r\n(4 rows)";
    let reading = read(Format::Csv, file);
    let errors = [
        (5, "invalid_value"),
        (8, "address_required"),
        (9, "wrong_cell_count"),
        (10, "wrong_cell_count"),
    ];
    assert_eq!(
        (reading.rows.len(), reading.errors),
        (1, errors.map(|(line, code)| (line, code.into())).into())
    );

    let long = format!("\n\n[]x\n{}\n{{\"fid\": \"f\"}}\n7", "x".repeat(3 << 20));
    let reading = read(Format::JsonLines, long);
    let errors = [
        (3, "invalid_json"),
        (4, "row_too_long"),
        (6, "invalid_value"),
    ];
    assert_eq!(
        (reading.rows.len(), reading.errors),
        (1, errors.map(|(line, code)| (line, code.into())).into())
    );
}

#[test]
fn what_is_ambiguous_or_unreadable_stops_with_the_reason() {
    for (format, file, reason) in [
        (
            Format::Csv,
            "token,channel,user\na,fcm,\"open\nb,fcm,u\n".to_owned(),
            "line 2 on, a quote is never closed",
        ),
        (
            Format::Csv,
            "token,channel,Token\na,fcm,b\n".into(),
            "twice",
        ),
        (Format::Csv, "a,fcm\nb,fcm\n".into(), "header"),
        (Format::Csv, "token\na\n".into(), "?channel="),
        (Format::Json, "[{\"fid\": ".into(), "line 1"),
        (
            Format::Csv,
            "# devices\n{\"token\": \"a\", \"fid\": null}\n".into(),
            "NDJSON",
        ),
        (
            Format::Csv,
            "device,owner\na,b\n".into(),
            "`device`, `owner`; say which holds the address with `map`",
        ),
        (
            Format::Json,
            "--\n-- PostgreSQL database dump\n--\n".into(),
            "pg_dump",
        ),
        (
            Format::Csv,
            "COPY public.devices (id, token, channel, user_id) FROM stdin;\n1\ta\tfcm\t7\n".into(),
            "pg_dump",
        ),
    ] {
        let reading = read(format, file);
        assert!(
            reading.rows.is_empty() && reading.failure.as_ref().unwrap().contains(reason),
            "{reading:?}"
        );
    }
}

#[test]
fn onesignals_layout_is_read_in_its_own_terms() {
    let file = format!(
        "id,identifier,device_type,invalid_identifier,language,timezone,timezone_id,tags,external_user_id,web_p256,web_auth\n\
         1,android,1,f,ko,32400,Asia/Seoul,\"{{\"\"plan\"\": \"\"pro\"\", \"\"level\"\": 3}}\",42,,\n\
         2,00FF,0,t,en,-18000,,[],,,\n\
         3,https://fcm.googleapis.com/fcm/send/x,5,f,,,,,,{KEYS}\n\
         4,someone@example.com,11,f,,,,,,,\n\
         5,,1,f,,,,,,,\n\
         6,https://fcm.googleapis.com/fcm/send/y,1,f,,,,,,,\n"
    );
    let Reading { rows, errors, .. } = read(Format::Csv, &file);
    let locale = Some("ko".into());
    let timezone = Some("Asia/Seoul".into());
    let topics = names(&["plan:pro", "level:3"]);
    let attributes = Attributes(r#"{"level":3,"plan":"pro"}"#.into());
    let profile = Profile {
        user: names(&["42"]).pop(),
        topics,
        locale,
        timezone,
        attributes,
        ..Profile::default()
    };
    assert_eq!(
        rows[0],
        (Address::Token("android".into()), profile, Status::Active)
    );
    assert_eq!(
        (rows[1].0.channel(), rows[1].0.text(), rows[1].2),
        (Channel::Apns, "00ff", Status::Gone)
    );
    assert_eq!(rows[2].0.channel(), Channel::WebPush);
    assert_eq!(
        errors,
        [
            (5, "unsupported_device_type".into()),
            (6, "address_required".into()),
            (7, "keys_required".into())
        ]
    );
    let report = subscriptions_in(
        Source {
            format: Format::Csv,
            encoding: None,
        },
        file.as_bytes(),
    )
    .1;
    assert_eq!(Vec::from_iter(report.ignored), ["id", "timezone"]);
    assert!(report.errors[0].detail.contains("email"));
}

proptest! {
    #![proptest_config(crate::flow::seeded())]

    #[test]
    fn any_text_survives_an_export_and_no_cell_is_a_formula(
        texts in prop::collection::vec("([-=+@'\" ,;\\[\\]\t\r\n\\\\aé\u{a0}{}\u{fffd}]|NULL|#N/A|7\\.0|1E\\+9){1,5}", 3..6),
    ) {
        let line = serde_json::json!({"id": "sub_1", "channel": "fcm", "token": texts[0], "user": texts[1], "topics": texts[2..], "muted": texts[1..],
            "attributes": {"a": texts[0], "b": texts[1..]}});
        let stored = subscriptions_in(Source { format: Format::Json, encoding: None }, line.to_string().as_bytes()).0;
        for format in [Format::Csv, Format::Json] {
            let file = [export::opening(format), export::write(&stored, &[], format)].concat();
            let expected = vec![(stored[0].address.clone(), stored[0].profile.clone(), Status::Active)];
            prop_assert_eq!(read(format, file), Reading { rows: expected, ..Reading::default() });
        }
        let table = export::write(&stored, &[], Format::Csv);
        let record = csv::Reader::from_reader(&table[..]).headers().unwrap().clone();
        prop_assert!(record.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r', ' '])));
    }

    #[test]
    fn no_bytes_make_it_panic_or_store_a_replacement_character(bytes in prop::collection::vec(any::<u8>(), 0..60)) {
        let rows = read(Format::Csv, [b"channel,token,user\nfcm,", &bytes[..]].concat()).rows;
        prop_assert!(rows.iter().all(|(address, ..)| !address.text().contains('\u{fffd}')), "a garbled token");
    }
}
