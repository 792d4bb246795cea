//! `audience.where`: a part of MongoDB's query language, with MongoDB's meaning.

mod condition;
mod parse;
mod query;
mod warnings;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use query::Query;

use crate::domain::{Attributes, Invalid, Subscription, Time};
use condition::{Condition, Subject};

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Source", into = "Source")]
pub struct Filter {
    source: Source,
    condition: Condition,
    /// Of the attributes that it reads, in order.
    names: Vec<String>,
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
        let names: BTreeSet<_> =
            condition.comparisons().into_iter().filter_map(|one| one.subject.attribute()).collect();
        Ok(Self { names: names.into_iter().map(str::to_owned).collect(), source, condition })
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
        &self.names
    }

    pub fn matches(&self, subscription: &Subscription, of_user: &Attributes) -> bool {
        let (profile, registered_at) = (&subscription.profile, subscription.registered_at);
        let values = Attributes::pick([&profile.attributes, of_user], &self.names);
        self.condition.holds(&|subject, test| {
            let own: Option<Value> = match subject {
                Subject::Attribute(name) => {
                    return test.holds(self.names.binary_search(name).ok().and_then(|place| values[place].as_ref()));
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
