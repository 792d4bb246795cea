//! JSON files: an object on each line, indented objects one after another, or an array of them, which may be wrapped
//! in an object as an API's pages are.

mod cutter;
mod object;

use std::io::BufRead;

use serde_json::Value;

use super::{ImportError, MAX_ROW_BYTES, Sink, not_utf8, row_too_long};
use crate::domain::{Invalid, JsonError, MAX_FREE_VALUES, read_json};
use cutter::{Cutter, Nesting, Until};
use object::Members;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn read(text: impl BufRead, may_be_array: bool, sink: &mut Sink) -> Result<(), ImportError> {
    let mut file = JsonFile { cutter: Cutter::new(text), sink, piece: Vec::new(), elements: 0, has_bare_rows: false };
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
    /// Then no later object is a wrapper: one without an address is a bad row.
    has_bare_rows: bool,
}

impl<R: BufRead> JsonFile<'_, '_, R> {
    fn read_outermost(&mut self) -> Result<(), ImportError> {
        let (line, mut until) = (self.cutter.line, Until::LineEnd);
        let mut is_whole = self.cutter.cut(&mut until, &mut self.piece)?;
        if self.piece.trim_ascii() == b"{" {
            self.cutter.put_back(&self.piece)?;
            until = Until::value_end();
            is_whole = self.cutter.cut(&mut until, &mut self.piece)?;
        }
        if let Some((wrapper, array_at)) = self.wrapper() {
            self.cutter.put_back(&self.piece[array_at..])?;
            self.read_array(&wrapper)?;
            return Ok(self.cutter.skip(&mut Until::ValueEnd(Nesting::inside()))?);
        }
        if !is_whole {
            self.cutter.skip(&mut until)?;
        }
        let value = parse(&self.piece);
        self.has_bare_rows |= value.is_ok();
        self.take(line, "", value)
    }

    /// The name and the place of the piece's first array of objects, if the object around it has no address itself.
    fn wrapper(&mut self) -> Option<(String, usize)> {
        if self.has_bare_rows || !self.piece.starts_with(b"{") {
            return None;
        }
        let (piece, mut nesting) = (&self.piece, Nesting::default());
        let array_at = (0..piece.len()).find(|at| {
            let opens_array = nesting.follow(piece[*at]) && piece[*at] == b'[' && nesting.depth == 2;
            opens_array && matches!(piece[at + 1..].trim_ascii_start(), [b'{', ..] | [])
        })?;
        let Ok(Value::Object(before)) = parse(&[&piece[..array_at], b"null}"].concat()) else { return None };
        let name = before.keys().next_back()?.clone();
        let outer = Members::of(parse(piece).unwrap_or(before.into())).ok()?;
        if outer.has_address(self.sink.mapping) {
            return None;
        }
        outer.names().filter(|other| *other != name).for_each(|other| self.sink.ignore(other));
        Some((name, array_at))
    }

    fn read_array(&mut self, wrapper: &str) -> Result<(), ImportError> {
        self.cutter.skip_byte()?;
        while self.cutter.peek(b",")? != Some(b']') {
            let (line, mut until) = (self.cutter.line, Until::value_end());
            if !self.cutter.cut(&mut until, &mut self.piece)? {
                self.cutter.skip(&mut until)?;
            }
            if until.is_open() || self.piece.is_empty() {
                let detail = format!(
                    "the JSON array is never closed: the file breaks off, or a quote or a bracket is missing, from line {line} on"
                );
                return Err(ImportError::Unreadable(detail));
            }
            self.elements += 1;
            self.take(self.elements, wrapper, parse(&self.piece))?;
        }
        Ok(self.cutter.skip_byte()?)
    }

    fn take(&mut self, line: u64, wrapper: &str, value: Result<Value, Invalid>) -> Result<(), ImportError> {
        let row = value.and_then(Members::of).and_then(|members| members.into_row(wrapper, self.sink));
        self.sink.take(line, self.piece.len(), row)
    }
}

fn parse(piece: &[u8]) -> Result<Value, Invalid> {
    let not_json = |detail: String| Invalid::whole("invalid_json", detail);
    if piece.len() > MAX_ROW_BYTES {
        return Err(row_too_long());
    }
    read_json(piece.trim_ascii_end()).map_err(|error| match error {
        JsonError::Refused(_) => {
            Invalid::whole("row_too_long", format!("the row has over {MAX_FREE_VALUES} values; shorten it"))
        }
        // Zero bytes are UTF-16 without its byte-order mark.
        _ if piece.contains(&0) || str::from_utf8(piece).is_err() => not_utf8(),
        _ if is_comment(piece) => not_json("the line is a comment, which NDJSON does not have; remove it".into()),
        JsonError::Broken { cause, line: 1, column } => not_json(format!(
            "the row is not JSON: {cause} at column {column}; give one object on each line, or an array as application/json"
        )),
        broken => not_json(format!("the row is not JSON: {broken} of the row")),
    })
}

pub fn is_comment(line: &[u8]) -> bool {
    [&b"#"[..], b"//", b"--", b"/*"].iter().any(|opening| line.starts_with(opening))
}
