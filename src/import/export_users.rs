//! Exports users, in a layout that an import reads back without loss.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::cell;
use super::columns::{MUTED_IN_TABLE, is_label_of_sums};
use super::source::Format;
use crate::directory::{Directory, DirectoryError};
use crate::domain::{Invalid, User};
use crate::store::Result;

const PAGE: usize = 1000;
/// An import looks for the header in 64 KiB, and escaping may double a name.
const MAX_HEADER_BYTES: usize = 30 << 10;

fn pages(Directory { store, app, .. }: Directory) -> impl Stream<Item = Result<Vec<User>>> {
    futures::stream::try_unfold(String::new(), move |after| {
        let store = store.clone();
        let app = app.clone();
        async move {
            let page = store.users_after(&app, &after, PAGE).await?;
            let last = page.last().map(|last| last.name.0.clone());
            // Damaged records are left out, since an import would take what is left of one for the
            // whole.
            let whole = page.into_iter().filter(|user| !user.is_damaged()).collect();
            Ok(last.map(|last| (whole, last)))
        }
    })
}

/// The one kind of value that a column holds unescaped. An import gives a column one type, so all
/// others are escaped.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum PlainKind {
    #[default]
    Text,
    Boolean,
    Number,
}

impl PlainKind {
    fn of(value: &Value) -> Self {
        match value {
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Boolean,
            _ => Self::Text,
        }
    }

    fn write(self, value: &Value) -> String {
        match value {
            Value::Array(_) => value.to_string(),
            _ if Self::of(value) != self => cell::escape(value),
            Value::String(text) => cell::write_text(text),
            _ => value.to_string(),
        }
    }
}

pub(super) type Columns = BTreeMap<String, PlainKind>;

pub(super) fn add_columns(columns: &mut Columns, users: &[User]) {
    for (name, value) in users.iter().flat_map(|user| user.attributes.values()) {
        let kind = columns.entry(name).or_default();
        *kind = PlainKind::of(&value).max(*kind);
    }
    if users.iter().any(|user| !user.muted.is_empty()) {
        columns.insert(MUTED_IN_TABLE.into(), PlainKind::Text);
    }
}

/// A table needs its header first, so the users are read twice.
async fn columns(directory: Directory) -> Result<Columns, DirectoryError> {
    let mut pages = pages(directory).boxed();
    let mut names = Columns::new();
    while let Some(page) = pages.try_next().await? {
        add_columns(&mut names, &page);
        if names.keys().map(|name| name.len() + 1).sum::<usize>() > MAX_HEADER_BYTES {
            let detail = "the users have too many different attributes for the columns of a \
                          table; export NDJSON";
            return Err(Invalid::new("too_many_attributes", "Accept", detail).into());
        }
    }
    Ok(names)
}

fn csv_lines(rows: impl Iterator<Item = Vec<String>>) -> Vec<u8> {
    let mut table = csv::Writer::from_writer(Vec::new());
    for row in rows {
        table
            .write_record(row)
            .expect("plain text can be written to memory");
    }
    table.into_inner().unwrap_or_default()
}

pub(super) fn header(columns: &Columns) -> Vec<u8> {
    // The byte-order mark makes spreadsheets read it as UTF-8.
    let mut cells = vec!["\u{feff}user".to_owned()];
    for name in columns.keys() {
        if name.eq_ignore_ascii_case("user") {
            cells.push(format!("attributes.{name}"));
        } else {
            cells.push(cell::write(name).into_owned());
        }
    }
    csv_lines(std::iter::once(cells))
}

/// Writes CSV rows with `columns`, or NDJSON if there are none.
pub(super) fn write(users: &[User], columns: Option<&Columns>) -> Vec<u8> {
    let Some(columns) = columns else {
        let line = |user: &User| {
            let mut line = json!({"user": user.name, "attributes": user.attributes.values()});
            if !user.muted.is_empty() {
                line["muted"] = json!(user.muted);
            }
            format!("{line}\n")
        };
        return users.iter().map(line).collect::<String>().into();
    };
    csv_lines(users.iter().map(|user| {
        let values = user.attributes.values();
        let cells = columns.iter().map(|(name, kind)| match name.as_str() {
            MUTED_IN_TABLE => cell::write(&cell::join_names(&user.muted)).into_owned(),
            _ => values
                .get(name)
                .map(|value| kind.write(value))
                .unwrap_or_default(),
        });
        // Unescaped, it would pass for a header or for a row of sums.
        let is_misread = user.name.0.trim_matches(['\u{feff}', ' ', '"']) == "user"
            || is_label_of_sums(&user.name.0);
        let name = if is_misread {
            cell::escape(&json!(user.name))
        } else {
            cell::write(&user.name.0).into_owned()
        };
        std::iter::once(name).chain(cells).collect()
    }))
}

pub async fn export_users(
    directory: Directory,
    format: Format,
) -> Result<impl Stream<Item = Result<Vec<u8>>>, DirectoryError> {
    let columns = if format == Format::Csv {
        Some(columns(directory.clone()).await?)
    } else {
        None
    };
    let opening = futures::stream::iter(columns.as_ref().map(header).map(Ok));
    let rows = pages(directory).map_ok(move |page| write(&page, columns.as_ref()));
    Ok(opening.chain(rows))
}
