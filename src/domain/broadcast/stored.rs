//! A broadcast as it is stored: what never changes, what an operator controls, and its progress.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::id::BroadcastId;
use super::reference::{Digest, Reference};
use super::schedule::Schedule;
use crate::domain::{
    Attributes, Audience, AudienceSummary, Author, Declarations, Destination, Invalid,
    LiveActivity, Message, Name, Person, PushHosts, PushKind, Reason, RecipientState, Status,
    Subscription, SubscriptionKey, Templates, Time, Totals, Variant, Warning,
};

const MAX_WARNINGS: usize = 20;
const MOST_NAMED_IN_PERSONAL: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DeliveryMode)]
pub enum Delivery {
    #[default]
    AtLeastOnce,
    AtMostOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = BroadcastState)]
pub enum State {
    Scheduled,
    Sending,
    Paused,
    Finished,
    Cancelled,
}

/// `personal` if it names at most ten users, subscriptions or recipients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = BroadcastKind)]
pub enum Kind {
    Personal,
    #[default]
    Campaign,
}

/// What makes a broadcast the retry of another's failures. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryOf {
    pub source: BroadcastId,
    pub reasons: BTreeSet<Reason>,
    /// The id and the start of the original broadcast.
    pub first: (BroadcastId, Time),
    /// When that broadcast was accepted.
    pub first_accepted_at: Time,
    /// All retries that go back to `first` are numbered from 1.
    pub number: usize,
    /// The retries of `first` that came after `source`. Those whom they reached are left out.
    pub between: Vec<BroadcastId>,
}

pub fn check_rate(rate: f64) -> Result<f64, Invalid> {
    let detail = "`rate` is in messages a second and must be above zero; leave it out for no limit";
    if rate > 0.0 {
        Ok(rate)
    } else {
        Err(Invalid::new("invalid_rate", "rate", detail))
    }
}

pub fn check_ceiling(max_recipients: Option<u64>) -> Result<(), Invalid> {
    if max_recipients == Some(0) {
        let detail = "`max_recipients` must be 1 or more; leave it out for no limit";
        return Err(Invalid::new("invalid_value", "max_recipients", detail));
    }
    Ok(())
}

pub fn too_many_recipients(ceiling: u64) -> Warning {
    let detail = format!(
        "the audience has more than {ceiling} recipients, which is the `max_recipients` of the \
         broadcast or of its key, so nothing is sent"
    );
    Warning::new("too_many_recipients", "max_recipients", detail)
}

/// The part of a broadcast that never changes. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// With variants, this holds only what they have in common, and is not sent.
    pub message: Message,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
    /// Each message carries a receipt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub track: bool,
    pub schedule: Schedule,
    pub delivery: Delivery,
    pub summary: AudienceSummary,
    pub replaces: Option<BroadcastId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// This is `None` unless the broadcast is a retry or a correction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<Membership>,
    /// Its variables or its inline recipients are no longer stored, so it cannot be retried.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub values_dropped: bool,
    /// Its users' variables are stored beside it until it ends, and after that the variables of
    /// those who failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_variables: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RetryOf>,
    /// This is `None` if it was sent with a key from the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// It is not known which of its devices have changed hands, so a retry takes only those that
    /// never changed at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owners_unknown: bool,
    /// The types of the attributes that it reads, as they were declared when it was accepted.
    #[serde(default, skip_serializing_if = "Declarations::is_empty")]
    pub declared: Declarations,
    /// Its key may not read attributes, so its templates see only `variables`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hides_attributes: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_activity: Option<Box<LiveActivity>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// The stored template that its message came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_name: Option<Name>,
    /// A template prints a date, and so needs each recipient's zone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prints_dates: bool,
    /// This is the lower of its own ceiling and its key's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_recipients: Option<u64>,
}

impl Spec {
    pub fn push_kind(&self) -> PushKind {
        match &self.live_activity {
            Some(activity) => PushKind::LiveActivity(activity.tokens()),
            None if self.message.is_voip() => PushKind::Voip,
            None => PushKind::Ordinary,
        }
    }

    /// Returns how many requests have joined it, if it is a digest.
    pub fn digest_count(&self) -> Option<u32> {
        self.digest.as_ref().map(|digest| digest.count)
    }
    pub fn message_of(&self, variant: Option<u8>) -> &Message {
        variant
            .and_then(|index| self.variants.get(usize::from(index)))
            .map_or(&self.message, |variant| &variant.message)
    }

    /// Yields each variant's index, or a single `None` if there are no variants.
    pub fn every_variant(&self) -> impl Iterator<Item = Option<u8>> + use<> {
        let has_variants = !self.variants.is_empty();
        (0..self.variants.len().max(1) as u8).map(move |index| has_variants.then_some(index))
    }

    /// Applies `check` to each message that is sent.
    pub fn check_each<T>(
        &self,
        check: impl Fn(&Message) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        if self.variants.is_empty() {
            return Ok(vec![check(&self.message)?]);
        }
        let mut results = Vec::with_capacity(self.variants.len());
        for (index, variant) in self.variants.iter().enumerate() {
            let result =
                check(&variant.message).map_err(|invalid| variant.given.blame(index, invalid))?;
            results.push(result);
        }
        Ok(results)
    }

    /// Compiles one set of templates for each variant, or a single set if there are no variants.
    pub fn templates(&self) -> Result<Vec<Arc<Templates>>, Invalid> {
        self.check_each(|message| Templates::of(message, &self.declared))
    }

    pub fn has_translations(&self) -> bool {
        self.every_variant()
            .any(|variant| !self.message_of(variant).locales.is_empty())
    }

    pub fn variant_name(&self, variant: Option<u8>) -> Option<&Name> {
        let variant = self.variants.get(usize::from(variant?))?;
        Some(&variant.given.name)
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub fn kind(&self) -> Kind {
        let names_few = self
            .summary
            .named_count()
            .is_some_and(|count| count <= MOST_NAMED_IN_PERSONAL);
        if names_few {
            Kind::Personal
        } else {
            Kind::Campaign
        }
    }
}

/// What an operator has asked of a broadcast.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Control {
    pub cancelled: bool,
    pub paused: bool,
    pub rate: Option<f64>,
    /// The clocks for giving up start afresh from here.
    pub resumed_at: Time,
}

/// How far the audience has been cut into batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The newest subscription when sending began; `None` until then.
    pub horizon: Option<SubscriptionKey>,
    /// Every member up to this one is in a batch.
    pub cursor: SubscriptionKey,
    pub complete: bool,
    /// The earliest time at which any recipient listed so far is due.
    pub first_due: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub at: Time,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broadcast {
    pub id: BroadcastId,
    pub app: Arc<str>,
    pub created_at: Time,
    pub spec: Arc<Spec>,
    /// This is `None` for inline recipients, and once the broadcast has ended.
    pub audience: Option<Arc<Audience>>,
    pub control: Control,
    pub listing: Listing,
    pub ending: Option<Ending>,
}

impl Broadcast {
    /// Returns when the first recipient is due, or `None` while that is not known.
    pub fn first_due_at(&self) -> Option<Time> {
        let schedule = &self.spec.schedule;
        if schedule.local_time.is_some() {
            self.listing.first_due
        } else {
            Some(schedule.starts_at)
        }
    }

    /// Until then it counts against `intake.scheduled`, and from then on against `intake.backlog`.
    pub fn enters_backlog_at(&self) -> Time {
        self.first_due_at().unwrap_or(self.spec.schedule.starts_at)
    }

    pub fn state(&self, now: Time) -> State {
        let waits_for_local_time = self.spec.schedule.local_time.is_some()
            && self.first_due_at().is_none_or(|due| now < due);
        let has_ended = self.ending.is_some();
        if has_ended && self.control.cancelled {
            State::Cancelled
        } else if has_ended {
            State::Finished
        } else if self.control.paused && !self.control.cancelled {
            State::Paused
        } else if self.listing.horizon.is_none() || waits_for_local_time {
            State::Scheduled
        } else {
            State::Sending
        }
    }

    /// The check before every attempt. Returns the subscription if it may be sent to through
    /// `destination`, and otherwise how the recipient ends.
    pub fn check_recipient(
        &self,
        found: Option<Subscription>,
        of_user: &Attributes,
        destination: &Destination,
        hosts: &PushHosts,
    ) -> Result<Subscription, RecipientState> {
        let belongs = |found: &Subscription| {
            hosts.destination(&found.address) == destination
                && self
                    .audience
                    .as_ref()
                    .is_some_and(|audience| audience.includes(found, of_user, hosts))
        };
        // What is left of a damaged subscription cannot say whether it belongs.
        let found = found
            .filter(|found| found.status == Status::Damaged || belongs(found))
            .ok_or(RecipientState::Cancelled(Some(Reason::LeftAudience)))?;
        match found.status {
            Status::Active => Ok(found),
            // Deactivating comes before the checkpoint, so this is also what a replay after a crash
            // finds.
            Status::Gone => Err(RecipientState::Failed(Reason::Gone)),
            Status::Invalid => Err(RecipientState::Failed(Reason::InvalidAddress)),
            Status::Damaged => Err(RecipientState::Failed(Reason::Damaged)),
        }
    }

    /// Returns the id and the start of the original broadcast, which is this one unless it is a
    /// retry. The audience was chosen at that start.
    pub fn first(&self) -> (BroadcastId, Time) {
        self.spec
            .retry_of
            .as_ref()
            .map_or((self.id, self.spec.schedule.starts_at), |retry| retry.first)
    }

    /// A retry gives everybody the variant that they were first meant to get.
    pub fn variant_for(&self, person: impl FnOnce() -> Person) -> Option<u8> {
        let variants = &self.spec.variants;
        (!variants.is_empty()).then(|| Variant::choose(variants, self.first().0, &person()))
    }

    /// Returns true if its audience's size was not known when it was accepted.
    pub fn is_sized_later(&self) -> bool {
        self.spec.schedule.starts_at > self.created_at && !self.has_inline_recipients()
    }

    pub fn has_inline_recipients(&self) -> bool {
        self.spec.summary.recipient_count.is_some()
    }
}

/// Where a retry or a correction stands in its family. Its serialised form is stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// The broadcast with which the family began. It has the position 0.
    pub founder: BroadcastId,
    pub position: u32,
}
