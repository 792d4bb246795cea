//! Times as programs, databases and spreadsheets write them. One without an offset is in UTC.

use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use serde::Deserialize;
use utoipa::ToSchema;

use super::number::is_digits;

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// Numbers from here on are read as milliseconds. As seconds this would be the year 5138, and as
/// milliseconds it is 1973.
const LEAST_MILLISECONDS: f64 = 1e11;
/// This is the year 2286. A greater number is something else, such as `20260131090000`.
const MOST_MILLISECONDS: f64 = 1e13;

/// Which comes first in a date such as `01/02/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Reads a time or a date as RFC 3339 or SQL spells it. Other forms of ISO 8601 are not taken for
/// times, since `20260131` may well be an order's number.
pub fn iso_moment(text: &str) -> Option<Timestamp> {
    let has_shape = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, rest @ ..] => {
            matches!(rest, [] | [_, _, _, b':', _, _, ..])
        }
        _ => false,
    };
    if !has_shape {
        return None;
    }
    // Some databases put a space before the offset, and some write `UTC`.
    let joined = match text[text.ceil_char_boundary(11)..].rsplit_once(' ') {
        Some((_, "UTC")) => Some(text[..text.len() - " UTC".len()].to_owned()),
        Some((_, offset)) => Some([&text[..text.len() - offset.len() - 1], offset].concat()),
        None => None,
    };
    let pieces = Pieces::parse(joined.as_deref().unwrap_or(text)).ok()?;
    if pieces.time_zone_annotation().is_some() && pieces.offset().is_none() {
        return None;
    }
    let offset = pieces
        .offset()
        .as_ref()
        .map_or(Offset::UTC, PiecesOffset::to_numeric_offset);
    let time = pieces.time().unwrap_or(civil::Time::MIN);
    // Databases write 9999-12-31 for "never", which is just past the last time that can be told.
    let never = (pieces.date().year() == 9999).then_some(Timestamp::MAX);
    offset
        .to_timestamp(pieces.date().to_datetime(time))
        .ok()
        .or(never)
}

fn is_rfc_3339(text: &str) -> bool {
    let has_offset = matches!(
        text.as_bytes(),
        [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]
    );
    let has_seconds = text.as_bytes().get(16) == Some(&b':');
    text.len() == "2026-01-31".len() || (has_offset && has_seconds && !text.contains(' '))
}

/// A time in RFC 3339, and what its spelling says about the column that it is in.
#[derive(PartialEq)]
pub struct SpelledTime {
    pub text: String,
    /// The year, if it was written with two digits.
    pub short_year: Option<i16>,
}

pub fn read_time(text: &str, order: DateOrder) -> Option<SpelledTime> {
    if let Some(moment) = iso_moment(text) {
        let text = if is_rfc_3339(text) {
            text.to_owned()
        } else {
            moment.to_string()
        };
        return Some(SpelledTime {
            text,
            short_year: None,
        });
    }
    let Some(colon) = text.find(':') else {
        let (date, short_year) = read_date(text, order)?;
        return Some(SpelledTime {
            text: date.to_string(),
            short_year,
        });
    };
    let date = text[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
    let clock = read_clock(&text[date.len()..])?;
    let (date, short_year) = read_date(
        date.trim_end_matches([' ', ',']).trim_end_matches(" at"),
        order,
    )?;
    Some(SpelledTime {
        text: iso_moment(&format!("{date}T{clock}"))?.to_string(),
        short_year,
    })
}

/// Returns a time of day as ISO 8601 has it, from a spelling such as `9:05 PM` or `10:00:00
/// GMT+0100 (Central European Time)`.
fn read_clock(text: &str) -> Option<String> {
    let text = text.split('(').next()?.to_ascii_uppercase();
    let (hour, rest) = text.split_once(':')?;
    let mut hour: u8 = hour.parse().ok()?;
    let is_afternoon = rest.contains("PM");
    if is_afternoon || rest.contains("AM") {
        if !(1..=12).contains(&hour) {
            return None;
        }
        hour %= 12;
        if is_afternoon {
            hour += 12;
        }
    }
    let mut rest = rest.to_owned();
    for word in ["AM", "PM", "GMT", "UTC"] {
        rest = rest.replace(word, "");
    }
    Some(format!(
        "{hour:02}:{}",
        rest.replace(char::is_whitespace, "")
    ))
}

/// The place of an English name, or of its beginning, among `names`. The first is 1.
fn place_among(names: &str, word: &str) -> Option<i8> {
    let is_meant = |name: &str| {
        name.get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    let place = names
        .split(' ')
        .position(is_meant)
        .filter(|_| word.len() >= 3)?;
    i8::try_from(place + 1).ok()
}

fn read_date(text: &str, order: DateOrder) -> Option<(civil::Date, Option<i16>)> {
    let words = text
        .split([' ', ',', '.', '/', '-'])
        .filter(|word| !word.is_empty());
    let words: Vec<_> = words
        .skip_while(|word| place_among(WEEKDAYS, word).is_some())
        .take(4)
        .collect();
    let [first, second, third] = words[..] else {
        return None;
    };
    let small = |word: &str| {
        word.parse::<i8>()
            .ok()
            .filter(|_| word.len() <= 2 && is_digits(word))
    };
    let (year, month, day) = if let Some(month) = place_among(MONTHS, first) {
        (third, month, small(second)?)
    } else if let Some(month) = place_among(MONTHS, second) {
        if first.len() == 4 {
            (first, month, small(third)?)
        } else {
            (third, month, small(first)?)
        }
    } else {
        let separator = ['.', '/', '-']
            .into_iter()
            .find(|separator| text.matches(*separator).count() >= 2)?;
        let is_padded = words.iter().all(|word| word.len() >= 2);
        // `2026.1.31` and `1.2.10` are versions.
        if separator == '.' && !is_padded && third.len() != 4 {
            return None;
        }
        match (first.len(), separator, order) {
            (4, ..) => (first, small(second)?, small(third)?),
            (_, '.', _) | (.., DateOrder::DayFirst) => (third, small(second)?, small(first)?),
            (.., DateOrder::MonthFirst) => (third, small(first)?, small(second)?),
        }
    };
    let number: i16 = year.parse().ok().filter(|_| is_digits(year))?;
    let (year, short_year) = match (year.len(), number) {
        (2, ..50) => (2000 + number, Some(number)),
        (2, _) => (1900 + number, Some(number)),
        (4, 1800..2200 | 2999 | 9999) => (number, None),
        _ => return None,
    };
    Some((civil::Date::new(year, month, day).ok()?, short_year))
}

/// Whether a date such as `26/01/15` could also begin with its year.
pub fn may_have_year_first(text: &str) -> bool {
    let date = text.split(' ').next().unwrap_or_default().replace('/', "-");
    date.len() == "26-01-15".len() && iso_moment(&format!("20{date}")).is_some()
}

/// Whether the text has a year and at least one other number, as a date in any language has.
pub fn is_like_a_date(text: &str) -> bool {
    let numbers = || {
        text.split(|letter: char| !letter.is_ascii_digit())
            .filter(|digits| !digits.is_empty())
    };
    let is_year = |digits: &str| matches!(digits.parse(), Ok(1900..2100)) && digits.len() == 4;
    numbers().any(is_year) && numbers().any(|digits| digits.len() <= 2)
}

/// Reads a number for an attribute that is declared as a time. It may be Unix seconds or
/// milliseconds, or a date such as `20260131`.
pub fn time_in_number(number: f64) -> Option<String> {
    let date = civil::Date::strptime("%Y%m%d", number.to_string()).ok();
    if let Some(date) = date.filter(|date| (1900..2200).contains(&date.year())) {
        return Some(date.to_string());
    }
    let milliseconds = if number.abs() < LEAST_MILLISECONDS {
        number * 1000.0
    } else {
        number
    };
    if milliseconds.abs() >= MOST_MILLISECONDS {
        return None;
    }
    let moment = Timestamp::from_millisecond(milliseconds.round() as i64).ok()?;
    Some(moment.to_string()).filter(|text| iso_moment(text).is_some())
}
