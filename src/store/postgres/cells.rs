//! Turns values into PostgreSQL's parameters, and its rows into cells.

use std::borrow::Cow;
use std::error::Error;

use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::store::error::Result;
use crate::store::sql::{Cell, Each, Row, Value};

pub type Parameter<'a> = (Box<dyn ToSql + Sync + 'a>, Type);

/// PostgreSQL's `text` cannot hold a NUL. So that and the next character are each stored as two
/// characters, which sort as they did.
fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte > 1) {
        return text.into();
    }
    let escaped = text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01");
    escaped.into()
}

fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\x01') {
        return text.into();
    }
    let unescaped = text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01");
    unescaped.into()
}

pub fn parameter<'a>(value: &'a Value) -> Parameter<'a> {
    match value {
        Value::Integer(number) => (Box::new(number), Type::INT8),
        Value::Real(number) => (Box::new(number), Type::FLOAT8),
        Value::Text(text) => (Box::new(text.as_deref().map(escape)), Type::TEXT),
        Value::Bytes(bytes) => (Box::new(bytes.as_deref()), Type::BYTEA),
        Value::Integers(list) => (Box::new(list), Type::INT8_ARRAY),
        Value::Texts(list) => {
            let escaped: Vec<_> = list.iter().map(|text| escape(text)).collect();
            (Box::new(escaped), Type::TEXT_ARRAY)
        }
    }
}

/// Returns an array for each column of the sets of values.
pub fn arrays(each: Each<'_>) -> Vec<Parameter<'_>> {
    (0..each.width).map(|column| array(each, column)).collect()
}

fn array(each: Each<'_>, column: usize) -> Parameter<'_> {
    let mut integers = Vec::new();
    let mut reals = Vec::new();
    let mut texts = Vec::new();
    let mut bytes = Vec::new();
    for values in each.sets() {
        match &values[column] {
            Value::Integer(number) => integers.push(number),
            Value::Real(number) => reals.push(number),
            Value::Text(text) => texts.push(text.as_deref().map(escape)),
            Value::Bytes(content) => bytes.push(content.as_deref()),
            Value::Integers(_) | Value::Texts(_) => {
                unreachable!("no statement for each has a list")
            }
        }
    }
    // All values of a column have one type.
    match each.values[column] {
        Value::Integer(_) => (Box::new(integers), Type::INT8_ARRAY),
        Value::Real(_) => (Box::new(reals), Type::FLOAT8_ARRAY),
        Value::Text(_) => (Box::new(texts), Type::TEXT_ARRAY),
        _ => (Box::new(bytes), Type::BYTEA_ARRAY),
    }
}

/// Whether a cell holds the value that was given.
pub fn holds(cell: &Cell, value: &Value) -> bool {
    match (cell, value) {
        (Cell::Integer(stored), Value::Integer(Some(given))) => stored == given,
        (Cell::Text(stored), Value::Text(Some(given))) => stored == given,
        (Cell::Bytes(stored), Value::Bytes(Some(given))) => stored == given,
        _ => false,
    }
}

type Decoded<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Decoded<Self> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT2 => Self::Integer(i16::from_sql(kind, raw)?.into()),
            Type::BOOL => Self::Integer(bool::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => Self::Real(f64::from_sql(kind, raw)?),
            Type::TEXT | Type::NAME => Self::Text(unescape(str::from_utf8(raw)?)),
            _ => Self::Bytes(raw.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Decoded<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Row for tokio_postgres::Row {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        Ok(self.try_get(column)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_loses_nothing_and_keeps_the_order() {
        let mut texts = vec![String::new()];
        for _ in 0..4 {
            let longer = texts.iter().flat_map(|text| {
                ['\0', '\x01', '\x02', 'a'].map(|letter| format!("{text}{letter}"))
            });
            texts = longer.chain(texts.clone()).collect();
        }
        texts.sort();
        for text in &texts {
            assert!(!escape(text).contains('\0'));
            assert_eq!(unescape(&escape(text)), *text);
        }
        assert!(texts.is_sorted_by_key(|text| escape(text).into_owned()));
    }
}
