//! Instants and durations.

use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch, on the store's clock. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(pub i64);

impl Time {
    pub fn system() -> Self {
        Timestamp::now().into()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    pub fn rfc3339(self) -> String {
        format!("{:.3}", self.timestamp())
    }

    pub fn seconds(self) -> i64 {
        self.0 / 1000
    }

    /// Returns zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

/// Parses a duration such as `24h` or `1h 30m`. The parser panics on a sum near 2⁶⁴ seconds, which
/// the bounds here rule out.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let is_bounded = text.len() <= 64
        && text
            .split(char::is_alphabetic)
            .all(|part| part.matches(char::is_numeric).count() <= 11);
    if !is_bounded {
        return None;
    }
    humantime::parse_duration(text).ok()
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(milliseconds(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(milliseconds(duration)))
    }
}
