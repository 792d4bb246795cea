//! Looking at an app's webhooks, and testing one.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::domain::Refusal;
use crate::webhook::{TestResult, WebhookStatus};

impl Services {
    pub async fn list_webhooks(
        &self,
        caller: &Caller,
        page: PageRequest<String>,
    ) -> Result<Page<String, WebhookStatus>> {
        let receivers = self.webhooks.of(&caller.app.name);
        let ahead = receivers
            .iter()
            .filter(|receiver| Some(&receiver.name) > page.after.as_ref());
        let wanted: Vec<_> = ahead.take(page.limit + 1).collect();
        let mut statuses = Vec::new();
        for receiver in wanted {
            statuses.push((receiver.name.clone(), self.webhooks.status(receiver).await?));
        }
        Ok(Page::of(statuses, page.limit))
    }

    pub async fn test_webhook(&self, caller: &Caller, name: &str) -> Result<TestResult> {
        let found = self
            .webhooks
            .of(&caller.app.name)
            .into_iter()
            .find(|receiver| receiver.name == name);
        let detail =
            "this app has no such webhook; they are made in the settings, under `webhooks`";
        let receiver = found.ok_or_else(|| Refusal::not_found(detail))?;
        Ok(self.webhooks.test(&receiver).await?)
    }
}
