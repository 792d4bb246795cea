//! `fanfare segments`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::audience::Conditions;
use super::body::read_body;
use super::client::Connection;
use super::exit::Exit;
use super::output::text;
use super::saved::{Collection, Named};

/// A segment may name thousands of users, and a list gives it one line.
const SHOWN_CHARS: usize = 100;

const SEGMENTS: Collection = Collection {
    route: "segments",
    if_empty: "There is no segment.",
    describe,
};

#[derive(clap::Subcommand)]
pub enum Segments {
    /// List the segments, with their audiences
    List(Connection),
    /// Print a segment, as `set --file` takes it
    Show(Named),
    /// Make a segment, or replace it; what is left out is removed
    Set {
        #[command(flatten)]
        named: Named,
        /// A segment as JSON, {"audience": …}, or - for standard input; the other options are
        /// merged over it
        #[arg(long, short)]
        file: Option<PathBuf>,
        #[command(flatten)]
        conditions: Box<Conditions>,
    },
    /// Delete a segment; the broadcasts that used it keep their audience
    Delete(Named),
}

fn describe(segment: &Value) -> String {
    let name = text(&segment["name"]);
    let audience = segment["audience"].to_string();
    if audience.chars().count() > SHOWN_CHARS {
        format!("{name}: {audience:.SHOWN_CHARS$}…")
    } else {
        format!("{name}: {audience}")
    }
}

impl Segments {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => SEGMENTS.list(connection).await,
            Self::Show(named) => SEGMENTS.show(named).await,
            Self::Set {
                named,
                file,
                conditions,
            } => {
                let mut segment = read_body(file.as_deref())?;
                // The service answers an empty audience with the ways to name one.
                segment.entry("audience").or_insert(json!({}));
                conditions.add_to(&mut segment);
                SEGMENTS.replace(named, segment).await
            }
            Self::Delete(named) => SEGMENTS.delete(named).await,
        }
    }
}
