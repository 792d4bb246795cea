//! CSV files: reading the rows under the header, and telling each one's line.

use std::io::{BufRead, Read};

use csv::ByteRecord;

use super::columns::Subject;
use super::error::{ImportError, row_too_long};
use super::header::{HEAD_BYTES, Header, parser};
use super::row::Row;
use super::sink::Sink;
use crate::domain::{Invalid, Warning};

/// A row whose user is a word such as "Total". It is left out only if it is the last row.
struct RowOfSums {
    line: u64,
    label: String,
    row: Result<Row, Invalid>,
}

fn count_lines(text: &[u8]) -> u64 {
    let ends_line = |(index, byte): &(usize, &u8)| {
        **byte == b'\n' || (**byte == b'\r' && text.get(index + 1) != Some(&b'\n'))
    };
    text.iter().enumerate().filter(ends_line).count() as u64
}

pub fn read(mut text: impl BufRead, sink: &mut Sink) -> Result<(), ImportError> {
    let mut head = Vec::new();
    (&mut text).take(HEAD_BYTES).read_to_end(&mut head)?;
    let mut header = Header::find(&head, sink.mapping)?;
    header.check(sink)?;
    sink.note_delimiter(header.delimiter);

    let mut lines_above = count_lines(&head[..header.offset]);
    let mut rows = parser((&head[header.offset..]).chain(text), header.delimiter);
    let mut record = ByteRecord::new();
    let mut has_short_rows = false;
    // A row that may be one of sums waits until it is known whether it is the last.
    let mut row_of_sums = None;
    // The first record is the header itself.
    rows.read_byte_record(&mut record)
        .map_err(|error| ImportError::Unreadable(error.to_string()))?;
    loop {
        let next_line = lines_above + rows.position().line();
        match rows.read_byte_record(&mut record) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => {
                return Err(ImportError::Unreadable(format!(
                    "from line {next_line} on, {error}"
                )));
            }
        }
        let line = lines_above + rows.position().line() - 1 - count_lines(record.as_slice());
        let row_end = rows.position().byte();
        if let Some(dropped_lines) = rows.get_mut().cut_row_ending_at(row_end) {
            lines_above += dropped_lines;
            let last_line = lines_above + rows.position().line() - 1;
            let invalid = too_long(line, last_line);
            sink.take(line, record.as_slice().len(), Err(invalid))?;
            continue;
        }
        if is_blank_or_ruler(&record) || header.follow_repeat(&record, sink.mapping) {
            continue;
        }
        if header.is_another_header(&record, sink.mapping) {
            let detail =
                format!("line {line} is a header with other columns; import each table by itself");
            return Err(Invalid::whole("ambiguous_header", detail).into());
        }
        if holds_other_rows(&record, header.delimiter) {
            let detail = "a cell of this row holds lines that look like rows of their own, so a quote may not be \
                          meant as one; if so, save the file with its quotes escaped";
            sink.warn(line, Warning::new("rows_in_cell", "file", detail));
        }
        let is_short = header
            .columns
            .iter()
            .skip(record.len())
            .any(Option::is_some);
        let row = if is_short && !has_short_rows && rows.get_ref().has_added_newline() {
            let detail =
                "the file ends in the middle of this row; if it is whole, end it with a newline";
            Err(Invalid::whole("wrong_cell_count", detail))
        } else {
            header.row(&record, sink.mapping.subject)
        };
        has_short_rows |= is_short && row.is_ok();
        if let Some(RowOfSums { line, label, row }) = row_of_sums.take() {
            let detail = format!(
                "the row is imported as the user `{label}`; if it is a row of sums, erase that user"
            );
            sink.warn(line, Warning::new("row_of_sums", "user", detail));
            sink.take(line, 0, row)?;
        }
        let label = header
            .label_of_sums(&record)
            .filter(|_| sink.mapping.subject == Subject::Users);
        match label {
            Some(label) => {
                let label = label.to_owned();
                row_of_sums = Some(RowOfSums { line, label, row });
            }
            None => sink.take(line, record.as_slice().len(), row)?,
        }
    }
    if let Some(RowOfSums { line, label, .. }) = row_of_sums {
        let detail = format!(
            "the last row is left out as a row of sums; if `{label}` is a user, write \
             `'\"{label}\"`"
        );
        sink.warn(line, Warning::new("row_of_sums", "user", detail));
    }
    Ok(())
}

/// A program that never quotes may begin a cell with a quote, which then swallows the next rows.
fn holds_other_rows(record: &ByteRecord, delimiter: u8) -> bool {
    let swallows_rows = |cell: &[u8]| {
        let line_breaks = cell.iter().filter(|byte| **byte == b'\n').count();
        let delimiters = cell.iter().filter(|byte| **byte == delimiter).count();
        line_breaks > 0 && delimiters > 0 && delimiters == line_breaks * (record.len() - 1)
    };
    record.as_slice().contains(&b'\n') && record.iter().any(swallows_rows)
}

fn too_long(first_line: u64, last_line: u64) -> Invalid {
    let mut invalid = row_too_long();
    if last_line > first_line {
        invalid.detail +=
            &format!(". It runs to line {last_line}, so it may have a quote that is not closed");
    }
    invalid
}

/// Database clients draw a line such as `---+---` under the header, and Markdown ends a block with
/// backticks.
fn is_blank_or_ruler(record: &ByteRecord) -> bool {
    record
        .as_slice()
        .iter()
        .all(|byte| byte.is_ascii_whitespace() || b"-+=:|`".contains(byte))
}
