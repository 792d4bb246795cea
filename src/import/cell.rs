//! Text in a CSV cell. What `write` makes, a spreadsheet does not run and `read` gives back unchanged.

use std::borrow::Cow;

use serde_json::{Number, Value};

use crate::domain::{Invalid, Name, read_json};

/// How database tools and spreadsheets spell an absent value.
const NULLS: [&str; 6] = ["NULL", "\\N", "(null)", "[null]", "<null>", "#N/A"];
/// A floating-point number keeps this many digits.
const EXACT_DIGITS: usize = 15;

fn is_null(text: &str) -> bool {
    NULLS.iter().any(|null| null.eq_ignore_ascii_case(text))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The `7` of `7.0`, which is how pandas saves whole numbers in a column with gaps.
fn whole_part(text: &str) -> Option<&str> {
    text.strip_suffix(".0").filter(|whole| is_digits(whole))
}

/// Such as `1.23457E+15`, which is what a spreadsheet leaves of a long id.
fn is_rounded(text: &str) -> bool {
    let is_scientific = text.split_once('+').is_some_and(|(number, exponent)| {
        number.strip_suffix(['e', 'E']).is_some_and(|digits| digits.split(['.', ',']).all(is_digits))
            && is_digits(exponent)
    });
    is_scientific || whole_part(text).is_some_and(|whole| whole.len() > EXACT_DIGITS)
}

/// Counts text that is already guarded too, so that the guard which `read` takes off is always ours.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@'])
}

/// A formula gets an apostrophe. Text that reading would change or refuse gets one before its JSON.
pub fn write(text: &str) -> Cow<'_, str> {
    let is_misread = is_null(text) || whole_part(text).is_some() || is_rounded(text) || text.starts_with("'\"");
    if is_misread || text != text.trim() || text.contains(char::is_control) {
        format!("'{}", Value::from(text)).into()
    } else if is_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn read(cell: &str) -> Option<String> {
    let cell = cell.trim();
    match cell.strip_prefix('\'') {
        Some(guarded) if is_formula(guarded) => Some(guarded.to_owned()),
        Some(json) if json.starts_with('"') => Some(serde_json::from_str(json).unwrap_or_else(|_| cell.to_owned())),
        _ => (!is_null(cell)).then(|| cell.to_owned()),
    }
}

/// For an id or a code, which a program may have taken for a number.
pub fn read_exact(column: &str, cell: &str) -> Result<Option<String>, Invalid> {
    let cell = cell.trim();
    if is_rounded(cell) {
        let detail = format!(
            "`{column:.40}` is `{cell:.40}`, an id that has lost digits; save the file again with that column as text"
        );
        return Err(Invalid::whole("rounded_number", detail));
    }
    Ok(read(whole_part(cell).unwrap_or(cell)))
}

/// Only a number's own spelling is one, so `007` and `1.50` stay text.
pub fn number_in(text: &str) -> Option<Value> {
    text.parse::<Number>().ok().filter(|number| number.to_string() == text).map(Value::Number)
}

/// `None` for an empty cell. A guarded one is always text.
pub fn read_attribute(cell: &str) -> Option<Value> {
    let cell = Some(cell.trim()).filter(|cell| !cell.is_empty())?;
    let flag = || [true, false].into_iter().find(|flag| cell.eq_ignore_ascii_case(&flag.to_string())).map(Value::Bool);
    let list = || cell.starts_with('[').then(|| read_json(cell.as_bytes()).ok()).flatten();
    number_in(cell).or_else(flag).or_else(list).or_else(|| read(cell).map(Value::String))
}

pub fn write_attribute(value: &Value) -> String {
    match value.as_str().map(write) {
        None => value.to_string(),
        Some(cell) if read_attribute(&cell).as_ref() == Some(value) => cell.into_owned(),
        Some(_) => format!("'{value}"),
    }
}

/// With commas, unless only a JSON array can hold them.
pub fn join_names<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    let names: Vec<_> = names.into_iter().map(|Name(name)| name.as_str()).collect();
    let is_plain = |name: &&str| !name.contains(',') && !name.starts_with(['[', '{']) && name.trim() == *name;
    if names.iter().all(is_plain) { names.join(",") } else { Value::from(names).to_string() }
}

/// Also reads arrays as PostgreSQL and Python print them. `None` for one that needs their rules of quoting.
pub fn split_names(text: &str) -> Option<Value> {
    fn split(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').map(str::trim).filter(|name| !name.is_empty())
    }
    let between = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let Some(items) = [('[', ']'), ('{', '}')].into_iter().find_map(between) else {
        return Some(split(text).collect());
    };
    let json = read_json(text.as_bytes()).ok().filter(Value::is_array);
    json.or_else(|| {
        let names = split(items).map(|item| {
            let name = ['"', '\''].iter().find_map(|quote| item.strip_prefix(*quote)?.strip_suffix(*quote));
            Some(name.unwrap_or(item)).filter(|name| !name.contains(['"', '\'', '\\']))
        });
        names.collect()
    })
}
