//! Reads a query. Whatever is not understood is refused, since skipping it would widen the
//! audience.

use std::cmp::Ordering::{Equal, Greater, Less};

use serde_json::{Map, Value};

use super::condition::{Bound, Choices, Comparison, Condition, Subject, Test};
use crate::domain::message::locale::locale_meaning;
use crate::domain::subscriber::scalar::Scalar;
use crate::domain::subscriber::zone::zone_meaning;
use crate::domain::{
    Declarations, DeclaredType, Invalid, Time, check_attribute_name, excerpt, json_length,
    parse_duration,
};

const MAX_CONDITIONS: usize = 200;
const MAX_LEVELS: usize = 10;
const MAX_BYTES: usize = 1 << 20;
const OPERATORS: &str = "$eq, $ne, $in, $nin, $lt, $lte, $gt, $gte, $exists and $all";

fn refuse(field: &str, fault: impl std::fmt::Display) -> Invalid {
    Invalid::new("invalid_filter", field, format!("`{field}` {fault}"))
}

fn not(condition: Condition) -> Condition {
    Condition::Not(condition.into())
}

pub fn parse(query: &Value, start: Time, declared: &Declarations) -> Result<Condition, Invalid> {
    if json_length(query) > MAX_BYTES {
        return Err(refuse(
            "where",
            "is over 1 MiB long; mark those people with one attribute instead",
        ));
    }
    let mut parser = Parser {
        start,
        declared,
        conditions: 0,
        is_under_nor: false,
    };
    parser.query("where", query, 1)
}

struct Parser<'a> {
    start: Time,
    declared: &'a Declarations,
    conditions: usize,
    is_under_nor: bool,
}

impl Parser<'_> {
    fn none_of(&mut self, field: &str, list: &Value, level: usize) -> Result<Condition, Invalid> {
        let was_under_nor = std::mem::replace(&mut self.is_under_nor, true);
        let parts = self.queries(field, list, level)?;
        self.is_under_nor = was_under_nor;
        Ok(not(Condition::Any(parts)))
    }

    fn query(&mut self, field: &str, query: &Value, level: usize) -> Result<Condition, Invalid> {
        let Some(members) = query.as_object().filter(|members| !members.is_empty()) else {
            let fault = "must be an object with a condition, such as {\"plan\": \"pro\"}; \
                         leave it out for none";
            return Err(refuse(field, fault));
        };
        if level > MAX_LEVELS {
            let fault = format!("is over {MAX_LEVELS} levels deep; flatten it");
            return Err(refuse("where", fault));
        }
        let mut parts = Vec::new();
        for (name, value) in members {
            let field = format!("{field}.{}", excerpt(name));
            let part = match name.as_str() {
                "$and" => Condition::All(self.queries(&field, value, level)?),
                "$or" => Condition::Any(self.queries(&field, value, level)?),
                "$nor" => self.none_of(&field, value, level)?,
                _ => self.condition_on(&field, subject(&field, name)?, value)?,
            };
            parts.push(part);
        }
        Ok(Condition::All(parts))
    }

    fn queries(
        &mut self,
        field: &str,
        list: &Value,
        level: usize,
    ) -> Result<Vec<Condition>, Invalid> {
        let queries = list.as_array().filter(|queries| !queries.is_empty());
        let queries =
            queries.ok_or_else(|| refuse(field, "must be an array with at least one condition"))?;
        queries
            .iter()
            .enumerate()
            .map(|(index, query)| self.query(&format!("{field}[{index}]"), query, level + 1))
            .collect()
    }

    fn condition_on(
        &mut self,
        field: &str,
        subject: Subject,
        value: &Value,
    ) -> Result<Condition, Invalid> {
        let Some(operators) = value.as_object() else {
            return self.operator(field, subject, "$eq", value);
        };
        if operators.is_empty() {
            return Err(refuse(
                field,
                format!("needs a value, or one of {OPERATORS}"),
            ));
        }
        let mut parts = Vec::new();
        for (name, operand) in operators {
            let field = format!("{field}.{}", excerpt(name));
            parts.push(self.operator(&field, subject.clone(), name, operand)?);
        }
        Ok(Condition::All(parts))
    }

    fn operator(
        &mut self,
        field: &str,
        subject: Subject,
        name: &str,
        operand: &Value,
    ) -> Result<Condition, Invalid> {
        self.conditions += 1;
        if self.conditions > MAX_CONDITIONS {
            return Err(refuse(
                "where",
                format!("has over {MAX_CONDITIONS} conditions; join some with $in"),
            ));
        }
        let choices = |list| self.choices(field, &subject, list);
        let bound = || self.bound(field, &subject, operand);
        let (test, is_negated) = match name {
            "$eq" | "$ne" => (
                Test::Among(choices(std::slice::from_ref(operand))?),
                name == "$ne",
            ),
            "$in" | "$nin" => (Test::Among(choices(list(field, operand)?)?), name == "$nin"),
            "$all" => (Test::HasAll(choices(list(field, operand)?)?), false),
            "$lt" => (Test::Beyond(bound()?, &[Less]), false),
            "$lte" => (Test::Beyond(bound()?, &[Less, Equal]), false),
            "$gt" => (Test::Beyond(bound()?, &[Greater]), false),
            "$gte" => (Test::Beyond(bound()?, &[Greater, Equal]), false),
            "$exists" => {
                let exists = operand
                    .as_bool()
                    .or(operand.as_f64().map(|number| number != 0.0));
                let exists = exists.ok_or_else(|| refuse(field, "must be true or false"))?;
                (Test::Exists, !exists)
            }
            "$ago" | "$ahead" => {
                return Err(refuse(
                    field,
                    format!(
                        r#"is a moment; compare with it, as in {{"$lt": {{"{name}": "30d"}}}}"#
                    ),
                ));
            }
            _ => {
                return Err(refuse(
                    field,
                    format!("is not an operator; there are {OPERATORS}"),
                ));
            }
        };
        let is_negative = is_negated || self.is_under_nor;
        let comparison = Condition::Compare(Comparison {
            field: field.to_owned(),
            subject,
            test,
            is_negative,
        });
        Ok(if is_negated {
            not(comparison)
        } else {
            comparison
        })
    }

    fn bound(&self, field: &str, subject: &Subject, operand: &Value) -> Result<Bound, Invalid> {
        let Some((direction, span)) = operand.as_object().and_then(relative_moment) else {
            return self.operand(field, subject, operand).map(Bound::Value);
        };
        if let Some((name, declared)) = self.declaration_of(subject)
            && declared != DeclaredType::Time
        {
            return Err(not_of_type(field, name, declared));
        }
        let start = self.start.timestamp();
        let moment = span
            .as_str()
            .and_then(parse_duration)
            .and_then(|span| match direction {
                "$ago" => start.checked_sub(span).ok(),
                _ => start.checked_add(span).ok(),
            });
        let unreadable = || {
            refuse(
                &format!("{field}.{direction}"),
                r#"must be a duration with its unit, such as "30d""#,
            )
        };
        moment.map(Bound::Moment).ok_or_else(unreadable)
    }

    fn choices(
        &self,
        field: &str,
        subject: &Subject,
        operands: &[Value],
    ) -> Result<Choices, Invalid> {
        let by_meaning = |operand: Value| match (subject, operand.as_str()) {
            (Subject::Locale, Some(tag)) => locale_meaning(tag).into(),
            (Subject::Timezone, Some(name)) => zone_meaning(name).map_or(operand, Value::from),
            _ => operand,
        };
        let choices = operands
            .iter()
            .map(|operand| self.operand(field, subject, operand).map(by_meaning));
        choices.collect::<Result<_, _>>().map(Choices::new)
    }

    fn operand(&self, field: &str, subject: &Subject, operand: &Value) -> Result<Value, Invalid> {
        check_literal(field, operand)?;
        match self.declaration_of(subject) {
            Some((name, declared)) => declared
                .read_to_compare(operand)
                .ok_or_else(|| not_of_type(field, name, declared)),
            None => Ok(operand.clone()),
        }
    }

    fn declaration_of<'a>(&self, subject: &'a Subject) -> Option<(&'a str, DeclaredType)> {
        let name = subject.attribute()?;
        Some((name, self.declared.type_of(name)?))
    }
}

fn not_of_type(field: &str, name: &str, declared: DeclaredType) -> Invalid {
    Invalid {
        field: Some(field.to_owned()),
        ..Declarations::refusal(name, declared)
    }
}

/// If the object is one `$ago` or `$ahead`, returns that name and its duration.
fn relative_moment(members: &Map<String, Value>) -> Option<(&str, &Value)> {
    let (name, span) = members.iter().next().filter(|_| members.len() == 1)?;
    ["$ago", "$ahead"]
        .contains(&name.as_str())
        .then_some((name, span))
}

fn subject(field: &str, name: &str) -> Result<Subject, Invalid> {
    Ok(match name {
        "$topics" => Subject::Topics,
        "$locale" => Subject::Locale,
        "$timezone" => Subject::Timezone,
        "$registered_at" => Subject::RegisteredAt,
        _ if name.starts_with('$') => {
            let known = "an attribute's name, $and, $or, $nor, $topics, $locale, $timezone or \
                         $registered_at";
            return Err(refuse(
                field,
                format!("is not known; this place takes {known}"),
            ));
        }
        _ => {
            check_attribute_name(name)
                .map_err(|fault| refuse(field, format!("cannot be an attribute: {fault}")))?;
            Subject::Attribute(name.to_owned())
        }
    })
}

fn check_literal(field: &str, value: &Value) -> Result<(), Invalid> {
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    match items.iter().find(|item| Scalar::of(item).is_none()) {
        None => Ok(()),
        Some(Value::Null) => Err(refuse(
            field,
            r#"has a null; for those without a value, use {"$exists": false}"#,
        )),
        Some(_) => Err(refuse(
            field,
            "must be text, a number, a boolean or a list of those; $ago and $ahead go with $lt, \
             $lte, $gt and $gte",
        )),
    }
}

fn list<'a>(field: &str, operand: &'a Value) -> Result<&'a [Value], Invalid> {
    operand
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| refuse(field, "must be an array of values"))
}
