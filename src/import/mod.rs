//! Rows in, subscriptions or users out, and the way back. A bad row costs only itself, and nothing is stored garbled.

mod cell;
mod columns;
mod dry_run;
mod error;
mod export;
mod export_users;
mod file;
mod header;
mod json;
mod kind;
mod mapping;
mod report;
mod row;
mod sink;
mod source;
mod table;
mod tidy;

use std::io::{self, Read};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::io::SyncIoBridge;

pub use cell::read_attribute;
pub use columns::Subject;
pub use error::ImportError;
pub use export::export;
pub use export_users::export_users;
pub use kind::{TELLING_BYTES, is_json};
pub use mapping::Mapping;
pub use report::{Report, RowError};
pub use row::Fallback;
pub use source::{Format, Source};

use crate::domain::{Invalid, PushHosts};
use crate::store::{Directory, DirectoryError, OnConflict, Registered};
use dry_run::DryRun;
use sink::{Chunk, Sink};

const PIPE_BYTES: usize = 256 << 10;

pub struct Import {
    pub directory: Directory,
    pub hosts: Arc<PushHosts>,
    pub fallback: Fallback,
    pub mapping: Mapping,
    pub on_conflict: OnConflict,
    pub dry_run: bool,
}

impl Import {
    /// Reads on a blocking thread while the chunk before is being stored.
    pub async fn run(self, source: Source, mut body: impl AsyncRead + Unpin) -> (Report, Result<(), ImportError>) {
        let (mut feed, pipe) = tokio::io::duplex(PIPE_BYTES);
        let (whole, was_whole) = tokio::sync::oneshot::channel();
        let feeding = async move {
            if tokio::io::copy(&mut body, &mut feed).await.is_ok() {
                whole.send(()).ok();
            }
            feed.shutdown().await.ok();
        };
        let (chunks, mut arrivals) = mpsc::channel(1);
        let (hosts, fallback, mapping) = (self.hosts.clone(), self.fallback.clone(), self.mapping.clone());
        let bytes = SyncIoBridge::new(pipe);
        let reading = tokio::task::spawn_blocking(move || {
            let deliver = &mut |chunk| chunks.blocking_send(chunk).is_ok();
            file::read(source, bytes.chain(Ending(was_whole)), Sink::new(&hosts, fallback, &mapping, deliver))
        });
        let (mut counts, mut dry_run) = (Report::default(), DryRun::new(&self.directory, self.on_conflict));
        let storing = async {
            while let Some(chunk) = arrivals.recv().await {
                let likely_new = counts.created > 10 * (counts.updated + counts.skipped);
                let results =
                    if self.dry_run { dry_run.foresee(&chunk).await? } else { self.store(&chunk, likely_new).await? };
                for (line, result) in chunk.lines.into_iter().zip(results) {
                    match result {
                        Ok(registered) => counts.count(registered),
                        Err(invalid) => counts.reject(line, invalid),
                    }
                }
            }
            Ok::<_, DirectoryError>(())
        };
        let feeding = async {
            feeding.await;
            std::future::pending().await
        };
        let stored = tokio::select! { stored = storing => stored, never = feeding => never };
        drop(arrivals);
        let interrupted = |_| (Report::default(), Err(ImportError::stopped()));
        let (found, read) = reading.await.unwrap_or_else(interrupted);
        (counts.with_reading(found), stored.map_err(ImportError::from).and(read))
    }

    async fn store(&self, chunk: &Chunk, likely_new: bool) -> Result<Vec<Result<Registered, Invalid>>, DirectoryError> {
        match self.mapping.subject {
            Subject::Subscriptions => {
                self.directory.register_many(&chunk.registrations, self.on_conflict, likely_new).await
            }
            Subject::Users => Ok(self.directory.patch_users(&chunk.users, self.on_conflict).await?),
        }
    }
}

/// Turns the end of a body that was cut off into an error, or half of a last row would be stored as an address.
struct Ending(tokio::sync::oneshot::Receiver<()>);

impl Read for Ending {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::Error::other("the file was cut off")) } else { Ok(0) }
    }
}

#[cfg(test)]
mod tests;
