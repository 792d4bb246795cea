//! What the readers of each format hand their rows to: it checks them, and passes them on in chunks.

use super::columns::Column;
use super::error::ImportError;
use super::mapping::Mapping;
use super::report::Report;
use super::row::Row;
use crate::domain::{Channel, Invalid, PushHosts, Registration, Warning, excerpt};

/// A chunk is one write, which others wait behind. Each row costs it about as much as each topic's entry in the index.
const CHUNK_ROWS: usize = 4000;
const CHUNK_TOPICS: usize = 12_000;
const CHUNK_BYTES: usize = 2 << 20;

#[derive(Default)]
struct Chunk {
    rows: Vec<Registration>,
    topics: usize,
    bytes: usize,
}

pub struct Sink<'a> {
    hosts: &'a PushHosts,
    pub channel: Option<Channel>,
    pub mapping: &'a Mapping,
    report: Report,
    /// Then U+FFFD stands for bytes that the decoder could not read.
    pub is_transcoded: bool,
    chunk: Chunk,
    /// The sources in `mapping` that no row of a JSON file has had yet.
    absent_sources: Option<Vec<&'a str>>,
    deliver: &'a mut dyn FnMut(Vec<Registration>) -> bool,
}

impl<'a> Sink<'a> {
    pub fn new(
        hosts: &'a PushHosts,
        channel: Option<Channel>,
        mapping: &'a Mapping,
        deliver: &'a mut dyn FnMut(Vec<Registration>) -> bool,
    ) -> Self {
        Self {
            hosts,
            channel,
            mapping,
            report: Report::default(),
            is_transcoded: false,
            chunk: Chunk::default(),
            absent_sources: None,
            deliver,
        }
    }

    pub fn ignore(&mut self, name: &str) {
        self.report.ignore(name);
    }

    pub fn note_sources(&mut self, columns: &[Option<Column>]) {
        let missing: Vec<_> = self.mapping.missing(columns).collect();
        self.absent_sources.get_or_insert_with(|| missing.clone()).retain(|source| missing.contains(source));
    }

    pub fn take(&mut self, line: u64, bytes: usize, row: Result<Row, Invalid>) -> Result<(), ImportError> {
        let checked = row.and_then(|row| {
            if self.is_transcoded && row.has_replacement_character() {
                let detail = "the row is not in the encoding that the file was read in; save the file as UTF-8";
                return Err(Invalid::whole("unknown_encoding", detail));
            }
            row.check(self.channel, self.hosts)
        });
        let chunk = &mut self.chunk;
        match checked {
            Ok(mut registration) => {
                std::mem::take(&mut registration.warnings).into_iter().for_each(|one| self.report.warn(line, one));
                chunk.topics += registration.topics.as_ref().map_or(0, Vec::len);
                chunk.rows.push(registration);
            }
            Err(invalid) => self.report.reject(line, invalid),
        }
        chunk.bytes += bytes;
        let is_full = chunk.rows.len() >= CHUNK_ROWS || chunk.topics >= CHUNK_TOPICS || chunk.bytes >= CHUNK_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), ImportError> {
        let rows = std::mem::take(&mut self.chunk).rows;
        if rows.is_empty() || (self.deliver)(rows) { Ok(()) } else { Err(ImportError::stopped()) }
    }

    pub fn finish(mut self) -> (Report, Result<(), ImportError>) {
        let flushed = self.flush();
        for source in self.absent_sources.into_iter().flatten() {
            let detail = format!("`map` names `{}`, which no row has; check its spelling", excerpt(source));
            self.report.warn(1, Warning::new("unused_map", "map", detail));
        }
        (self.report, flushed)
    }
}
