//! A file's format and encoding, as the caller states them.

use encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// Each line has one object.
    JsonLines,
    /// The file has one object on each line, or an array of objects.
    Json,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub format: Format,
    /// Without it, text is UTF-8 unless a byte-order mark says otherwise.
    pub encoding: Option<&'static Encoding>,
}
