//! Tells what kind of file it is from its first bytes.

use super::json::is_comment;
use crate::domain::Invalid;

/// The kind is told from this many bytes, which is enough to get past a long opening comment.
pub const TELLING_BYTES: usize = 4096;
const SQL_DUMP_OPENINGS: [&str; 4] = [
    "-- MySQL dump",
    "-- MariaDB dump",
    "INSERT INTO ",
    "CREATE TABLE ",
];

pub fn is_json(head: &[u8]) -> bool {
    // Keeping only ASCII makes this work for UTF-16 and past a byte-order mark.
    let head: Vec<u8> = head
        .iter()
        .copied()
        .filter(|byte| byte.is_ascii_graphic() || *byte == b'\n')
        .collect();
    let lines = head
        .split(|byte| *byte == b'\n')
        .filter(|line| !is_comment(line));
    let opening: Vec<_> = lines.flatten().take(2).collect();
    matches!(opening[..], [b'{', b'"' | b'}'] | [b'[', b'{' | b']'])
}

/// Refuses a file that is in none of the formats, whichever it was sent as.
pub fn check(head: &[u8]) -> Result<(), Invalid> {
    let text = String::from_utf8_lossy(head);
    let has_line = |opening: &str| text.lines().any(|line| line.starts_with(opening));
    let detail = match head {
        [0x1f, 0x8b, ..] => "the file is gzip; unpack it, or use `fanfare import`",
        [b'P', b'K', 3, 4, ..] => "the file is a workbook or a zip; save it as CSV",
        _ if head.starts_with(b"PGDMP")
            || has_line("-- PostgreSQL database")
            || text.contains(") FROM stdin;") =>
        {
            "the file is a PostgreSQL dump made by pg_dump, not a table; export the table as \
             CSV, with psql -c \"\\copy TABLE to 'devices.csv' csv header\""
        }
        _ if SQL_DUMP_OPENINGS.into_iter().any(has_line) => {
            "the file is an SQL dump, not a table; export the table as CSV with a header, from \
             the database's client"
        }
        _ if head.starts_with(b"SQLite format 3") => {
            "the file is an SQLite database; export its table with sqlite3 -csv -header FILE \
             'SELECT * FROM TABLE'"
        }
        _ => return Ok(()),
    };
    Err(Invalid::whole("no_header", detail))
}
