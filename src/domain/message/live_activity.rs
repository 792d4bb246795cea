//! A broadcast that starts, updates or ends a Live Activity on iPhones.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::content::Members;
use crate::domain::{ActivityToken, Invalid, Name, Time, check_depth, parse_instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActivityEvent {
    Start,
    Update,
    End,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewLiveActivity)]
pub struct LiveActivityInput {
    pub event: ActivityEvent,
    /// Your own name for the activity, such as `order-1001`.
    pub id: Name,
    /// It must decode as the app's `ContentState`.
    #[schema(value_type = BTreeMap<String, Value>)]
    state: Members,
    /// For a start: the name of the app's `ActivityAttributes` type.
    r#type: Option<Name>,
    /// For a start: the values of that type.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<Members>,
    /// From this time, the phone shows the state as out of date.
    #[schema(format = DateTime)]
    stale_at: Option<String>,
    /// For an end: when the activity leaves the lock screen.
    #[schema(format = DateTime)]
    dismiss_at: Option<String>,
    /// Of an app's activities, the one with the highest is shown first.
    relevance: Option<f64>,
}

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveActivity {
    pub event: ActivityEvent,
    pub id: Name,
    pub state: Members,
    pub r#type: Option<Name>,
    pub attributes: Option<Members>,
    pub stale_at: Option<Time>,
    pub dismiss_at: Option<Time>,
    pub relevance: Option<f64>,
    /// This is in seconds. A phone shows the state that has the highest.
    pub timestamp: i64,
}

impl LiveActivityInput {
    pub fn check(self, has_notification: bool, now: Time) -> Result<LiveActivity, Invalid> {
        let is_start = self.event == ActivityEvent::Start;
        let only_for_start = "a start has `type` and `attributes`, and no other event does";
        let rules = [
            (
                "live_activity.type",
                self.r#type.is_some() == is_start,
                only_for_start,
            ),
            (
                "live_activity.attributes",
                self.attributes.is_some() == is_start,
                only_for_start,
            ),
            (
                "notification",
                has_notification || !is_start,
                "a start needs a `notification`, which Apple shows as its alert",
            ),
        ];
        if let Some((field, _, detail)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(Invalid::new("invalid_live_activity", field, detail));
        }
        let attributes = self.attributes.iter().flat_map(Members::values);
        for value in self.state.values().chain(attributes) {
            check_depth("live_activity", value)?;
        }
        let time = |field, text: Option<String>| text.map(|text| parse_instant(field, &text));
        Ok(LiveActivity {
            event: self.event,
            id: self.id,
            state: self.state,
            r#type: self.r#type,
            attributes: self.attributes,
            stale_at: time("live_activity.stale_at", self.stale_at).transpose()?,
            dismiss_at: time("live_activity.dismiss_at", self.dismiss_at).transpose()?,
            relevance: self.relevance,
            timestamp: now.seconds(),
        })
    }
}

impl LiveActivity {
    /// Returns the tokens that it is for.
    pub fn tokens(&self) -> ActivityToken {
        match &self.r#type {
            Some(name) => ActivityToken::Type(name.clone()),
            None => ActivityToken::Id(self.id.clone()),
        }
    }

    /// Whether it cancels what is left of an earlier broadcast of its activity. A start that is
    /// still going out survives an update, or some phones would never show the activity.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match self.event {
            ActivityEvent::Start => false,
            ActivityEvent::Update => earlier.event != ActivityEvent::Start,
            ActivityEvent::End => true,
        }
    }
}
