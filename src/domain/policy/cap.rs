//! A category's limit on how many broadcasts one person gets in a span of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{BroadcastId, Invalid, Time, parse_duration};

const MAX_LIMIT: i64 = 100;
const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_hours(31 * 24);
/// A broadcast's later devices and its retries may come long after a short window, and must not
/// count again.
const REMEMBER_AT_LEAST: Duration = Duration::from_hours(24);
const REMEMBERED_BEYOND_LIMIT: usize = 8;

/// At most `limit` broadcasts to one person within any span of `per`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    #[schema(minimum = 1, maximum = 100)]
    pub limit: i64,
    /// From 1s to 31d.
    #[schema(example = "24h")]
    pub per: String,
}

/// One person's last broadcasts in a category, oldest first, and when each was counted. It is
/// stored packed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counted(Vec<(u128, Time)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The broadcast is let through, but only once the changed record is stored.
    New,
    /// The broadcast is counted in this window already: this is a second device, a replay or a
    /// retry.
    Again,
    Capped,
}

impl Cap {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        if !(1..=MAX_LIMIT).contains(&self.limit) {
            let detail =
                format!("`limit` must be from 1 to {MAX_LIMIT}; for no limit, leave `cap` out");
            return Err(Invalid::new("invalid_cap", "limit", detail));
        }
        if !(SHORTEST..=LONGEST).contains(&self.window()) {
            return Err(Invalid::new(
                "invalid_cap",
                "per",
                "`per` must be a duration from 1s to 31d, such as 24h",
            ));
        }
        Ok(())
    }

    fn window(&self) -> Duration {
        parse_duration(&self.per).unwrap_or_default()
    }

    /// When a record that is changed now is no longer needed.
    pub fn forget_at(&self, now: Time) -> Time {
        now + self.window().max(REMEMBER_AT_LEAST)
    }

    /// The rule for one broadcast at one moment. It adds the broadcast to a record that has room
    /// for it.
    pub fn rule(
        &self,
        broadcast: BroadcastId,
        now: Time,
    ) -> impl Fn(&mut Counted) -> Admission + use<> {
        let limit = self.limit as usize;
        let id = broadcast.as_u128();
        let opens_at = now - self.window();
        move |Counted(counted)| {
            let is_full = counted.iter().filter(|(_, at)| *at > opens_at).count() >= limit;
            match counted.iter_mut().find(|(known, _)| *known == id) {
                Some((_, at)) if *at > opens_at => return Admission::Again,
                // The broadcast was let through once, so it is let through again. But it arrives in
                // this window, and takes a place in it.
                Some((_, at)) => *at = now,
                None if is_full => return Admission::Capped,
                None => counted.push((id, now)),
            }
            // Two nodes may store their entries out of order.
            counted.sort_by_key(|(_, at)| *at);
            let excess = counted
                .len()
                .saturating_sub(limit + REMEMBERED_BEYOND_LIMIT);
            counted.drain(..excess);
            Admission::New
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::*;
    use super::*;

    fn cap(limit: i64, per: &str) -> Cap {
        Cap {
            limit,
            per: per.into(),
        }
    }

    #[test]
    fn the_window_rolls_and_a_broadcast_counts_once() {
        let ids = [(); 4].map(|()| BroadcastId::generate());
        let mut counted = Counted::default();
        let tries = [
            (0, 0),
            (1, 600),
            (2, 999),
            (0, 999),
            (2, 1000),
            (3, 1599),
            (3, 1600),
        ];
        let answers = tries.map(|(id, at)| cap(2, "1s").rule(ids[id], Time(at))(&mut counted));
        assert_eq!(answers, [New, New, Capped, Again, New, Capped, New]);
    }

    #[test]
    fn a_late_retry_is_let_through_and_takes_a_place_in_its_window() {
        let ids = [(); 3].map(|()| BroadcastId::generate());
        let mut counted = Counted::default();
        let tries = [(0, 0), (1, 2000), (0, 2500), (2, 3200), (2, 3500)];
        assert_eq!(
            tries.map(|(id, at)| cap(1, "1s").rule(ids[id], Time(at))(&mut counted)),
            [New, New, New, Capped, New]
        );
        (5..50).for_each(|second| {
            _ = cap(1, "1s").rule(BroadcastId::generate(), Time(second * 1000))(&mut counted)
        });
        assert_eq!(counted.0.len(), 1 + REMEMBERED_BEYOND_LIMIT);
    }

    #[test]
    fn its_bounds_are_stated() {
        assert!(cap(1, "1s").check().is_ok() && cap(100, "31d").check().is_ok());
        for (limit, per) in [
            (0, "1h"),
            (-1, "1h"),
            (101, "1h"),
            (1, "999ms"),
            (1, "31d 1s"),
            (1, "24"),
            (1, ""),
            (1, "18446744073709551615s 1000ms"),
        ] {
            assert_eq!(
                cap(limit, per).check().unwrap_err().code,
                "invalid_cap",
                "{limit} {per}"
            );
        }
    }
}
