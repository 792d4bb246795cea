//! Turns a file's bytes into text, and hands that to the reader of its format.

use std::io::{BufReader, Read};

use encoding_rs::Encoding;

use super::error::ImportError;
use super::report::Report;
use super::sink::Sink;
use super::source::{Format, Source};
use super::{json, kind, table};

/// Returns how many rows the file has.
pub fn survey(source: Source, bytes: impl Read, mut sink: Sink) -> Result<u64, ImportError> {
    read_rows(source, bytes, &mut sink)?;
    Ok(sink.rows)
}

/// Hands the file's rows to `sink`. If reading fails, the rows before the error are still
/// delivered.
pub fn read(source: Source, bytes: impl Read, mut sink: Sink) -> (Report, Result<(), ImportError>) {
    let ending = read_rows(source, bytes, &mut sink);
    let (report, flushed) = sink.finish();
    (report, ending.and(flushed))
}

fn read_rows(source: Source, mut bytes: impl Read, sink: &mut Sink) -> Result<(), ImportError> {
    let mut head = Vec::new();
    (&mut bytes)
        .take(kind::TELLING_BYTES as u64)
        .read_to_end(&mut head)?;
    kind::check(&head)?;
    let encoding = Encoding::for_bom(&head)
        .map(|(marked, _)| marked)
        .or(source.encoding);
    let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    sink.is_transcoded = encoding.is_some();
    // UTF-8 is passed through, so that what is not valid can be refused instead of replaced.
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(head.chain(bytes));
    let text = BufReader::with_capacity(64 << 10, text);
    match source.format {
        Format::Csv => table::read(text, sink),
        format => json::read(text, format == Format::Json, sink),
    }
}
