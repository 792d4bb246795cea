//! What all lists share: a limit, an opaque cursor, a period and the reply's shape.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Invalid, Time, parse_instant, to_json};
use crate::service::{Page, PageRequest, Period};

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
    pub fn read<Position: DeserializeOwned>(self) -> Result<PageRequest<Position>, Invalid> {
        let limit = self.limit.unwrap_or(USUAL_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Invalid::new(
                "invalid_parameter",
                "limit",
                format!("`limit` must be from 1 to {MAX_LIMIT}"),
            ));
        }
        let after = self.cursor.as_deref().map(read_cursor).transpose()?;
        Ok(PageRequest { after, limit })
    }
}

fn read_cursor<Position: DeserializeOwned>(cursor: &str) -> Result<Position, Invalid> {
    let json = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    let detail = "`cursor` must be the `next_cursor` of this list's previous page";
    serde_json::from_slice(&json).map_err(|_| Invalid::new("invalid_parameter", "cursor", detail))
}

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    items: Vec<T>,
    /// Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

impl<Position: Serialize, Item, View: From<Item>> From<Page<Position, Item>> for List<View> {
    fn from(page: Page<Position, Item>) -> Self {
        Self {
            items: page.items.into_iter().map(View::from).collect(),
            next_cursor: page
                .next
                .map(|position| URL_SAFE_NO_PAD.encode(to_json(&position))),
        }
    }
}

pub fn read_period(since: Option<String>, until: Option<String>) -> Result<Period, Invalid> {
    Ok(Period {
        since: read_time("since", since)?,
        until: read_time("until", until)?,
    })
}

pub fn read_time(parameter: &str, text: Option<String>) -> Result<Option<Time>, Invalid> {
    let Some(mut text) = text else {
        return Ok(None);
    };
    // In a query, an offset's `+` that was not encoded arrives as a space.
    if let Some((time, offset)) = text.rsplit_once(' ').filter(|(time, _)| time.contains(':')) {
        text = format!("{time}+{offset}");
    }
    let time = parse_instant(parameter, &text).map_err(|invalid| Invalid {
        code: "invalid_parameter",
        ..invalid
    })?;
    Ok(Some(time))
}
