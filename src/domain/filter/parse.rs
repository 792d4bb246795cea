//! Reads a query. Whatever is not understood is refused, since skipping it would widen the audience.

use std::cmp::Ordering::{Equal, Greater, Less};

use serde_json::{Map, Value};

use super::condition::{Bound, Choices, Comparison, Condition, Subject, Test};
use crate::domain::scalar::Scalar;
use crate::domain::{Invalid, Time, check_attribute_name, excerpt, json_length, parse_duration};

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

pub fn parse(query: &Value, start: Time) -> Result<Condition, Invalid> {
    if json_length(query) > MAX_BYTES {
        return Err(refuse("where", "is over 1 MiB long; mark those people with one attribute instead"));
    }
    Parser { start, conditions: 0 }.query("where", query, 1)
}

struct Parser {
    start: Time,
    conditions: usize,
}

impl Parser {
    fn query(&mut self, field: &str, query: &Value, level: usize) -> Result<Condition, Invalid> {
        let members = query.as_object().filter(|members| !members.is_empty()).ok_or_else(|| {
            refuse(field, r#"must be an object with a condition, such as {"plan": "pro"}; leave it out for none"#)
        })?;
        if level > MAX_LEVELS {
            return Err(refuse("where", format!("is over {MAX_LEVELS} levels deep; flatten it")));
        }
        let member = |(name, value): (&String, &Value)| {
            let field = format!("{field}.{}", excerpt(name));
            match name.as_str() {
                "$and" => self.queries(&field, value, level).map(Condition::All),
                "$or" => self.queries(&field, value, level).map(Condition::Any),
                "$nor" => self.queries(&field, value, level).map(Condition::Any).map(not),
                _ => self.about(&field, subject(&field, name)?, value),
            }
        };
        members.iter().map(member).collect::<Result<_, _>>().map(Condition::All)
    }

    fn queries(&mut self, field: &str, list: &Value, level: usize) -> Result<Vec<Condition>, Invalid> {
        let queries = list.as_array().filter(|queries| !queries.is_empty());
        let queries = queries.ok_or_else(|| refuse(field, "must be an array with at least one condition"))?;
        queries.iter().enumerate().map(|(at, query)| self.query(&format!("{field}[{at}]"), query, level + 1)).collect()
    }

    fn about(&mut self, field: &str, subject: Subject, value: &Value) -> Result<Condition, Invalid> {
        let Some(operators) = value.as_object() else { return self.operator(field, subject, "$eq", value) };
        if operators.is_empty() {
            return Err(refuse(field, format!("needs a value, or one of {OPERATORS}")));
        }
        let operator = |(name, operand): (&String, &Value)| {
            self.operator(&format!("{field}.{}", excerpt(name)), subject.clone(), name, operand)
        };
        operators.iter().map(operator).collect::<Result<_, _>>().map(Condition::All)
    }

    fn operator(&mut self, field: &str, subject: Subject, name: &str, operand: &Value) -> Result<Condition, Invalid> {
        self.conditions += 1;
        if self.conditions > MAX_CONDITIONS {
            return Err(refuse("where", format!("has over {MAX_CONDITIONS} conditions; join some with $in")));
        }
        let (test, is_negated) = match name {
            "$eq" | "$ne" => (Test::Among(Choices::new(vec![literal(field, operand)?])), name == "$ne"),
            "$in" | "$nin" => (Test::Among(choices(field, operand)?), name == "$nin"),
            "$all" => (Test::HasAll(choices(field, operand)?), false),
            "$lt" => (Test::Beyond(self.bound(field, operand)?, &[Less]), false),
            "$lte" => (Test::Beyond(self.bound(field, operand)?, &[Less, Equal]), false),
            "$gt" => (Test::Beyond(self.bound(field, operand)?, &[Greater]), false),
            "$gte" => (Test::Beyond(self.bound(field, operand)?, &[Greater, Equal]), false),
            "$exists" => {
                let exists = operand.as_bool().or(operand.as_f64().map(|number| number != 0.0));
                (Test::Exists, !exists.ok_or_else(|| refuse(field, "must be true or false"))?)
            }
            "$ago" => return Err(refuse(field, r#"is a moment; compare with it, as in {"$lt": {"$ago": "30d"}}"#)),
            _ => return Err(refuse(field, format!("is not an operator; there are {OPERATORS}"))),
        };
        let comparison = Condition::Compare(Comparison { field: field.to_owned(), subject, test });
        Ok(if is_negated { not(comparison) } else { comparison })
    }

    fn bound(&self, field: &str, operand: &Value) -> Result<Bound, Invalid> {
        let Some(ago) = operand.as_object().and_then(only_ago) else {
            return literal(field, operand).map(Bound::Value);
        };
        let duration = ago.as_str().and_then(parse_duration);
        let moment = duration.and_then(|duration| self.start.timestamp().checked_sub(duration).ok());
        let unreadable = || refuse(&format!("{field}.$ago"), r#"must be a duration with its unit, such as "30d""#);
        moment.map(Bound::Moment).ok_or_else(unreadable)
    }
}

fn only_ago(members: &Map<String, Value>) -> Option<&Value> {
    members.get("$ago").filter(|_| members.len() == 1)
}

fn subject(field: &str, name: &str) -> Result<Subject, Invalid> {
    Ok(match name {
        "$topics" => Subject::Topics,
        "$locale" => Subject::Locale,
        "$timezone" => Subject::Timezone,
        "$registered_at" => Subject::RegisteredAt,
        _ if name.starts_with('$') => {
            let known = "an attribute's name, $and, $or, $nor, $topics, $locale, $timezone or $registered_at";
            return Err(refuse(field, format!("is not known; this place takes {known}")));
        }
        _ => {
            check_attribute_name(name).map_err(|fault| refuse(field, format!("cannot be an attribute: {fault}")))?;
            Subject::Attribute(name.to_owned())
        }
    })
}

fn literal(field: &str, value: &Value) -> Result<Value, Invalid> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    match items.iter().find(|item| Scalar::of(item).is_none()) {
        None => Ok(value.clone()),
        Some(Value::Null) => Err(refuse(field, r#"has a null; for those without a value, use {"$exists": false}"#)),
        Some(_) => Err(refuse(
            field,
            "must be text, a number, a boolean or a list of those; $ago goes with $lt, $lte, $gt and $gte",
        )),
    }
}

fn choices(field: &str, list: &Value) -> Result<Choices, Invalid> {
    let values = list.as_array().ok_or_else(|| refuse(field, "must be an array of values"))?;
    values.iter().map(|value| literal(field, value)).collect::<Result<_, _>>().map(Choices::new)
}
