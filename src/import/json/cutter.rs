//! Cuts JSON text into lines or values without parsing it, so that one which is too long can be
//! passed over.

use std::io::{self, BufRead, Cursor, Read};

use crate::import::error::MAX_ROW_BYTES;

/// Follows strings and nesting, a byte at a time.
#[derive(Default)]
pub struct Nesting {
    pub depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    /// Returns false for a byte inside a string.
    pub fn follow(&mut self, byte: u8) -> bool {
        let was_in_string = self.in_string;
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'\\' if self.in_string => self.after_backslash = true,
            b'"' => self.in_string = !self.in_string,
            b'[' | b'{' if !self.in_string => self.depth += 1,
            b']' | b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        !was_in_string
    }
}

/// Where a piece ends.
pub enum Until {
    LineEnd,
    /// The piece ends with the last byte of the value.
    ValueEnd(Nesting),
}

pub struct Cutter<R> {
    /// Text that was taken and put back.
    ahead: Cursor<Vec<u8>>,
    text: R,
    pub line: u64,
}

impl<R: BufRead> Cutter<R> {
    pub fn new(text: R) -> Self {
        Self {
            ahead: Cursor::default(),
            text,
            line: 1,
        }
    }

    pub fn put_back(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.line -= count_newlines(bytes);
        let mut ahead = bytes.to_vec();
        self.ahead.read_to_end(&mut ahead)?;
        self.ahead = Cursor::new(ahead);
        Ok(())
    }

    /// Takes the first `count(bytes)` of the bytes at hand, which are none only at the text's end.
    fn take(&mut self, count: impl FnOnce(&[u8]) -> usize) -> io::Result<()> {
        let mut rest = (&mut self.ahead).chain(&mut self.text);
        let bytes = rest.fill_buf()?;
        let count = count(bytes);
        self.line += count_newlines(&bytes[..count]);
        rest.consume(count);
        Ok(())
    }

    /// Passes over white space and any of `skipped`, and shows the byte after it.
    pub fn peek(&mut self, skipped: &[u8]) -> io::Result<Option<u8>> {
        let mut next = None;
        let mut has_more = true;
        while next.is_none() && has_more {
            self.take(|bytes| {
                let found = bytes
                    .iter()
                    .position(|byte| !byte.is_ascii_whitespace() && !skipped.contains(byte));
                next = found.map(|index| bytes[index]);
                has_more = !bytes.is_empty();
                found.unwrap_or(bytes.len())
            })?;
        }
        Ok(next)
    }

    pub fn skip_byte(&mut self) -> io::Result<()> {
        self.take(|bytes| bytes.len().min(1))
    }

    /// Fills `piece`, and stops early once that is over a row's limit. Returns true if it came to
    /// the piece's end.
    pub fn cut(&mut self, until: &mut Until, piece: &mut Vec<u8>) -> io::Result<bool> {
        piece.clear();
        let mut is_whole = false;
        while !is_whole && piece.len() <= MAX_ROW_BYTES {
            self.take(|bytes| {
                let end = until.find_in(bytes);
                is_whole = end.is_some() || bytes.is_empty();
                let count = end.unwrap_or(bytes.len());
                piece.extend_from_slice(&bytes[..count]);
                count
            })?;
        }
        Ok(is_whole)
    }

    pub fn skip(&mut self, until: &mut Until) -> io::Result<()> {
        let mut dropped = Vec::new();
        while !self.cut(until, &mut dropped)? {}
        Ok(())
    }
}

impl Until {
    pub fn value_end() -> Self {
        Self::ValueEnd(Nesting::default())
    }

    /// Returns the length of the piece's rest, if it ends within `bytes`.
    pub fn find_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let Self::ValueEnd(nesting) = self else {
            return bytes
                .iter()
                .position(|byte| *byte == b'\n')
                .map(|index| index + 1);
        };
        bytes.iter().enumerate().find_map(|(index, byte)| {
            let was_outside = nesting.depth == 0;
            match (nesting.follow(*byte), byte) {
                // A bare value ends at what follows it.
                (true, b',' | b']') if was_outside => Some(index),
                (true, b']' | b'}') if nesting.depth == 0 => Some(index + 1),
                _ => None,
            }
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::ValueEnd(nesting) if nesting.depth > 0 || nesting.in_string)
    }
}

fn count_newlines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|byte| **byte == b'\n').count() as u64
}
