//! How single values are read. All go through text, so the file and the environment accept the same
//! spellings.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::domain::HostPattern;
use crate::flow::BreakerWindow;

/// This is far beyond any use, and small enough that adding it to a clock cannot overflow.
const MAX_DURATION: Duration = Duration::from_hours(100 * 366 * 24);

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Overflow {
    Reject,
    DropOldest,
}

/// A value that is read from text.
pub trait Text: FromStr<Err: Display> {
    /// This is shown instead of the type's own error, where that does not say what is wanted.
    const ADVICE: Option<&str> = None;
}

macro_rules! impl_text_with_advice {
    ($($kind:ty => $advice:literal,)+) => {
        $(impl Text for $kind {
            const ADVICE: Option<&str> = Some($advice);
        })+
    };
}

impl_text_with_advice! {
    SocketAddr => "give an IP address and a port, such as 127.0.0.1:8080 or 0.0.0.0:8080",
    ByteSize => "give a size such as 16MiB",
    Url => "give a whole URL, such as https://example.com",
    Overflow => "give reject or drop_oldest",
    f64 => "give a number",
    u32 => "give a whole number, 0 or more",
    u64 => "give a whole number, 0 or more",
    usize => "give a whole number, 0 or more",
}
impl Text for String {}
impl Text for HostPattern {}
impl Text for StoreUrl {}

fn parse<T: Text, E: Error>(text: &str) -> Result<T, E> {
    text.trim().parse::<T>().map_err(|error| match T::ADVICE {
        Some(advice) => E::custom(advice),
        None => E::custom(error),
    })
}

pub fn parsed<'de, T: Text, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?)
}

pub fn optional<'de, T: Text, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    parsed(deserializer).map(Some)
}

/// Reads an array, or comma-separated text.
pub fn list<'de, T: Text, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match config::Value::deserialize(deserializer)? {
        config::Value {
            kind: config::ValueKind::Array(items),
            ..
        } => items.into_iter().map(config::Value::into_string).collect(),
        single => single
            .into_string()
            .map(|text| text.split(',').map(str::to_owned).collect()),
    };
    let items: Vec<String> =
        items.map_err(|_| D::Error::custom("give a list of texts, or text with commas"))?;
    items
        .iter()
        .filter(|item| !item.trim().is_empty())
        .map(|item| parse(item))
        .collect()
}

/// Reads API keys, and refuses an empty list. With no key set, the one that Fanfare made at its
/// first start would be valid again, which must not happen by accident.
pub fn keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let keys: Vec<String> = list(deserializer)?;
    if keys.is_empty() {
        return Err(D::Error::custom("it is empty; give a key, or leave it out"));
    }
    Ok(keys)
}

fn parse_duration<E: Error>(text: &str) -> Result<Duration, E> {
    let duration =
        crate::domain::parse_duration(text.trim()).filter(|duration| *duration <= MAX_DURATION);
    duration.ok_or_else(|| E::custom("give a duration such as 250ms, 10s, 1h or 30d"))
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?)
}

pub fn breaker_window<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BreakerWindow, D::Error> {
    let text = String::deserialize(deserializer)?;
    match (text.trim().parse(), parse_duration::<D::Error>(&text)) {
        (Ok(calls @ 1..=1_000_000), _) => Ok(BreakerWindow::Calls(calls)),
        (_, Ok(span)) if !span.is_zero() => Ok(BreakerWindow::Time(span)),
        _ => Err(Error::custom(
            "give a number of calls from 1 to 1000000, or a duration such as 30s",
        )),
    }
}

pub enum StoreUrl {
    Sqlite(PathBuf),
    Postgres(String),
    MongoDb(String),
}

impl StoreUrl {
    /// Whether several nodes can use it at once.
    pub fn is_shared(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }
}

impl FromStr for StoreUrl {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        match url.split_once("://") {
            Some(("sqlite", path)) if !path.is_empty() && path != ":memory:" => {
                Ok(Self::Sqlite(path.into()))
            }
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(url.to_owned())),
            Some(("mongodb" | "mongodb+srv", _)) => Ok(Self::MongoDb(url.to_owned())),
            _ => Err(
                "give sqlite://FILE, postgres://HOST/DATABASE, mongodb://HOST/DATABASE or \
                 mongodb+srv://HOST/DATABASE",
            ),
        }
    }
}
