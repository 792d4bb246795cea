//! `audience.where`: a part of MongoDB's query language, with MongoDB's meaning.

mod condition;
mod parse;
mod query;
mod warnings;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use query::Query;

pub use warnings::TypesInUse;

use crate::domain::message::locale::locale_meanings;
use crate::domain::subscriber::zone::zone_meaning;
use crate::domain::{
    AttributeNames, Attributes, Declarations, Invalid, Subscription, Time, Warning,
};
use condition::{Comparison, Condition, Subject};

/// A parsed filter. Only its `Source` is stored, and that is parsed again when it is read.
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
    /// What `$ago` and `$ahead` count from.
    start: Time,
    /// The declared types of the filter's attributes, as they were when it was accepted.
    #[serde(default, skip_serializing_if = "Declarations::is_empty")]
    declared: Declarations,
}

impl TryFrom<Source> for Filter {
    type Error = Invalid;

    fn try_from(mut source: Source) -> Result<Self, Invalid> {
        let condition = parse::parse(&source.query.0, source.start, &source.declared)?;
        let comparisons = condition.comparisons();
        let attributes = comparisons
            .into_iter()
            .filter_map(|comparison| comparison.subject.attribute());
        let names = AttributeNames::new(attributes);
        source.declared = source.declared.of_names(names.all());
        Ok(Self {
            names,
            source,
            condition,
        })
    }
}

impl From<Filter> for Source {
    fn from(filter: Filter) -> Self {
        filter.source
    }
}

impl Filter {
    pub fn new(query: Query, start: Time, declared: &Declarations) -> Result<Self, Invalid> {
        Source {
            query,
            start,
            declared: declared.clone(),
        }
        .try_into()
    }

    pub fn attribute_names(&self) -> &[String] {
        self.names.all()
    }

    /// Whether the filter needs users' records. Conditions on language and zone do, since a user's
    /// attributes may supply those.
    pub fn reads_users(&self) -> bool {
        let is_of_device = |comparison: &&Comparison| {
            matches!(comparison.subject, Subject::Topics | Subject::RegisteredAt)
        };
        !self.condition.comparisons().iter().all(is_of_device)
    }

    pub fn matches(&self, subscription: &Subscription, of_user: &Attributes) -> bool {
        let candidate = Candidate::new(self, subscription, of_user);
        self.condition
            .holds(&|comparison| candidate.passes(comparison))
    }

    /// Starts to watch the negative conditions, to find those that leave nobody out.
    pub fn exclusions(&self) -> Exclusions<'_> {
        let mut idle = self.condition.comparisons();
        idle.retain(|comparison| comparison.is_negative && comparison.test.choices().is_some());
        Exclusions { filter: self, idle }
    }
}

/// A subscription, with the values that a filter reads of it.
struct Candidate<'a> {
    names: &'a AttributeNames,
    values: Vec<Option<Value>>,
    subscription: &'a Subscription,
    of_user: &'a Attributes,
}

impl<'a> Candidate<'a> {
    fn new(filter: &'a Filter, subscription: &'a Subscription, of_user: &'a Attributes) -> Self {
        let names = &filter.names;
        let mut values = names.pick([&subscription.profile.attributes, of_user]);
        for (name, declared) in &filter.source.declared.0 {
            if let Some(place) = names.place_of(name) {
                values[place] = values[place]
                    .take()
                    .and_then(|stored| declared.read_to_compare(&stored));
            }
        }
        Self {
            names,
            values,
            subscription,
            of_user,
        }
    }

    fn passes(&self, Comparison { subject, test, .. }: &Comparison) -> bool {
        let profile = &self.subscription.profile;
        let by_meaning = test.choices().is_some();
        let own: Option<Value> = match subject {
            Subject::Attribute(name) => {
                let place = self.names.place_of(name);
                let value = place.and_then(|place| self.values[place].as_ref());
                return test.holds(value);
            }
            Subject::Topics => Some(
                profile
                    .topics
                    .iter()
                    .map(|topic| topic.0.as_str())
                    .collect(),
            ),
            Subject::Locale if by_meaning => profile
                .locale_with(self.of_user)
                .map(|tag| locale_meanings(&tag).into()),
            Subject::Locale => profile.locale_with(self.of_user).map(Value::from),
            Subject::Timezone if by_meaning => profile
                .timezone_with(self.of_user)
                .and_then(|name| zone_meaning(&name))
                .map(Value::from),
            Subject::Timezone => profile.timezone_with(self.of_user).map(Value::from),
            Subject::RegisteredAt => Some(self.subscription.registered_at.rfc3339().into()),
        };
        test.holds(own.as_ref())
    }
}

/// Finds the negative conditions that leave nobody out, such as `$ne` with a value in the wrong
/// letter case.
pub struct Exclusions<'a> {
    filter: &'a Filter,
    /// The conditions that have left nobody out so far.
    idle: Vec<&'a Comparison>,
}

impl Exclusions<'_> {
    /// Call this for everybody who would be in the audience without the filter.
    pub fn note(&mut self, subscription: &Subscription, of_user: &Attributes) {
        if !self.idle.is_empty() {
            let candidate = Candidate::new(self.filter, subscription, of_user);
            self.idle.retain(|comparison| !candidate.passes(comparison));
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.idle.iter().map(|Comparison { field, .. }| {
            let detail =
                format!("`{field}` leaves nobody out; check its value, which is case-sensitive");
            Warning::new("excludes_nobody", format!("audience.{field}"), detail)
        })
    }
}

#[cfg(test)]
mod tests;
