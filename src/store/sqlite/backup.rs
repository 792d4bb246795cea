//! Copies a file that a service may be writing to.

use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::Connection;

use super::database::connect_to_read;
use crate::config::shown_path;

/// The copy gets a secret named `mark`. It has its name only once it is whole, marked and on disk.
pub fn back_up(store: &Path, file: &Path, mark: &str) -> anyhow::Result<()> {
    ensure!(
        !file.exists(),
        "{} exists; give a new name",
        shown_path(file)
    );
    let source = connect_to_read(store)?;
    ensure!(
        source.table_exists(None, "secrets")?,
        "{} is not a store of Fanfare's",
        shown_path(store)
    );
    let cannot_write = || format!("cannot write {}", shown_path(file));
    let folder = std::path::absolute(file)?.with_file_name("");
    // Only its owner can read such a file, and it will hold device tokens and the VAPID key.
    let copy = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let path = copy
        .path()
        .to_str()
        .context("the file's path must be UTF-8")?;
    source
        .execute("VACUUM INTO ?1", [path])
        .with_context(cannot_write)?;
    Connection::open(path)?
        .execute("REPLACE INTO secrets VALUES (?1, '')", [mark])
        .with_context(cannot_write)?;
    copy.as_file().sync_all().with_context(cannot_write)?;
    copy.persist_noclobber(file).with_context(cannot_write)?;
    Ok(())
}
