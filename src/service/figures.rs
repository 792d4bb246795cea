//! Reading the daily figures.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::domain::DailyFigure;

/// A busy service always has more to gather, so a read gives up after this many steps.
const MOST_GATHERINGS: usize = 50;

impl Services {
    pub async fn list_figures(
        &self,
        caller: &Caller,
        days: RangeInclusive<Date>,
        PageRequest { after, limit }: PageRequest<String>,
    ) -> Result<Page<String, DailyFigure>> {
        for _ in 0..MOST_GATHERINGS {
            if !self.store.gather_figures().await? {
                break;
            }
        }
        // A place is its day, a slash and more, and `0` sorts just after a slash.
        let before_first = days.start().to_string().max(after.unwrap_or_default());
        let after_last = format!("{}0", days.end());
        let reading = self
            .store
            .figures(&caller.app.name, before_first..after_last, limit + 1);
        let figures = reading.await?.into_iter().map(|(place, counts)| {
            let figure = DailyFigure::at(&place, counts);
            (place, figure)
        });
        let mut page = Page::of(figures, limit);
        page.items
            .retain(|figure| caller.grant.covers_category(figure.category.as_ref()));
        Ok(page)
    }
}
