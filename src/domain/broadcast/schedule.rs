//! When a broadcast starts, when each recipient is due, and when it is too late.

use std::time::Duration;

use jiff::tz::{self, AmbiguousOffset, TimeZone};
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use crate::domain::subscriber::zone::{find_timezone, zone_named};
use crate::domain::{Invalid, Time};

const FURTHEST_START: Duration = Duration::from_hours(366 * 24);

/// When a broadcast is sent. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub starts_at: Time,
    pub expires_at: Option<Time>,
    pub local_time: Option<civil::Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_date: Option<civil::Date>,
    pub default_timezone: Option<String>,
}

pub fn parse_instant(field: &str, text: &str) -> Result<Time, Invalid> {
    text.parse::<Timestamp>().map(Time::from).map_err(|_| {
        let detail = format!(
            "`{field}` must be an RFC 3339 time with its offset, such as \
             2030-01-31T09:00:00+09:00, before 9999-12-30"
        );
        Invalid::new("invalid_time", field, detail)
    })
}

pub fn parse_time_of_day(field: &str, text: &str) -> Result<civil::Time, Invalid> {
    civil::Time::strptime("%H:%M", text).map_err(|_| {
        Invalid::new(
            "invalid_time",
            field,
            format!("`{field}` must be a time of day from 00:00 to 23:59"),
        )
    })
}

/// A broadcast's members that say when it is sent.
#[derive(Default)]
pub(super) struct ScheduleInput {
    pub send_at: Option<String>,
    /// Without `send_at`, the start is this long from now.
    pub delay: Duration,
    pub expires_at: Option<String>,
    pub local_time: Option<String>,
    pub local_date: Option<String>,
    pub default_timezone: Option<String>,
    pub reads_zones: bool,
    /// Those who have the earlier text get a correction at once, so its day may have passed.
    pub is_correction: bool,
}

impl ScheduleInput {
    pub fn check(self, now: Time) -> Result<Schedule, Invalid> {
        let refuse = |field, detail| Invalid::new("invalid_time", field, detail);
        let starts_at = match &self.send_at {
            Some(text) => parse_instant("send_at", text)?.max(now),
            None => now + self.delay,
        };
        if starts_at > now + FURTHEST_START {
            return Err(refuse("send_at", "`send_at` may be at most a year ahead"));
        }
        let expires_at = self
            .expires_at
            .map(|text| parse_instant("expires_at", &text))
            .transpose()?;
        if expires_at.is_some_and(|expiry| expiry <= starts_at) {
            let detail = format!(
                "`expires_at` must be later than the start, {}",
                starts_at.rfc3339()
            );
            return Err(Invalid::new("expires_before_start", "expires_at", detail));
        }
        let local_time = self
            .local_time
            .map(|text| parse_time_of_day("local_time", &text))
            .transpose()?;
        let furthest = TimeZone::UTC
            .to_datetime((now + FURTHEST_START).timestamp())
            .date();
        let read_date = |text| {
            let date = civil::Date::strptime("%Y-%m-%d", text)
                .ok()
                .filter(|date| date.year() > 1999);
            let detail = "`local_date` must be a day such as 2030-01-31, at most a year ahead";
            date.filter(|date| *date <= furthest)
                .ok_or_else(|| refuse("local_date", detail))
        };
        let local_date = self.local_date.map(read_date).transpose()?;
        if local_date.is_some() && local_time.is_none() {
            return Err(refuse(
                "local_time",
                "`local_date` needs a `local_time`, such as 09:00",
            ));
        }
        if let Some((date, time)) = local_date.zip(local_time)
            && !self.is_correction
        {
            check_local_date(date.to_datetime(time), starts_at, expires_at)?;
        }
        if let Some(name) = &self.default_timezone {
            find_timezone("default_timezone", name)?;
            if local_time.is_none() && !self.reads_zones {
                let detail = "`default_timezone` means something only with `local_time`, a \
                              `category` or `template`; give one of those too, or leave it out";
                return Err(refuse("local_time", detail));
            }
        }
        Ok(Schedule {
            starts_at,
            expires_at,
            local_time,
            local_date,
            default_timezone: self.default_timezone,
        })
    }
}

/// Checks that `wall` comes after the start in some zone, and before the expiry in some zone. The
/// world's clocks run from 14 hours ahead of UTC to 12 hours behind it.
fn check_local_date(
    wall: civil::DateTime,
    starts_at: Time,
    expires_at: Option<Time>,
) -> Result<(), Invalid> {
    let at_offset = |hours| {
        tz::offset(hours)
            .to_timestamp(wall)
            .map_or(starts_at, Time::from)
    };
    if at_offset(-12) < starts_at {
        let detail = "`local_time` on that `local_date` has passed in every time zone by the \
                      start; give a later day";
        return Err(Invalid::new("invalid_time", "local_date", detail));
    }
    let first_due = at_offset(14);
    if expires_at.is_some_and(|expiry| expiry <= first_due) {
        let detail = format!(
            "`expires_at` must be later than {}, when the first are due",
            first_due.rfc3339()
        );
        return Err(Invalid::new("expires_before_start", "expires_at", detail));
    }
    Ok(())
}

impl Schedule {
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| now >= expiry)
    }

    /// The zone that counts for a recipient whose own is `timezone`.
    pub fn zone_of(&self, timezone: Option<&str>) -> TimeZone {
        [timezone, self.default_timezone.as_deref()]
            .into_iter()
            .flatten()
            .find_map(zone_named)
            .unwrap_or(TimeZone::UTC)
    }

    /// When a recipient in `zone` is first due.
    pub fn due(&self, zone: &TimeZone) -> Time {
        let Some(time) = self.local_time else {
            return self.starts_at;
        };
        let today = zone.to_datetime(self.starts_at.timestamp()).date();
        let (first_day, days) = self.local_date.map_or((today, 3), |date| (date, 1));
        first_day
            .series(jiff::Span::new().days(1))
            .take(days)
            .filter_map(|date| instants_of(zone, date.to_datetime(time)).map(|[first, _]| first))
            .find(|instant| *instant >= self.starts_at)
            .unwrap_or(self.starts_at)
    }
}

/// Returns the first and last occurrence of a local time, which differ if the clocks repeat it. If
/// the clocks skip it, both are the moment of the jump.
pub fn instants_of(zone: &TimeZone, wall: civil::DateTime) -> Option<[Time; 2]> {
    let candidates = zone.to_ambiguous_timestamp(wall);
    let earlier = candidates.earlier().ok()?;
    let later = candidates.later().ok()?;
    match candidates.offset() {
        AmbiguousOffset::Gap { .. } => zone
            .following(earlier)
            .next()
            .map(|jump| [jump.timestamp().into(); 2]),
        _ => Some([earlier.into(), later.into()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(start: &str, local_time: &str, zone: Option<&str>, default: Option<&str>) -> String {
        let now = parse_instant("now", start).unwrap();
        let (local_date, local_time) = local_time
            .split_once('T')
            .map_or((None, local_time), |(a, b)| (Some(a), b));
        let [local_date, local_time, default_timezone] =
            [local_date, Some(local_time), default].map(|text| text.map(str::to_owned));
        let schedule = ScheduleInput {
            local_date,
            local_time,
            default_timezone,
            ..Default::default()
        }
        .check(now)
        .unwrap();
        schedule
            .due(&schedule.zone_of(zone))
            .timestamp()
            .to_string()
    }

    #[test]
    fn a_local_date_is_that_day_on_each_calendar_and_whoever_is_past_it_is_due_at_once() {
        let due = |start, zone| due(start, "2027-01-02T09:00", Some(zone), None);
        assert_eq!(
            due("2027-01-01T12:00:00Z", "Pacific/Auckland"),
            "2027-01-01T20:00:00Z"
        );
        assert_eq!(
            due("2027-01-01T12:00:00Z", "America/Los_Angeles"),
            "2027-01-02T17:00:00Z"
        );
        assert_eq!(
            due("2027-01-01T21:00:00Z", "Pacific/Auckland"),
            "2027-01-01T21:00:00Z"
        );
    }

    #[test]
    fn the_last_day_of_9999_is_refused_with_the_limit() {
        assert!(parse_instant("expires_at", "9999-12-29T23:59:59-12:00").is_ok());
        assert!(
            parse_instant("expires_at", "9999-12-31T23:59:59Z")
                .unwrap_err()
                .detail
                .contains("before 9999-12-30")
        );
    }

    #[test]
    fn a_skipped_time_means_the_next_that_exists() {
        assert_eq!(
            due(
                "2027-03-14T05:00:00Z",
                "02:30",
                Some("America/New_York"),
                None
            ),
            "2027-03-14T07:00:00Z"
        );
        // Lord Howe's clocks move by half an hour.
        assert_eq!(
            due(
                "2027-10-02T12:00:00Z",
                "02:15",
                Some("Australia/Lord_Howe"),
                None
            ),
            "2027-10-02T15:30:00Z"
        );
    }

    #[test]
    fn a_repeated_time_means_the_first() {
        assert_eq!(
            due(
                "2027-11-07T04:00:00Z",
                "01:30",
                Some("America/New_York"),
                None
            ),
            "2027-11-07T05:30:00Z"
        );
        assert_eq!(
            due(
                "2027-11-07T06:00:00Z",
                "01:30",
                Some("America/New_York"),
                None
            ),
            "2027-11-08T06:30:00Z"
        );
    }

    #[test]
    fn the_morning_after_a_change_uses_the_new_offset() {
        assert_eq!(
            due("2027-03-27T12:00:00Z", "09:00", Some("Europe/Berlin"), None),
            "2027-03-28T07:00:00Z"
        );
        assert_eq!(
            due("2027-10-30T12:00:00Z", "09:00", Some("Europe/Berlin"), None),
            "2027-10-31T08:00:00Z"
        );
    }

    #[test]
    fn a_half_hour_zone_is_due_today_until_the_time_has_passed() {
        assert_eq!(
            due("2027-01-01T03:30:00Z", "09:00", Some("Asia/Kolkata"), None),
            "2027-01-01T03:30:00Z"
        );
        assert_eq!(
            due("2027-01-01T03:30:01Z", "09:00", Some("Asia/Kolkata"), None),
            "2027-01-02T03:30:00Z"
        );
    }

    #[test]
    fn an_offset_works_as_a_zone() {
        for (zone, time) in [
            ("GMT+05:30", "03:30"),
            ("+05:30", "03:30"),
            ("UTC+0530", "03:30"),
            ("GMT-8", "17:00"),
            ("gmt+5:30", "03:30"),
            ("+0530", "03:30"),
            ("-03", "12:00"),
        ] {
            assert_eq!(
                due("2027-01-01T00:00:00Z", "09:00", Some(zone), None),
                format!("2027-01-01T{time}:00Z")
            );
        }
    }

    #[test]
    fn a_local_date_that_nobody_could_get_is_refused() {
        let check = |date: &str, expires_at: Option<&str>| {
            let input = ScheduleInput {
                local_date: Some(date.into()),
                local_time: Some("09:00".into()),
                expires_at: expires_at.map(str::to_owned),
                ..ScheduleInput::default()
            };
            input
                .check(parse_instant("now", "2027-01-02T20:00:00Z").unwrap())
                .err()
                .map(|invalid| invalid.code)
        };
        assert_eq!(check("2026-01-02", None), Some("invalid_time"));
        assert_eq!(check("2027-01-01", None), Some("invalid_time"));
        assert_eq!(check("2027-01-02", None), None);
        assert_eq!(
            check("2027-01-05", Some("2027-01-04T18:00:00Z")),
            Some("expires_before_start")
        );
        assert_eq!(check("2027-01-05", Some("2027-01-04T20:00:00Z")), None);
    }

    #[test]
    fn without_a_zone_the_default_applies_and_then_utc() {
        assert_eq!(
            due("2027-01-01T01:00:00Z", "09:00", None, Some("Asia/Seoul")),
            "2027-01-02T00:00:00Z"
        );
        assert_eq!(
            due("2027-01-01T01:00:00Z", "09:00", None, None),
            "2027-01-01T09:00:00Z"
        );
    }
}
