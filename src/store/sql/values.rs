//! The values that go into a statement, and the cells that come out of a row.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::domain::{BroadcastId, LaneId, Name, Person, SubscriptionKey, Time};
use crate::store::error::{Result, StoreError};
use crate::store::records::from_json;

/// A parameter. Even a null has a type, because PostgreSQL needs to know it.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// A flag is 0 or 1.
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<Cow<'a, [u8]>>),
    /// A statement reads a list through `json_each`.
    Integers(Vec<i64>),
    Texts(Vec<String>),
}

impl Value<'_> {
    pub fn texts(items: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::Texts(items.into_iter().map(|item| item.to_string()).collect())
    }
}

pub trait IntoValue<'a> {
    /// What stands for `None` of this type.
    const NULL: Value<'a>;

    fn into_value(self) -> Value<'a>;
}

/// Makes an array of parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => {
        [$($crate::store::sql::IntoValue::into_value($value)),*]
    };
}

pub(crate) use values;

macro_rules! into_value {
    ($variant:ident: $($kind:ty => $convert:expr,)+) => {$(
        impl<'a> IntoValue<'a> for $kind {
            const NULL: Value<'a> = Value::$variant(None);

            fn into_value(self) -> Value<'a> {
                let convert: fn(Self) -> _ = $convert;
                Value::$variant(Some(convert(self)))
            }
        }
    )+};
}

into_value! { Integer:
    i64 => i64::from,
    i32 => i64::from,
    u32 => i64::from,
    u16 => i64::from,
    u8 => i64::from,
    bool => i64::from,
    u64 => |count| count as i64,
    usize => |count| count as i64,
    Time => |time| time.0,
    SubscriptionKey => |key| key.0,
}

into_value! { Real:
    f64 => f64::from,
}

into_value! { Text:
    &'a str => Cow::from,
    &'a String => Cow::from,
    String => Cow::from,
    &'a Arc<str> => |text| Cow::from(&**text),
    &'a Name => |name| Cow::from(&name.0),
    &'a Person => |person| Cow::from(&person.0),
    BroadcastId => |id| Cow::from(id.to_string()),
    &LaneId => |lane| Cow::from(lane.to_string()),
}

into_value! { Bytes:
    &'a [u8] => Cow::from,
    Vec<u8> => Cow::from,
}

impl<'a, T: IntoValue<'a>> IntoValue<'a> for Option<T> {
    const NULL: Value<'a> = T::NULL;

    fn into_value(self) -> Value<'a> {
        self.map_or(T::NULL, T::into_value)
    }
}

impl<'a> IntoValue<'a> for Value<'a> {
    const NULL: Value<'a> = Value::Text(None);

    fn into_value(self) -> Value<'a> {
        self
    }
}

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl Cell<'_> {
    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(number),
            Self::Real(number) => Cell::Real(number),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
        }
    }

    /// Returns the size of a text or of bytes, and 0 for anything else.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Null | Self::Integer(_) | Self::Real(_) => 0,
        }
    }
}

pub trait Row {
    fn width(&self) -> usize;
    fn cell(&self, column: usize) -> Result<Cell<'_>>;
}

/// A row that has been copied out of its connection.
impl Row for Vec<Cell<'static>> {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        Ok(self[column].clone())
    }
}

fn unexpected(column: usize) -> StoreError {
    StoreError::Unreadable(format!("its column {column} is not as expected"))
}

impl dyn Row + '_ {
    pub fn get<T: FromCell>(&self, column: usize) -> Result<T> {
        T::from_cell(self.cell(column)?).ok_or_else(|| unexpected(column))
    }

    /// A null reads as empty.
    pub fn text(&self, column: usize) -> Result<Cow<'_, str>> {
        match self.cell(column)? {
            Cell::Text(text) => Ok(text),
            Cell::Null => Ok(Cow::Borrowed("")),
            _ => Err(unexpected(column)),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        from_json(&self.text(column)?)
    }

    pub fn optional_json<T: DeserializeOwned>(&self, column: usize) -> Result<Option<T>> {
        match self.cell(column)? {
            Cell::Text(text) => from_json(&text).map(Some),
            Cell::Null => Ok(None),
            _ => Err(unexpected(column)),
        }
    }
}

pub trait FromCell: Sized {
    /// Returns `None` if the cell does not hold such a value.
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! from_cell {
    ($variant:ident: $($kind:ty => |$content:ident| $convert:expr,)+) => {$(
        impl FromCell for $kind {
            fn from_cell(cell: Cell) -> Option<Self> {
                match cell {
                    Cell::$variant($content) => $convert,
                    _ => None,
                }
            }
        }
    )+};
}

from_cell! { Integer:
    i64 => |number| Some(number),
    i32 => |number| number.try_into().ok(),
    u64 => |number| number.try_into().ok(),
    u32 => |number| number.try_into().ok(),
    u16 => |number| number.try_into().ok(),
    u8 => |number| number.try_into().ok(),
    bool => |number| Some(number != 0),
    Time => |number| Some(Time(number)),
    SubscriptionKey => |number| Some(SubscriptionKey(number)),
}

from_cell! { Real:
    f64 => |number| Some(number),
}

from_cell! { Text:
    String => |text| Some(text.into_owned()),
    Arc<str> => |text| Some(text.into()),
    Name => |text| Some(Name(text.into_owned())),
    Person => |text| Some(Person(text.into_owned())),
    BroadcastId => |text| BroadcastId::parse(&text),
    LaneId => |text| Some(LaneId::parse(&text)),
}

from_cell! { Bytes:
    Vec<u8> => |bytes| Some(bytes.into_owned()),
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            cell => T::from_cell(cell).map(Some),
        }
    }
}
