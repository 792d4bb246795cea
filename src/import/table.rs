//! CSV files: finding the header and the delimiter, then reading the rows under it.

use std::io::{BufRead, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::{self, Column};
use super::error::{ImportError, not_utf8, row_too_long};
use super::mapping::Mapping;
use super::row::{Row, channel_required};
use super::sink::Sink;
use super::tidy::Tidy;
use super::{cell, kind};
use crate::domain::{Invalid, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for this far down.
const HEAD_LINES: usize = 50;
const HEAD_BYTES: u64 = 64 << 10;

struct Header {
    /// Where its line starts in the file.
    offset: usize,
    delimiter: u8,
    names: Vec<String>,
    columns: Vec<Option<Column>>,
}

fn parser<R: BufRead>(text: R, delimiter: u8) -> Reader<Tidy<R>> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(Tidy::new(text, delimiter))
}

fn count_lines(text: &[u8]) -> u64 {
    let ends_line =
        |(at, byte): &(usize, &u8)| **byte == b'\n' || (**byte == b'\r' && text.get(at + 1) != Some(&b'\n'));
    text.iter().enumerate().filter(ends_line).count() as u64
}

pub fn read(mut text: impl BufRead, sink: &mut Sink) -> Result<(), ImportError> {
    let mut head = Vec::new();
    (&mut text).take(HEAD_BYTES).read_to_end(&mut head)?;
    let mut header = Header::find(&head, sink.mapping)?;
    header.check(sink)?;

    let mut lines_above = count_lines(&head[..header.offset]);
    let mut rows = parser((&head[header.offset..]).chain(text), header.delimiter);
    let (mut record, mut has_short_rows) = (ByteRecord::new(), false);
    loop {
        let next_line = lines_above + rows.position().line();
        match rows.read_byte_record(&mut record) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(ImportError::Unreadable(format!("from line {next_line} on, {error}"))),
        }
        let line = lines_above + rows.position().line() - 1 - count_lines(record.as_slice());
        let row_end = rows.position().byte();
        if let Some(dropped_lines) = rows.get_mut().cut_row_ending_at(row_end) {
            lines_above += dropped_lines;
            sink.take(line, record.as_slice().len(), Err(too_long(line, lines_above + rows.position().line() - 1)))?;
            continue;
        }
        if is_blank_or_ruler(&record) || header.follow_repeat(&record, sink.mapping) {
            continue;
        }
        let is_short = header.columns.iter().skip(record.len()).any(Option::is_some);
        let row = if is_short && !has_short_rows && rows.get_ref().has_added_newline() {
            let detail = "the file ends in the middle of this row; if it is whole, end it with a newline";
            Err(Invalid::whole("wrong_cell_count", detail))
        } else {
            header.row(&record)
        };
        has_short_rows |= is_short && row.is_ok();
        sink.take(line, record.as_slice().len(), row)?;
    }
}

fn too_long(first_line: u64, last_line: u64) -> Invalid {
    let mut invalid = row_too_long();
    if last_line > first_line {
        invalid.detail += &format!(". It runs to line {last_line}, so it may have a quote that is not closed");
    }
    invalid
}

/// Database clients draw a line such as `---+---` under the header, and Markdown ends a block with backticks.
fn is_blank_or_ruler(record: &ByteRecord) -> bool {
    record.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || b"-+=:|`".contains(byte))
}

impl Header {
    /// The line and the delimiter that give most known names, one of them an address's.
    fn find(head: &[u8], mapping: &Mapping) -> Result<Self, Invalid> {
        let (mut candidates, mut offset) = (Vec::new(), 0);
        for line in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * HEAD_LINES) {
            for delimiter in DELIMITERS {
                let cells = parser(line, delimiter).byte_records().next().and_then(Result::ok).unwrap_or_default();
                let names: Vec<_> =
                    cells.iter().map(|name| String::from_utf8_lossy(name.trim_ascii()).into()).collect();
                candidates.push(Self { offset, delimiter, columns: mapping.identify(&names, ""), names });
            }
            offset += line.len();
        }
        let has_address = |header: &Self| columns::has_address(&header.columns);
        let known = |header: &Self| (has_address(header), header.columns.iter().flatten().count(), header.names.len());
        match candidates.into_iter().rev().max_by_key(known) {
            _ if kind::is_json(head) => Err(Invalid::whole(
                "no_header",
                "the file is JSON or NDJSON, not CSV; send it as application/json, without any comment lines",
            )),
            Some(best) if has_address(&best) => Ok(best),
            _ if head.contains(&0) => Err(not_utf8()),
            likeliest => {
                // Without a header, the line holds somebody's token.
                let names = likeliest.iter().flat_map(|line| &line.names).map(String::as_str);
                let holder = format!("none of the first {HEAD_LINES} lines is a header: the likeliest");
                Err(Invalid::whole("no_header", mapping.no_address(&holder, names.filter(|name| name.len() <= 30))))
            }
        }
    }

    /// Files that were joined together repeat their header, perhaps after a byte-order mark or in another order.
    fn follow_repeat(&mut self, record: &ByteRecord, mapping: &Mapping) -> bool {
        let as_name = |cell| {
            let name = str::from_utf8(cell).ok()?.trim_start_matches('\u{feff}').trim().trim_matches('"');
            (name.is_empty() || self.names.iter().any(|known| known.eq_ignore_ascii_case(name))).then_some(name)
        };
        let Some(names) = record.iter().map(as_name).collect::<Option<Vec<_>>>() else { return false };
        let columns = mapping.identify(&names, "");
        let is_repeat = self.columns.iter().flatten().all(|column| columns.contains(&Some(*column)));
        if is_repeat {
            (self.names, self.columns) = (names.into_iter().map(str::to_owned).collect(), columns);
        }
        is_repeat
    }

    fn check(&self, sink: &mut Sink) -> Result<(), Invalid> {
        if let Some(source) = sink.mapping.missing(&self.columns).next() {
            let detail = format!("`map` names the column `{}`, which the header does not have", excerpt(source));
            return Err(Invalid::new("invalid_parameter", "map", detail));
        }
        for (name, _) in self.names.iter().zip(&self.columns).filter(|(name, used)| used.is_none() && !name.is_empty())
        {
            let mut used = self.names.iter().zip(&self.columns).filter(|(_, column)| column.is_some());
            if used.any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                let detail = format!(
                    "the header has `{}` twice, and either could be meant; remove or rename one",
                    excerpt(name)
                );
                return Err(Invalid::whole("ambiguous_header", detail));
            }
            sink.ignore(name);
        }
        let telling = [Column::Channel, Column::DeviceType, Column::Fid, Column::Endpoint, Column::P256dh];
        let tells_channel = self.columns.iter().flatten().any(|column| telling.contains(column));
        if tells_channel || sink.channel.is_some() { Ok(()) } else { Err(channel_required()) }
    }

    fn row(&self, record: &ByteRecord) -> Result<Row, Invalid> {
        let width = record.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |at| at + 1);
        // A comment, or a footer such as "(3 rows)", must not become a token.
        let is_remark =
            width == 1 && (record[0].starts_with(b"#") || !record[0].trim_ascii().iter().all(u8::is_ascii_graphic));
        if width > self.columns.len() || is_remark {
            let detail = format!(
                "the row has {width} cells under a header of {}; remove a remark, and quote a cell that holds `{}`",
                self.columns.len(),
                self.delimiter.escape_ascii()
            );
            return Err(Invalid::whole("wrong_cell_count", detail));
        }
        let mut row = Row::default();
        for ((column, name), bytes) in self.columns.iter().zip(&self.names).zip(record) {
            let Some(column) = *column else { continue };
            let text = str::from_utf8(bytes).map_err(|_| {
                let invalid = not_utf8();
                Invalid { detail: format!("in `{name:.40}`, {}", invalid.detail), ..invalid }
            })?;
            let is_id = ![Column::Topics, Column::Locale, Column::Timezone].contains(&column);
            row.set(column, if is_id { cell::read_exact(name, text)? } else { cell::read(text) }.into());
        }
        Ok(row)
    }
}
