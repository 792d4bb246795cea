//! What a broadcast says, before any provider's shape is put on it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::locale::{best_match, fold};
use super::notification::{Badge, Notification};
use crate::domain::{Invalid, check_depth, excerpt, json_length};

const MAX_TTL: u32 = 28 * 24 * 3600;
const MAX_COLLAPSE_KEY_BYTES: usize = 255;
const MAX_LOCALES: usize = 200;
/// This limits all that is stored, including what no provider's own limit counts.
const MAX_BYTES: usize = 64 << 10;
const MAX_BYTES_WITH_LOCALES: usize = 1 << 20;

/// A JSON object of any shape.
pub type Members = Map<String, Value>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    #[default]
    High,
    Normal,
}

/// What a broadcast sends. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub notification: Option<Notification>,
    /// Whole notifications, by folded language tag.
    pub locales: BTreeMap<String, Notification>,
    /// `locales` as the caller gave them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub given_locales: BTreeMap<String, Notification>,
    pub data: Option<Members>,
    pub ttl: u32,
    pub priority: Priority,
    /// The caller named the priority, so a push's type does not decide it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub priority_given: bool,
    pub collapse_key: Option<String>,
    /// A device replaces a displayed notification that has the same tag.
    pub tag: String,
    pub fcm: Option<Members>,
    pub apns: Option<Members>,
    pub webpush_payload: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webpush_notification: Option<Members>,
    /// Its texts are templates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub template: bool,
}

pub(super) fn check_locale_count(count: usize) -> Result<(), Invalid> {
    if count > MAX_LOCALES {
        let detail = format!("there are {count} locales; give at most {MAX_LOCALES}");
        return Err(Invalid::new("invalid_locales", "locales", detail));
    }
    Ok(())
}

impl Message {
    /// Whether the caller's overrides for a provider set a path such as `fcm.android.data.x`.
    pub fn overrides(&self, field: &str) -> bool {
        let own = [
            ("fcm.", &self.fcm),
            ("apns.", &self.apns),
            ("webpush.notification.", &self.webpush_notification),
        ];
        let find = |(prefix, members): (&str, &Option<Members>)| {
            let mut path = field.strip_prefix(prefix)?.split('.');
            let first = members.as_ref()?.get(path.next()?)?;
            path.try_fold(first, |value, name| value.get(name))
                .map(drop)
        };
        own.into_iter().find_map(find).is_some()
    }

    pub fn is_for_browsers_only(&self) -> bool {
        self.notification.is_none() && self.data.is_none()
    }

    pub fn is_voip(&self) -> bool {
        let mut headers = self
            .apns
            .iter()
            .filter_map(|own| own.get("headers")?.as_object())
            .flatten();
        headers.any(|(name, value)| name.eq_ignore_ascii_case("apns-push-type") && value == "voip")
    }

    /// The key in `locales` that serves a recipient. It reads every key, so a sender keeps the
    /// answer.
    pub fn locale_for(&self, recipient: &str) -> Option<&str> {
        best_match(recipient, self.locales.keys().map(String::as_str))
    }

    /// Yields `None` for the default, and then each key in `locales`.
    pub fn every_locale(&self) -> impl Iterator<Item = Option<&str>> {
        [None]
            .into_iter()
            .chain(self.locales.keys().map(|tag| Some(tag.as_str())))
    }

    fn check_notification(&self, notification: &Notification) -> Result<(), Invalid> {
        if let Some(Badge::Template(text)) = &notification.badge
            && !(self.template && (text.contains('{') || text.parse::<u32>().is_ok()))
        {
            let detail = "`badge` must be a whole number, 0 or more; with `template`, it may be a \
                          template too";
            return Err(Invalid::new("invalid_value", "badge", detail));
        }
        notification.check()
    }

    pub fn notification_in(&self, locale: Option<&str>) -> Option<&Notification> {
        locale
            .and_then(|key| self.locales.get(key))
            .or(self.notification.as_ref())
    }

    /// Checks it, and adds its translations.
    pub fn finish(mut self, locales: BTreeMap<String, Notification>) -> Result<Self, Invalid> {
        self.check()?;
        self.translate(locales)?;
        Ok(self)
    }

    fn translate(&mut self, locales: BTreeMap<String, Notification>) -> Result<(), Invalid> {
        let refuse = |detail: String| Invalid::new("invalid_locales", "locales", detail);
        check_locale_count(locales.len())?;
        for (tag, changes) in &locales {
            let Some(base) = &self.notification else {
                let detail = "`locales` needs a `notification` to fall back on";
                return Err(refuse(detail.into()));
            };
            let whole = changes.over(base);
            let named = excerpt(tag);
            self.check_notification(&whole).map_err(|invalid| {
                let detail = format!("in `{named}`, {}", invalid.detail);
                Invalid { detail, ..invalid }.within(&format!("locales.{named}"))
            })?;
            if tag.is_empty() || self.locales.insert(fold(tag), whole).is_some() {
                return Err(refuse(format!(
                    "the tag `{named}` is empty or given twice; letter case and `_` make no \
                     difference"
                )));
            }
        }
        if !locales.is_empty() {
            self.check_size(MAX_BYTES_WITH_LOCALES)?;
        }
        self.given_locales = locales;
        Ok(())
    }

    fn check_size(&self, limit: usize) -> Result<(), Invalid> {
        let size = json_length(self);
        if size > limit {
            let detail = format!(
                "the message is {size} bytes in all, and a provider takes about 4096; shorten it"
            );
            return Err(Invalid::whole("message_too_large", detail));
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Invalid> {
        if self.is_for_browsers_only()
            && self.webpush_payload.is_none()
            && self.webpush_notification.is_none()
        {
            return Err(Invalid::new(
                "empty_message",
                "notification",
                "give `notification`, `data` or `webpush.payload`",
            ));
        }
        if let Some(notification) = &self.notification {
            self.check_notification(notification)
                .map_err(|invalid| invalid.within("notification"))?;
        }
        if self.ttl > MAX_TTL {
            return Err(Invalid::new(
                "ttl_too_long",
                "ttl",
                format!("`ttl` is in seconds; use at most {MAX_TTL} (28 days)"),
            ));
        }
        if let Some(key) = &self.collapse_key
            && !(1..=MAX_COLLAPSE_KEY_BYTES).contains(&key.len())
        {
            let detail = format!("`collapse_key` must be 1 to {MAX_COLLAPSE_KEY_BYTES} bytes long");
            return Err(Invalid::new("invalid_value", "collapse_key", detail));
        }
        let free_members = [
            ("data", &self.data),
            ("fcm", &self.fcm),
            ("apns", &self.apns),
            ("webpush.notification", &self.webpush_notification),
        ];
        for (field, members) in free_members {
            for value in members.iter().flat_map(Map::values) {
                check_depth(field, value)?;
            }
        }
        if let Some(payload) = &self.webpush_payload {
            check_depth("webpush.payload", payload)?;
        }
        for (field, members) in [("fcm", &self.fcm), ("apns", &self.apns)] {
            let Some(members) = members else { continue };
            let targets = ["token", "fid", "topic", "condition"];
            if let Some(target) = targets.into_iter().find(|name| members.contains_key(*name)) {
                let detail = format!(
                    "`{field}.{target}` would redirect the message; choose recipients in `audience`"
                );
                return Err(Invalid::new(
                    "target_in_override",
                    format!("{field}.{target}"),
                    detail,
                ));
            }
        }
        self.check_size(MAX_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn titled(title: &str) -> Notification {
        Notification {
            title: Some(title.into()),
            ..Notification::default()
        }
    }

    #[test]
    fn a_recipient_gets_its_whole_tag_then_its_language_then_the_default() {
        let base = Notification {
            body: Some("shared".into()),
            ..titled("Hello")
        };
        let mut message = Message {
            notification: Some(base),
            ..Message::default()
        };
        message
            .translate([("pt".into(), titled("Olá")), ("pt_BR".into(), titled("Oi"))].into())
            .unwrap();
        for (locale, title) in [
            (Some("PT-br"), "Oi"),
            (Some("pt_PT"), "Olá"),
            (Some("ko"), "Hello"),
            (None, "Hello"),
        ] {
            let shown = message
                .notification_in(locale.and_then(|locale| message.locale_for(locale)))
                .unwrap();
            assert_eq!(
                (shown.title.as_deref(), shown.body.as_deref()),
                (Some(title), Some("shared"))
            );
        }
    }

    #[test]
    fn two_spellings_of_one_tag_are_refused() {
        let mut message = Message {
            notification: Some(titled("Hello")),
            ..Message::default()
        };
        let twice = [("pt-br".into(), titled("a")), ("pt_BR".into(), titled("b"))];
        assert_eq!(
            message.translate(twice.into()).unwrap_err().code,
            "invalid_locales"
        );
    }
}
