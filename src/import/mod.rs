//! Rows in, subscriptions out, and the way back. A bad row costs only itself, and nothing is stored garbled.

mod cell;
mod columns;
mod export;
mod json;
mod row;
mod table;
mod tidy;

use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::io::SyncIoBridge;
use utoipa::ToSchema;

pub use export::export;

use crate::domain::{AddressHash, Channel, Invalid, PushHosts, Registration};
use crate::store::{Directory, DirectoryError, OnConflict, Registered};
use row::Row;

const MAX_ROW_BYTES: usize = 1 << 20;
const MAX_ERRORS: usize = 1000;
const MAX_IGNORED: usize = 100;
/// Rows in one write. Larger ones touch the indexes' pages less often, and hold up other writers longer.
const CHUNK_ROWS: usize = 4000;
const CHUNK_BYTES: usize = 2 << 20;
/// How many addresses a dry run remembers, to find those that the file repeats.
const MAX_REMEMBERED: usize = 1_500_000;
const PIPE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// One object on each line.
    JsonLines,
    /// That, or an array of them.
    Json,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub format: Format,
    /// Without it, text is UTF-8 unless a byte-order mark says otherwise.
    pub encoding: Option<&'static Encoding>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Refused(#[from] Invalid),
    #[error(transparent)]
    Directory(#[from] DirectoryError),
}

impl From<io::Error> for ImportError {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    pub created: u64,
    pub updated: u64,
    /// Known addresses that were left alone.
    pub skipped: u64,
    pub rejected: u64,
    /// Columns and members that were not used, up to 100.
    pub ignored: BTreeSet<String>,
    /// The first 1,000.
    pub errors: Vec<RowError>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RowError {
    /// From 1. In a JSON array, the element's place.
    pub line: u64,
    pub code: String,
    pub detail: String,
}

fn not_utf8() -> Invalid {
    let detail = "the text is not UTF-8, and its encoding cannot be told; save the file as UTF-8, or name the \
                  encoding as `charset` in Content-Type";
    Invalid::whole("unknown_encoding", detail)
}

/// What the readers of each format hand their rows to.
struct Sink<'a> {
    hosts: &'a PushHosts,
    channel: Option<Channel>,
    report: Report,
    /// Then U+FFFD stands for bytes that the decoder could not read.
    is_transcoded: bool,
    chunk: Vec<Registration>,
    chunk_bytes: usize,
    deliver: &'a mut dyn FnMut(Vec<Registration>) -> bool,
}

impl<'a> Sink<'a> {
    fn new(
        hosts: &'a PushHosts,
        channel: Option<Channel>,
        deliver: &'a mut dyn FnMut(Vec<Registration>) -> bool,
    ) -> Self {
        Self {
            hosts,
            channel,
            report: Report::default(),
            is_transcoded: false,
            chunk: Vec::new(),
            chunk_bytes: 0,
            deliver,
        }
    }

    fn ignore(&mut self, name: &str) {
        if self.report.ignored.len() < MAX_IGNORED && !self.report.ignored.contains(name) {
            self.report.ignored.insert(name.chars().take(100).collect());
        }
    }

    fn take(&mut self, line: u64, bytes: usize, row: Result<Row, Invalid>) -> Result<(), ImportError> {
        let checked = row.and_then(|row| {
            if self.is_transcoded && row.has_replacement_character() {
                let detail = "the row is not in the encoding that the file was read in; save the file as UTF-8";
                return Err(Invalid::whole("unknown_encoding", detail));
            }
            row.check(self.channel, self.hosts)
        });
        match checked {
            Ok(registration) => self.chunk.push(registration),
            Err(Invalid { code, detail, .. }) => {
                self.report.rejected += 1;
                if self.report.errors.len() < MAX_ERRORS {
                    self.report.errors.push(RowError { line, code: code.into(), detail });
                }
            }
        }
        self.chunk_bytes += bytes;
        if self.chunk.len() >= CHUNK_ROWS || self.chunk_bytes >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), ImportError> {
        self.chunk_bytes = 0;
        let delivered = self.chunk.is_empty() || (self.deliver)(std::mem::take(&mut self.chunk));
        if delivered { Ok(()) } else { Err(ImportError::Unreadable("the import was stopped".into())) }
    }

    fn read(mut self, source: Source, mut bytes: impl Read) -> (Report, Result<(), ImportError>) {
        let mut mark = Vec::new();
        if let Err(error) = (&mut bytes).take(3).read_to_end(&mut mark) {
            return (self.report, Err(error.into()));
        }
        let encoding = Encoding::for_bom(&mark).map(|(marked, _)| marked).or(source.encoding);
        let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        self.is_transcoded = encoding.is_some();
        // UTF-8 is passed through, so that what is not valid can be refused instead of replaced.
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(mark.chain(bytes));
        let text = BufReader::with_capacity(64 << 10, text);
        let ending = match source.format {
            Format::Csv => table::read(text, &mut self),
            Format::JsonLines => json::read_lines(text, 1, &mut self),
            Format::Json => json::read(text, &mut self),
        };
        let flushed = self.flush();
        (self.report, ending.and(flushed))
    }
}

pub struct Import {
    pub directory: Directory,
    pub hosts: Arc<PushHosts>,
    pub channel: Option<Channel>,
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
        let (hosts, channel, bytes) = (self.hosts.clone(), self.channel, SyncIoBridge::new(pipe));
        let reading = tokio::task::spawn_blocking(move || {
            let deliver = &mut |chunk| chunks.blocking_send(chunk).is_ok();
            Sink::new(&hosts, channel, deliver).read(source, bytes.chain(Ending(was_whole)))
        });
        let (mut counts, mut seen) = (Report::default(), HashSet::new());
        let storing = async {
            while let Some(chunk) = arrivals.recv().await {
                let likely_new = counts.created > 10 * (counts.updated + counts.skipped);
                let results = match self.dry_run {
                    true => self.foresee(&chunk, &mut seen).await?,
                    false => self.directory.register_many(&chunk, self.on_conflict, likely_new).await?,
                };
                for registered in results {
                    *match registered {
                        Registered::Created => &mut counts.created,
                        Registered::Updated => &mut counts.updated,
                        Registered::Skipped => &mut counts.skipped,
                    } += 1;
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
        let interrupted = |_| (Report::default(), Err(ImportError::Unreadable("the import was stopped".into())));
        let (Report { rejected, ignored, errors, .. }, read) = reading.await.unwrap_or_else(interrupted);
        (Report { rejected, ignored, errors, ..counts }, stored.map_err(ImportError::from).and(read))
    }

    async fn foresee(
        &self,
        chunk: &[Registration],
        seen: &mut HashSet<u64>,
    ) -> Result<Vec<Registered>, DirectoryError> {
        let Directory { store, app, .. } = &self.directory;
        let hashes: Vec<_> = chunk.iter().map(|registration| registration.address.hash(app)).collect();
        let stored = store.subscriptions_by_hash(hashes.clone()).await?;
        let stored: HashSet<_> = stored.iter().map(|known| known.address.hash(app)).collect();
        let foresee = |hash: AddressHash| {
            let short = u128::from_be_bytes(hash.0) as u64;
            let repeats = if seen.len() < MAX_REMEMBERED { !seen.insert(short) } else { seen.contains(&short) };
            match self.on_conflict {
                _ if !repeats && !stored.contains(&hash) => Registered::Created,
                OnConflict::Skip => Registered::Skipped,
                OnConflict::Update => Registered::Updated,
            }
        };
        Ok(hashes.into_iter().map(foresee).collect())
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
