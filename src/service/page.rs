//! What the use cases that list something share: pages and periods.

use std::time::Duration;

use crate::domain::{BroadcastId, Time};

/// A broadcast's id has its node's time in it, which may differ from the store's by this much.
const CLOCK_SLACK: Duration = Duration::from_mins(1);

pub struct PageRequest<Position> {
    /// The page begins after this position. `None` asks for the first page.
    pub after: Option<Position>,
    pub limit: usize,
}

pub struct Page<Position, Item> {
    pub items: Vec<Item>,
    /// Where the next page begins. It is `None` on the last page.
    pub next: Option<Position>,
}

impl<Position, Item> Page<Position, Item> {
    /// Makes a page of the first `limit` of `found`. There is a next page if `found` has more.
    pub(super) fn of(found: impl IntoIterator<Item = (Position, Item)>, limit: usize) -> Self {
        let mut found = found.into_iter();
        let (mut positions, items): (Vec<_>, Vec<_>) = found.by_ref().take(limit).unzip();
        let has_more = found.next().is_some();
        Self {
            items,
            next: positions.pop().filter(|_| has_more),
        }
    }

    /// Lets a page that is not full go on from `reached`. It is for searches that stop after a
    /// bounded amount of work.
    pub(super) fn or_continue_at(self, reached: Option<Position>) -> Self {
        Self {
            next: self.next.or(reached),
            ..self
        }
    }
}

/// A list's `since`, which is included, and its `until`, which is not.
#[derive(Clone, Copy)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Period {
    pub(super) fn contains(self, time: Time) -> bool {
        Some(time) >= self.since && self.until.is_none_or(|until| time < until)
    }

    /// Every broadcast that was made in the period has a greater id than this.
    pub(super) fn id_before(self) -> Option<BroadcastId> {
        self.since
            .map(|since| BroadcastId::least_at(since - CLOCK_SLACK))
    }

    /// Every broadcast that was made in the period has a smaller id than this.
    pub(super) fn id_after(self) -> Option<BroadcastId> {
        self.until
            .map(|until| BroadcastId::least_at(until + CLOCK_SLACK))
    }
}
