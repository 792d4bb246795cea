//! Reads and writes the text of a CSV cell. A spreadsheet never runs what `write` makes as a
//! formula, and `read` gives it back unchanged.

use std::borrow::Cow;

use serde_json::{Number, Value, json};

use crate::domain::{Invalid, Name, is_only_text, is_spreadsheet_error, read_json};

/// Database tools and spreadsheets spell an absent value in these ways. `Null` is not among them,
/// because it is also a surname.
const NULLS: [&str; 10] = [
    "NULL", "null", "\\N", "(null)", "(NULL)", "[null]", "[NULL]", "<null>", "<NULL>", "#N/A",
];
/// A floating-point number keeps this many digits.
const EXACT_DIGITS: usize = 15;

fn is_null(text: &str) -> bool {
    NULLS.contains(&text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the `7` of `7.0`, which is how pandas saves whole numbers in a column with gaps, and of a
/// spreadsheet's `7,00`.
fn whole_part(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once(['.', ','])?;
    (is_digits(whole) && ["0", "00"].contains(&fraction)).then_some(whole)
}

/// Takes off the marks by which a spreadsheet keeps a code's leading zero: `="01067"` or `'01067`.
fn without_text_mark(text: &str) -> &str {
    let of_formula = text
        .strip_prefix("=\"")
        .and_then(|rest| rest.strip_suffix('"'));
    let after_apostrophe = text.strip_prefix('\'').filter(|rest| is_digits(rest));
    of_formula.or(after_apostrophe).unwrap_or(text)
}

/// Whether a program has put something else in the place of an id: an error, or a formatted number.
fn is_spoilt_id(text: &str) -> bool {
    let has_thousands = text.split_once(',').is_some_and(|(first, rest)| {
        is_digits(first)
            && rest
                .split(',')
                .all(|group| group.len() == 3 && is_digits(group))
    });
    has_thousands || is_spreadsheet_error(text) || ["<NA>", "nan"].contains(&text)
}

/// Recognises text such as `1.23457E+15`, which is what a spreadsheet leaves of a long id.
fn is_rounded(text: &str) -> bool {
    let is_scientific = text.split_once('+').is_some_and(|(number, exponent)| {
        number
            .strip_suffix(['e', 'E'])
            .is_some_and(|digits| digits.split(['.', ',']).all(is_digits))
            && is_digits(exponent)
    });
    is_scientific || whole_part(text).is_some_and(|whole| whole.len() > EXACT_DIGITS)
}

/// Text that already has apostrophes before a formula counts too. It gets one more, so the
/// apostrophe that `read` takes off is always ours.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@'])
}

/// Writes an apostrophe, and then the value as JSON. A value that is not text is wrapped, since
/// `'30` is how spreadsheets mark text.
pub fn escape(value: &Value) -> String {
    if value.is_string() {
        format!("'{value}")
    } else {
        format!("'{}", json!({"value": value}))
    }
}

/// Returns the value of an escaped cell, or `None` if the cell is not escaped.
fn unescape(cell: &str) -> Option<Value> {
    match cell.strip_prefix('\'')? {
        guarded if is_formula(guarded) => Some(guarded.into()),
        json if json.starts_with('"') => serde_json::from_str(json).ok(),
        json if json.starts_with("{\"value\":") => read_json::<Value>(json.as_bytes())
            .ok()?
            .get("value")
            .cloned(),
        _ => None,
    }
}

/// A formula gets an apostrophe. Text that reading would change or refuse is escaped.
pub fn write(text: &str) -> Cow<'_, str> {
    let looks_escaped = text.starts_with("'\"") || text.starts_with("'{");
    let is_taken_for_another = is_spoilt_id(text) || without_text_mark(text) != text;
    let is_misread = is_null(text)
        || whole_part(text).is_some()
        || is_rounded(text)
        || looks_escaped
        || is_taken_for_another;
    if is_misread || text != text.trim() || text.contains(char::is_control) {
        escape(&text.into()).into()
    } else if is_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn read(cell: &str) -> Option<String> {
    let cell = cell.trim();
    match unescape(cell) {
        Some(Value::String(text)) => Some(text),
        _ if is_null(cell) => None,
        _ => Some(cell.to_owned()),
    }
}

/// Reads an id or a code, which a program may have taken for a number.
pub fn read_exact(column: &str, cell: &str) -> Result<Option<String>, Invalid> {
    let cell = cell.trim();
    if is_rounded(cell) {
        let detail = format!(
            "`{column:.40}` is `{cell:.40}`, an id that has lost digits; save the file again \
             with that column as text"
        );
        return Err(Invalid::whole("rounded_number", detail));
    }
    if is_spoilt_id(cell) {
        let detail = format!(
            "`{column:.40}` is `{cell:.40}`, which is no id as it was written; save the file again \
             with that column as text"
        );
        return Err(Invalid::whole("invalid_value", detail));
    }
    Ok(read(whole_part(cell).unwrap_or(without_text_mark(cell))))
}

/// An attribute's cell, before its column has a type.
pub enum Cell<'a> {
    Empty,
    /// It was escaped, or is a list in JSON, so it says its own type.
    Exact(Value),
    /// A list as PostgreSQL or Python prints it. In a column that has other cells too, it is only
    /// text.
    Items(&'a str, Vec<String>),
    Plain(&'a str),
}

impl<'a> Cell<'a> {
    pub fn of(text: &'a str) -> Self {
        let text = text.trim();
        if text.is_empty() || is_null(text) {
            return Self::Empty;
        }
        let json_list = || {
            text.starts_with('[')
                .then(|| read_json(text.as_bytes()).ok())
                .flatten()
        };
        if let Some(value) = unescape(text).or_else(json_list) {
            return Self::Exact(value);
        }
        match items_in(text) {
            Some(items) => Self::Items(text, items),
            None => Self::Plain(without_text_mark(text)),
        }
    }
}

/// Returns the items of a list as PostgreSQL or Python prints it.
fn items_in(text: &str) -> Option<Vec<String>> {
    let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    match (between('{', '}'), between('[', ']')) {
        (Some(items), _) if !items.starts_with('\'') => postgresql_items(items),
        (Some(items), _) | (_, Some(items)) => python_items(items),
        _ => None,
    }
}

/// Reads `'a', "O'Neil"`, and numpy's `'a' 'b'`.
fn python_items(text: &str) -> Option<Vec<String>> {
    let mut letters = text.chars();
    let mut items = Vec::new();
    while let Some(quote) = letters.find(|letter| ![',', ' ', '\n'].contains(letter)) {
        if !['\'', '"'].contains(&quote) {
            return None;
        }
        let mut item = String::new();
        loop {
            match letters.next()? {
                '\\' => item.push(letters.next()?),
                letter if letter == quote => break,
                letter => item.push(letter),
            }
        }
        items.push(item);
    }
    Some(items)
}

/// Reads `1,7` or `"New York",Bonn`.
fn postgresql_items(items: &str) -> Option<Vec<String>> {
    // A JSON object, a template and a nested list are not read as items.
    if items.contains("\":") || items.starts_with('{') {
        return None;
    }
    let mut reader = csv::ReaderBuilder::new();
    reader
        .has_headers(false)
        .escape(Some(b'\\'))
        .trim(csv::Trim::All);
    let record = reader
        .from_reader(items.as_bytes())
        .records()
        .next()
        .transpose()
        .ok()?
        .unwrap_or_default();
    Some(
        record
            .iter()
            .filter(|item| *item != "NULL")
            .map(str::to_owned)
            .collect(),
    )
}

/// Reads a value on the command line, which has no column to give it a type. It is a number only if
/// it is spelt as JSON would write that number, so `007` stays text.
pub fn read_attribute(text: &str) -> Option<Value> {
    let number = |text: &str| {
        text.parse::<Number>()
            .ok()
            .filter(|number| number.to_string() == text)
            .map(Value::Number)
    };
    let flag = |text: &str| text.to_ascii_lowercase().parse().ok().map(Value::Bool);
    match Cell::of(text) {
        // On the command line, only `null` and nothing at all remove an attribute.
        Cell::Empty => (!["", "null"].contains(&text.trim())).then(|| text.into()),
        Cell::Exact(value) => Some(value),
        Cell::Items(text, _) | Cell::Plain(text) => {
            number(text).or_else(|| flag(text)).or(Some(text.into()))
        }
    }
}

/// Writes text so that no column reads it as anything else.
pub fn write_text(text: &str) -> String {
    let is_plain =
        matches!(Cell::of(text), Cell::Plain(read) if read == text) && is_only_text(text);
    if is_plain {
        write(text).into_owned()
    } else {
        escape(&text.into())
    }
}

/// Joins the names with commas, unless only a JSON array can hold them.
pub fn join_names<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    let names: Vec<_> = names.into_iter().map(|Name(name)| name.as_str()).collect();
    let is_plain =
        |name: &&str| !name.contains(',') && !name.starts_with(['[', '{']) && name.trim() == *name;
    if names.iter().all(is_plain) {
        names.join(",")
    } else {
        Value::from(names).to_string()
    }
}

/// Splits a list of names at its commas. It also reads arrays as JSON, PostgreSQL and Python print
/// them, and returns `None` for one that needs PostgreSQL's or Python's rules of quoting.
pub fn split_names(text: &str) -> Option<Value> {
    fn split(list: &str) -> impl Iterator<Item = &str> {
        list.split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
    }
    let between = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let Some(items) = [('[', ']'), ('{', '}')].into_iter().find_map(between) else {
        return Some(split(text).collect());
    };
    let json = read_json(text.as_bytes()).ok().filter(Value::is_array);
    if json.is_some() {
        return json;
    }
    let names = split(items).map(|item| {
        let unquoted = ['"', '\'']
            .iter()
            .find_map(|quote| item.strip_prefix(*quote)?.strip_suffix(*quote));
        Some(unquoted.unwrap_or(item)).filter(|name| !name.contains(['"', '\'', '\\']))
    });
    names.collect()
}
