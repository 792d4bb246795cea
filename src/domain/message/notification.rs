//! What a device shows, in members that every platform gets in its own way.

use std::fmt;

use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::domain::Invalid;

const MAX_ACTIONS: usize = 3;
/// Android and Safari keep the badge in a signed 32-bit number.
const MAX_BADGE: u32 = i32::MAX as u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Notification {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sound: Option<Sound>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub badge: Option<Badge>,
    /// iOS groups notifications by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ios_category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub android_channel: Option<String>,
    /// Buttons, in browsers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 3)]
    pub actions: Option<Vec<Action>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Action {
    pub id: String,
    pub title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sound {
    Named(String),
    Silent,
}

/// The number on the app's icon, of which 0 clears it; or with `template`, a template that gives
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Badge {
    Number(u32),
    Template(String),
}

impl Notification {
    pub fn over(&self, base: &Self) -> Self {
        let own = self.clone();
        let base = base.clone();
        Self {
            title: own.title.or(base.title),
            body: own.body.or(base.body),
            image: own.image.or(base.image),
            icon: own.icon.or(base.icon),
            url: own.url.or(base.url),
            sound: own.sound.or(base.sound),
            badge: own.badge.or(base.badge),
            thread: own.thread.or(base.thread),
            ios_category: own.ios_category.or(base.ios_category),
            android_channel: own.android_channel.or(base.android_channel),
            actions: own.actions.or(base.actions),
        }
    }

    pub fn sound_name(&self) -> Option<&str> {
        match &self.sound {
            Some(Sound::Named(name)) => Some(name),
            Some(Sound::Silent) | None => None,
        }
    }

    pub fn badge_number(&self) -> Option<u32> {
        match self.badge {
            Some(Badge::Number(number)) => Some(number),
            Some(Badge::Template(_)) | None => None,
        }
    }

    pub fn is_silent(&self) -> bool {
        self.sound == Some(Sound::Silent)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        let refuse = |field: &str, detail: &str| Err(Invalid::new("invalid_value", field, detail));
        if [&self.title, &self.body]
            .into_iter()
            .flatten()
            .all(String::is_empty)
        {
            return Err(Invalid::whole(
                "empty_notification",
                "a notification needs a `title` or a `body`",
            ));
        }
        if self.badge_number() > Some(MAX_BADGE) {
            return refuse("badge", &format!("`badge` must be from 0 to {MAX_BADGE}"));
        }
        let actions = self.actions.as_deref().unwrap_or_default();
        if actions.len() > MAX_ACTIONS {
            return refuse(
                "actions",
                &format!(
                    "there are {} actions; give at most {MAX_ACTIONS}",
                    actions.len()
                ),
            );
        }
        for (index, Action { id, title, url }) in actions.iter().enumerate() {
            let field = format!("actions[{index}]");
            if id.is_empty()
                || title.is_empty()
                || actions[..index].iter().any(|earlier| earlier.id == *id)
            {
                return refuse(
                    &field,
                    "an action needs a `title`, and an `id` that no other action has",
                );
            }
            check_url(url.as_deref()).map_err(|invalid| invalid.within(&field))?;
        }
        check_url(self.url.as_deref())
    }
}

/// Refuses a URL that holds a script. Relative URLs and apps' own schemes are fine.
fn check_url(url: Option<&str>) -> Result<(), Invalid> {
    let parsed = url
        .filter(|text| !text.starts_with("https:"))
        .and_then(|text| url::Url::parse(text).ok());
    if parsed.is_some_and(|url| ["javascript", "data", "vbscript"].contains(&url.scheme())) {
        return Err(Invalid::new(
            "invalid_url",
            "url",
            "`url` must lead to a page or an app, not hold a script",
        ));
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Badge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = value
            .as_u64()
            .and_then(|number| number.try_into().ok())
            .map(Self::Number);
        let badge = number.or_else(|| value.as_str().map(|text| Self::Template(text.to_owned())));
        badge.ok_or_else(|| {
            de::Error::invalid_value(Unexpected::Other("badge"), &"a whole number, 0 or more")
        })
    }
}

impl Serialize for Sound {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(name) => serializer.serialize_str(name),
            Self::Silent => serializer.serialize_bool(false),
        }
    }
}

impl<'de> Deserialize<'de> for Sound {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SoundVisitor)
    }
}

struct SoundVisitor;

impl Visitor<'_> for SoundVisitor {
    type Value = Sound;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .write_str("a sound's name, or false for silence; leave it out for the system's sound")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Sound, E> {
        if name.is_empty() {
            Err(E::invalid_length(0, &self))
        } else {
            Ok(Sound::Named(name.to_owned()))
        }
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<Sound, E> {
        if on {
            Err(E::invalid_value(Unexpected::Bool(on), &self))
        } else {
            Ok(Sound::Silent)
        }
    }
}

impl ToSchema for Sound {}

impl utoipa::PartialSchema for Sound {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, OneOfBuilder, Type};
        OneOfBuilder::new()
            .description(Some("A sound's name, or false for silence."))
            .item(
                ObjectBuilder::new()
                    .schema_type(Type::String)
                    .min_length(Some(1)),
            )
            .item(
                ObjectBuilder::new()
                    .schema_type(Type::Boolean)
                    .enum_values(Some([false])),
            )
            .into()
    }
}
