//! Prepares CSV as people save it for a strict parser.

use std::io::{self, BufRead, Read};

use super::error::MAX_ROW_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    BeforeCell,
    Unquoted,
    Quoted,
    AfterQuote,
}

/// Ends every row with one `\n`, drops the spaces that would hide a cell's opening quote, and fails
/// on a quote that is never closed, which would otherwise swallow the rest of the file into one
/// cell. A row that is too long is cut short.
pub struct Tidy<R> {
    text: R,
    delimiter: u8,
    place: Place,
    after_return: bool,
    /// The last two bytes that were read, the older first.
    last_bytes: [u8; 2],
    row_bytes: usize,
    has_added_newline: bool,
    passed_bytes: u64,
    /// While the rest of a row is being dropped, this counts the line breaks that went with it.
    dropping: Option<u64>,
    /// Where the last row that was cut ends in the bytes passed on, and how many line breaks it
    /// lost.
    last_cut: Option<(u64, u64)>,
}

impl<R: BufRead> Tidy<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        Self {
            text,
            delimiter,
            place: Place::BeforeCell,
            after_return: false,
            last_bytes: [0; 2],
            row_bytes: 0,
            has_added_newline: false,
            passed_bytes: 0,
            dropping: None,
            last_cut: None,
        }
    }

    /// Returns true if the text ended without a newline, so that one was added.
    pub fn has_added_newline(&self) -> bool {
        self.has_added_newline
    }

    /// If the row was cut short, returns how many of its line breaks were dropped.
    pub fn cut_row_ending_at(&mut self, offset: u64) -> Option<u64> {
        self.last_cut
            .take_if(|(end, _)| *end == offset)
            .map(|(_, lines)| lines)
    }

    /// MySQL writes a quote inside a cell as `\"`, which the parser would take for the cell's end.
    fn refuse_backslash_quote(&mut self, byte: u8) -> io::Result<()> {
        let seems_closed = self.place == Place::AfterQuote && self.last_bytes == *b"\\\"";
        self.last_bytes = [self.last_bytes[1], byte];
        if !seems_closed || byte == self.delimiter || b"\"\r\n".contains(&byte) {
            return Ok(());
        }
        let cause = "a quote inside a cell is written with a backslash; save the file with such quotes doubled";
        Err(io::Error::new(io::ErrorKind::InvalidData, cause))
    }

    /// Returns the byte to pass on to the parser, or `None` to drop it.
    fn pass(&mut self, byte: u8) -> Option<u8> {
        let is_second_half = self.after_return && byte == b'\n';
        self.after_return = byte == b'\r';
        let byte = if byte == b'\r' { b'\n' } else { byte };
        let is_padding =
            self.place == Place::BeforeCell && byte != self.delimiter && b" \t".contains(&byte);
        if is_second_half || is_padding {
            return None;
        }
        let was_quoted = self.place == Place::Quoted;
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::BeforeCell | Place::AfterQuote, b'"') => Place::Quoted,
            _ if byte == b'\n' || byte == self.delimiter => Place::BeforeCell,
            _ => Place::Unquoted,
        };
        let ends_row = byte == b'\n' && self.place == Place::BeforeCell;
        self.row_bytes = if ends_row { 0 } else { self.row_bytes + 1 };
        let passed = match &mut self.dropping {
            Some(lines) if ends_row => {
                self.last_cut = Some((self.passed_bytes + 1, *lines));
                self.dropping = None;
                byte
            }
            Some(lines) => {
                *lines += u64::from(byte == b'\n');
                return None;
            }
            None if self.row_bytes > MAX_ROW_BYTES => {
                self.dropping = Some(u64::from(byte == b'\n'));
                if !was_quoted {
                    return None;
                }
                // The parser must see the end of the cell that is cut.
                b'"'
            }
            None => byte,
        };
        self.passed_bytes += 1;
        Some(passed)
    }
}

impl<R: BufRead> Read for Tidy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            let mut count = self.text.read(buffer)?;
            if count == 0 && self.place == Place::Quoted {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "a quote is never closed",
                ));
            }
            if count == 0 {
                if self.row_bytes == 0 {
                    break;
                }
                buffer[0] = b'\n';
                count = 1;
                self.has_added_newline = true;
            }
            for index in 0..count {
                self.refuse_backslash_quote(buffer[index])?;
                if let Some(byte) = self.pass(buffer[index]) {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
        }
        Ok(kept)
    }
}
