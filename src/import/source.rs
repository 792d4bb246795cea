//! What the caller says of a file.

use encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// One object on each line.
    JsonLines,
    /// That, or an array of them.
    Json,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub format: Format,
    /// Without it, text is UTF-8 unless a byte-order mark says otherwise.
    pub encoding: Option<&'static Encoding>,
}
