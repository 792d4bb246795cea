//! One row of any layout, on its way to a registration.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use strum::EnumCount;

use super::cell;
use super::columns::{ADDRESS_NAMES, Column};
use crate::domain::{Channel, Invalid, KeysInput, Name, PushHosts, Registration, RegistrationInput, Status};

#[derive(Default)]
pub struct Row([Option<Value>; Column::COUNT]);

pub fn channel_required() -> Invalid {
    let detail = "the file does not tell which channel its tokens are on; add `?channel=fcm` or `?channel=apns` \
                  (`--channel` on the command line), or a `channel` column";
    Invalid::new("channel_required", "channel", detail)
}

fn refuse(name: &str, cause: impl std::fmt::Display) -> Invalid {
    let cause: String = cause.to_string().chars().take(300).collect();
    Invalid::new("invalid_value", name, format!("`{name}`: {cause}"))
}

fn plain(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

impl Row {
    pub fn set(&mut self, column: Column, mut value: Value) {
        // pandas writes 7.0 for the ids of a column with gaps.
        if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
            value = (whole as i64).into();
        }
        self.0[column as usize] = Some(value).filter(|value| !value.is_null() && value != "");
    }

    pub fn has_replacement_character(&self) -> bool {
        self.0.iter().flatten().any(|value| value.to_string().contains(char::REPLACEMENT_CHARACTER))
    }

    fn take(&mut self, column: Column) -> Option<Value> {
        self.0[column as usize].take()
    }

    fn typed<T: DeserializeOwned>(&mut self, column: Column, name: &str) -> Result<Option<T>, Invalid> {
        self.take(column).map(serde_json::from_value).transpose().map_err(|error| refuse(name, error))
    }

    /// One of a few words, in any letter case.
    fn word<T: DeserializeOwned>(&mut self, column: Column, name: &str) -> Result<Option<T>, Invalid> {
        let lowercase = self.take(column).map(|value| plain(value).to_ascii_lowercase());
        lowercase.map(|word| serde_json::from_value(word.into())).transpose().map_err(|error| refuse(name, error))
    }

    fn flag(&mut self, column: Column, name: &str) -> Result<Option<bool>, Invalid> {
        match self.word::<String>(column, name)?.as_deref() {
            None => Ok(None),
            Some("t" | "true" | "1" | "yes") => Ok(Some(true)),
            Some("f" | "false" | "0" | "no") => Ok(Some(false)),
            Some(_) => Err(refuse(name, "it must be true or false, t or f, or 1 or 0")),
        }
    }

    /// `fallback` is the channel of a token whose row does not tell it.
    pub fn check(mut self, fallback: Option<Channel>, hosts: &PushHosts) -> Result<Registration, Invalid> {
        let mut input = RegistrationInput {
            channel: self.word(Column::Channel, "channel")?,
            token: self.typed(Column::Token, "token")?,
            fid: self.typed(Column::Fid, "fid")?,
            endpoint: self.typed(Column::Endpoint, "endpoint")?,
            environment: self.word(Column::Environment, "environment")?,
            user: self.typed(Column::User, "user")?,
            topics: self.topics()?,
            locale: self.typed(Column::Locale, "locale")?,
            timezone: self.typed(Column::Timezone, "timezone")?,
            ..RegistrationInput::default()
        };
        input.keys = match (self.typed(Column::P256dh, "p256dh")?, self.typed(Column::Auth, "auth")?) {
            (None, None) => None,
            (p256dh, auth) => Some(KeysInput { p256dh: p256dh.unwrap_or_default(), auth: auth.unwrap_or_default() }),
        };
        match (self.typed::<String>(Column::Identifier, "identifier")?, self.take(Column::DeviceType)) {
            (Some(url), _) if url.starts_with("https://") && input.keys.is_some() => input.endpoint = Some(url),
            (token, Some(device_type)) => {
                let channel = channel_of(&plain(device_type))?;
                match token {
                    Some(url) if url.starts_with("https://") => input.endpoint = Some(url),
                    token => (input.token, input.channel, input.keys) = (token, Some(channel), None),
                }
            }
            (Some(url), None) if url.starts_with("https://") || input.keys.is_some() => input.endpoint = Some(url),
            (token, None) => input.token = input.token.or(token),
        }
        if input.token.is_some() {
            input.channel = Some(input.channel.or(fallback).ok_or_else(channel_required)?);
        } else if input.fid.is_none() && input.endpoint.is_none() {
            return Err(Invalid::whole("address_required", format!("the row has no address in {ADDRESS_NAMES}")));
        }
        let is_dead = self.flag(Column::InvalidIdentifier, "invalid_identifier")? == Some(true)
            || self.flag(Column::Active, "active")? == Some(false);
        let status = self.word(Column::Status, "status")?.or(is_dead.then_some(Status::Gone));
        let mut registration = input.check(hosts)?;
        registration.status = status.unwrap_or_default();
        Ok(registration)
    }

    fn topics(&mut self) -> Result<Option<Vec<Name>>, Invalid> {
        let (listed, name) = match (self.take(Column::Topics), self.take(Column::Tags)) {
            (None, None) => return Ok(None),
            (Some(Value::String(text)), _) => {
                let unclear = || refuse("topics", "give names between commas, or a JSON array of them");
                (cell::split_topics(&text).ok_or_else(unclear)?, "topics")
            }
            (Some(list), _) => (list, "topics"),
            (None, Some(tags)) => {
                // PHP writes an empty object as `[]`.
                let tags = Some(plain(tags)).filter(|tags| tags != "[]");
                let mut tags: Map<String, Value> = serde_json::from_str(tags.as_deref().unwrap_or("{}"))
                    .map_err(|_| refuse("tags", r#"it must be a JSON object, such as {"plan": "pro"}"#))?;
                tags.retain(|_, value| !value.is_null());
                (tags.into_iter().map(|(key, value)| format!("{key}:{}", plain(value))).collect(), "tags")
            }
        };
        serde_json::from_value(listed).map_err(|error| refuse(name, error))
    }
}

/// By OneSignal's `device_type`, for a row that is not a browser's endpoint with its keys.
fn channel_of(device_type: &str) -> Result<Channel, Invalid> {
    let name = match device_type {
        "0" | "9" => return Ok(Channel::Apns),
        "1" => return Ok(Channel::Fcm),
        "2" => "Amazon Fire",
        "3" | "6" => "Windows",
        "4" => "a Chrome app",
        "5" | "8" | "17" => "a browser without an HTTPS endpoint and keys",
        "7" => "Safari's old push service",
        "10" => "Alexa",
        "11" => "email",
        "13" => "Huawei",
        "14" => "SMS",
        _ => "unknown",
    };
    let detail = format!("`device_type` {device_type:.20} is {name}, which Fanfare cannot send to; leave the row out");
    Err(Invalid::new("unsupported_device_type", "device_type", detail))
}
