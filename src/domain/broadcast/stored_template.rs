//! A message that is saved under a name, and how a broadcast's own members go over it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::request::{BroadcastInput, TemplateChoice, WebPushInput};
use super::stored::Delivery;
use crate::domain::message::variant::merge_locales;
use crate::domain::{
    AudienceInput, Definition, DefinitionKind, Invalid, Members, Name, Notification, Priority,
    VariantInput,
};

/// Each member means what it means in a broadcast, and every text is a Jinja template.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Template)]
pub struct StoredTemplate {
    /// In a request it may be left out, and is otherwise the name in the path.
    name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notification: Option<Notification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locales: Option<BTreeMap<String, Notification>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    data: Option<Members>,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    collapse_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    fcm: Option<Members>,
    #[serde(skip_serializing_if = "Option::is_none")]
    webpush: Option<WebPushInput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    apns: Option<Members>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variants: Option<Vec<VariantInput>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    track: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_timezone: Option<String>,
}

impl Definition for StoredTemplate {
    const KIND: DefinitionKind = DefinitionKind::Template;

    fn name_mut(&mut self) -> &mut Option<Name> {
        &mut self.name
    }
}

impl StoredTemplate {
    /// Returns a broadcast of it to nobody. If that passes its checks, so does the template.
    pub fn trial(&self) -> Result<Box<BroadcastInput>, Invalid> {
        let mut trial = Box::<BroadcastInput>::default();
        trial.audience = Some(AudienceInput::nobody());
        trial.add_template(self.clone())?;
        Ok(trial)
    }
}

/// Merges objects at every depth. A null stays, since in an override it removes a member.
fn merge(own: Members, mut saved: Members) -> Members {
    for (name, value) in own {
        let place = saved.entry(name).or_insert(Value::Null);
        *place = match (value, place.take()) {
            (Value::Object(own), Value::Object(saved)) => merge(own, saved).into(),
            (value, _) => value,
        };
    }
    saved
}

fn over(own: Option<Members>, saved: Option<Members>) -> Option<Members> {
    match (own, saved) {
        (Some(own), Some(saved)) => Some(merge(own, saved)),
        (own, saved) => own.or(saved),
    }
}

impl BroadcastInput {
    /// Takes from the template whatever it does not say itself.
    pub fn add_template(&mut self, saved: StoredTemplate) -> Result<(), Invalid> {
        self.template = Some(TemplateChoice::Own(true));
        self.template_name = saved.name;
        self.notification = match (self.notification.take(), saved.notification) {
            (Some(own), Some(saved)) => Some(own.over(&saved)),
            (own, saved) => own.or(saved),
        };
        self.locales = match (self.locales.take(), saved.locales) {
            (Some(own), Some(saved)) => Some(merge_locales(&own, &saved)?),
            (own, saved) => own.or(saved),
        };
        self.data = over(self.data.take(), saved.data);
        self.fcm = over(self.fcm.take(), saved.fcm);
        self.apns = over(self.apns.take(), saved.apns);
        self.category = self.category.take().or(saved.category);
        self.ttl = self.ttl.or(saved.ttl);
        self.priority = self.priority.or(saved.priority);
        self.collapse_key = self.collapse_key.take().or(saved.collapse_key);
        self.webpush = self.webpush.take().or(saved.webpush);
        self.variants = self.variants.take().or(saved.variants);
        self.track = self.track.or(saved.track);
        self.delivery = self.delivery.or(saved.delivery);
        self.default_timezone = self.default_timezone.take().or(saved.default_timezone);
        Ok(())
    }
}
