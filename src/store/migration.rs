//! Stored formats. A store records its format and the oldest format whose binaries may still open it, so a rolling
//! upgrade that only adds can be rolled back.

use serde::{Deserialize, Serialize};

/// The format that this binary writes.
pub const FORMAT: u32 = 2;

/// The oldest reader of a store that a copy is filling.
pub const COPYING: u32 = 1_000_000;

pub struct Migration {
    /// The format that the store has after it.
    pub format: Format,
    pub script: &'static str,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Format {
    pub version: u32,
    pub oldest_reader: u32,
}

/// The migrations that `stored` still needs.
pub fn pending(all: &[Migration], stored: Format) -> anyhow::Result<impl Iterator<Item = &Migration>> {
    let known = all.last().map_or(0, |migration| migration.format.version);
    anyhow::ensure!(
        stored.oldest_reader != COPYING,
        "a copy into this store was cut off, or is still running; delete the store, and copy again"
    );
    anyhow::ensure!(
        stored.oldest_reader <= known,
        "a newer Fanfare wrote this store: it needs format {} or later, and this binary knows format {known}; \
         upgrade it",
        stored.oldest_reader
    );
    Ok(all.iter().filter(move |migration| migration.format.version > stored.version))
}
