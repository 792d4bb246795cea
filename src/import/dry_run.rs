//! Works out what storing an import's rows would do, without storing them.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

use super::sink::Chunk;
use crate::directory::{Directory, OnConflict, Registered, UserPatch};
use crate::domain::{Invalid, Registration};
use crate::store::Result;

/// How many addresses or users it remembers, to find those that the file repeats.
const MAX_REMEMBERED: usize = 1_500_000;

type Foreseen = Result<Registered, Invalid>;

pub struct DryRun<'a> {
    directory: &'a Directory,
    on_conflict: OnConflict,
    hasher: RandomState,
    seen: HashSet<u64>,
}

impl<'a> DryRun<'a> {
    pub fn new(directory: &'a Directory, on_conflict: OnConflict) -> Self {
        Self {
            directory,
            on_conflict,
            hasher: RandomState::new(),
            seen: HashSet::new(),
        }
    }

    pub async fn foresee(&mut self, chunk: &Chunk) -> Result<Vec<Foreseen>> {
        let Chunk {
            registrations,
            users,
            ..
        } = chunk;
        let Directory { app, store, .. } = self.directory;
        if users.is_empty() {
            let locators: Vec<_> = registrations.iter().map(|new| &new.locator).collect();
            let found = self.directory.look_up(locators).await?;
            let foresee = |new: &Registration| {
                let known = found.get(&new.locator);
                if known.is_some_and(|known| new.is_stale_for(known)) {
                    return Ok(Registered::Stale);
                }
                let update = || {
                    new.apply(app, "", known, None, store.now())
                        .map(|_| Registered::of(new, known))
                };
                self.outcome(new.address.hash(app), known.is_some(), update)
            };
            return Ok(registrations.iter().map(foresee).collect());
        }
        let found = self
            .directory
            .look_up_users(users.iter().map(|patch| &patch.name).collect())
            .await?;
        let foresee = |patch: &UserPatch| {
            let known = found.get(&patch.name);
            self.outcome(&patch.name, known.is_some(), || {
                patch.apply(known).map(|_| Registered::Updated)
            })
        };
        Ok(users.iter().map(foresee).collect())
    }

    fn outcome(
        &mut self,
        key: impl Hash,
        is_known: bool,
        update: impl FnOnce() -> Foreseen,
    ) -> Foreseen {
        let hash = self.hasher.hash_one(key);
        let repeats = if self.seen.len() < MAX_REMEMBERED {
            !self.seen.insert(hash)
        } else {
            self.seen.contains(&hash)
        };
        if !is_known && !repeats {
            return Ok(Registered::Created);
        }
        match self.on_conflict {
            OnConflict::Skip => Ok(Registered::Skipped),
            OnConflict::Update if repeats => Ok(Registered::Updated),
            OnConflict::Update => update(),
        }
    }
}
