//! A CSV file's header: finding it and its delimiter, and reading a row by it.

use std::collections::HashSet;
use std::io::BufRead;
use std::sync::Arc;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::{Column, Subject, attribute_in, is_label_of_sums};
use super::error::not_utf8;
use super::mapping::Mapping;
use super::row::{Row, channel_required};
use super::sink::Sink;
use super::tidy::Tidy;
use super::{cell, kind};
use crate::domain::{Invalid, check_attribute_name, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for this far down.
const HEAD_LINES: usize = 50;
pub const HEAD_BYTES: u64 = 64 << 10;

pub struct Header {
    /// Where its line starts in the file.
    pub offset: usize,
    pub delimiter: u8,
    names: Vec<String>,
    pub columns: Vec<Option<Column>>,
    /// For each column, the attribute that it would hold.
    attributes: Vec<Arc<str>>,
}

pub fn parser<R: BufRead>(text: R, delimiter: u8) -> Reader<Tidy<R>> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(Tidy::new(text, delimiter))
}

fn attributes_of(names: &[String]) -> Vec<Arc<str>> {
    names
        .iter()
        .map(|name| attribute_in(cell::read(name).as_deref().unwrap_or(name)).into())
        .collect()
}

/// Returns the trimmed cells of one line.
fn names_on(line: &[u8], delimiter: u8) -> Vec<String> {
    let cells = parser(line, delimiter)
        .byte_records()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    cells
        .iter()
        .map(|name| String::from_utf8_lossy(name.trim_ascii()).into_owned())
        .collect()
}

fn named_twice(name: &str) -> Invalid {
    let detail = format!(
        "the header has `{}` twice, and either could be meant; remove or rename one",
        excerpt(name)
    );
    Invalid::whole("ambiguous_header", detail)
}

impl Header {
    /// Finds the line and the delimiter that give the most known names, one of them the key's.
    pub fn find(head: &[u8], mapping: &Mapping) -> Result<Self, Invalid> {
        if kind::is_json(head) {
            let detail = "the file is JSON or NDJSON, not CSV; send it as application/json, \
                          without any comment lines";
            return Err(Invalid::whole("no_header", detail));
        }
        let rank = |header: &Self| {
            let known_parts = header
                .columns
                .iter()
                .flatten()
                .filter(|part| **part != Column::Attribute)
                .count();
            (
                mapping.has_key(&header.columns),
                known_parts,
                header.names.len(),
            )
        };
        // `max_by_key` takes the last of equals, so reversing prefers the earliest line.
        let candidates = Self::candidates(head, mapping);
        match candidates.into_iter().rev().max_by_key(rank) {
            Some(best) if mapping.has_key(&best.columns) => Ok(best),
            _ if head.contains(&0) => Err(not_utf8()),
            likeliest => {
                // Without a header, the line holds somebody's token, so long cells are not shown.
                let names = likeliest
                    .iter()
                    .flat_map(|line| &line.names)
                    .map(String::as_str);
                let holder =
                    format!("none of the first {HEAD_LINES} lines is a header: the likeliest");
                Err(Invalid {
                    code: "no_header",
                    ..mapping.no_key(&holder, names.filter(|name| name.len() <= 30))
                })
            }
        }
    }

    /// Reads each of the first lines as a header, with each delimiter.
    fn candidates(head: &[u8], mapping: &Mapping) -> Vec<Self> {
        let mut candidates = Vec::new();
        let mut next_offset = 0;
        let mut widths_above = [0; DELIMITERS.len()];
        let lines = head.split_inclusive(|byte| b"\r\n".contains(byte));
        for line in lines.take(2 * HEAD_LINES) {
            let offset = next_offset;
            next_offset += line.len();
            // The second half of a `\r\n` is not a line of its own.
            if line == b"\n" && !head[..offset].ends_with(b"\n") {
                continue;
            }
            for (delimiter, width_above) in DELIMITERS.into_iter().zip(&mut widths_above) {
                let names = names_on(line, delimiter);
                let width = names
                    .iter()
                    .rposition(|name| !name.is_empty())
                    .map_or(0, |last| last + 1);
                let is_as_wide_as_above = *width_above == width;
                *width_above = width;
                // A line as wide as the one above it is a row of data, even if it has the cell
                // `user`.
                if is_as_wide_as_above && width >= 2 && mapping.subject == Subject::Users {
                    continue;
                }
                let columns = mapping.identify_header(&names);
                candidates.push(Self {
                    offset,
                    delimiter,
                    columns,
                    attributes: attributes_of(&names),
                    names,
                });
            }
        }
        candidates
    }

    /// Returns true if the record repeats the header, and then reads later rows by it. Files that
    /// were joined together repeat their header, perhaps after a byte-order mark or in another
    /// order.
    pub fn follow_repeat(&mut self, record: &ByteRecord, mapping: &Mapping) -> bool {
        let as_name = |cell| {
            let name = str::from_utf8(cell)
                .ok()?
                .trim_start_matches('\u{feff}')
                .trim();
            // After a byte-order mark, the parser takes quotes for text.
            let name = name
                .strip_prefix('"')
                .and_then(|name| name.strip_suffix('"'))
                .unwrap_or(name);
            let is_known = self
                .names
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name));
            (name.is_empty() || is_known).then_some(name)
        };
        let Some(names) = record.iter().map(as_name).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let columns = mapping.identify_header(&names);
        let is_there = |(name, column): (&String, &Option<Column>)| match column {
            Some(Column::Attribute) => names.contains(&name.as_str()),
            _ => column.is_none() || columns.contains(column),
        };
        let is_repeat = self.names.iter().zip(&self.columns).all(is_there);
        if is_repeat {
            self.names = names.into_iter().map(str::to_owned).collect();
            self.attributes = attributes_of(&self.names);
            self.columns = columns;
        }
        is_repeat
    }

    /// In files of users that were joined together, the rows under another header would get the
    /// wrong attributes.
    pub fn is_another_header(&self, record: &ByteRecord, mapping: &Mapping) -> bool {
        let repeats_name = |((column, name), cell): ((_, &String), &[u8])| {
            let cell = String::from_utf8_lossy(cell);
            column == &Some(Column::User) && name == cell.trim_matches(['\u{feff}', ' ', '"'])
        };
        mapping.subject == Subject::Users
            && self
                .columns
                .iter()
                .zip(&self.names)
                .zip(record)
                .any(repeats_name)
    }

    pub fn check(&self, sink: &mut Sink) -> Result<(), Invalid> {
        if let Some(source) = sink.mapping.missing(&self.columns).next() {
            let detail = format!(
                "`map` names the column `{}`, which the header does not have",
                excerpt(source)
            );
            return Err(Invalid::new("invalid_parameter", "map", detail));
        }
        for (name, column) in self.names.iter().zip(&self.columns) {
            if column.is_some() || name.is_empty() {
                continue;
            }
            let mut used = self
                .names
                .iter()
                .zip(&self.columns)
                .filter(|(_, column)| column.is_some());
            if used.any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                return Err(named_twice(name));
            }
            sink.ignore(name);
        }
        if sink.mapping.subject == Subject::Users {
            self.check_attributes()?;
        }
        let channel_columns = [
            Column::Channel,
            Column::DeviceType,
            Column::Fid,
            Column::Endpoint,
            Column::P256dh,
        ];
        let tells_channel = self
            .columns
            .iter()
            .flatten()
            .any(|column| channel_columns.contains(column));
        let needs_channel =
            sink.mapping.subject == Subject::Subscriptions && sink.fallback.channel.is_none();
        if needs_channel && !tells_channel {
            Err(channel_required())
        } else {
            Ok(())
        }
    }

    fn check_attributes(&self) -> Result<(), Invalid> {
        let mut seen = HashSet::new();
        let named = self.names.iter().zip(&self.columns);
        let user = named
            .clone()
            .find(|(_, column)| **column == Some(Column::User))
            .map(|(name, _)| name);
        let attributes = named
            .zip(&self.attributes)
            .filter(|((_, column), _)| **column == Some(Column::Attribute));
        for ((name, _), attribute) in attributes {
            if name.contains(char::REPLACEMENT_CHARACTER) {
                return Err(not_utf8());
            }
            check_attribute_name(attribute).map_err(|fault| {
                Invalid::whole("invalid_attribute", format!("in the header, {fault}"))
            })?;
            if !seen.insert(attribute) || user.is_some_and(|user| user.eq_ignore_ascii_case(name)) {
                return Err(named_twice(name));
            }
        }
        Ok(())
    }

    /// Returns the user's cell, if it may be the label of a row of sums.
    pub fn label_of_sums<'a>(&self, record: &'a ByteRecord) -> Option<&'a str> {
        let place = self
            .columns
            .iter()
            .position(|column| *column == Some(Column::User))?;
        str::from_utf8(record.get(place)?)
            .ok()
            .filter(|cell| is_label_of_sums(cell))
    }

    pub fn row(&self, record: &ByteRecord, subject: Subject) -> Result<Row, Invalid> {
        let width = record
            .iter()
            .rposition(|cell| !cell.trim_ascii().is_empty())
            .map_or(0, |last| last + 1);
        // A comment, or a footer such as "(3 rows)", must not become a token.
        let is_remark = width == 1
            && (record[0].starts_with(b"#")
                || !record[0].trim_ascii().iter().all(u8::is_ascii_graphic));
        // Unlike a token, a user's name may be any text.
        let is_remark =
            is_remark && (subject == Subject::Subscriptions || record.len() < self.columns.len());
        if width > self.columns.len() || is_remark {
            let detail = format!(
                "the row has {width} cells under a header of {}; remove a remark, and quote a \
                 cell that holds `{}`",
                self.columns.len(),
                self.delimiter.escape_ascii()
            );
            return Err(Invalid::whole("wrong_cell_count", detail));
        }
        let mut row = Row::default();
        // Some programs leave a row's last cells out if they are empty.
        let cells = record.iter().chain(std::iter::repeat(&b""[..]));
        let columns = self.columns.iter().zip(&self.names).zip(&self.attributes);
        for (((column, name), attribute), bytes) in columns.zip(cells) {
            let Some(column) = *column else { continue };
            let text = str::from_utf8(bytes).map_err(|_| {
                let invalid = not_utf8();
                Invalid {
                    detail: format!("in `{name:.40}`, {}", invalid.detail),
                    ..invalid
                }
            })?;
            if column == Column::Attribute {
                row.add_cell(attribute.clone(), text);
                continue;
            }
            // A client's bug turns a missing user into `null`. It is kept as text, so that it is
            // refused.
            if column == Column::User && text.trim() == "null" {
                row.set(column, "null".into());
                continue;
            }
            let is_id = ![
                Column::Topics,
                Column::Muted,
                Column::Locale,
                Column::Timezone,
            ]
            .contains(&column);
            let value = if is_id {
                cell::read_exact(name, text)?
            } else {
                cell::read(text)
            };
            row.set(column, value.into());
        }
        Ok(row)
    }
}
