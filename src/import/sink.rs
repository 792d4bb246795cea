//! What the readers of each format hand their rows to: it checks them, and passes them on in chunks.

use std::io::{BufReader, Read};

use encoding_rs::Encoding;

use super::mapping::Mapping;
use super::row::Row;
use super::{Format, ImportError, Report, Source, json, kind, table};
use crate::domain::{Channel, Invalid, PushHosts, Registration};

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
    is_transcoded: bool,
    chunk: Chunk,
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
            deliver,
        }
    }

    pub fn ignore(&mut self, name: &str) {
        self.report.ignore(name);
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

    pub fn read(mut self, source: Source, bytes: impl Read) -> (Report, Result<(), ImportError>) {
        let ending = self.read_rows(source, bytes);
        let flushed = self.flush();
        (self.report, ending.and(flushed))
    }

    fn read_rows(&mut self, source: Source, mut bytes: impl Read) -> Result<(), ImportError> {
        let mut head = Vec::new();
        // If this fails, so does the next read, once the rows before it are taken.
        (&mut bytes).take(kind::TELLING_BYTES as u64).read_to_end(&mut head).ok();
        kind::check(&head)?;
        let encoding = Encoding::for_bom(&head).map(|(marked, _)| marked).or(source.encoding);
        let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        self.is_transcoded = encoding.is_some();
        // UTF-8 is passed through, so that what is not valid can be refused instead of replaced.
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(head.chain(bytes));
        let text = BufReader::with_capacity(64 << 10, text);
        match source.format {
            Format::Csv => table::read(text, self),
            format => json::read(text, format == Format::Json, self),
        }
    }
}
