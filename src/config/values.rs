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

/// Far beyond any use, and small enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_hours(100 * 366 * 24);

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Overflow {
    Reject,
    DropOldest,
}

/// A value that is read from text.
pub trait Text: FromStr<Err: Display> {
    /// Said instead of the type's own error, where that does not tell what is wanted.
    const CURE: Option<&str> = None;
}

macro_rules! cures {
    ($($kind:ty => $cure:literal,)+) => { $(impl Text for $kind { const CURE: Option<&str> = Some($cure); })+ };
}

cures! {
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
    text.trim()
        .parse()
        .map_err(|error| E::custom(T::CURE.map_or_else(|| format!("{error}"), str::to_owned)))
}

pub fn parsed<'de, T: Text, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?)
}

pub fn optional<'de, T: Text, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    parsed(deserializer).map(Some)
}

/// An array, or comma-separated text.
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

/// Without a key, the one that Fanfare once made would be valid again, so none must not be said by
/// accident.
pub fn keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Some(list(deserializer)?)
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| D::Error::custom("it is empty; give a key, or leave it out"))
}

fn parse_duration<E: Error>(text: &str) -> Result<Duration, E> {
    let duration =
        crate::domain::parse_duration(text.trim()).filter(|duration| *duration <= LONGEST);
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
    MongoDb(String),
}

impl FromStr for StoreUrl {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        match url.split_once("://") {
            Some(("sqlite", path)) if !path.is_empty() && path != ":memory:" => {
                Ok(Self::Sqlite(path.into()))
            }
            Some(("mongodb" | "mongodb+srv", _)) => Ok(Self::MongoDb(url.to_owned())),
            _ => Err("give sqlite://FILE, mongodb://HOST/DATABASE or mongodb+srv://HOST/DATABASE"),
        }
    }
}
