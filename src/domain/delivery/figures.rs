//! Daily figures: what the broadcasts that ended on one day came to, by category and channel.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Channel, Name, Time, Totals};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub success: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub clicked: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.success += more.success;
        self.failed += more.failed;
        self.cancelled += more.cancelled;
        self.clicked += more.clicked;
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DailyFigure {
    /// The day, in UTC, on which the broadcasts ended.
    #[schema(format = Date)]
    day: String,
    #[schema(required)]
    pub category: Option<Name>,
    #[schema(value_type = Channel)]
    channel: String,
    #[serde(flatten)]
    counts: Counts,
}

impl DailyFigure {
    /// A figure's place is stored as `day/channel/category`, which sorts by day.
    pub fn at(place: &str, counts: Counts) -> Self {
        let mut parts = place.splitn(3, '/');
        let mut next_part = || parts.next().unwrap_or_default();
        Self {
            day: next_part().into(),
            channel: next_part().into(),
            category: Name::new(next_part()),
            counts,
        }
    }
}

pub fn day_of(time: Time) -> Date {
    TimeZone::UTC.to_datetime(time.timestamp()).date()
}

/// What says where an ended broadcast's counts go.
pub struct Ended<'a> {
    pub app: &'a str,
    pub category: Option<&'a str>,
    pub at: Time,
}

/// Counts by app and place, on their way into a store.
#[derive(Default)]
pub struct Additions(pub BTreeMap<(String, String), Counts>);

impl Additions {
    fn add(&mut self, ended: &Ended, channel: Channel, counts: Counts) {
        if counts == Counts::default() {
            return;
        }
        let category = ended.category.unwrap_or_default();
        let place = format!("{}/{}/{category}", day_of(ended.at), channel.name());
        *self.0.entry((ended.app.into(), place)).or_default() += counts;
    }

    pub fn add_totals(&mut self, ended: &Ended, totals: &Totals) {
        for (channel, tally) in &totals.0 {
            let counts = Counts {
                success: tally.success,
                failed: tally.failures.values().sum(),
                cancelled: tally.cancelled,
                clicked: 0,
            };
            self.add(ended, *channel, counts);
        }
    }

    pub fn add_clicks(&mut self, ended: &Ended, channel: Channel, clicked: u64) {
        let counts = Counts {
            clicked,
            ..Counts::default()
        };
        self.add(ended, channel, counts);
    }
}
