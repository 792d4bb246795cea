//! One row of any layout, on its way to a registration or a user's record.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::EnumCount;

use super::cell;
use super::column_types::{ColumnTypes, FileSurvey};
use super::columns::{ADDRESS_NAMES, Column};
use crate::directory::UserPatch;
use crate::domain::{
    Attributes, Channel, Invalid, KeysInput, MAX_FREE_VALUES, Members, MuteChanges, Mutes, Name,
    PushHosts, Registration, RegistrationInput, Status, Values, Warning, check_attribute,
    check_attribute_name, check_user, excerpt, explain, read_json,
};

#[derive(Default)]
pub struct Row {
    parts: [Option<Value>; Column::COUNT],
    attributes: Values,
    has_null_attributes: bool,
    /// A table's cells by their attributes, which are read once their columns have types.
    cells: Vec<(Arc<str>, String)>,
}

/// The values that apply to a row which does not give its own.
#[derive(Clone, Default)]
pub struct Fallback {
    /// The channel that a token is on.
    pub channel: Option<Channel>,
    /// The public key that a browser subscribed under.
    pub vapid_key: Option<String>,
}

pub fn channel_required() -> Invalid {
    let detail = "the file does not tell which channel its tokens are on; add `?channel=fcm` or \
                  `?channel=apns` (`--channel` on the command line), or a `channel` column";
    Invalid::new("channel_required", "channel", detail)
}

fn refuse(name: &str, cure: &str) -> Invalid {
    Invalid::new("invalid_value", name, format!("`{name}` {cure}"))
}

fn read<T: DeserializeOwned>(name: &str, value: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| explain(name, &error))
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
        if let Some(whole) = value
            .as_f64()
            .filter(|number| number.fract() == 0.0 && number.abs() < 1e15)
        {
            value = (whole as i64).into();
        }
        self.has_null_attributes |= column == Column::Attributes && value.is_null();
        self.parts[column as usize] = Some(value).filter(|value| !value.is_null() && value != "");
    }

    pub fn set_attribute(&mut self, name: &str, value: Value) {
        self.attributes.insert(name.to_owned(), value);
    }

    pub fn add_cell(&mut self, attribute: Arc<str>, text: &str) {
        self.cells.push((attribute, text.to_owned()));
    }

    pub fn has_user(&self) -> bool {
        self.parts[Column::User as usize].is_some()
    }

    /// Adds the row's cells to the survey. OneSignal keeps every tag as text, so each tag is
    /// surveyed as a column too.
    pub fn survey(mut self, survey: &mut FileSurvey) -> Result<(), Invalid> {
        if let Some(model) = self.take(Column::UserModel) {
            let user = self.take(Column::User).map(plain).unwrap_or_default();
            survey.note_user_model(plain(model), &user)?;
        }
        let tags = self.tags().unwrap_or_default().unwrap_or_default();
        for (name, text) in &self.cells {
            survey.note(name, text)?;
        }
        for (name, value) in tags.iter() {
            if let Some(text) = value.as_str()
                && check_attribute_name(name).is_ok()
            {
                survey.note(name, text)?;
            }
        }
        Ok(())
    }

    pub fn has_replacement_character(&self) -> bool {
        let is_garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
        let mut values = self.parts.iter().flatten().chain(self.attributes.values());
        self.cells.iter().any(|(_, text)| is_garbled(text))
            || values.any(|value| is_garbled(&value.to_string()))
    }

    fn take(&mut self, column: Column) -> Option<Value> {
        self.parts[column as usize].take()
    }

    fn typed<T: DeserializeOwned>(
        &mut self,
        column: Column,
        name: &str,
    ) -> Result<Option<T>, Invalid> {
        self.take(column).map(|value| read(name, value)).transpose()
    }

    /// Reads a column that holds one of a few words, in any letter case.
    fn word<T: DeserializeOwned>(
        &mut self,
        column: Column,
        name: &str,
    ) -> Result<Option<T>, Invalid> {
        let Some(word) = self.take(column).map(plain) else {
            return Ok(None);
        };
        read(name, word.to_ascii_lowercase().into())
            .map(Some)
            .map_err(|invalid| Invalid {
                detail: format!("{}, not `{:.20}`", invalid.detail, excerpt(&word)),
                ..invalid
            })
    }

    fn flag(&mut self, column: Column, name: &str) -> Result<Option<bool>, Invalid> {
        match self.word::<String>(column, name)?.as_deref() {
            None => Ok(None),
            Some("t" | "true" | "1" | "yes") => Ok(Some(true)),
            Some("f" | "false" | "0" | "no") => Ok(Some(false)),
            Some(_) => Err(refuse(name, "must be true or false, t or f, or 1 or 0")),
        }
    }

    pub fn check(
        mut self,
        fallback: &Fallback,
        hosts: &PushHosts,
        types: &ColumnTypes,
    ) -> Result<Registration, Invalid> {
        let tags = self.tags()?;
        let mut input = RegistrationInput {
            channel: self.word(Column::Channel, "channel")?,
            token: self.typed(Column::Token, "token")?,
            fid: self.typed(Column::Fid, "fid")?,
            endpoint: self.typed(Column::Endpoint, "endpoint")?,
            environment: self.word(Column::Environment, "environment")?,
            user: self.typed(Column::User, "user")?,
            topics: self.topics(tags.as_ref())?,
            locale: self.take(Column::Locale).map(plain),
            timezone: self.take(Column::Timezone).map(plain),
            ..RegistrationInput::default()
        };
        input.keys = self.browser_keys()?;
        self.read_identifier(&mut input)?;
        if input.token.is_some() {
            let channel = input.channel.or(fallback.channel);
            input.channel = Some(channel.ok_or_else(channel_required)?);
        } else if input.fid.is_none() && input.endpoint.is_none() {
            let detail = format!("the row has no address in {ADDRESS_NAMES}");
            return Err(Invalid::whole("address_required", detail));
        }
        // Other products' tables have such columns for every platform, so each counts only on its
        // own channel.
        if input.channel == Some(Channel::Apns) {
            input.bundle_id = self.typed(Column::BundleId, "bundle_id")?;
            input.voip = self.flag(Column::Voip, "voip")?;
            let members = self.object(Column::LiveActivity, "live_activity")?;
            let live_activity = members.map(|members| read("live_activity", json!(members)));
            input.live_activity = live_activity.transpose()?;
        } else if input.endpoint.is_some() {
            input.vapid_key = self
                .typed(Column::VapidKey, "vapid_key")?
                .or_else(|| fallback.vapid_key.clone());
        }
        let status = self.status()?;
        let mut registration = input.check(hosts)?;
        registration.status = status;
        // Other products have a `muted` column too, so a bad value is only a warning.
        registration.mutes = match self.mutes() {
            Ok(mutes) => mutes,
            Err(Invalid { code, detail, .. }) => {
                let detail = format!("{detail}. It was left out");
                registration
                    .warnings
                    .push(Warning::new(code, "muted", detail));
                MuteChanges::default()
            }
        };
        self.add_attributes(&mut registration, tags, types);
        Ok(registration)
    }

    fn browser_keys(&mut self) -> Result<Option<KeysInput>, Invalid> {
        let p256dh = self.typed(Column::P256dh, "p256dh")?;
        let auth = self.typed(Column::Auth, "auth")?;
        match (p256dh, auth) {
            (None, None) => Ok(None),
            (p256dh, auth) => Ok(Some(KeysInput {
                p256dh: p256dh.unwrap_or_default(),
                auth: auth.unwrap_or_default(),
            })),
        }
    }

    /// An `identifier` is a token or an endpoint. Its form, the keys and `device_type` tell which.
    fn read_identifier(&mut self, input: &mut RegistrationInput) -> Result<(), Invalid> {
        let identifier = self.typed::<String>(Column::Identifier, "identifier")?;
        let device_type = self.take(Column::DeviceType);
        match (identifier, device_type) {
            (Some(url), _) if is_https(&url) && input.keys.is_some() => input.endpoint = Some(url),
            (identifier, Some(device_type)) => {
                let channel = channel_of(&plain(device_type))?;
                match identifier {
                    Some(url) if is_https(&url) => input.endpoint = Some(url),
                    token => {
                        input.token = token.or(input.token.take());
                        input.channel = Some(channel);
                        input.keys = None;
                    }
                }
            }
            (Some(url), None) if is_https(&url) || input.keys.is_some() => {
                input.endpoint = Some(url)
            }
            (token, None) => input.token = input.token.take().or(token),
        }
        Ok(())
    }

    /// A `status` column overrides the columns by which other products mark a dead device.
    fn status(&mut self) -> Result<Status, Invalid> {
        let is_dead = self.flag(Column::InvalidIdentifier, "invalid_identifier")? == Some(true)
            || self.flag(Column::Active, "active")? == Some(false)
            || self.has_opted_out()?;
        match self.word::<Status>(Column::Status, "status")? {
            Some(Status::Damaged) => Err(refuse("status", "must be active, gone or invalid")),
            Some(status) => Ok(status),
            None if is_dead => Ok(Status::Gone),
            None => Ok(Status::default()),
        }
    }

    /// A bad attribute is only a warning. Other products have `tags` and `attributes` columns too,
    /// with anything in them, and the row's device is still worth importing.
    fn add_attributes(
        &mut self,
        registration: &mut Registration,
        tags: Option<Members>,
        types: &ColumnTypes,
    ) {
        let mut reading = AttributeReading::new(types);
        for (name, value) in tags.into_iter().flatten() {
            match value {
                Value::String(text) => reading.add_cell(&name, &text),
                value => reading.add(name, value),
            }
        }
        self.read_attributes(&mut reading);
        match Attributes::of_changes(&reading.changes) {
            Ok(attributes) => registration.attributes = attributes,
            Err(fault) => reading.faults.push(fault),
        }
        registration.warnings.extend(reading.warnings);
        for Invalid { code, detail, .. } in reading.faults {
            let detail = format!("{detail}. It was left out of the attributes");
            registration
                .warnings
                .push(Warning::new(code, "attributes", detail));
        }
    }

    pub fn check_as_user(
        mut self,
        types: &ColumnTypes,
    ) -> Result<(UserPatch, Vec<Warning>), Invalid> {
        let name = self
            .typed(Column::User, "user")?
            .ok_or_else(|| Invalid::whole("user_required", "the row has no user"))?;
        check_user("user", &name)?;
        let mut reading = AttributeReading::new(types);
        self.read_attributes(&mut reading);
        if let Some(fault) = reading.faults.into_iter().next() {
            return Err(fault);
        }
        let changes = Attributes::of_changes(&reading.changes)?;
        let attributes = if self.has_null_attributes {
            None
        } else {
            Some(changes)
        };
        let patch = UserPatch {
            name,
            attributes,
            mutes: self.mutes()?,
        };
        Ok((patch, reading.warnings))
    }

    /// Categories are not looked up, so that an opt-out is kept even if it comes before its
    /// category.
    fn mutes(&mut self) -> Result<MuteChanges, Invalid> {
        let all = self.names(Column::Muted, "muted")?;
        let add = self.names(Column::AddMuted, "add_muted")?;
        let remove = self.names(Column::RemoveMuted, "remove_muted")?;
        let changes = MuteChanges::new(all, add, remove);
        changes.apply(&mut Mutes::new())?;
        Ok(changes)
    }

    fn names(&mut self, column: Column, name: &str) -> Result<Option<Vec<Name>>, Invalid> {
        match self.take(column) {
            Some(list) => names_in(name, list),
            None => Ok(None),
        }
    }

    fn read_attributes(&mut self, reading: &mut AttributeReading) {
        let in_one_cell = match self.object(Column::Attributes, "attributes") {
            Ok(object) => object,
            Err(fault) => {
                reading.faults.push(fault);
                None
            }
        };
        let separate = std::mem::take(&mut self.attributes);
        for (name, value) in in_one_cell.into_iter().flatten().chain(separate) {
            reading.add(name, value);
        }
        for (name, text) in &self.cells {
            reading.add_cell(name, text);
        }
    }

    /// Reads a JSON object, which may also be given as text.
    fn object(&mut self, column: Column, name: &str) -> Result<Option<Members>, Invalid> {
        // PHP writes an empty object as `[]`.
        let text = self
            .take(column)
            .map(plain)
            .map(|text| if text == "[]" { "{}".into() } else { text });
        let object = text.map(|text| read_json(text.as_bytes())).transpose();
        object.map_err(|_| refuse(name, r#"must be a JSON object, such as {"plan": "pro"}"#))
    }

    fn tags(&mut self) -> Result<Option<Members>, Invalid> {
        let has_topics = self.parts[Column::Topics as usize].is_some();
        let mut tags = match self.object(Column::Tags, "tags") {
            Ok(tags) => tags,
            Err(_) if has_topics => None,
            Err(invalid) => return Err(invalid),
        };
        if let Some(tags) = &mut tags {
            tags.retain(|_, value| !value.is_null());
        }
        Ok(tags)
    }

    fn has_opted_out(&mut self) -> Result<bool, Invalid> {
        let Some(value) = self.take(Column::NotificationTypes) else {
            return Ok(false);
        };
        let types = plain(value)
            .parse::<f64>()
            .map_err(|_| refuse("notification_types", "must be a number"))?;
        Ok(types <= 0.0)
    }

    fn topics(&mut self, tags: Option<&Members>) -> Result<Option<Vec<Name>>, Invalid> {
        match (self.take(Column::Topics), tags) {
            (Some(list), _) => names_in("topics", list),
            (None, tags) => tags
                .map(|tags| tags.iter().map(topic_of_tag).collect())
                .transpose(),
        }
    }
}

/// Reads a list of names, which may also be given as a cell's text.
fn names_in(name: &str, list: Value) -> Result<Option<Vec<Name>>, Invalid> {
    let Value::String(text) = list else {
        return read(name, list);
    };
    if text.matches(',').count() > MAX_FREE_VALUES {
        return Err(Invalid::new(
            "too_many_topics",
            name,
            format!("`{name}` has far too many names"),
        ));
    }
    let unclear = || {
        refuse(
            name,
            "must be names between commas, or a JSON array of them",
        )
    };
    read(name, cell::split_names(&text).ok_or_else(unclear)?)
}

/// The changes that a row makes to attributes, without those that are at fault.
struct AttributeReading<'a> {
    types: &'a ColumnTypes,
    changes: Values,
    faults: Vec<Invalid>,
    warnings: Vec<Warning>,
}

impl<'a> AttributeReading<'a> {
    fn new(types: &'a ColumnTypes) -> Self {
        Self {
            types,
            changes: Values::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn add(&mut self, name: String, mut value: Value) {
        let checked = check_attribute(&name, &value)
            .and_then(|()| self.types.declared().convert_value(&name, &mut value));
        match checked {
            Ok(()) => {
                self.changes.insert(name, value);
            }
            Err(fault) => self.faults.push(fault),
        }
    }

    fn add_cell(&mut self, name: &str, text: &str) {
        match self.types.read(name, text, &mut self.warnings) {
            Ok(Some(value)) => self.add(name.to_owned(), value),
            Ok(None) => {}
            Err(fault) => self.faults.push(fault),
        }
    }
}

fn topic_of_tag((key, value): (&String, &Value)) -> Result<Name, Invalid> {
    let topic = format!("{key}:{}", plain(value.clone()));
    read("tags", topic.into()).map_err(|invalid| {
        let detail = format!(
            "the tag `{:.40}` is too long for a topic, which has 255 bytes with its value",
            excerpt(key)
        );
        Invalid { detail, ..invalid }
    })
}

fn is_https(address: &str) -> bool {
    address
        .get(..8)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("https://"))
}

/// Tells the channel from OneSignal's `device_type`, for a row that is not a browser's endpoint
/// with its keys.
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
    let detail = format!(
        "`device_type` {:.20} is {name}, which Fanfare cannot send to; leave the row out",
        excerpt(device_type)
    );
    Err(Invalid::new(
        "unsupported_device_type",
        "device_type",
        detail,
    ))
}
