//! Conditions that are probably mistakes, judged by the attributes that are in use. A mistake that
//! narrows an audience gets a warning. One that would widen it is refused, since a message cannot
//! be called back.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Filter;
use super::condition::{Bound, Comparison, Subject, Test};
use crate::domain::AttributeType::{self, List, Text, Time};
use crate::domain::subscriber::scalar::Scalar;
use crate::domain::subscriber::zone::is_zone_meaning;
use crate::domain::{Invalid, Warning, excerpt, nearest_name};

const MAX_WARNINGS: usize = 20;

/// The types of each attribute that somebody has.
pub type TypesInUse = BTreeMap<String, BTreeSet<AttributeType>>;

impl Filter {
    /// `in_use` has at least the filter's own attributes. Any others in it may be suggested for a
    /// misspelt name.
    pub fn check_against(&self, in_use: &TypesInUse) -> Result<Vec<Warning>, Invalid> {
        let mut warnings = Vec::new();
        for comparison in self.condition.comparisons() {
            let is_declared = comparison
                .subject
                .attribute()
                .is_some_and(|name| self.source.declared.0.contains_key(name));
            let Some((code, fault)) = fault_of(comparison, is_declared, in_use) else {
                continue;
            };
            let field = format!("audience.{}", comparison.field);
            if !comparison.is_negative {
                warnings.push(Warning::new(code, field, fault));
            } else if !is_declared {
                let cure = match comparison.subject.attribute().map(excerpt) {
                    Some(name) => {
                        format!("mend it, or declare the attribute with PUT /v1/attributes/{name}")
                    }
                    None => "mend it".into(),
                };
                let detail =
                    format!("{fault}. The condition would therefore match everyone; {cure}");
                return Err(Invalid::new(code, field, detail));
            }
        }
        warnings.truncate(MAX_WARNINGS);
        Ok(warnings)
    }
}

/// If the comparison is probably a mistake, returns an error code and what is wrong.
fn fault_of(
    comparison: &Comparison,
    is_declared: bool,
    in_use: &TypesInUse,
) -> Option<(&'static str, String)> {
    let Comparison {
        field,
        subject,
        test,
        ..
    } = comparison;
    let present = match subject {
        Subject::Attribute(name) => match in_use.get(name) {
            Some(_) if is_declared => return None,
            Some(types) => types.clone(),
            None => return Some(("unknown_attribute", nobody_has(name, in_use))),
        },
        Subject::Topics => [List, Text, Time].into(),
        Subject::Locale | Subject::Timezone => [Text].into(),
        Subject::RegisteredAt => [Time].into(),
    };
    let mut texts = test
        .choices()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    if let Some(name) = texts.find(|text| *subject == Subject::Timezone && !is_zone_meaning(text)) {
        return Some((
            "unknown_timezone",
            format!("`{}` is not a known time zone", excerpt(name)),
        ));
    }
    let kind_of = |value| Scalar::of(value).map_or(List, Scalar::kind);
    let absent = match test {
        Test::Exists => None,
        Test::Among(choices) | Test::HasAll(choices) => choices
            .values()
            .iter()
            .map(kind_of)
            .find(|kind| !present.contains(kind)),
        Test::Beyond(Bound::Value(bound), _) => {
            Some(kind_of(bound)).filter(|kind| !present.contains(kind))
        }
        Test::Beyond(Bound::Moment(_), _) => Some(Time).filter(|kind| !present.contains(kind)),
    }?;
    let names: Vec<_> = present.iter().map(<&str>::from).collect();
    let fault = format!(
        "`audience.{field}` compares with a value of the type {}, and those in use there are of \
         the type {}",
        <&str>::from(absent),
        names.join(" or ")
    );
    Some(("attribute_type", fault))
}

fn nobody_has(name: &str, in_use: &TypesInUse) -> String {
    let hint = match nearest_name(name, in_use.keys()) {
        Some(nearest) => format!("the nearest name is `{}`", excerpt(nearest)),
        None => "names are case-sensitive".into(),
    };
    format!("nobody has the attribute `{}`; {hint}", excerpt(name))
}
