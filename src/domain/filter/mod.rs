//! `audience.where`: a part of MongoDB's query language, with MongoDB's meaning.

mod condition;
mod parse;
mod query;
mod warnings;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use query::Query;

use crate::domain::{AttributeNames, Attributes, Invalid, Subscription, Time};
use condition::{Condition, Subject};

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Source", into = "Source")]
pub struct Filter {
    source: Source,
    condition: Condition,
    names: AttributeNames,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Source {
    query: Query,
    /// What `$ago` counts back from.
    start: Time,
}

impl TryFrom<Source> for Filter {
    type Error = Invalid;

    fn try_from(source: Source) -> Result<Self, Invalid> {
        let condition = parse::parse(&source.query.0, source.start)?;
        let names = AttributeNames::new(condition.comparisons().into_iter().filter_map(|one| one.subject.attribute()));
        Ok(Self { names, source, condition })
    }
}

impl From<Filter> for Source {
    fn from(filter: Filter) -> Self {
        filter.source
    }
}

impl Filter {
    pub fn new(query: Query, start: Time) -> Result<Self, Invalid> {
        Source { query, start }.try_into()
    }

    pub fn attribute_names(&self) -> &[String] {
        self.names.all()
    }

    pub fn matches(&self, subscription: &Subscription, of_user: &Attributes) -> bool {
        let (profile, registered_at) = (&subscription.profile, subscription.registered_at);
        let values = self.names.pick([&profile.attributes, of_user]);
        self.condition.holds(&|subject, test| {
            let own: Option<Value> = match subject {
                Subject::Attribute(name) => {
                    return test.holds(self.names.place_of(name).and_then(|place| values[place].as_ref()));
                }
                Subject::Topics => Some(profile.topics.iter().map(|topic| topic.0.as_str()).collect()),
                Subject::Locale => profile.locale.as_deref().map(Value::from),
                Subject::Timezone => profile.timezone.as_deref().map(Value::from),
                Subject::RegisteredAt => Some(registered_at.rfc3339().into()),
            };
            test.holds(own.as_ref())
        })
    }
}

#[cfg(test)]
mod tests;
