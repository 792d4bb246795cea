//! A broadcast, its retries and its corrections are one family. Each member takes the next position
//! in it, and the store allows one member at each. So all nodes agree on which text is the newest.

use super::id::BroadcastId;
use super::stored::{Broadcast, Membership};

/// A retry or a correction, as the store's index of families holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relative {
    pub id: BroadcastId,
    pub position: u32,
    pub replaces: Option<BroadcastId>,
    pub retry_of: Option<BroadcastId>,
}

/// The correction and the retries that followed a broadcast.
#[derive(Debug, Default, PartialEq)]
pub struct Successors {
    pub replaced_by: Option<BroadcastId>,
    /// Its retries, and theirs, oldest first.
    pub retries: Vec<BroadcastId>,
}

impl Broadcast {
    pub fn founder(&self) -> BroadcastId {
        self.spec.family.map_or(self.id, |family| family.founder)
    }

    pub fn position(&self) -> u32 {
        self.spec.family.map_or(0, |family| family.position)
    }

    /// Returns the place for a new member. `newest` is the family's newest retry or correction, if
    /// it has any.
    pub fn next_in_family(&self, newest: Option<&Relative>) -> Membership {
        let taken = newest
            .map_or(0, |newest| newest.position)
            .max(self.position());
        Membership {
            founder: self.founder(),
            position: taken + 1,
        }
    }

    /// Finds this broadcast's retries and correction among `later`, the members of its family after
    /// it, oldest first.
    pub fn successors(&self, later: &[Relative]) -> Successors {
        let mut retries = Vec::new();
        for relative in later {
            if relative
                .retry_of
                .is_some_and(|source| source == self.id || retries.contains(&source))
            {
                retries.push(relative.id);
            }
        }
        // Every later correction replaces this broadcast, but one that names it is preferred.
        let naming_it = later
            .iter()
            .rfind(|relative| relative.replaces == Some(self.id));
        let correction =
            naming_it.or_else(|| later.iter().find(|relative| relative.replaces.is_some()));
        Successors {
            replaced_by: correction.map(|relative| relative.id),
            retries,
        }
    }

    /// The members that must have ended before this correction sends anything. Only then can no
    /// earlier text be on its way. `unfinished` are the family's retries and corrections that have
    /// not ended.
    pub fn withdrawn_by(&self, unfinished: &[Relative]) -> Vec<BroadcastId> {
        if self.spec.replaces.is_none() {
            return Vec::new();
        }
        let earlier = unfinished
            .iter()
            .filter(|relative| relative.position < self.position());
        let mut withdrawn = vec![self.founder()];
        withdrawn.extend(earlier.map(|relative| relative.id));
        withdrawn
    }
}
