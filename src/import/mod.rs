//! Rows in, subscriptions out, and the way back. A bad row costs only itself, and nothing is stored garbled.

mod cell;
mod columns;
mod error;
mod export;
mod file;
mod json;
mod kind;
mod mapping;
mod report;
mod row;
mod sink;
mod source;
mod table;
mod tidy;

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::io::SyncIoBridge;

pub use error::ImportError;
pub use export::export;
pub use kind::{TELLING_BYTES, is_json};
pub use mapping::Mapping;
pub use report::{Report, RowError};
pub use source::{Format, Source};

use crate::domain::{Channel, PushHosts, Registration};
use crate::store::{Directory, DirectoryError, OnConflict, Registered};
use sink::Sink;

/// How many addresses a dry run remembers, to find those that the file repeats.
const MAX_REMEMBERED: usize = 1_500_000;
const PIPE_BYTES: usize = 256 << 10;

pub struct Import {
    pub directory: Directory,
    pub hosts: Arc<PushHosts>,
    pub channel: Option<Channel>,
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
        let (hosts, channel, mapping) = (self.hosts.clone(), self.channel, self.mapping.clone());
        let bytes = SyncIoBridge::new(pipe);
        let reading = tokio::task::spawn_blocking(move || {
            let deliver = &mut |chunk| chunks.blocking_send(chunk).is_ok();
            file::read(source, bytes.chain(Ending(was_whole)), Sink::new(&hosts, channel, &mapping, deliver))
        });
        let (mut counts, mut seen) = (Report::default(), HashSet::new());
        let storing = async {
            while let Some(chunk) = arrivals.recv().await {
                let likely_new = counts.created > 10 * (counts.updated + counts.skipped);
                let results = match self.dry_run {
                    true => self.foresee(&chunk, &mut seen).await?,
                    false => self.directory.register_many(&chunk, self.on_conflict, likely_new).await?,
                };
                results.into_iter().for_each(|registered| counts.count(registered));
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
        let (Report { rejected, ignored, errors, warnings, .. }, read) = reading.await.unwrap_or_else(interrupted);
        (Report { rejected, ignored, errors, warnings, ..counts }, stored.map_err(ImportError::from).and(read))
    }

    async fn foresee(
        &self,
        chunk: &[Registration],
        seen: &mut HashSet<u64>,
    ) -> Result<Vec<Registered>, DirectoryError> {
        let found = self.directory.look_up(chunk.iter().map(|new| &new.locator).collect::<Vec<_>>()).await?;
        let foresee = |new: &Registration| {
            let short = u128::from_be_bytes(new.address.hash(&self.directory.app).0) as u64;
            let repeats = if seen.len() < MAX_REMEMBERED { !seen.insert(short) } else { seen.contains(&short) };
            match (self.on_conflict, found.get(&new.locator)) {
                (_, None) if !repeats => Registered::Created,
                (OnConflict::Skip, _) => Registered::Skipped,
                (OnConflict::Update, _) if repeats => Registered::Updated,
                (OnConflict::Update, known) => Registered::of(new, known),
            }
        };
        Ok(chunk.iter().map(foresee).collect())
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
