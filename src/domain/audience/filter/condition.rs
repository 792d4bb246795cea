//! A filter once it is parsed, and what it means.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde_json::Value;

use crate::domain::subscriber::scalar::Scalar;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Compare(Comparison),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The path of the comparison in the request.
    pub field: String,
    pub subject: Subject,
    pub test: Test,
    /// The comparison is under `$ne`, `$nin`, `$exists: false` or `$nor`. The fewer subscriptions
    /// pass its test, the larger the audience is.
    pub is_negative: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Attribute(String),
    Topics,
    Locale,
    Timezone,
    RegisteredAt,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Exists,
    /// The value, or an item of it, is one of these.
    Among(Choices),
    /// Each of these is the value or an item of it, and there is at least one.
    HasAll(Choices),
    /// The value, or an item of it, compares to the bound in one of these ways.
    Beyond(Bound, &'static [Ordering]),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Value(Value),
    Moment(Timestamp),
}

/// Values that are kept distinct and sorted, so that a long list costs little more than a short
/// one.
#[derive(Clone, Debug, PartialEq)]
pub struct Choices(Vec<Value>);

fn sort_order(a: &Value, b: &Value) -> Ordering {
    match (Scalar::of(a), Scalar::of(b)) {
        (Some(a), Some(b)) => a.sort_order(b),
        (None, None) => compare_lists(a, b, Scalar::sort_order),
        (a, b) => a.is_some().cmp(&b.is_some()),
    }
}

fn compare_lists<'a>(
    a: &'a Value,
    b: &'a Value,
    order: impl Fn(Scalar<'a>, Scalar<'a>) -> Ordering,
) -> Ordering {
    let mut pairs = Scalar::all_in(a)
        .zip(Scalar::all_in(b))
        .map(|(a, b)| order(a, b));
    let length = |list: &Value| list.as_array().map(Vec::len);
    pairs
        .find(|ordering| ordering.is_ne())
        .unwrap_or_else(|| length(a).cmp(&length(b)))
}

impl Choices {
    pub fn new(mut values: Vec<Value>) -> Self {
        values.sort_by(sort_order);
        values.dedup_by(|a, b| sort_order(a, b).is_eq());
        Self(values)
    }

    pub fn values(&self) -> &[Value] {
        &self.0
    }

    /// Returns the indexes of the choices that equal `value` or one of its items.
    fn found_in(&self, value: &Value) -> impl Iterator<Item = usize> {
        let candidates = value.as_array().into_iter().flatten().chain([value]);
        candidates.filter_map(|candidate| {
            self.0
                .binary_search_by(|choice| sort_order(choice, candidate))
                .ok()
        })
    }
}

impl Test {
    pub fn holds(&self, value: Option<&Value>) -> bool {
        let Some(value) = value else { return false };
        let is_beyond = |bound: Scalar, ways: &[Ordering]| {
            Scalar::all_in(value)
                .any(|item| item.compare(bound).is_some_and(|way| ways.contains(&way)))
        };
        match self {
            Self::Exists => true,
            Self::Among(choices) => choices.found_in(value).next().is_some(),
            Self::HasAll(choices) => {
                let found: std::collections::BTreeSet<_> = choices.found_in(value).collect();
                !found.is_empty() && found.len() == choices.0.len()
            }
            Self::Beyond(Bound::Moment(moment), ways) => is_beyond(Scalar::Time(*moment), ways),
            Self::Beyond(Bound::Value(bound), ways) => match Scalar::of(bound) {
                Some(bound) => is_beyond(bound, ways),
                None => {
                    let order =
                        |a: Scalar, b: Scalar| a.compare(b).unwrap_or_else(|| a.sort_order(b));
                    value.is_array() && ways.contains(&compare_lists(value, bound, order))
                }
            },
        }
    }

    /// The values that it looks for, if it does not compare with a bound.
    pub fn choices(&self) -> Option<&[Value]> {
        match self {
            Self::Among(choices) | Self::HasAll(choices) => Some(choices.values()),
            Self::Exists | Self::Beyond(..) => None,
        }
    }
}

impl Subject {
    pub fn attribute(&self) -> Option<&str> {
        match self {
            Self::Attribute(name) => Some(name),
            _ => None,
        }
    }
}

impl Condition {
    pub fn holds(&self, passes: &impl Fn(&Comparison) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(passes)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(passes)),
            Self::Not(part) => !part.holds(passes),
            Self::Compare(comparison) => passes(comparison),
        }
    }

    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(Self::comparisons).collect()
            }
            Self::Not(part) => part.comparisons(),
            Self::Compare(comparison) => vec![comparison],
        }
    }
}
