//! What all lists share: a limit, an opaque cursor and the reply's shape.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{BroadcastId, Invalid, Time, parse_instant};

const USUAL_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// An id has its node's time in it, which may differ from the store's.
const CLOCK_SLACK: Duration = Duration::from_mins(1);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<usize>,
}

impl Paging {
    /// The position after which the page starts, and its length.
    pub fn read<Position: DeserializeOwned>(&self) -> Result<(Option<Position>, usize), Invalid> {
        let limit = self.limit.unwrap_or(USUAL_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Invalid::new("invalid_parameter", "limit", format!("`limit` must be from 1 to {MAX_LIMIT}")));
        }
        let decode = |cursor: &String| {
            let position = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let detail = "`cursor` must be the `next_cursor` of this list's previous page";
            position.ok_or_else(|| Invalid::new("invalid_parameter", "cursor", detail))
        };
        Ok((self.cursor.as_ref().map(decode).transpose()?, limit))
    }
}

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    items: Vec<T>,
    /// Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

fn cursor_at(position: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::json!(position).to_string())
}

impl<T> List<T> {
    /// There is a next page if `found` holds more than `limit`.
    pub fn page<Position: Serialize>(mut found: Vec<(Position, T)>, limit: usize) -> Self {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let last = found.last().filter(|_| has_more);
        let next_cursor = last.map(|(position, _)| cursor_at(position));
        Self { items: found.into_iter().map(|(_, item)| item).collect(), next_cursor }
    }

    /// For a search whose work is bounded. `reached` is how far it got, unless it came to the end of the list.
    pub fn searched<Position: Serialize>(found: Vec<(Position, T)>, limit: usize, reached: Option<Position>) -> Self {
        let page = Self::page(found, limit);
        Self { next_cursor: page.next_cursor.or_else(|| reached.as_ref().map(cursor_at)), ..page }
    }
}

/// A list's `since`, which is included, and its `until`, which is not.
#[derive(Clone, Copy)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Period {
    pub fn read(since: Option<&str>, until: Option<&str>) -> Result<Self, Invalid> {
        let since = since.map(|text| time_in_query("since", text)).transpose()?;
        Ok(Self { since, until: until.map(|text| time_in_query("until", text)).transpose()? })
    }

    pub fn contains(self, time: Time) -> bool {
        Some(time) >= self.since && self.until.is_none_or(|until| time < until)
    }

    /// The broadcasts that were made in it have ids between these two.
    pub fn ids(self) -> [Option<BroadcastId>; 2] {
        [self.since.map(|time| time - CLOCK_SLACK), self.until.map(|time| time + CLOCK_SLACK)]
            .map(|time| time.map(BroadcastId::least_at))
    }
}

pub fn time_in_query(name: &str, text: &str) -> Result<Time, Invalid> {
    // In a query, an offset's `+` that was not encoded arrives as a space.
    let mended =
        text.rsplit_once(' ').filter(|(time, _)| time.contains(':')).map(|(time, offset)| format!("{time}+{offset}"));
    parse_instant(name, mended.as_deref().unwrap_or(text))
        .map_err(|invalid| Invalid { code: "invalid_parameter", ..invalid })
}
