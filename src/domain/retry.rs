//! A new broadcast to those whom an earlier one failed to reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use strum::VariantArray;
use utoipa::ToSchema;

use super::{Broadcast, BroadcastId, Control, Invalid, Listing, Reason, RetryOf, Schedule, Spec, Time, Warning};

const MAX_RETRIES: usize = 100;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Retry)]
pub struct RetryInput {
    /// Whom to send to again. By default, all who failed but for `gone` and `invalid_address`.
    reasons: Option<BTreeSet<Reason>>,
}

impl RetryInput {
    pub fn check(self) -> Result<BTreeSet<Reason>, Invalid> {
        let refuse = |detail: String| Err(Invalid::new("invalid_value", "reasons", detail));
        let Some(reasons) = self.reasons else {
            let may_pass = |reason: &Reason| ![Reason::Gone, Reason::InvalidAddress].contains(reason);
            return Ok(Reason::VARIANTS
                .iter()
                .copied()
                .filter(|one| !one.is_cancellation())
                .filter(may_pass)
                .collect());
        };
        match reasons.iter().find(|reason| reason.is_cancellation()) {
            Some(reason) => {
                refuse(format!("`{}` is not a failure, and only failures are retried", <&str>::from(reason)))
            }
            None if reasons.is_empty() => refuse("`reasons` is empty; name some, or leave it out for all".into()),
            None => Ok(reasons),
        }
    }
}

impl Broadcast {
    /// Its number among the retries that go back to the same broadcast, which itself has 0.
    pub fn retry_number(&self) -> usize {
        self.spec.retry_of.as_ref().map_or(0, |retry| retry.number)
    }

    /// `between` are the retries since this one, which have all ended.
    pub fn retry(&self, reasons: BTreeSet<Reason>, between: Vec<BroadcastId>, now: Time) -> Result<Self, Invalid> {
        let (first, number) = (self.first(), self.retry_number() + between.len() + 1);
        self.check_retry(number)?;
        let Schedule { expires_at, default_timezone, .. } = self.spec.schedule.clone();
        let has_expired = self.spec.schedule.has_expired(now);
        let detail = "the broadcast's `expires_at` has passed, so its retry has none; cancel it if it comes too late";
        let spec = Spec {
            schedule: Schedule {
                starts_at: now,
                expires_at: expires_at.filter(|_| !has_expired),
                default_timezone,
                ..Schedule::default()
            },
            replaces: None,
            warnings: has_expired.then(|| Warning::new("expiry_dropped", "expires_at", detail)).into_iter().collect(),
            retry_of: Some(RetryOf { source: self.id, reasons, first, number, between }),
            ..Spec::clone(&self.spec)
        };
        Ok(Self {
            id: BroadcastId::generate(),
            app: self.app.clone(),
            created_at: now,
            audience: Some(Arc::new(spec.summary.conditions(first.1, spec.message.is_voip())?)),
            spec: Arc::new(spec),
            control: Control { rate: self.control.rate, ..Control::default() },
            listing: Listing::default(),
            ending: None,
        })
    }

    fn check_retry(&self, number: usize) -> Result<(), Invalid> {
        let (code, detail) = if self.has_inline_recipients() {
            let detail = "its `recipients` are dropped once they are sent to, so there is no address to retry; its \
                          deliveries give the index of each who failed, for you to send to again";
            ("recipients_dropped", detail)
        } else if self.spec.has_variables {
            let detail = "its `variables` are dropped at its end, so its templates cannot be filled in again; its \
                          deliveries list those who failed, for you to send to again with their variables";
            ("variables_dropped", detail)
        } else if self.ending.is_none() {
            ("broadcast_unfinished", "it has not ended; wait for that, or cancel what is left of it")
        } else if number > MAX_RETRIES {
            ("too_many_retries", "it has been retried 100 times, which is the most; send a new one")
        } else {
            return Ok(());
        };
        Err(Invalid::whole(code, format!("the broadcast cannot be retried: {detail}")))
    }
}
