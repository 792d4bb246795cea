//! Which of an app's broadcasts to list, and the index that finds them soonest.

use crate::domain::{BroadcastId, Name, State};

/// A broadcast must meet all of these conditions. A store may return more than they ask for, where
/// a field's comment says so.
#[derive(Clone, Default)]
pub struct Search {
    /// This also finds the broadcasts that are on their way into the state.
    pub state: Option<State>,
    pub only_unfinished: bool,
    /// This also finds the personal sends that are not in the index by person.
    pub only_campaigns: bool,
    /// This finds only the broadcasts that are not in the index by person.
    pub only_unnamed: bool,
    pub category: Option<Name>,
    pub name: Option<Name>,
    /// This finds a reference whoever owns it.
    pub reference: Option<Name>,
    /// This is the id of the key that made the broadcasts.
    pub author: Option<String>,
    pub after: Option<BroadcastId>,
    pub before: Option<BroadcastId>,
}

impl Search {
    pub(super) fn is_for_unfinished(&self) -> bool {
        self.only_unfinished
            || matches!(
                self.state,
                Some(State::Scheduled | State::Sending | State::Paused)
            )
    }

    /// Returns the index that narrows it most. Every store gives its indexes these names.
    pub(super) fn index(&self) -> &'static str {
        match self {
            Self {
                reference: Some(_), ..
            } => "by_reference",
            Self {
                author: Some(_), ..
            } => "by_author",
            Self {
                only_campaigns: true,
                ..
            } => "campaigns",
            _ if self.is_for_unfinished() => "to_attend",
            Self { name: Some(_), .. } => "by_name",
            Self {
                state: Some(State::Cancelled),
                ..
            } => "cancelled",
            Self {
                category: Some(_), ..
            } => "by_category",
            _ => "by_app",
        }
    }

    /// The ids lie between these two texts.
    pub(super) fn bounds(&self) -> [String; 2] {
        [
            self.after.map(String::from).unwrap_or_default(),
            upper_bound(self.before),
        ]
    }
}

pub(super) fn upper_bound(before: Option<BroadcastId>) -> String {
    // "g" sorts after every UUID.
    before.map_or_else(|| "g".into(), String::from)
}
