//! The daily figures.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::civil::{Date, date};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::domain::{DailyFigure, Invalid, Scope, day_of};
use crate::http::access::Routes;
use crate::http::extract::Authorized;
use crate::http::list::{List, Paging, read_time};
use crate::http::problem::Reply;
use crate::http::state::Api;

const FIRST_DAY: Date = date(1970, 1, 1);

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Read], routes!(list_stats))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StatsParams {
    /// The first day, such as 2026-12-01, or a time in it.
    since: Option<String>,
    /// The last day, or a time. Days that begin at that time or later are left out.
    until: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// Reads a day as it is. A time stands for the day that it was `earlier_by` before.
fn read_day(
    parameter: &str,
    text: Option<String>,
    earlier_by: Duration,
) -> Result<Option<Date>, Invalid> {
    if let Some(text) = &text
        && let Ok(day) = Date::strptime("%Y-%m-%d", text)
    {
        return Ok(Some(day));
    }
    let time = read_time(parameter, text).map_err(|invalid| Invalid {
        detail: format!(
            "`{parameter}` must be a day, such as 2026-12-01, or an RFC 3339 time before 9999-12-30"
        ),
        ..invalid
    })?;
    Ok(time.map(|time| day_of(time - earlier_by)))
}

/// List the daily figures, the oldest day first
///
/// A broadcast counts on the day, in UTC, on which it ended. So do its later clicks.
#[utoipa::path(get, path = "/v1/stats", tag = "broadcasts", params(StatsParams), responses(
    (status = 200, description = "One page", body = List<DailyFigure>),
))]
async fn list_stats(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<StatsParams>,
) -> Reply<Json<List<DailyFigure>>> {
    let first = read_day("since", params.since, Duration::ZERO)?.unwrap_or(FIRST_DAY);
    let last = read_day("until", params.until, Duration::from_millis(1))?.unwrap_or(Date::MAX);
    let paging = Paging {
        cursor: params.cursor,
        limit: params.limit,
    };
    let page = api
        .services
        .list_figures(&caller, first..=last, paging.read()?)
        .await?;
    Ok(Json(page.into()))
}
