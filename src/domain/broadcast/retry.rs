//! A new broadcast to those whom an earlier one failed to reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use strum::VariantArray;
use utoipa::ToSchema;

use super::family::Relative;
use super::id::BroadcastId;
use super::schedule::{Schedule, parse_instant};
use super::stored::{Broadcast, Control, Listing, RetryOf, Spec};
use crate::domain::{Invalid, Reason, Time};

const MAX_RETRIES: usize = 100;
/// These reasons are retried only if the request names them. A dead address would fail again, and
/// whoever is `unknown` may have the message already.
const ONLY_IF_NAMED: [Reason; 3] = [Reason::Gone, Reason::InvalidAddress, Reason::Unknown];

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Retry)]
pub struct RetryInput {
    /// Whom to send to again. By default, all who failed but for `gone`, `invalid_address` and
    /// `unknown`.
    reasons: Option<BTreeSet<Reason>>,
    /// In place of the broadcast's own. A broadcast that has expired can be retried only with it.
    #[schema(format = DateTime)]
    expires_at: Option<String>,
}

pub struct RetryRequest {
    pub reasons: BTreeSet<Reason>,
    pub expires_at: Option<Time>,
}

impl RetryInput {
    pub fn check(self, now: Time) -> Result<RetryRequest, Invalid> {
        let expires_at = self
            .expires_at
            .map(|text| parse_instant("expires_at", &text))
            .transpose()?;
        if expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Invalid::new(
                "expires_before_start",
                "expires_at",
                "`expires_at` has passed; give a later time",
            ));
        }
        let is_usual =
            |reason: &Reason| !reason.is_cancellation() && !ONLY_IF_NAMED.contains(reason);
        let reasons = self
            .reasons
            .unwrap_or_else(|| Reason::VARIANTS.iter().copied().filter(is_usual).collect());
        let refuse = |detail: String| Err(Invalid::new("invalid_value", "reasons", detail));
        if let Some(reason) = reasons.iter().find(|reason| reason.is_cancellation()) {
            let name = <&str>::from(reason);
            return refuse(format!(
                "`{name}` is not a failure, and only failures are retried"
            ));
        }
        if reasons.is_empty() {
            return refuse("`reasons` is empty; name some, or leave it out for all".into());
        }
        Ok(RetryRequest {
            reasons,
            expires_at,
        })
    }
}

impl Broadcast {
    /// Returns its number among the retries of the same original broadcast. The original has 0.
    pub fn retry_number(&self) -> usize {
        self.spec.retry_of.as_ref().map_or(0, |retry| retry.number)
    }

    /// Makes a retry of this broadcast. `later` are the members of its family after it, and
    /// `between` the retries among them, which have all ended.
    pub fn retry(
        &self,
        request: &RetryRequest,
        later: &[Relative],
        between: Vec<BroadcastId>,
        now: Time,
    ) -> Result<Self, Invalid> {
        let first = self.first();
        let number = self.retry_number() + between.len() + 1;
        let schedule = Schedule {
            starts_at: now,
            expires_at: request.expires_at.or(self.spec.schedule.expires_at),
            default_timezone: self.spec.schedule.default_timezone.clone(),
            ..Schedule::default()
        };
        self.check_retry(number, schedule.has_expired(now))?;
        let reasons = request.reasons.clone();
        let first_accepted_at = self
            .spec
            .retry_of
            .as_ref()
            .map_or(self.created_at, |retry| retry.first_accepted_at);
        let spec = Spec {
            schedule,
            replaces: None,
            family: Some(self.next_in_family(later.last())),
            warnings: Vec::new(),
            max_recipients: None,
            retry_of: Some(RetryOf {
                source: self.id,
                reasons,
                first,
                first_accepted_at,
                number,
                between,
            }),
            ..Spec::clone(&self.spec)
        };
        let conditions = spec.summary.conditions(
            first_accepted_at,
            first.1,
            spec.push_kind(),
            &spec.declared,
        )?;
        Ok(Self {
            id: BroadcastId::generate(),
            app: self.app.clone(),
            created_at: now,
            audience: (!self.has_inline_recipients()).then(|| Arc::new(conditions)),
            spec: Arc::new(spec),
            control: Control {
                rate: self.control.rate,
                ..Control::default()
            },
            listing: Listing::default(),
            ending: None,
        })
    }

    /// A retry of a withdrawn text would overwrite its correction.
    pub fn check_not_replaced(&self, later: &[Relative]) -> Result<(), Invalid> {
        let Some(correction) = self.successors(later).replaced_by else {
            return Ok(());
        };
        let detail = format!(
            "the broadcast cannot be retried: {correction} has replaced it; retry that one"
        );
        Err(Invalid::whole("broadcast_replaced", detail))
    }

    fn check_retry(&self, number: usize, has_expired: bool) -> Result<(), Invalid> {
        let (code, detail) = if self.spec.values_dropped && self.has_inline_recipients() {
            (
                "recipients_dropped",
                "it ended before `recipients` were kept; send to those who failed anew",
            )
        } else if self.spec.values_dropped {
            (
                "variables_dropped",
                "it ended before `variables` were kept; send to those who failed anew",
            )
        } else if self.ending.is_none() {
            (
                "broadcast_unfinished",
                "it has not ended; wait for that, or cancel what is left of it",
            )
        } else if has_expired {
            (
                "broadcast_expired",
                "its `expires_at` has passed; if it is still worth sending, give a new one",
            )
        } else if number > MAX_RETRIES {
            (
                "too_many_retries",
                "it has been retried 100 times, which is the most; send a new one",
            )
        } else {
            return Ok(());
        };
        Err(Invalid::whole(
            code,
            format!("the broadcast cannot be retried: {detail}"),
        ))
    }
}
