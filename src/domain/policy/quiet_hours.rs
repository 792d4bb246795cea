//! The hours of each day in which a category sends nothing.

use std::time::Duration;

use jiff::civil;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::broadcast::schedule::{instants_of, parse_time_of_day};
use crate::domain::{Invalid, Time};

/// A request may leave this long after its recipient was checked.
const LEAD: Duration = Duration::from_secs(2);

/// On each recipient's own clock. They span midnight if `until` is the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "QuietHoursInput", into = "QuietHoursInput")]
pub struct QuietHours {
    #[schema(value_type = String, example = "22:00")]
    pub from: civil::Time,
    #[schema(value_type = String, example = "08:00")]
    pub until: civil::Time,
    /// A second span, where a category and its parent both have one.
    #[schema(ignore, value_type = Option<String>)]
    pub second: Option<[civil::Time; 2]>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuietHoursInput {
    #[schema(example = "22:00")]
    from: String,
    #[schema(example = "08:00")]
    until: String,
}

impl TryFrom<QuietHoursInput> for QuietHours {
    type Error = Invalid;

    fn try_from(input: QuietHoursInput) -> Result<Self, Invalid> {
        let from = parse_time_of_day("from", &input.from)?;
        let until = parse_time_of_day("until", &input.until)?;
        let detail = "`from` and `until` are the same, which could mean always or never; give two \
                      different times";
        if from == until {
            Err(Invalid::new("invalid_time", "until", detail))
        } else {
            Ok(Self::new([from, until]))
        }
    }
}

impl From<QuietHours> for QuietHoursInput {
    fn from(QuietHours { from, until, .. }: QuietHours) -> Self {
        let [from, until] = [from, until].map(|time| time.strftime("%H:%M").to_string());
        Self { from, until }
    }
}

impl QuietHours {
    pub fn new([from, until]: [civil::Time; 2]) -> Self {
        Self {
            from,
            until,
            second: None,
        }
    }

    /// Returns true if the two spans leave no time of day open, because each ends within the other.
    pub fn fills_the_day_with(self, other: Self) -> bool {
        self.has(other.until) && other.has(self.until)
    }

    fn has(self, time: civil::Time) -> bool {
        let has_begun = time >= self.from;
        let has_ended = time >= self.until;
        if self.from < self.until {
            has_begun && !has_ended
        } else {
            has_begun || !has_ended
        }
    }

    pub fn along_with(self, other: Self) -> Self {
        Self {
            second: Some([other.from, other.until]),
            ..self
        }
    }

    /// Returns when the quiet hours end, if they have begun or are about to.
    pub fn end(self, zone: &TimeZone, now: Time) -> Option<Time> {
        let Some(second) = self.second.map(Self::new) else {
            return self.end_of_span(zone, now);
        };
        // One span may run into the other.
        let end_of_both = |[span, next]: [Self; 2]| {
            let end = span.end_of_span(zone, now)?;
            next.end_of_span(zone, end).or(Some(end))
        };
        end_of_both([self, second]).max(end_of_both([second, self]))
    }

    fn end_of_span(self, zone: &TimeZone, now: Time) -> Option<Time> {
        [now, now + LEAD].into_iter().find_map(|moment| {
            let wall = zone.to_datetime(moment.timestamp());
            if !self.has(wall.time()) {
                return None;
            }
            let days = [Ok(wall.date()), wall.date().tomorrow()]
                .into_iter()
                .flatten();
            days.filter_map(|date| instants_of(zone, date.to_datetime(self.until)))
                .flatten()
                .find(|end| *end > moment)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times are in UTC, without their year and seconds.
    #[track_caller]
    fn assert_ends(hours: &str, zone: &str, cases: &[(&str, Option<&str>)]) {
        let (from, until) = hours.split_once('-').unwrap();
        let hours = QuietHours::try_from(QuietHoursInput {
            from: from.into(),
            until: until.into(),
        })
        .unwrap();
        let time =
            |text: &str| Time::from(format!("2027-{text}Z").parse::<jiff::Timestamp>().unwrap());
        for (now, end) in cases {
            assert_eq!(
                hours.end(&TimeZone::get(zone).unwrap(), time(now)),
                end.map(time),
                "at {now}"
            );
        }
    }

    #[test]
    fn they_span_midnight_and_end_on_the_minute() {
        let morning = Some("01-02T08:00");
        let night = [
            ("01-01T21:59", None),
            ("01-01T22:00", morning),
            ("01-02T00:00", morning),
        ];
        assert_ends("22:00-08:00", "UTC", &night);
        assert_ends(
            "22:00-08:00",
            "UTC",
            &[("01-02T07:59:59.999", morning), ("01-02T08:00", None)],
        );
        assert_ends(
            "22:00-08:00",
            "UTC",
            &[("01-01T21:59:57", None), ("01-01T21:59:58", morning)],
        );
        assert_ends(
            "22:00-00:00",
            "UTC",
            &[("01-01T23:00", Some("01-02T00:00")), ("01-02T00:00", None)],
        );
    }

    #[test]
    fn two_spans_may_run_into_each_other_or_fill_the_day() {
        let span = |hours: [i8; 2]| QuietHours::new(hours.map(|hour| civil::time(hour, 0, 0, 0)));
        let night = span([20, 8]);
        assert!(night.fills_the_day_with(span([8, 20])));
        assert!(!night.fills_the_day_with(span([8, 19])));
        assert!(!night.fills_the_day_with(night));
        let end = night.along_with(span([7, 10])).end(&TimeZone::UTC, Time(0));
        assert_eq!(end, Some(Time(0) + Duration::from_hours(10)));
    }

    #[test]
    fn they_may_lie_within_a_day() {
        let noon = [
            ("01-01T11:59", None),
            ("01-01T12:00", Some("01-01T14:00")),
            ("01-01T14:00", None),
        ];
        assert_ends("12:00-14:00", "UTC", &noon);
    }

    #[test]
    fn a_half_hour_zone_keeps_its_own_clock() {
        let night = [
            ("01-01T16:29", None),
            ("01-01T16:30", Some("01-02T02:30")),
            ("01-02T02:30", None),
        ];
        assert_ends("22:00-08:00", "Asia/Kolkata", &night);
    }

    #[test]
    fn the_night_is_an_hour_shorter_in_spring_and_longer_in_autumn() {
        let nights = [
            ("03-27T21:00", Some("03-28T06:00")),
            ("10-30T20:00", Some("10-31T07:00")),
        ];
        assert_ends("22:00-08:00", "Europe/Berlin", &nights);
    }

    #[test]
    fn an_end_that_the_clocks_skip_is_the_jump_and_one_that_they_repeat_holds_twice() {
        assert_ends(
            "22:00-02:30",
            "Europe/Berlin",
            &[("03-27T23:00", Some("03-28T01:00")), ("03-28T01:00", None)],
        );
        let twice = [
            ("10-31T00:00", Some("10-31T00:30")),
            ("10-31T00:45", None),
            ("10-31T01:00", Some("10-31T01:30")),
        ];
        assert_ends("22:00-02:30", "Europe/Berlin", &twice);
    }
}
