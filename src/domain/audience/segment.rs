//! An audience that is saved under a name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::filter::Query;
use super::input::AudienceInput;
use crate::domain::{Definition, DefinitionKind, Invalid, Name};

/// Its serialised form is stored.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    /// In a request it may be left out, and is otherwise the name in the path.
    pub name: Option<Name>,
    pub audience: AudienceInput,
}

impl Definition for Segment {
    const KIND: DefinitionKind = DefinitionKind::Segment;

    fn name_mut(&mut self) -> &mut Option<Name> {
        &mut self.name
    }
}

impl Segment {
    /// Refuses the members that make sense for one broadcast only.
    pub fn check_members(&self) -> Result<(), Invalid> {
        let audience = &self.audience;
        let members = [
            ("recipients", audience.recipients.is_some()),
            ("segment", audience.segment.is_some()),
            ("after", audience.after.is_some()),
        ];
        let Some((member, _)) = members.iter().find(|(_, is_given)| *is_given) else {
            return Ok(());
        };
        let detail = format!("a segment cannot have `{member}`; give that with the broadcast");
        Err(Invalid::new("invalid_audience", *member, detail).within("audience"))
    }

    /// Takes the user out of its lists. Returns false if they were in none.
    pub fn erase(&mut self, user: &Name) -> bool {
        let audience = &mut self.audience;
        let mut was_named = false;
        for list in audience.users.iter_mut().chain(&mut audience.except_users) {
            was_named |= list.contains(user);
            list.retain(|listed| listed != user);
        }
        was_named
    }

    /// Puts a count in the place of each list of users, for a reader who may not see users.
    pub fn audience_without_users(&self) -> serde_json::Value {
        let mut audience = self.audience.clone();
        let lists = [
            ("user_count", audience.users.take()),
            ("except_user_count", audience.except_users.take()),
        ];
        let mut shown = json!(audience);
        for (member, list) in lists {
            if let Some(users) = list {
                shown[member] = users.len().into();
            }
        }
        shown
    }
}

/// Returns what is in both lists. A missing list allows everything.
fn in_both<T: Ord>(own: Option<Vec<T>>, saved: Option<Vec<T>>) -> Option<Vec<T>> {
    match (own, saved) {
        (Some(mut own), Some(saved)) => {
            let saved = BTreeSet::from_iter(saved);
            own.retain(|item| saved.contains(item));
            Some(own)
        }
        (own, saved) => own.or(saved),
    }
}

fn in_either<T: Ord>(own: Option<Vec<T>>, saved: Option<Vec<T>>) -> Option<Vec<T>> {
    match (own, saved) {
        (Some(own), Some(saved)) => {
            let all: BTreeSet<_> = own.into_iter().chain(saved).collect();
            Some(all.into_iter().collect())
        }
        (own, saved) => own.or(saved),
    }
}

impl AudienceInput {
    /// Adds the conditions of the segment that it names, so that its own narrow those.
    pub fn add_segment(&mut self, segment: Segment) {
        let saved = segment.audience;
        self.users = in_both(self.users.take(), saved.users);
        self.subscriptions = in_both(self.subscriptions.take(), saved.subscriptions);
        self.channels = in_both(self.channels.take(), saved.channels);
        self.except_topics = in_either(self.except_topics.take(), saved.except_topics);
        self.except_users = in_either(self.except_users.take(), saved.except_users);
        self.except_destinations =
            in_either(self.except_destinations.take(), saved.except_destinations);
        self.filter = match (self.filter.take(), saved.filter) {
            (Some(own), Some(saved)) => Some(Query(json!({"$and": [saved, own]}))),
            (own, saved) => own.or(saved),
        };
        // A device may have one topic of each list, so the two lists cannot be made one.
        match self.topics {
            Some(_) => self.segment_topics = saved.topics,
            None => self.topics = saved.topics,
        }
        match self.sample {
            Some(_) => self.segment_sample = saved.sample,
            None => self.sample = saved.sample,
        }
        self.all = self.all.or(saved.all);
        if self.selects() {
            self.all.take_if(|all| *all);
        }
    }
}
