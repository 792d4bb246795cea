//! When a broadcast starts, when each recipient is due, and when it is too late.

use std::time::Duration;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use super::{Invalid, Time, excerpt};

const FURTHEST_START: Duration = Duration::from_hours(366 * 24);

/// Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub starts_at: Time,
    pub expires_at: Option<Time>,
    pub local_time: Option<civil::Time>,
    pub default_timezone: Option<String>,
}

/// An IANA name, or an offset such as `GMT+05:30`, which is what Android gives for a zone that has no name.
fn zone_named(name: &str) -> Option<TimeZone> {
    let offset = || {
        let signed = ["GMT", "UTC"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let signed = signed.or(name.contains(':').then_some(name))?;
        let (sign, digits) = signed.split_at_checked(1)?;
        let padding = if digits.split(':').next()?.len() == 1 { "0" } else { "" };
        let zone = DateTimeParser::new().parse_time_zone(format!("{sign}{padding}{digits}")).ok()?;
        zone.to_fixed_offset().is_ok_and(|offset| offset.seconds().abs() <= 18 * 3600).then_some(zone)
    };
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).or_else(offset)
}

pub(super) fn find_timezone(field: &str, name: &str) -> Result<TimeZone, Invalid> {
    zone_named(name).ok_or_else(|| {
        let detail = format!(
            "`{field}` is `{}`, which is not a known time zone; use an IANA name such as Asia/Seoul, or an offset \
             such as GMT+05:30",
            excerpt(name)
        );
        Invalid::new("unknown_timezone", field, detail)
    })
}

fn parse_instant(field: &str, text: &str) -> Result<Time, Invalid> {
    text.parse::<Timestamp>().map(Time::from).map_err(|_| {
        let detail = format!(
            "`{field}` must be an RFC 3339 time with its offset, such as 2030-01-31T09:00:00+09:00, before 9999-12-30"
        );
        Invalid::new("invalid_time", field, detail)
    })
}

impl Schedule {
    pub(super) fn new(
        send_at: Option<&str>,
        expires_at: Option<&str>,
        local_time: Option<&str>,
        default_timezone: Option<String>,
        now: Time,
    ) -> Result<Self, Invalid> {
        let starts_at = send_at.map_or(Ok(now), |text| parse_instant("send_at", text))?.max(now);
        if starts_at > now + FURTHEST_START {
            return Err(Invalid::new("invalid_time", "send_at", "`send_at` may be at most a year ahead"));
        }
        let expires_at = expires_at.map(|text| parse_instant("expires_at", text)).transpose()?;
        if expires_at.is_some_and(|expiry| expiry <= starts_at) {
            let detail = format!("`expires_at` must be later than the start, {}", starts_at.rfc3339());
            return Err(Invalid::new("expires_before_start", "expires_at", detail));
        }
        let local_time = local_time.map(|text| civil::Time::strptime("%H:%M", text)).transpose().map_err(|_| {
            Invalid::new("invalid_time", "local_time", "`local_time` must be a time of day from 00:00 to 23:59")
        })?;
        if let Some(name) = &default_timezone {
            find_timezone("default_timezone", name)?;
            let detail = "`default_timezone` means something only with `local_time`; give that too, or leave it out";
            local_time.ok_or_else(|| Invalid::new("invalid_time", "local_time", detail))?;
        }
        Ok(Self { starts_at, expires_at, local_time, default_timezone })
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| now >= expiry)
    }

    /// When a recipient in `timezone` is first due.
    pub fn due(&self, timezone: Option<&str>) -> Time {
        let Some(time) = self.local_time else { return self.starts_at };
        let names = [timezone, self.default_timezone.as_deref()];
        let zone = names.into_iter().flatten().find_map(zone_named).unwrap_or(TimeZone::UTC);
        let today = zone.to_datetime(self.starts_at.timestamp()).date();
        today
            .series(jiff::Span::new().days(1))
            .take(3)
            .filter_map(|date| first_instant(&zone, date.to_datetime(time)))
            .find(|instant| *instant >= self.starts_at)
            .unwrap_or(self.starts_at)
    }
}

/// A time that the clocks repeat means its first occurrence; one that they skip, the moment of the jump.
fn first_instant(zone: &TimeZone, wall: civil::DateTime) -> Option<Time> {
    let candidates = zone.to_ambiguous_timestamp(wall);
    let earlier = candidates.earlier().ok()?;
    match candidates.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|jump| jump.timestamp().into()),
        _ => Some(earlier.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(start: &str, local_time: &str, zone: Option<&str>, default: Option<&str>) -> String {
        let now = parse_instant("now", start).unwrap();
        let schedule = Schedule::new(None, None, Some(local_time), default.map(str::to_owned), now).unwrap();
        schedule.due(zone).timestamp().to_string()
    }

    #[test]
    fn the_last_day_of_9999_is_refused_with_the_limit() {
        assert!(parse_instant("expires_at", "9999-12-29T23:59:59-12:00").is_ok());
        assert!(parse_instant("expires_at", "9999-12-31T23:59:59Z").unwrap_err().detail.contains("before 9999-12-30"));
    }

    #[test]
    fn a_skipped_time_means_the_next_that_exists() {
        assert_eq!(due("2027-03-14T05:00:00Z", "02:30", Some("America/New_York"), None), "2027-03-14T07:00:00Z");
        // Lord Howe's clocks move by half an hour.
        assert_eq!(due("2027-10-02T12:00:00Z", "02:15", Some("Australia/Lord_Howe"), None), "2027-10-02T15:30:00Z");
    }

    #[test]
    fn a_repeated_time_means_the_first() {
        assert_eq!(due("2027-11-07T04:00:00Z", "01:30", Some("America/New_York"), None), "2027-11-07T05:30:00Z");
        assert_eq!(due("2027-11-07T06:00:00Z", "01:30", Some("America/New_York"), None), "2027-11-08T06:30:00Z");
    }

    #[test]
    fn the_morning_after_a_change_uses_the_new_offset() {
        assert_eq!(due("2027-03-27T12:00:00Z", "09:00", Some("Europe/Berlin"), None), "2027-03-28T07:00:00Z");
        assert_eq!(due("2027-10-30T12:00:00Z", "09:00", Some("Europe/Berlin"), None), "2027-10-31T08:00:00Z");
    }

    #[test]
    fn a_half_hour_zone_is_due_today_until_the_time_has_passed() {
        assert_eq!(due("2027-01-01T03:30:00Z", "09:00", Some("Asia/Kolkata"), None), "2027-01-01T03:30:00Z");
        assert_eq!(due("2027-01-01T03:30:01Z", "09:00", Some("Asia/Kolkata"), None), "2027-01-02T03:30:00Z");
    }

    #[test]
    fn an_offset_works_as_a_zone() {
        for (zone, time) in [("GMT+05:30", "03:30"), ("+05:30", "03:30"), ("UTC+0530", "03:30"), ("GMT-8", "17:00")] {
            assert_eq!(due("2027-01-01T00:00:00Z", "09:00", Some(zone), None), format!("2027-01-01T{time}:00Z"));
        }
        assert!(["", "GMT+", "GMT+25", "-120", "3600", "Asia/Hanoi"].iter().all(|name| zone_named(name).is_none()));
    }

    #[test]
    fn without_a_zone_the_default_applies_and_then_utc() {
        assert_eq!(due("2027-01-01T01:00:00Z", "09:00", None, Some("Asia/Seoul")), "2027-01-02T00:00:00Z");
        assert_eq!(due("2027-01-01T01:00:00Z", "09:00", None, None), "2027-01-01T09:00:00Z");
    }
}
