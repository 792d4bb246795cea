//! What all lists share: a limit, an opaque cursor and the reply's shape.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::Invalid;

const USUAL_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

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

impl<T> List<Option<T>> {
    pub fn flatten(self) -> List<T> {
        List { items: self.items.into_iter().flatten().collect(), next_cursor: self.next_cursor }
    }
}

impl<T> List<T> {
    /// There is a next page if `found` holds more than `limit`.
    pub fn page<Position: Serialize>(mut found: Vec<(Position, T)>, limit: usize) -> Self {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let last = found.last().filter(|_| has_more);
        let next_cursor = last.map(|(position, _)| URL_SAFE_NO_PAD.encode(serde_json::json!(position).to_string()));
        Self { items: found.into_iter().map(|(_, item)| item).collect(), next_cursor }
    }
}
