use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Audience, AudienceInput, AudienceSummary, Channel, Destination, Invalid, Members, Message, Notification, Priority,
    PushHosts, Reason, RecipientState, Schedule, Status, Subscription, SubscriptionKey, Target, Time, Totals, Warning,
};

const DEFAULT_TTL: u32 = 24 * 3600;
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

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebPushInput {
    /// Replaces what browsers would receive. Text is sent as it is, anything else as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
    /// Merged over the browser's notification.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub notification: Option<Members>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewBroadcast)]
pub struct BroadcastInput {
    audience: AudienceInput,
    notification: Option<Notification>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    data: Option<Members>,
    /// Seconds for which the provider keeps the message; one day by default.
    #[schema(maximum = 2_419_200)]
    ttl: Option<u32>,
    priority: Option<Priority>,
    collapse_key: Option<String>,
    /// Merged over FCM's message.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    fcm: Option<Members>,
    webpush: Option<WebPushInput>,
    /// Merged over APNs's payload; its `headers` set `apns-*` headers.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    apns: Option<Members>,
    #[schema(format = DateTime)]
    send_at: Option<String>,
    #[schema(example = "09:00")]
    local_time: Option<String>,
    default_timezone: Option<String>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
    /// Messages a second, over all destinations and nodes.
    rate: Option<f64>,
    locales: Option<BTreeMap<String, Notification>>,
    /// An earlier broadcast to cancel and to take the tag of.
    pub replaces: Option<String>,
    delivery: Option<Delivery>,
    /// Show the audience's size and each provider's message; store and send nothing.
    pub dry_run: Option<bool>,
}

impl BroadcastInput {
    /// The same for two bodies that differ only in spacing, member order and nulls.
    pub fn fingerprint(&self) -> String {
        fn drop_nulls(value: &mut Value) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(drop_nulls),
                Value::Object(members) => members.retain(|name, value| {
                    if !["data", "fcm", "apns", "webpush"].contains(&name.as_str()) {
                        drop_nulls(value);
                    }
                    !value.is_null()
                }),
                _ => {}
            }
        }
        let mut value = serde_json::json!(self);
        // Without nulls, a member that a later release adds does not change an earlier body's fingerprint.
        drop_nulls(&mut value);
        value.sort_all_objects();
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, value.to_string().as_bytes()))
    }

    /// `replaced` is the broadcast that `replaces` names.
    pub fn check(
        self,
        app: Arc<str>,
        hosts: &PushHosts,
        replaced: Option<&Broadcast>,
        now: Time,
    ) -> Result<(Broadcast, Target), Invalid> {
        let id = BroadcastId::generate();
        let summary = self.audience.summary();
        let (mut target, warnings) = self.audience.check(hosts).map_err(|invalid| invalid.within("audience"))?;
        let webpush = self.webpush.unwrap_or_default();
        let earlier = replaced.map(|broadcast| &broadcast.spec.message);
        let usual_priority = if self.notification.is_some() { Priority::High } else { Priority::Normal };
        let mut message = Message {
            notification: self.notification,
            locales: BTreeMap::new(),
            given_locales: BTreeMap::new(),
            data: self.data,
            ttl: self.ttl.unwrap_or(DEFAULT_TTL),
            priority: self.priority.unwrap_or(usual_priority),
            priority_given: self.priority.is_some(),
            tag: earlier
                .map(|earlier| earlier.tag.clone())
                .or(self.collapse_key.clone())
                .unwrap_or_else(|| id.to_string()),
            collapse_key: earlier.and_then(|earlier| earlier.collapse_key.clone()).or(self.collapse_key),
            fcm: self.fcm,
            apns: self.apns,
            webpush_payload: webpush.payload,
            webpush_notification: webpush.notification,
        };
        message.check()?;
        message.translate(self.locales.unwrap_or_default())?;
        if message.is_for_browsers_only() {
            target.keep_only(Channel::WebPush);
        }
        let (send_at, expires_at) = (self.send_at.as_deref(), self.expires_at.as_deref());
        let mut spec = Spec {
            message,
            schedule: Schedule::new(send_at, expires_at, self.local_time.as_deref(), self.default_timezone, now)?,
            delivery: self.delivery.unwrap_or_default(),
            summary,
            replaces: replaced.map(|broadcast| broadcast.id),
            warnings: Vec::new(),
        };
        spec.warn(warnings);
        let broadcast = Broadcast {
            id,
            app,
            created_at: now,
            spec: Arc::new(spec),
            audience: match &target {
                Target::Registered(audience) => Some(Arc::new(audience.clone())),
                Target::Inline(_) => None,
            },
            control: Control { rate: self.rate.map(check_rate).transpose()?, ..Control::default() },
            listing: Listing::default(),
            ending: None,
        };
        Ok((broadcast, target))
    }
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
        if self.message.fits_format_1() && self.summary.except_destinations.is_none() { 1 } else { 2 }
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
        destination: &Destination,
        hosts: &PushHosts,
    ) -> Result<Subscription, RecipientState> {
        let belongs = |found: &Subscription| {
            hosts.destination(&found.address) == destination
                && self.audience.as_ref().is_some_and(|audience| audience.includes(found, hosts))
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
