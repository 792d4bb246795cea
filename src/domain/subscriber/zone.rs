//! Time zones, by the names that devices and databases give them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use crate::domain::{Invalid, excerpt};

const MEANING_PREFIX: &str = "\0zone ";
/// Zones are compared up to the start of 2100, since a rule for summer time never ends.
const LAST_COMPARED_SECOND: i64 = 4_102_444_800;

/// Finds a zone by its IANA name, or by an offset such as `GMT+05:30`, which is what Android gives
/// for a zone that has no name.
pub fn zone_named(name: &str) -> Option<TimeZone> {
    TimeZone::get(name)
        .ok()
        .filter(|zone| !zone.is_unknown())
        .or_else(|| zone_at_offset(name))
}

fn zone_at_offset(name: &str) -> Option<TimeZone> {
    let is_prefix = |prefix: &str| {
        ["GMT", "UTC"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(prefix))
    };
    let after_prefix = name
        .split_at_checked(3)
        .filter(|(prefix, _)| is_prefix(prefix))
        .map(|(_, signed)| signed);
    // Without a prefix, `-120` could be minutes, and `+3600` seconds.
    let is_hours = name.contains(':') || ["+0530".len(), "-03".len()].contains(&name.len());
    let (sign, digits) = after_prefix
        .or(is_hours.then_some(name))?
        .split_at_checked(1)?;
    let padding = if digits.split(':').next()?.len() == 1 {
        "0"
    } else {
        ""
    };
    let zone = DateTimeParser::new()
        .parse_time_zone(format!("{sign}{padding}{digits}"))
        .ok()?;
    zone.to_fixed_offset()
        .is_ok_and(|offset| offset.seconds().abs() <= 18 * 3600)
        .then_some(zone)
}

pub fn find_timezone(field: &str, name: &str) -> Result<TimeZone, Invalid> {
    zone_named(name).ok_or_else(|| {
        let detail = format!(
            "`{field}` is `{}`, which is not a known time zone; use an IANA name such as \
             Asia/Seoul, or an offset such as GMT+05:30",
            excerpt(name)
        );
        Invalid::new("unknown_timezone", field, detail)
    })
}

/// A text that is the same for all names of one zone, such as `Europe/Kiev` and `Europe/Kyiv`. It
/// is never stored.
pub fn zone_meaning(name: &str) -> Option<String> {
    // It holds only IANA's names, of which there are about 600.
    static KNOWN: LazyLock<Mutex<HashMap<String, u64>>> = LazyLock::new(Mutex::default);
    let zone = zone_named(name)?;
    let history = match zone.iana_name() {
        Some(name) => *KNOWN
            .lock()
            .entry(name.to_owned())
            .or_insert_with(|| hash_of_history(&zone)),
        None => hash_of_history(&zone),
    };
    Some(format!("{MEANING_PREFIX}{history}"))
}

pub fn is_zone_meaning(text: &str) -> bool {
    text.starts_with(MEANING_PREFIX)
}

/// Hashes a zone's offsets over time. The database does not say which names are links to one zone,
/// but only such names have always had the same clocks.
fn hash_of_history(zone: &TimeZone) -> u64 {
    let mut hasher = DefaultHasher::new();
    zone.to_offset(Timestamp::MIN).hash(&mut hasher);
    let changes = zone.following(Timestamp::MIN);
    for change in changes.take_while(|change| change.timestamp().as_second() < LAST_COMPARED_SECOND)
    {
        (change.timestamp(), change.offset()).hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_has_one_meaning_under_all_its_names() {
        for names in [
            ["Europe/Kyiv", "europe/kiev"],
            ["Asia/Kolkata", "Asia/Calcutta"],
            ["UTC", "GMT+0"],
            ["-03", "GMT-03:00"],
            ["-03", "Etc/GMT+3"],
        ] {
            assert_eq!(
                zone_meaning(names[0]).unwrap(),
                zone_meaning(names[1]).unwrap(),
                "{names:?}"
            );
        }
        assert_ne!(zone_meaning("Europe/Berlin"), zone_meaning("Europe/Paris"));
    }

    #[test]
    fn what_could_be_minutes_or_seconds_is_no_zone() {
        for name in [
            "",
            "GMT+",
            "GMT+25",
            "-60",
            "-120",
            "3600",
            "+3600",
            "Asia/Hanoi",
        ] {
            assert!(zone_named(name).is_none(), "{name}");
        }
    }
}
