//! JSON files: an object on each line, or one array of them.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::Value;

use super::row::Row;
use super::{ImportError, MAX_ROW_BYTES, Sink, columns, not_utf8};
use crate::domain::Invalid;

pub fn read(mut text: impl BufRead, sink: &mut Sink) -> Result<(), ImportError> {
    let mut blank_lines = 0;
    while let Some(&byte) = text.fill_buf()?.first() {
        match byte {
            b'[' => return read_array(text, sink),
            _ if !byte.is_ascii_whitespace() => break,
            _ => blank_lines += u64::from(byte == b'\n'),
        }
        text.consume(1);
    }
    read_lines(text, blank_lines + 1, sink)
}

pub fn read_lines(mut text: impl BufRead, first_line: u64, sink: &mut Sink) -> Result<(), ImportError> {
    let mut bytes = Vec::new();
    for line in first_line.. {
        bytes.clear();
        if (&mut text).take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        // Files that were joined together have a byte-order mark each.
        let row = match str::from_utf8(&bytes).map(|json| json.trim_start_matches('\u{feff}')) {
            _ if bytes.len() > MAX_ROW_BYTES => {
                if !bytes.ends_with(b"\n") {
                    text.skip_until(b'\n')?;
                }
                Err(Invalid::whole("row_too_long", format!("the line is over {MAX_ROW_BYTES} bytes; shorten it")))
            }
            Ok(json) if json.trim().is_empty() => continue,
            // Zero bytes are UTF-16 without its byte-order mark.
            Ok(json) if !json.contains('\0') => serde_json::from_str(json.trim_end())
                .map_err(|error| not_one_object(&error))
                .and_then(|value| row_of(value, sink)),
            _ => Err(not_utf8()),
        };
        sink.take(line, bytes.len(), row)?;
    }
    Ok(())
}

fn not_one_object(error: &serde_json::Error) -> Invalid {
    let cause = error.to_string().replace(" line 1 ", " ");
    Invalid::whole(
        "invalid_json",
        format!("the line is not JSON ({cause}); give one object on each line, or an array as application/json"),
    )
}

fn row_of(value: Value, sink: &mut Sink) -> Result<Row, Invalid> {
    let Value::Object(object) = value else {
        return Err(Invalid::whole(
            "invalid_value",
            "a subscription must be a JSON object; send an array of them as application/json",
        ));
    };
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for (name, value) in object {
        match (name.as_str(), value) {
            ("expirationTime", _) | ("keys", Value::Null) => {}
            ("keys", Value::Object(keys)) => {
                names.extend(keys.keys().map(|key| format!("keys.{key}")));
                values.extend(keys.into_values());
            }
            (_, value) => {
                names.push(name);
                values.push(value);
            }
        }
    }
    let mut row = Row::default();
    for ((column, name), value) in columns::identify(&names).into_iter().zip(&names).zip(values) {
        match column {
            Some(column) => row.set(column, value),
            None => sink.ignore(name),
        }
    }
    Ok(row)
}

fn read_array(text: impl BufRead, sink: &mut Sink) -> Result<(), ImportError> {
    let element_bytes = &Cell::new(0);
    let mut json = serde_json::Deserializer::from_reader(Bounded { text, element_bytes });
    let ending = json.deserialize_seq(Elements { sink, element_bytes }).and_then(|()| json.end());
    ending.map_err(|error| match error.to_string() {
        cause if cause.starts_with("invalid unicode") => not_utf8().into(),
        cause => ImportError::Unreadable(format!("the file is not one JSON array in UTF-8: {cause}")),
    })
}

/// Fails when one element has taken too many bytes, before it has taken that much memory.
struct Bounded<'a, R> {
    text: R,
    element_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.element_bytes.update(|bytes| bytes + count);
        match self.element_bytes.get() {
            ..=MAX_ROW_BYTES => Ok(count),
            _ => Err(io::Error::other(format!("an element is over {MAX_ROW_BYTES} bytes long"))),
        }
    }
}

struct Elements<'a, 'b> {
    sink: &'a mut Sink<'b>,
    element_bytes: &'a Cell<usize>,
}

impl<'de> Visitor<'de> for Elements<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an array of subscriptions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        for place in 1.. {
            let Some(element) = elements.next_element()? else { break };
            let row = row_of(element, self.sink);
            self.sink.take(place, self.element_bytes.take(), row).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
