//! What holds for a broadcast in a category: that category's rules, and its parent's.

use super::cap::Cap;
use super::category::Category;
use super::quiet_hours::QuietHours;
use crate::domain::{Mutes, Name, Reason, Schedule, Time, Unsent};

pub struct Rules {
    pub own: Category,
    pub parent: Option<Category>,
}

impl Rules {
    fn categories(&self) -> impl Iterator<Item = &Category> {
        self.parent.iter().chain([&self.own])
    }

    /// Yields each cap with its category's name, the parent's first.
    pub fn caps(&self) -> impl Iterator<Item = (&Name, &Cap)> {
        self.categories()
            .filter_map(|category| Some((&category.name, category.cap.as_ref()?)))
    }

    pub fn quiet_hours(&self) -> Option<QuietHours> {
        self.categories()
            .filter_map(|category| category.quiet_hours)
            .reduce(QuietHours::along_with)
    }

    /// The check before every attempt. The cap comes after it, so that only those who get the
    /// message use theirs up.
    pub fn check_recipient(
        &self,
        mutes: [&Mutes; 2],
        timezone: Option<&str>,
        schedule: &Schedule,
        now: Time,
    ) -> Result<(), Unsent> {
        let is_muted = |category: &Category| mutes.iter().any(|of| of.contains(&category.name));
        if self.categories().any(is_muted) {
            return Err(Unsent::cancelled(Reason::Muted));
        }
        let Some(hours) = self.quiet_hours() else {
            return Ok(());
        };
        match hours.end(&schedule.zone_of(timezone), now) {
            Some(until) => Err(Unsent::Quiet { hours, until }),
            None => Ok(()),
        }
    }
}
