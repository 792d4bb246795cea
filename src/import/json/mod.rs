//! JSON files: an object on each line, indented objects one after another, or an array of them,
//! which may be wrapped in an object as an API's pages are.

mod cutter;
mod object;
mod wrapper;

use std::io::BufRead;

use serde_json::Value;

use super::error::{ImportError, MAX_ROW_BYTES, not_utf8, row_too_long};
use super::sink::Sink;
use crate::domain::{Invalid, JsonError, MAX_FREE_VALUES, excerpt, read_json};
use cutter::{Cutter, Until};
use object::Members;
use wrapper::{Wrapped, arrays_in};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MAX_WRAPPED_ARRAYS: usize = 100;

pub fn read(text: impl BufRead, may_be_array: bool, sink: &mut Sink) -> Result<(), ImportError> {
    let mut file = JsonFile {
        cutter: Cutter::new(text),
        sink,
        piece: Vec::new(),
        elements: 0,
        has_bare_rows: false,
    };
    // Files that were joined together have a byte-order mark each.
    while let Some(first) = file.cutter.peek(BYTE_ORDER_MARK)? {
        match first {
            b'[' if may_be_array && !file.has_bare_rows => file.read_array("")?,
            _ => file.read_outermost()?,
        }
    }
    Ok(())
}

struct JsonFile<'a, 'b, R> {
    cutter: Cutter<R>,
    sink: &'a mut Sink<'b>,
    piece: Vec<u8>,
    elements: u64,
    /// Once a row has stood outside any array, no later object is a wrapper: one without an address
    /// is a bad row.
    has_bare_rows: bool,
}

impl<R: BufRead> JsonFile<'_, '_, R> {
    fn read_outermost(&mut self) -> Result<(), ImportError> {
        let line = self.cutter.line;
        let mut until = Until::LineEnd;
        let mut is_whole = self.cutter.cut(&mut until, &mut self.piece)?;
        let text = self.piece.trim_ascii();
        let continues_on_next_line = text == b"{"
            || (is_whole
                && text.starts_with(b"{")
                && text.ends_with(b",")
                && self.cutter.peek(b"")? == Some(b'"'));
        if continues_on_next_line {
            self.cutter.put_back(&self.piece)?;
            until = Until::value_end();
            is_whole = self.cutter.cut(&mut until, &mut self.piece)?;
        }
        let mut piece = std::mem::take(&mut self.piece);
        if self.is_wrapper(&piece)? {
            return self.read_wrapper(&mut piece);
        }
        self.piece = piece;
        if !is_whole {
            self.cutter.skip(&mut until)?;
        }
        if self.has_bare_rows && self.sink.skips_json_row() {
            return Ok(());
        }
        let value = parse(&self.piece);
        self.has_bare_rows |= value.is_ok();
        self.take(line, "", value)
    }

    /// Returns true if the object has an array of objects, and no address itself.
    fn is_wrapper(&mut self, piece: &[u8]) -> Result<bool, Invalid> {
        if self.has_bare_rows || !piece.starts_with(b"{") {
            return Ok(false);
        }
        let arrays = arrays_in(piece);
        let Some(first) = arrays.first() else {
            return Ok(false);
        };
        // A large wrapper is cut short, so only its members before the first array can be parsed.
        let parse_beginning =
            || parse(&[&piece[..first.offset], b"null", &b"}".repeat(first.depth)].concat());
        let Ok(outer) = parse(piece)
            .or_else(|_| parse_beginning())
            .and_then(Members::of)
        else {
            return Ok(false);
        };
        if outer.has_key(self.sink.mapping, "") {
            return Ok(false);
        }
        if let Some(name) = outer.name_of_user_or_topics(self.sink.mapping) {
            let name = excerpt(name);
            let array = &first.name;
            let detail = format!(
                "`{name}` stands beside the array `{array}`, not in its rows; give each device a \
                 row with all its parts"
            );
            return Err(Invalid::whole("invalid_value", detail));
        }
        let is_read = |name: &&str| {
            arrays
                .iter()
                .any(|array| array.name == *name && self.has_keys(array))
        };
        let unread: Vec<_> = outer
            .names()
            .take(100)
            .filter(|name| *name != first.name && !is_read(name))
            .collect();
        for name in unread {
            self.sink.ignore(name);
        }
        Ok(true)
    }

    fn has_keys(&self, array: &Wrapped) -> bool {
        parse(array.first)
            .and_then(Members::of)
            .is_ok_and(|row| row.has_key(self.sink.mapping, &array.name))
    }

    /// Reads each array whose first row has an address. If none has, the first is read, so that its
    /// rows say why.
    fn read_wrapper(&mut self, piece: &mut Vec<u8>) -> Result<(), ImportError> {
        let mut until = Until::value_end();
        for count in 0..MAX_WRAPPED_ARRAYS {
            let arrays = arrays_in(piece);
            let with_keys = arrays.iter().find(|array| self.has_keys(array));
            let Some(array) = with_keys.or(arrays.first().filter(|_| count == 0)) else {
                if until.is_open() {
                    self.cutter.skip(&mut until)?;
                }
                return Ok(());
            };
            self.cutter.put_back(&piece[array.offset..])?;
            self.read_array(&array.name)?;
            // What is left of the wrapper is made an object again.
            self.cutter.put_back(&b"{".repeat(array.depth))?;
            until = Until::value_end();
            self.cutter.cut(&mut until, piece)?;
        }
        Err(ImportError::Unreadable(format!(
            "the object wraps {MAX_WRAPPED_ARRAYS} arrays or more; give its rows as one array"
        )))
    }

    fn read_array(&mut self, wrapper: &str) -> Result<(), ImportError> {
        self.cutter.skip_byte()?;
        while self.cutter.peek(b",")? != Some(b']') {
            let line = self.cutter.line;
            let mut until = Until::value_end();
            if !self.cutter.cut(&mut until, &mut self.piece)? {
                self.cutter.skip(&mut until)?;
            }
            if until.is_open() || self.piece.is_empty() {
                let detail = format!(
                    "the JSON array is never closed: the file breaks off, or a quote or a \
                     bracket is missing, from line {line} on"
                );
                return Err(ImportError::Unreadable(detail));
            }
            self.elements += 1;
            if !self.sink.skips_json_row() {
                self.take(self.elements, wrapper, parse(&self.piece))?;
            }
        }
        Ok(self.cutter.skip_byte()?)
    }

    fn take(
        &mut self,
        line: u64,
        wrapper: &str,
        value: Result<Value, Invalid>,
    ) -> Result<(), ImportError> {
        let row = value
            .and_then(Members::of)
            .and_then(|members| members.into_row(wrapper, self.sink));
        self.sink.take(line, self.piece.len(), row)
    }
}

fn parse(piece: &[u8]) -> Result<Value, Invalid> {
    let not_json = |detail: String| Invalid::whole("invalid_json", detail);
    if piece.len() > MAX_ROW_BYTES {
        return Err(row_too_long());
    }
    read_json(piece.trim_ascii_end()).map_err(|error| match error {
        JsonError::Refused(_) => Invalid::whole(
            "row_too_long",
            format!("the row has over {MAX_FREE_VALUES} values; shorten it"),
        ),
        // Zero bytes are UTF-16 without its byte-order mark.
        _ if piece.contains(&0) || str::from_utf8(piece).is_err() => not_utf8(),
        _ if is_comment(piece) => {
            let detail = "the line is a comment, which NDJSON does not have; remove it";
            not_json(detail.into())
        }
        JsonError::Broken {
            cause,
            line: 1,
            column,
        } => not_json(format!(
            "the row is not JSON: {cause} at column {column}; give one object on each line, or \
             an array as application/json"
        )),
        broken => not_json(format!("the row is not JSON: {broken} of the row")),
    })
}

pub fn is_comment(line: &[u8]) -> bool {
    [&b"#"[..], b"//", b"--", b"/*"]
        .iter()
        .any(|opening| line.starts_with(opening))
}
