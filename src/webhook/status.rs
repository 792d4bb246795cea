//! What an operator can see of a webhook, and its test.

use reqwest::StatusCode;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::courier::make_due;
use super::dispatch::Webhooks;
use super::receiver::{Call, Receiver};
use crate::domain::{EventType, Time};
use crate::store::{QueueState, Result};

/// A webhook's state, which is the same on all nodes.
#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
pub struct WebhookStatus {
    name: String,
    /// The URL's origin only, since the rest may hold a secret.
    url: String,
    events: Vec<EventType>,
    /// How many events the receiver has yet to confirm.
    backlog: u64,
    /// The time of the oldest event in the backlog.
    #[schema(format = DateTime, required)]
    oldest_at: Option<String>,
    /// It has answered 410, and gets no calls until a test succeeds or its URL changes.
    disabled: bool,
    /// Why the last call or test failed. It is null once a later one has succeeded.
    #[schema(required)]
    last_error: Option<String>,
    #[schema(format = DateTime, required)]
    last_error_at: Option<String>,
    #[schema(format = DateTime, required)]
    last_success_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = WebhookTest)]
pub struct TestResult {
    /// The receiver answered with a 2xx.
    ok: bool,
    /// The receiver's HTTP status, or null if it did not answer.
    #[schema(required)]
    status: Option<u16>,
    #[schema(required)]
    error: Option<String>,
}

impl Webhooks {
    /// Returns the size of the receiver's backlog, and the time of its oldest event.
    async fn backlog(
        &self,
        receiver: &Receiver,
        waiting: &[String],
    ) -> Result<(u64, Option<Time>)> {
        let mut count = 0;
        let mut times = Vec::new();
        for queue in Vec::from_iter(receiver.queues().filter(|queue| waiting.contains(queue))) {
            count += self.store.count_notices(&queue).await?;
            let notices = self.store.notices(&queue, 1).await?;
            if let Some(oldest) = notices.first() {
                times.push(oldest.at);
            }
        }
        Ok((count, times.into_iter().min()))
    }

    pub async fn status(&self, receiver: &Receiver) -> Result<WebhookStatus> {
        let waiting = self.store.waiting_queues().await?;
        let (backlog, oldest_at) = self.backlog(receiver, &waiting).await?;
        let mut errors: Vec<(Time, String)> = Vec::new();
        let mut successes: Vec<Time> = Vec::new();
        for queue in Vec::from_iter(receiver.queues()) {
            let state = self.store.queue_state(&queue).await?;
            if waiting.contains(&queue) {
                errors.extend(state.last_error);
            }
            successes.extend(state.last_success);
        }
        let own = receiver.state(&*self.store).await?;
        if let Some((failed_at, cause)) = own.last_error
            && successes
                .iter()
                .all(|succeeded_at| *succeeded_at < failed_at)
        {
            errors.push((failed_at, cause));
        }
        let (last_error_at, last_error) = errors.into_iter().max().unzip();
        Ok(WebhookStatus {
            name: receiver.name.clone(),
            url: receiver.shown_url(),
            events: receiver.events.clone(),
            disabled: own.is_disabled,
            backlog,
            oldest_at: oldest_at.map(Time::rfc3339),
            last_error,
            last_error_at: last_error_at.map(Time::rfc3339),
            last_success_at: successes.into_iter().max().map(Time::rfc3339),
        })
    }

    pub async fn update_gauges(&self) -> Result<()> {
        let receivers = self.receivers();
        let waiting = if receivers.is_empty() {
            Vec::new()
        } else {
            self.store.waiting_queues().await?
        };
        for receiver in &receivers {
            let (count, oldest) = self.backlog(receiver, &waiting).await?;
            receiver.metrics.backlog.set(count as i64);
            let age = oldest.map_or(0.0, |oldest| self.store.now().since(oldest).as_secs_f64());
            receiver.metrics.backlog_age.set(age);
        }
        Ok(())
    }

    /// Sends a sample event. It has a type of its own, so that no receiver acts on it. If the call
    /// succeeds, the backlog becomes due at once.
    pub async fn test(&self, receiver: &Receiver) -> Result<TestResult> {
        let id = format!("msg_{}", uuid::Uuid::new_v4().simple());
        let item = json!({"app": receiver.app, "webhook": receiver.name});
        let call = Call {
            id,
            event: "webhook.test",
            at: self.store.now(),
            items: &[item.to_string()],
        };
        let (status, error) = match receiver.call(call).await {
            Ok(status) => (Some(status), None),
            Err(failure) => (failure.status, Some(failure.cause)),
        };
        let now = self.store.now();
        let note = |state: &mut QueueState| {
            state.last_error = error.clone().map(|cause| (now, cause));
            state.is_disabled =
                error.is_some() && (state.is_disabled || status == Some(StatusCode::GONE));
        };
        receiver.change_state(&*self.store, note).await?;
        if error.is_none() {
            for queue in Vec::from_iter(receiver.queues()) {
                let state = self.store.queue_state(&queue).await?;
                if state.failures > 0 && !state.is_calling {
                    make_due(&*self.store, &queue).await?;
                }
            }
        }
        Ok(TestResult {
            ok: error.is_none(),
            status: status.map(|status| status.as_u16()),
            error,
        })
    }
}
