//! Conditions that are probably mistakes, judged by the attributes that are in use.

use std::collections::{BTreeMap, BTreeSet};

use super::Filter;
use super::condition::{Bound, Comparison, Subject, Test};
use crate::domain::AttributeType::{self, List, Text, Time};
use crate::domain::scalar::Scalar;
use crate::domain::{Warning, excerpt};

const MAX_WARNINGS: usize = 20;

impl Filter {
    /// `in_use` has the types of each of the filter's attributes that somebody has.
    pub fn warnings(&self, in_use: &BTreeMap<String, BTreeSet<AttributeType>>) -> Vec<Warning> {
        let comparisons = self.condition.comparisons().into_iter();
        comparisons.filter_map(|comparison| warning(comparison, in_use)).take(MAX_WARNINGS).collect()
    }
}

fn warning(
    Comparison { field, subject, test }: &Comparison,
    in_use: &BTreeMap<String, BTreeSet<AttributeType>>,
) -> Option<Warning> {
    let field = format!("audience.{field}");
    let present = match subject {
        Subject::Attribute(name) => match in_use.get(name) {
            Some(types) => types.clone(),
            None => {
                let detail = format!("nobody has the attribute `{}`; names are case-sensitive", excerpt(name));
                return Some(Warning::new("unknown_attribute", field, detail));
            }
        },
        Subject::Topics => [List, Text, Time].into(),
        Subject::Locale | Subject::Timezone => [Text].into(),
        Subject::RegisteredAt => [Time].into(),
    };
    let kind_of = |value| Scalar::of(value).map_or(List, Scalar::kind);
    let absent = match test {
        Test::Exists => None,
        Test::Among(choices) | Test::HasAll(choices) => {
            choices.values().iter().map(kind_of).find(|kind| !present.contains(kind))
        }
        Test::Beyond(Bound::Value(bound), _) => Some(kind_of(bound)).filter(|kind| !present.contains(kind)),
        Test::Beyond(Bound::Moment(_), _) => Some(Time).filter(|kind| !present.contains(kind)),
    }?;
    let names: Vec<_> = present.iter().map(<&str>::from).collect();
    let detail = format!(
        "`{field}` compares with a value of the type {}, and those in use there are of the type {}",
        <&str>::from(absent),
        names.join(" or ")
    );
    Some(Warning::new("attribute_type", field, detail))
}
