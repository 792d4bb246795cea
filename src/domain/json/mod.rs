//! Reads callers' JSON into the input types, within limits that hold while it is parsed. Writes
//! Fanfare's own.

mod strict;
mod wording;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use strict::{Budget, Strict};
pub use strict::{MAX_FREE_VALUES, with_own_budget};
pub use wording::explain;

use super::Invalid;

const USUAL_JSON_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("{cause} at line {line}, column {column}")]
    Broken {
        cause: String,
        line: usize,
        column: usize,
    },
    #[error(transparent)]
    Refused(#[from] Invalid),
}

pub fn read_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, JsonError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = str::from_utf8(bytes).map_err(|error| not_utf8(&bytes[..error.valid_up_to()]))?;
    let mut json = serde_json::Deserializer::from_str(text);
    let budget = Budget::default();
    match serde_path_to_error::deserialize(Strict::new(&mut json, &budget)) {
        Ok(value) => {
            json.end().map_err(|error| broken(&error))?;
            Ok(value)
        }
        Err(error) if !error.inner().is_data() => Err(broken(error.inner())),
        // Malformed JSON can first show up as a wrong value. If the text is malformed, that is the
        // error to report.
        Err(error) => match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => Err(explain("", &error).into()),
            Err(error) => Err(broken(&error)),
        },
    }
}

fn broken(error: &serde_json::Error) -> JsonError {
    JsonError::Broken {
        cause: wording::of_break(error),
        line: error.line(),
        column: error.column(),
    }
}

fn not_utf8(before: &[u8]) -> JsonError {
    let mut lines = before.rsplit(|byte| *byte == b'\n');
    let column = lines.next().map_or(0, <[u8]>::len) + 1;
    JsonError::Broken {
        cause: "the text is not UTF-8".into(),
        line: lines.count() + 1,
        column,
    }
}

/// Serialises one of Fanfare's own types, whose keys are all text. The buffer starts with room for
/// a usual message, so that it seldom grows.
pub fn to_json(value: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(USUAL_JSON_BYTES);
    serde_json::to_writer(&mut json, value).expect("every key is text");
    String::from_utf8(json).expect("JSON is text")
}

/// Measures a value's JSON without keeping it, since it may be far over its limit.
pub fn json_length(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    match serde_json::to_writer(&mut counter, value) {
        Ok(()) => counter.0,
        Err(_) => 0,
    }
}

/// About how much memory JSON takes while it is parsed. Short values take many times their text.
pub fn parsed_size(json: &[u8]) -> usize {
    let size = |byte: &u8| match byte {
        b'[' | b'{' => 320,
        b',' => 80,
        // Any other byte is held twice: in the text, and in the parsed value.
        _ => 2,
    };
    json.iter().map(size).sum()
}

/// The schema of a boolean that never varies, by which a typed client tells two kinds of reply
/// apart.
pub fn constant_schema<const VALUE: bool>() -> utoipa::openapi::Object {
    let boolean = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::Boolean);
    boolean.enum_values(Some([VALUE])).build()
}

#[cfg(test)]
mod tests;
