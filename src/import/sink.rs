//! The readers of all formats hand their rows to a sink. A file is read twice: first its cells are
//! surveyed, and then its rows are checked and passed on in chunks.

use super::column_types::{ColumnTypes, FileSurvey};
use super::columns::{Column, Subject};
use super::error::ImportError;
use super::mapping::Mapping;
use super::report::Report;
use super::row::{Fallback, Row};
use crate::directory::UserPatch;
use crate::domain::{Attributes, DecimalMark, Invalid, PushHosts, Registration, Warning, excerpt};

/// A chunk is one write, which others wait behind. Its rows and its topics are both limited, since
/// a row costs about as much as a topic's entry in the index.
const CHUNK_ROWS: usize = 1000;
const CHUNK_TOPICS: usize = 3000;
const CHUNK_BYTES: usize = 512 << 10;

/// A chunk has either `registrations` or `users`, and a line for each.
#[derive(Default)]
pub struct Chunk {
    pub lines: Vec<u64>,
    pub registrations: Vec<Registration>,
    pub users: Vec<UserPatch>,
    topics: usize,
    bytes: usize,
}

impl Chunk {
    pub fn attributes_at(&self, place: usize) -> &Attributes {
        match self.users.get(place) {
            Some(user) => user.attributes.as_ref().unwrap_or(Attributes::NONE),
            None => &self.registrations[place].attributes,
        }
    }

    /// Returns the row's line.
    pub fn remove(&mut self, place: usize) -> u64 {
        if self.users.is_empty() {
            self.registrations.remove(place);
        } else {
            self.users.remove(place);
        }
        self.lines.remove(place)
    }
}

pub enum Pass<'a> {
    Survey(&'a mut FileSurvey),
    /// The function returns false if no more chunks are wanted.
    Deliver(&'a ColumnTypes, &'a mut dyn FnMut(Chunk) -> bool),
}

pub struct Sink<'a> {
    /// How many rows it has been handed.
    pub rows: u64,
    hosts: &'a PushHosts,
    pub fallback: Fallback,
    pub mapping: &'a Mapping,
    report: Report,
    /// If this is set, U+FFFD stands for bytes that the decoder could not read.
    pub is_transcoded: bool,
    chunk: Chunk,
    /// The sources in `mapping` that no row of a JSON file has had yet.
    absent_sources: Option<Vec<&'a str>>,
    pass: Pass<'a>,
}

impl<'a> Sink<'a> {
    pub fn new(
        hosts: &'a PushHosts,
        fallback: Fallback,
        mapping: &'a Mapping,
        pass: Pass<'a>,
    ) -> Self {
        Self {
            hosts,
            fallback,
            mapping,
            report: Report::default(),
            is_transcoded: false,
            chunk: Chunk::default(),
            absent_sources: None,
            rows: 0,
            pass,
        }
    }

    pub fn ignore(&mut self, name: &str) {
        self.report.ignore(name);
    }

    pub fn warn(&mut self, line: u64, warning: Warning) {
        self.report.warn(line, warning);
    }

    /// Counts a JSON row, and returns true, if that is all that this pass needs of it. A user's row in
    /// JSON has no cells whose type is open, so only the second pass has to parse it.
    pub fn skips_json_row(&mut self) -> bool {
        let skips = matches!(self.pass, Pass::Survey(_)) && self.mapping.subject == Subject::Users;
        self.rows += u64::from(skips);
        skips
    }

    pub fn note_delimiter(&mut self, delimiter: u8) {
        if let Pass::Survey(survey) = &mut self.pass {
            survey.likely_decimal_mark = (delimiter == b';').then_some(DecimalMark::Comma);
        }
    }

    pub fn note_sources(&mut self, columns: &[Option<Column>]) {
        let missing: Vec<_> = self.mapping.missing(columns).collect();
        self.absent_sources
            .get_or_insert_with(|| missing.clone())
            .retain(|source| missing.contains(source));
    }

    pub fn take(
        &mut self,
        line: u64,
        bytes: usize,
        row: Result<Row, Invalid>,
    ) -> Result<(), ImportError> {
        self.rows += 1;
        let types = match &mut self.pass {
            Pass::Deliver(types, _) => *types,
            Pass::Survey(survey) => {
                // A row that will be refused says nothing about its columns.
                if let Ok(row) = row
                    && (self.mapping.subject == Subject::Subscriptions || row.has_user())
                {
                    row.survey(survey)?;
                }
                return Ok(());
            }
        };
        match row.and_then(|row| self.add(line, row, types)) {
            Ok(()) => self.chunk.lines.push(line),
            Err(invalid) => self.report.reject(line, invalid),
        }
        let chunk = &mut self.chunk;
        chunk.bytes += bytes;
        let is_full = chunk.lines.len() >= CHUNK_ROWS
            || chunk.topics >= CHUNK_TOPICS
            || chunk.bytes >= CHUNK_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn add(&mut self, line: u64, row: Row, types: &ColumnTypes) -> Result<(), Invalid> {
        if self.is_transcoded && row.has_replacement_character() {
            let detail =
                "the row is not in the encoding that the file was read in; save the file as UTF-8";
            return Err(Invalid::whole("unknown_encoding", detail));
        }
        if self.mapping.subject == Subject::Users {
            let (user, warnings) = row.check_as_user(types)?;
            for warning in warnings {
                self.report.warn(line, warning);
            }
            self.chunk.users.push(user);
            return Ok(());
        }
        let mut registration = row.check(&self.fallback, self.hosts, types)?;
        for warning in std::mem::take(&mut registration.warnings) {
            self.report.warn(line, warning);
        }
        self.chunk.topics += registration.topics.as_ref().map_or(0, Vec::len);
        // The whole chunk is reserved at once. A list that grew step by step would leave its
        // smaller buffers lingering in the allocator.
        self.chunk
            .registrations
            .reserve_exact(CHUNK_ROWS - self.chunk.registrations.len());
        self.chunk.registrations.push(registration);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), ImportError> {
        let chunk = std::mem::take(&mut self.chunk);
        let Pass::Deliver(_, deliver) = &mut self.pass else {
            return Ok(());
        };
        if chunk.lines.is_empty() || deliver(chunk) {
            Ok(())
        } else {
            Err(ImportError::stopped())
        }
    }

    pub fn finish(mut self) -> (Report, Result<(), ImportError>) {
        let flushed = self.flush();
        for source in self.absent_sources.into_iter().flatten() {
            let detail = format!(
                "`map` names `{}`, which no row has; check its spelling",
                excerpt(source)
            );
            self.report
                .warn(1, Warning::new("unused_map", "map", detail));
        }
        if let Pass::Deliver(types, _) = self.pass {
            self.report
                .describe_columns(types.by_name(), types.remarks());
        }
        (self.report, flushed)
    }
}
