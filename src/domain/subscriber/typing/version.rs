//! Versions, such as `2.10.0`.

use std::cmp::Ordering;

use super::number::is_digits;

pub fn is_digits_and_dots(text: &str) -> bool {
    text.split('.').all(is_digits)
}

/// Returns the digits and dots of a version, without a `v` before them or a note such as `-beta` or
/// `(418)` after them.
pub fn version_core(text: &str) -> Option<&str> {
    let unprefixed = text.strip_prefix(['v', 'V']).unwrap_or(text);
    unprefixed
        .split(['-', '+', ' '])
        .next()
        .filter(|core| is_digits_and_dots(core))
}

/// The one spelling of all that are the same version: `2.09.0` is `2.9`.
pub fn shortest_version(core: &str) -> String {
    let mut parts: Vec<_> = core
        .split('.')
        .map(|part| part.trim_start_matches('0'))
        .collect();
    while parts.len() > 1 && parts.last() == Some(&"") {
        parts.pop();
    }
    for part in &mut parts {
        if part.is_empty() {
            *part = "0";
        }
    }
    parts.join(".")
}

/// Compares part by part, where a missing part is 0. Returns `None` unless both texts are digits
/// and dots.
pub fn compare_as_versions(a: &str, b: &str) -> Option<Ordering> {
    if !is_digits_and_dots(a) || !is_digits_and_dots(b) {
        return None;
    }
    let mut parts_of_a = a.split('.');
    let mut parts_of_b = b.split('.');
    loop {
        let parts = [parts_of_a.next(), parts_of_b.next()];
        if parts == [None, None] {
            return Some(Ordering::Equal);
        }
        // A part may be too long for any integer, so the one with more digits is the greater.
        let [a, b] = parts.map(|part| part.unwrap_or("").trim_start_matches('0'));
        let order = a.len().cmp(&b.len()).then_with(|| a.cmp(b));
        if order.is_ne() {
            return Some(order);
        }
    }
}
