//! CSV files: finding the header and the delimiter, then reading the rows under it.

use std::io::{BufRead, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::{self, ADDRESS_NAMES, Column};
use super::row::{Row, channel_required};
use super::tidy::Tidy;
use super::{ImportError, Sink, cell, not_utf8};
use crate::domain::Invalid;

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
    let mut header = Header::find(&head)?;
    header.check(sink)?;

    let lines_above = count_lines(&head[..header.offset]);
    let mut rows = parser((&head[header.offset..]).chain(text), header.delimiter);
    let (mut record, mut has_short_rows) = (ByteRecord::new(), false);
    loop {
        let next_line = lines_above + rows.position().line();
        match rows.read_byte_record(&mut record) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(ImportError::Unreadable(format!("from line {next_line} on, {error}"))),
        }
        if is_blank_or_ruler(&record) || header.follow_repeat(&record) {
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
        let line = lines_above + rows.position().line() - 1 - count_lines(record.as_slice());
        sink.take(line, record.as_slice().len(), row)?;
    }
}

/// Database clients draw a line such as `---+---` under the header.
fn is_blank_or_ruler(record: &ByteRecord) -> bool {
    record.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || b"-+=:|".contains(byte))
}

impl Header {
    /// The line and the delimiter that give most known names, one of them an address's.
    fn find(head: &[u8]) -> Result<Self, Invalid> {
        let (mut candidates, mut offset) = (Vec::new(), 0);
        for line in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * HEAD_LINES) {
            for delimiter in DELIMITERS {
                let cells = parser(line, delimiter).byte_records().next().and_then(Result::ok).unwrap_or_default();
                let names: Vec<_> =
                    cells.iter().map(|name| String::from_utf8_lossy(name.trim_ascii()).into()).collect();
                candidates.push(Self { offset, delimiter, columns: columns::identify(&names), names });
            }
            offset += line.len();
        }
        candidates.retain(|header| columns::has_address(&header.columns));
        let best = candidates.into_iter().rev().max_by_key(|header| header.columns.iter().flatten().count());
        best.ok_or_else(|| match head {
            [0x1f, 0x8b, ..] => Invalid::whole("no_header", "the file is gzip; unpack it, or use `fanfare import`"),
            [b'P', b'K', 3, 4, ..] => Invalid::whole("no_header", "the file is a workbook or a zip; save it as CSV"),
            _ if head.contains(&0) => not_utf8(),
            _ => Invalid::whole(
                "no_header",
                format!("none of the first {HEAD_LINES} lines is a header; name the address's column {ADDRESS_NAMES}"),
            ),
        })
    }

    /// Files that were joined together repeat their header, perhaps after a byte-order mark or in another order.
    fn follow_repeat(&mut self, record: &ByteRecord) -> bool {
        let as_name = |cell| {
            let name = str::from_utf8(cell).ok()?.trim_start_matches('\u{feff}').trim().trim_matches('"');
            (name.is_empty() || self.names.iter().any(|known| known.eq_ignore_ascii_case(name))).then_some(name)
        };
        let Some(names) = record.iter().map(as_name).collect::<Option<Vec<_>>>() else { return false };
        let columns = columns::identify(&names);
        let is_repeat = self.columns.iter().flatten().all(|column| columns.contains(&Some(*column)));
        if is_repeat {
            self.columns = columns;
        }
        is_repeat
    }

    fn check(&self, sink: &mut Sink) -> Result<(), Invalid> {
        for (name, _) in self.names.iter().zip(&self.columns).filter(|(name, used)| used.is_none() && !name.is_empty())
        {
            let mut used = self.names.iter().zip(&self.columns).filter(|(_, column)| column.is_some());
            if used.any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                let detail = format!("the header has `{name}` twice, and either could be meant; remove or rename one");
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
        for (column, bytes) in self.columns.iter().zip(record).filter_map(|(column, bytes)| Some(((*column)?, bytes))) {
            let text = str::from_utf8(bytes).map_err(|_| not_utf8())?;
            row.set(column, if column == Column::Topics { cell::read(text) } else { cell::read_exact(text)? }.into());
        }
        Ok(row)
    }
}
