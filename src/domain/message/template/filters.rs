//! The filters that write text for readers: `truncate`, `number`, `plural` and `date`.

use fixed_decimal::{Decimal, FloatPrecision, SignedRoundingMode, UnsignedRoundingMode};
use icu_decimal::DecimalFormatter;
use icu_locale::Locale;
use icu_plurals::{PluralCategory, PluralRules};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use unicode_segmentation::UnicodeSegmentation;

use crate::domain::subscriber::typing::{iso_moment, time_in_number};
use crate::domain::subscriber::zone::zone_named;

/// A template's context has the text's language and the recipient's zone under these names, which
/// no template can spell.
pub const LANGUAGE: &str = "$language";
pub const ZONE: &str = "$zone";
/// These filters read the context's language or zone.
pub const LOCAL_FILTERS: [&str; 3] = ["number", "plural", "date"];

const MAX_DECIMALS: u8 = 20;
/// Without a number of decimals, at most this many are shown.
const USUAL_DECIMALS: i16 = 3;
const MAX_PATTERN_BYTES: usize = 100;
const MAX_FORM_BYTES: usize = 4096;

pub fn add_to(environment: &mut Environment<'static>) {
    environment.add_filter("truncate", truncate);
    environment.add_filter("number", number);
    environment.add_filter("plural", plural);
    environment.add_filter("date", date);
}

/// Returns an example of how one of these filters is called, if a call cannot work. `arguments`
/// counts those that have no name, and `has_named` tells whether the call has a given name.
pub fn proper_call(
    filter: &str,
    arguments: usize,
    has_named: impl Fn(&str) -> bool,
) -> Option<&'static str> {
    match filter {
        "truncate" if arguments != 1 => Some("truncate(40)"),
        "date" if arguments != 1 => Some(r#"date("%d.%m. %H:%M")"#),
        "plural" if arguments != 0 || !has_named("other") => {
            Some(r##"plural(one="# like", other="# likes")"##)
        }
        _ => None,
    }
}

fn unsuitable<Cause>(_: Cause) -> Error {
    ErrorKind::InvalidOperation.into()
}

fn given(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() || value.is_none() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(value)
}

/// The result has at most `length` characters as readers see them, its end included.
fn truncate(value: &Value, length: usize, options: Kwargs) -> Result<String, Error> {
    let end = options.get::<Option<&str>>("end")?.unwrap_or("…");
    options.assert_all_used()?;
    let text = given(value)?.to_string();
    if text.graphemes(true).nth(length).is_none() {
        return Ok(text);
    }
    let room = length.saturating_sub(end.graphemes(true).count());
    let kept: String = text.graphemes(true).take(room).collect();
    let shortened = kept.trim_end().graphemes(true).chain(end.graphemes(true));
    Ok(shortened.take(length).collect())
}

fn language(state: &State, options: &Kwargs) -> Result<Locale, Error> {
    if let Some(tag) = options.get::<Option<&str>>("locale")? {
        return Locale::try_from_str(&tag.replace('_', "-")).map_err(unsuitable);
    }
    let of_text = state.lookup(LANGUAGE);
    let tag = of_text.as_ref().and_then(Value::as_str).unwrap_or("en");
    let locale = Locale::try_from_str(&tag.replace('_', "-"));
    Ok(locale.unwrap_or(Locale::UNKNOWN))
}

/// Reads a number, or a text that spells one, and rounds it as people do: a half away from zero.
fn rounded(value: &Value, decimals: Option<u8>) -> Result<Decimal, Error> {
    let mut exact = match given(value)?.kind() {
        ValueKind::Number if !value.is_integer() => {
            let float = f64::try_from(value.clone())?;
            Decimal::try_from_f64(float, FloatPrecision::RoundTrip).map_err(unsuitable)?
        }
        _ => Decimal::try_from_str(value.to_string().trim()).map_err(unsuitable)?,
    };
    // A text such as `1e30000` would be written out in full.
    if exact.nonzero_magnitude_start() > 308 || decimals > Some(MAX_DECIMALS) {
        return Err(unsuitable(()));
    }
    let last_place = -decimals.map_or(USUAL_DECIMALS, i16::from);
    let half_away = SignedRoundingMode::Unsigned(UnsignedRoundingMode::HalfExpand);
    exact.round_with_mode(last_place, half_away);
    exact.trim_start();
    exact.trim_end();
    if decimals.is_some() {
        exact.pad_end(last_place);
    }
    Ok(exact.with_sign_display(fixed_decimal::SignDisplay::Negative))
}

fn spelled(number: &Decimal, language: &Locale) -> Result<String, Error> {
    let formatter = DecimalFormatter::try_new(language.into(), Default::default());
    Ok(formatter.map_err(unsuitable)?.format(number).to_string())
}

fn number(
    state: &State,
    value: &Value,
    decimals: Option<u8>,
    options: Kwargs,
) -> Result<String, Error> {
    let language = language(state, &options)?;
    options.assert_all_used()?;
    spelled(&rounded(value, decimals)?, &language)
}

/// A form that is not given falls back on `other`.
fn plural(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let language = language(state, &options)?;
    let count = rounded(value, None)?;
    let rules = PluralRules::try_new_cardinal((&language).into()).map_err(unsuitable)?;
    let category = rules.category_for(&count);
    let mut text: &str = options.get("other")?;
    // Whoever writes a text for zero means it, also in a language without such a form. So it comes
    // last, and goes over the others.
    let forms = [
        ("one", category == PluralCategory::One),
        ("two", category == PluralCategory::Two),
        ("few", category == PluralCategory::Few),
        ("many", category == PluralCategory::Many),
        ("zero", category == PluralCategory::Zero || count.is_zero()),
    ];
    for (name, is_wanted) in forms {
        let given: Option<&str> = options.get(name)?;
        text = given.filter(|_| is_wanted).unwrap_or(text);
    }
    options.assert_all_used()?;
    let spelled = spelled(&count, &language)?;
    // Fuel is charged only once the result exists, which is too late for a huge one.
    if text.len() > MAX_FORM_BYTES {
        return Err(ErrorKind::OutOfFuel.into());
    }
    Ok(text.replace('#', &spelled))
}

fn date(state: &State, value: &Value, pattern: &str) -> Result<String, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(unsuitable(()));
    }
    let zone_name = state.lookup(ZONE);
    let zone = zone_name
        .as_ref()
        .and_then(Value::as_str)
        .and_then(zone_named);
    let zone = zone.unwrap_or(TimeZone::UTC);
    let mut text = given(value)?.to_string();
    if let Ok(number) = text.trim().parse() {
        text = time_in_number(number).ok_or_else(|| unsuitable(()))?;
    }
    // A date without a time of day is that same date in every zone.
    let moment = match Date::strptime("%Y-%m-%d", text.trim()) {
        Ok(day) => day
            .at(0, 0, 0, 0)
            .to_zoned_datetime(zone)
            .map_err(unsuitable)?,
        Err(not_a_day) => {
            let moment = iso_moment(text.trim()).ok_or_else(|| unsuitable(not_a_day))?;
            moment.to_zoned_datetime(zone)
        }
    };
    jiff::fmt::strtime::format(pattern, &moment).map_err(unsuitable)
}
