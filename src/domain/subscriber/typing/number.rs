//! Numbers as spreadsheets and databases write them.

use serde_json::Number;

const CURRENCIES: [&str; 17] = [
    "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "R$", "zł", "kr", "Kč", "CHF ", " EUR", " USD",
    " GBP",
];
/// These separate thousands, whatever the decimal mark is.
const OTHER_GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// A spreadsheet shows a number in scientific form from this many digits on.
const DIGITS_OF_LONG_ID: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn decimal(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn is_group_mark(self, letter: char) -> bool {
        let usual = if self == Self::Point { ',' } else { '.' };
        letter == usual || OTHER_GROUP_MARKS.contains(&letter)
    }
}

/// A number, and what its spelling says about the column that it is in.
pub struct Spelled<'a> {
    pub number: Number,
    /// The digits after the decimal mark.
    pub fraction: &'a str,
    pub currency: Option<&'static str>,
    /// It begins with `+` or a needless zero, as telephone numbers and postal codes do.
    pub is_like_a_code: bool,
    /// It has ordinary spaces in it, as telephone numbers do too.
    pub has_spaces: bool,
    pub is_percentage: bool,
    /// It looks like `1.23457E+15`, which is what a spreadsheet leaves of a long id.
    pub is_rounded: bool,
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of a whole part, if its groups are those of thousands. India's have two digits before
/// the last three.
fn whole_digits(whole: &str, mark: DecimalMark) -> Option<String> {
    if is_digits(whole) {
        return Some(whole.to_owned());
    }
    let groups: Vec<_> = whole.split(|letter| mark.is_group_mark(letter)).collect();
    let [first, middle @ .., last] = groups.as_slice() else {
        return None;
    };
    let all_have = |length| middle.iter().all(|group| group.len() == length);
    let is_grouped = first.len() <= 3
        && !first.starts_with('0')
        && last.len() == 3
        && (all_have(3) || all_have(2));
    (is_grouped && groups.iter().all(|group| is_digits(group))).then(|| groups.concat())
}

/// Splits off the exponent, if there is one. Returns `None` for a product's code such as `12E3`,
/// which has neither a sign after the `E` nor a decimal mark.
fn split_exponent(text: &str) -> Option<(&str, Option<i32>)> {
    let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else {
        return Some((text, None));
    };
    let is_scientific = exponent.starts_with(['+', '-']) || mantissa.contains(['.', ',']);
    if !is_scientific {
        return None;
    }
    let exponent: i32 = exponent.parse().ok()?;
    Some((mantissa, Some(exponent)))
}

/// Takes one of `letters` off the start.
fn take_prefix(text: &mut &str, letters: &[char]) -> Option<char> {
    let first = text
        .chars()
        .next()
        .filter(|first| letters.contains(first))?;
    *text = text[first.len_utf8()..].trim_start();
    Some(first)
}

/// Takes one of `letters` off the end.
fn take_suffix(text: &mut &str, letters: &[char]) -> Option<char> {
    let last = text
        .chars()
        .next_back()
        .filter(|last| letters.contains(last))?;
    *text = text[..text.len() - last.len_utf8()].trim_end();
    Some(last)
}

/// Takes a currency's sign off the start or the end.
fn take_currency(text: &mut &str) -> Option<&'static str> {
    // Most cells are plain numbers, which need no search.
    let is_digit = |letter: char| letter.is_ascii_digit();
    if text.starts_with(is_digit) && text.ends_with(is_digit) {
        return None;
    }
    let whole = *text;
    let without = |currency: &'static str| {
        let rest = whole
            .strip_prefix(currency)
            .or(whole.strip_suffix(currency))?;
        Some((currency, rest))
    };
    let (currency, rest) = CURRENCIES.into_iter().find_map(without)?;
    *text = rest.trim();
    Some(currency)
}

pub fn read_number(text: &str, mark: DecimalMark) -> Option<Spelled<'_>> {
    const SIGNS: &[char] = &['-', '−', '+'];
    // Accountants put a negative amount in brackets.
    let in_brackets = text
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    let mut rest = in_brackets.unwrap_or(text);
    let sign = take_prefix(&mut rest, SIGNS);
    let currency = take_currency(&mut rest);
    let sign = sign.or_else(|| take_prefix(&mut rest, SIGNS));
    let is_percentage = take_suffix(&mut rest, &['%']).is_some();

    let (mantissa, exponent) = split_exponent(rest)?;
    let (whole, fraction) = match mantissa.split_once(mark.decimal()) {
        Some(("", fraction)) if is_digits(fraction) => ("0", fraction),
        Some((whole, fraction)) if is_digits(fraction) => (whole, fraction),
        Some(_) => return None,
        None => (mantissa, ""),
    };
    let digits = whole_digits(whole, mark)?;
    let minus = if in_brackets.is_some() || matches!(sign, Some('-' | '−')) {
        "-"
    } else {
        ""
    };
    let number = if fraction.is_empty() && exponent.is_none() && !is_percentage {
        // A whole number that does not fit is an id, and would lose digits as a fraction.
        Number::from_i128([minus, &digits].concat().parse().ok()?)?
    } else {
        let exponent = exponent
            .unwrap_or(0)
            .checked_sub(if is_percentage { 2 } else { 0 })?;
        let scientific = format!("{minus}{digits}.{fraction}e{exponent}");
        Number::from_f64(scientific.parse().ok()?)?
    };
    let length = exponent
        .and_then(|exponent| usize::try_from(exponent).ok())
        .map_or(0, |exponent| exponent + 1);
    Some(Spelled {
        number,
        fraction,
        currency,
        is_like_a_code: sign == Some('+') || (digits.len() > 1 && digits.starts_with('0')),
        has_spaces: whole.contains(' '),
        is_percentage,
        is_rounded: rest.contains('E')
            && length >= DIGITS_OF_LONG_ID
            && fraction.len() + 1 < length,
    })
}
