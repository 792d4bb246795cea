//! Stored formats. All that is known of an old one is in the migrations, and the rest of the code
//! reads one shape.

pub mod format_3;
mod old_ledger;

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

/// This binary reads and writes this format.
pub const FORMAT: u32 = 3;

/// A store has this `oldest_reader` while a copy is filling it, so that no release starts on it.
pub const COPYING: u32 = 1_000_000;

const LOG_EVERY: Duration = Duration::from_secs(5);

pub struct Migration {
    /// The store has this format after the migration.
    pub format: u32,
    pub script: &'static str,
}

/// The format that a store has recorded for itself.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct StoredFormat {
    pub version: u32,
    /// Every release refuses a store for which this is above its own format. It rises before
    /// anything is rewritten.
    pub oldest_reader: u32,
}

/// Returns the migrations that `stored` still needs.
pub fn pending(
    all: &[Migration],
    stored: StoredFormat,
) -> anyhow::Result<impl Iterator<Item = &Migration>> {
    anyhow::ensure!(
        stored.oldest_reader != COPYING,
        "a copy into this store was cut off, or is still running; delete the store, and copy again"
    );
    let newest = stored.version.max(stored.oldest_reader);
    anyhow::ensure!(
        newest <= FORMAT,
        "a newer Fanfare wrote this store: it has format {newest}, and this binary knows format \
         {FORMAT}; upgrade it"
    );
    Ok(all
        .iter()
        .filter(move |migration| migration.format > stored.version))
}

/// Says in the log how far the rewriting of one kind of record has got.
pub struct Progress {
    records: String,
    done: usize,
    logged_at: Option<Instant>,
}

impl Progress {
    pub fn new(records: &str) -> Self {
        Self {
            records: records.into(),
            done: 0,
            logged_at: None,
        }
    }

    pub fn advance(&mut self, count: usize) {
        self.done += count;
        if self.logged_at.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            self.logged_at = Some(Instant::now());
            tracing::info!(
                records = self.records,
                done = self.done,
                "migrating the store to format {FORMAT}"
            );
        }
    }
}
