//! Reading the audit trail, newest first.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest, Period};
use super::services::Services;
use crate::domain::{Action, AuditEntry, name_of};

/// If the first read does not fill the page, the search goes on in steps of this size.
const LATER_STEP: usize = 1000;
/// One request looks at no more entries than this, however few match.
const MOST_SEARCHED: usize = 20_000;
/// Ids are hexadecimal, so this sorts after all of them.
const AFTER_EVERY_ID: &str = "g";

pub struct AuditFilter {
    /// The id or the name of the key that acted.
    pub key: Option<String>,
    pub action: Option<Action>,
    pub period: Period,
}

impl AuditFilter {
    fn matches(&self, entry: &AuditEntry) -> bool {
        let author = entry.author.as_ref();
        let is_author = |key: &String| {
            *key == name_of(author) || author.is_some_and(|author| author.id == *key)
        };
        self.key.as_ref().is_none_or(is_author)
            && self.action.is_none_or(|action| action == entry.action)
            && self.period.contains(entry.at)
    }
}

impl Services {
    pub async fn list_audit(
        &self,
        caller: &Caller,
        filter: AuditFilter,
        PageRequest {
            after: cursor,
            limit,
        }: PageRequest<String>,
    ) -> Result<Page<String, AuditEntry>> {
        let end_of_period = filter.period.until.map(AuditEntry::least_id_at);
        let mut before = [cursor, end_of_period, Some(AFTER_EVERY_ID.into())]
            .into_iter()
            .flatten()
            .min();
        let mut found = Vec::new();
        let mut step = limit + 1;
        let mut searched = 0;
        while found.len() <= limit
            && searched < MOST_SEARCHED
            && let Some(position) = &before
        {
            let entries = self.store.trail(&caller.app.name, position, step).await?;
            let oldest_in_period = entries
                .last()
                .filter(|oldest| Some(oldest.at) >= filter.period.since);
            before = oldest_in_period.map(|oldest| oldest.id.clone());
            let wanted = entries.into_iter().filter(|entry| filter.matches(entry));
            found.extend(wanted.map(|entry| (entry.id.clone(), entry)));
            searched += step;
            step = LATER_STEP;
        }
        Ok(Page::of(found, limit).or_continue_at(before))
    }
}
