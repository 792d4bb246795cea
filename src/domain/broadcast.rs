use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Audience, AudienceSummary, ByUser, Destination, Invalid, Message, PushHosts, Reason, RecipientState, Schedule,
    Status, Subscription, SubscriptionKey, Time, Totals, Warning,
};

const MAX_WARNINGS: usize = 20;

/// A version 7 UUID, so ids sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BroadcastId(Uuid);

impl BroadcastId {
    pub fn generate() -> Self {
        Self(Uuid::now_v7())
    }

    pub fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self)
    }
}

impl TryFrom<String> for BroadcastId {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, uuid::Error> {
        Uuid::try_parse(&text).map(Self)
    }
}

impl From<BroadcastId> for String {
    fn from(id: BroadcastId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for BroadcastId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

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

pub fn check_rate(rate: f64) -> Result<f64, Invalid> {
    let detail = "`rate` is in messages a second and must be above zero; leave it out for no limit";
    if rate > 0.0 { Ok(rate) } else { Err(Invalid::new("invalid_rate", "rate", detail)) }
}

/// The part of a broadcast that never changes. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub message: Message,
    pub schedule: Schedule,
    pub delivery: Delivery,
    pub summary: AudienceSummary,
    pub replaces: Option<BroadcastId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// Its users' variables are stored beside it until it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_variables: bool,
}

impl Spec {
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// The oldest stored format whose nodes would send it rightly.
    pub fn oldest_reader(&self) -> u32 {
        let AudienceSummary { except_destinations, filter, .. } = &self.summary;
        if self.message.fits_format_1() && except_destinations.is_none() && filter.is_none() { 1 } else { 2 }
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
    /// `None` for inline recipients, and once the broadcast has ended.
    pub audience: Option<Arc<Audience>>,
    pub control: Control,
    pub listing: Listing,
    pub ending: Option<Ending>,
}

impl Broadcast {
    pub fn state(&self) -> State {
        match (&self.ending, self.control) {
            (Some(_), Control { cancelled: true, .. }) => State::Cancelled,
            (Some(_), _) => State::Finished,
            (None, Control { paused: true, cancelled: false, .. }) => State::Paused,
            (None, _) if self.listing.horizon.is_none() => State::Scheduled,
            (None, _) => State::Sending,
        }
    }

    /// The check before every attempt. Returns the subscription if it may be sent to through `destination`, and
    /// otherwise how the recipient ends.
    pub fn check_recipient(
        &self,
        found: Option<Subscription>,
        users: &ByUser,
        destination: &Destination,
        hosts: &PushHosts,
    ) -> Result<Subscription, RecipientState> {
        let belongs = |found: &Subscription| {
            hosts.destination(&found.address) == destination
                && self.audience.as_ref().is_some_and(|audience| audience.includes(found, users, hosts))
        };
        let found = found.filter(belongs).ok_or(RecipientState::Cancelled)?;
        match found.status {
            Status::Active => Ok(found),
            // Deactivating comes before the checkpoint, so this is also what a replay after a crash finds.
            Status::Gone => Err(RecipientState::Failed(Reason::Gone)),
            Status::Invalid => Err(RecipientState::Failed(Reason::InvalidAddress)),
        }
    }

    pub fn has_inline_recipients(&self) -> bool {
        self.spec.summary.recipient_count.is_some()
    }
}
