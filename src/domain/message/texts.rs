//! The part of a message that may differ from one recipient to the next.

use std::fmt::Arguments;

use serde::Serialize;
use serde_json::Value;

use super::content::{Members, Message};
use super::notification::{Badge, Notification, Sound};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Texts {
    pub notification: Option<Notification>,
    pub data: Option<Members>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextKind {
    Plain,
    Url,
}

impl Texts {
    /// `locale` is a key in the message's `locales`.
    pub fn of(message: &Message, locale: Option<&str>) -> Self {
        Self {
            notification: message.notification_in(locale).cloned(),
            data: message.data.clone(),
        }
    }

    /// Calls `visit` with each text and the name of its field, always in the same order.
    pub fn visit<E>(
        &mut self,
        visit: &mut impl FnMut(Arguments, TextKind, &mut String) -> Result<(), E>,
    ) -> Result<(), E> {
        use TextKind::{Plain, Url};
        if let Some(shown) = &mut self.notification {
            let sound = if let Some(Sound::Named(name)) = &mut shown.sound {
                Some(name)
            } else {
                None
            };
            let badge = if let Some(Badge::Template(text)) = &mut shown.badge {
                Some(text)
            } else {
                None
            };
            for (name, kind, text) in [
                ("title", Plain, shown.title.as_mut()),
                ("body", Plain, shown.body.as_mut()),
                ("image", Url, shown.image.as_mut()),
                ("icon", Url, shown.icon.as_mut()),
                ("url", Url, shown.url.as_mut()),
                ("sound", Plain, sound),
                ("badge", Plain, badge),
                ("thread", Plain, shown.thread.as_mut()),
                ("ios_category", Plain, shown.ios_category.as_mut()),
                ("android_channel", Plain, shown.android_channel.as_mut()),
            ] {
                if let Some(text) = text {
                    visit(format_args!("notification.{name}"), kind, text)?;
                }
            }
            for (index, action) in shown.actions.iter_mut().flatten().enumerate() {
                let id = Some(&mut action.id);
                let title = Some(&mut action.title);
                for (name, kind, text) in [
                    ("id", Plain, id),
                    ("title", Plain, title),
                    ("url", Url, action.url.as_mut()),
                ] {
                    if let Some(text) = text {
                        visit(
                            format_args!("notification.actions[{index}].{name}"),
                            kind,
                            text,
                        )?;
                    }
                }
            }
        }
        for (name, value) in self.data.iter_mut().flatten() {
            visit_within(name, value, visit)?;
        }
        Ok(())
    }
}

fn visit_within<E>(
    name: &str,
    value: &mut Value,
    visit: &mut impl FnMut(Arguments, TextKind, &mut String) -> Result<(), E>,
) -> Result<(), E> {
    match value {
        Value::String(text) => visit(format_args!("data.{name:.100}"), TextKind::Plain, text)?,
        Value::Array(items) => {
            for item in items {
                visit_within(name, item, visit)?;
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                visit_within(name, member, visit)?;
            }
        }
        _ => {}
    }
    Ok(())
}
