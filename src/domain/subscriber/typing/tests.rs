use serde_json::{Value, json};

use super::DeclaredType::{Boolean, Number, Text, Time, Version};
use super::*;
use crate::domain::{AttributeType, Invalid};

fn decide(name: &str, cells: &[&str], hints: ColumnHints) -> Result<ColumnType, Invalid> {
    let mut survey = ColumnSurvey::new(hints.declared.is_some());
    cells.iter().for_each(|cell| survey.note(cell));
    survey.decide(name, hints)
}

/// The values of a column, which must be the same in either order of its rows.
#[track_caller]
fn values_with(hints: ColumnHints, cells: &[&str]) -> Value {
    let column = decide("a", cells, hints).unwrap();
    let reversed = Vec::from_iter(cells.iter().rev().copied());
    let of_reversed = decide("a", &reversed, hints).unwrap();
    assert_eq!(
        (of_reversed.kind, of_reversed.notation),
        (column.kind, column.notation)
    );
    cells
        .iter()
        .map(|cell| column.kind.read_text(cell, column.notation))
        .collect()
}

#[track_caller]
fn values(cells: &[&str]) -> Value {
    values_with(ColumnHints::default(), cells)
}

fn with_semicolons() -> ColumnHints {
    ColumnHints {
        likely_decimal_mark: Some(DecimalMark::Comma),
        ..ColumnHints::default()
    }
}

#[test]
fn codes_stay_text_wherever_the_telling_cell_comes() {
    for cells in [
        &["10115", "01067"][..],
        &["+49301234", "5"],
        &["12E3", "7"],
        &["123456789012345678901234", "1"],
    ] {
        assert_eq!(values(cells), json!(cells));
        assert_eq!(
            decide("a", cells, ColumnHints::default()).unwrap().kind,
            Text
        );
    }
}

#[test]
fn amounts_are_numbers_however_they_are_written() {
    assert_eq!(
        values(&["99", "120.55", "120.50"]),
        json!([99, 120.55, 120.5])
    );
    let spellings = [
        "1,250.75",
        "1.25075E+03",
        "1250,75",
        "1.250,75",
        "1,25075E+03",
        "1 250,75",
        "1\u{202f}250,75",
    ];
    for amount in spellings
        .into_iter()
        .chain(["1'250.75", "$1,250.75", "1.250,75 €"])
    {
        assert_eq!(values(&[amount, "7"]), json!([1250.75, 7]), "{amount}");
        assert_eq!(
            values_with(with_semicolons(), &[amount]),
            json!([1250.75]),
            "{amount}"
        );
    }
    assert_eq!(
        values(&["1,250", "1,250,000", "12,50,000"]),
        json!([1250, 1_250_000, 1_250_000])
    );
    assert_eq!(values(&["1,250", "0,5"]), json!([1.25, 0.5]));
    assert_eq!(
        values(&["(5.00)", "−5.00", "-$5.00", ".50"]),
        json!([-5.0, -5.0, -5.0, 0.5])
    );
    assert_eq!(values(&["1.125", "2.250"]), json!([1.125, 2.25]));
}

#[test]
fn a_marker_is_missing_among_numbers_and_text_among_texts() {
    assert_eq!(
        values(&["5", "n/a", "NaN", "#DIV/0!", "-"]),
        json!([5, null, null, null, null])
    );
    assert_eq!(values(&["DE", "NA"]), json!(["DE", "NA"]));
}

#[test]
fn dates_are_times_however_they_are_written() {
    let spellings = [
        "31.01.2026",
        "31.1.2026",
        "31.01.26",
        "1/31/2026",
        "1/31/26",
        "31/01/2026",
        "31-01-2026",
    ];
    let with_words = [
        "Jan 31, 2026",
        "January 31 2026",
        "31-Jan-26",
        "Saturday, 31 January 2026",
    ];
    for date in spellings
        .into_iter()
        .chain(with_words)
        .chain(["2026/01/31", "2026-01-31"])
    {
        assert_eq!(values(&[date]), json!(["2026-01-31"]), "{date}");
    }
    for time in [
        "2026-10-24 00:45:12",
        "2026-10-24T00:45:12",
        "2026-10-24 00:45:12.000",
        "2026-10-24 02:45:12+02",
        "2026-10-24 02:45:12 +0200",
        "2026-10-24 00:45:12 UTC",
        "24.10.2026 00:45:12",
        "10/24/2026 12:45:12 AM",
        "Oct 24, 2026, 12:45:12\u{202f}AM",
        "Sat, 24 Oct 2026 00:45:12 GMT",
        "Sat Oct 24 2026 02:45:12 GMT+0200 (Central European Summer Time)",
    ] {
        assert_eq!(values(&[time]), json!(["2026-10-24T00:45:12Z"]), "{time}");
    }
    assert_eq!(
        values(&["01/02/2026", "31/01/2026"]),
        json!(["2026-02-01", "2026-01-31"])
    );
    assert_eq!(
        values(&["01/02/2026", "1/31/2026"]),
        json!(["2026-01-02", "2026-01-31"])
    );
    assert_eq!(values(&["01.02.2026"]), json!(["2026-02-01"]));
}

#[test]
fn booleans_and_versions_are_told_from_texts() {
    for cells in [
        ["t", "f"],
        ["TRUE", "FALSE"],
        ["WAHR", "FALSCH"],
        ["Yes", "No"],
        ["true", "0"],
    ] {
        assert_eq!(values(&cells), json!([true, false]));
    }
    for cells in [&["F"][..], &["m", "f"], &["no"], &["2.9.0", "2.10"]] {
        assert_eq!(values(cells), json!(cells));
    }
    assert_eq!(
        decide("a", &["2.9.0", "2.10"], ColumnHints::default())
            .unwrap()
            .kind,
        Version
    );
}

#[test]
fn a_column_that_could_mean_two_things_is_refused_with_a_cell_and_the_cure() {
    for (name, cells) in [
        ("a", &["1,250"][..]),
        ("a", &["1.250", "999"]),
        ("a", &["2.10", "2.9"]),
        ("app_version", &["2.9", "2.11"]),
        ("a", &["01/02/2026"]),
        ("a", &["1/31/55"]),
        ("a", &["10.11.12"]),
        ("a", &["12%"]),
        ("a", &["4.91511E+12"]),
        ("a", &["555 123 456"]),
        ("a", &["1,5", "1.5"]),
    ] {
        let refusal = decide(name, cells, ColumnHints::default()).expect_err(cells[0]);
        assert_eq!(
            (refusal.code, refusal.field.as_deref()),
            ("ambiguous_column", Some(name))
        );
        assert!(
            refusal.detail.contains(cells[0]) && refusal.detail.contains("PUT /v1/attributes/"),
            "{refusal}"
        );
    }
    assert!(decide("a", &["1.250"], with_semicolons()).is_err());
}

#[test]
fn a_declaration_a_date_order_or_the_stored_type_settles_a_column() {
    let declared = |kind, hints| ColumnHints {
        declared: Some(kind),
        ..hints
    };
    let plain = ColumnHints::default();
    assert_eq!(
        values_with(declared(Version, plain), &["2.9", "2.10"]),
        json!(["2.9", "2.10"])
    );
    assert_eq!(
        values_with(declared(Number, plain), &["1,250", "007", "x"]),
        json!([1250, 7, null])
    );
    assert_eq!(
        values_with(declared(Number, with_semicolons()), &["1,250"]),
        json!([1.25])
    );
    assert!(
        decide("a", &["01/02/2026"], declared(Time, plain))
            .unwrap_err()
            .detail
            .contains("date_order")
    );
    let month_first = ColumnHints {
        date_order: Some(DateOrder::MonthFirst),
        ..plain
    };
    assert_eq!(
        values_with(month_first, &["01/02/2026"]),
        json!(["2026-01-02"])
    );
    let in_use = |kind| ColumnHints {
        in_use: Some(kind),
        ..plain
    };
    assert_eq!(
        values_with(in_use(AttributeType::Text), &["10115"]),
        json!(["10115"])
    );
    assert_eq!(
        values_with(in_use(AttributeType::Boolean), &["1", "0"]),
        json!([true, false])
    );
}

#[test]
fn a_slip_that_makes_a_column_text_is_remarked_on() {
    let remark = decide("ltv", &["1", "2", "tbd"], ColumnHints::default())
        .unwrap()
        .remark
        .unwrap();
    assert!(
        remark.contains("`ltv` is text, since `tbd` is not a number"),
        "{remark}"
    );
}

#[test]
fn a_value_is_read_as_its_declared_type() {
    for (kind, value, read) in [
        (Text, json!(10115), json!("10115")),
        (Text, json!([1, true]), json!(["1", "true"])),
        (Number, json!(" 120.50"), json!(120.5)),
        (Number, json!("1,250"), json!(null)),
        (Number, json!(true), json!(null)),
        (Number, json!(["1", "x"]), json!(null)),
        (Boolean, json!("false"), json!(false)),
        (Boolean, json!(1), json!(true)),
        (Boolean, json!(2), json!(null)),
        (Time, json!(1_769_850_000), json!("2026-01-31T09:00:00Z")),
        (Time, json!("1769850000000"), json!("2026-01-31T09:00:00Z")),
        (Time, json!(20_260_131), json!("2026-01-31")),
        (Time, json!("46053"), json!(null)),
        (Time, json!("01/02/2026"), json!(null)),
        (Time, json!(1e300), json!(null)),
        (Version, json!(3), json!("3")),
        (Version, json!("v2.10.0-beta"), json!("v2.10.0-beta")),
        (Version, json!("latest"), json!(null)),
    ] {
        assert_eq!(
            json!(kind.read(&value, Notation::default())),
            read,
            "{value} as {kind}"
        );
    }
}

#[test]
fn no_text_makes_the_reader_panic() {
    let pieces = [
        "1", "31", "2026", "-", ".", ",", "/", ":", " ", "é", "\u{a0}", "E+", "Jan", "PM", "(",
        ")", "$", "%",
    ];
    let mut dice = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for _ in 0..20_000 {
        let start = if dice.bool() { "2026-01-31" } else { "" };
        let rest: String = (0..dice.usize(..8))
            .map(|_| pieces[dice.usize(..pieces.len())])
            .collect();
        let text = [start, &rest].concat();
        read += [Number, Time, Version]
            .iter()
            .filter_map(|kind| kind.read_text(&text, Notation::default()))
            .count();
    }
    assert!(read > 1000, "most of the texts are too far from any value");
}
