//! What a broadcast would be: its audience's size, each provider's message, and its templates'
//! results.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::audience::{AudienceSize, Measured};
use super::audience_checks::check_for_dry_run;
use super::broadcast_status::no_recipients;
use super::caller::Caller;
use super::errors::Result;
use super::services::Services;
use crate::channel::{Content, Draft, Personaliser, Reader, descriptor};
use crate::directory::Personal;
use crate::domain::{
    Broadcast, BroadcastInput, Channel, Checked, Invalid, Members, Name, Notification, Person,
    Profile, Scope, Subscription, Target, Texts, Warning, too_many_recipients,
};

const SAMPLES: usize = 10;

#[derive(Serialize, ToSchema)]
pub struct DryRun {
    #[schema(schema_with = crate::domain::constant_schema::<true>)]
    dry_run: bool,
    audience: AudienceSize,
    /// For each channel that the broadcast could reach and the app has credentials for. Templates
    /// stay as written.
    #[schema(value_type = BTreeMap<String, Preview>)]
    messages: BTreeMap<Channel, Preview>,
    /// With `template`: what the audience's first ten would get. Of subscriptions, only for the
    /// scope `subscribers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<Vec<Sample>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

/// A provider's message without its address and, for browsers, before encryption.
#[derive(Serialize, ToSchema)]
struct Preview {
    headers: BTreeMap<String, String>,
    // As text, since a tree for each of 200 locales could take a hundred times as much.
    #[schema(value_type = Value)]
    message: Box<RawValue>,
    /// The bytes that count towards `limit`.
    size: usize,
    limit: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(no_recursion, required = false)]
    locales: BTreeMap<String, Preview>,
    /// By their names. The message around them is then the first one's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(no_recursion, required = false)]
    variants: BTreeMap<String, Preview>,
}

#[derive(Serialize, ToSchema)]
struct Sample {
    /// Null for one of `audience.recipients`.
    subscription: Option<String>,
    /// Its index in `audience.recipients`.
    #[serde(skip_serializing_if = "Option::is_none")]
    recipient: Option<i64>,
    user: Option<Name>,
    channel: Channel,
    locale: Option<String>,
    /// The broadcast that is sent has an id of its own, and so splits the audience afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<Name>,
    notification: Option<Notification>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    data: Option<Members>,
    /// Why this recipient would fail, with the reason `template`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn content<'a>(broadcast: &'a Broadcast, variant: Option<u8>, locale: Option<&str>) -> Content<'a> {
    Content::new(
        broadcast,
        broadcast.spec.message_of(variant),
        locale,
        broadcast.spec.schedule.starts_at,
        Duration::ZERO,
    )
}

fn preview(broadcast: &Broadcast, channel: Channel, variant: Option<u8>) -> Result<Preview> {
    let in_locale = |locale| {
        let Draft {
            headers,
            payload,
            size,
            limit,
        } = (descriptor(channel).draft)(&content(broadcast, variant, locale))?;
        let size = size(&payload);
        let message = RawValue::from_string(payload).map_err(|_| {
            let detail =
                "a dry run cannot show the key `$serde_json::private::RawValue`; rename it";
            Invalid::whole("reserved_data_key", detail)
        })?;
        Ok::<_, Invalid>(Preview {
            headers,
            message,
            size,
            limit,
            locales: BTreeMap::new(),
            variants: BTreeMap::new(),
        })
    };
    let mut default = in_locale(None)?;
    for tag in broadcast.spec.message_of(variant).locales.keys() {
        default.locales.insert(tag.clone(), in_locale(Some(tag))?);
    }
    Ok(default)
}

impl Services {
    pub async fn dry_run(&self, caller: &Caller, input: Box<BroadcastInput>) -> Result<DryRun> {
        let app = &caller.app;
        let checked = self.approve(caller, input).await?.checked;
        let broadcast = &checked.broadcast;
        let Measured {
            size: mut audience,
            first,
        } = self.measure(app, &checked.target, SAMPLES).await?;

        let destinations = checked.target.destinations(&app.hosts);
        let channels: BTreeSet<_> = destinations
            .iter()
            .map(|destination| destination.channel())
            .collect();
        let mut messages = BTreeMap::new();
        for channel in channels
            .into_iter()
            .filter(|channel| self.engine.lanes.serve(&app.name, *channel))
        {
            let mut message = preview(broadcast, channel, Some(0))?;
            for (index, variant) in (0..).zip(&broadcast.spec.variants) {
                message.variants.insert(
                    variant.given.name.0.clone(),
                    preview(broadcast, channel, Some(index))?,
                );
            }
            messages.insert(channel, message);
        }

        let mut warnings = broadcast.spec.warnings.clone();
        warnings.append(&mut audience.warnings);
        let ceiling = broadcast.spec.max_recipients;
        warnings.extend(
            ceiling
                .filter(|most| audience.total > *most)
                .map(too_many_recipients),
        );
        if audience.total == 0 {
            warnings.push(no_recipients(broadcast));
        }
        warnings
            .extend(check_for_dry_run(app, &checked.target, &checked.template_attributes).await?);

        // A sample of a subscription shows a user and their attributes.
        let may_see_samples =
            caller.grant.has(Scope::Subscribers) || broadcast.has_inline_recipients();
        let samples = match broadcast.spec.message.template && may_see_samples {
            true => Some(self.samples(checked, first).await?),
            false => None,
        };
        Ok(DryRun {
            dry_run: true,
            audience,
            messages,
            samples,
            warnings,
        })
    }

    async fn samples(&self, checked: Checked, first: Vec<Subscription>) -> Result<Vec<Sample>> {
        let Checked {
            broadcast,
            target,
            variables,
            ..
        } = checked;
        let users = Personal::of_page(&*self.store, &broadcast.app, &first).await?;
        let templates = broadcast.spec.templates()?;
        let render = |channel, person: Person, reader: Reader| {
            let locale = reader.locale.clone();
            let variant = broadcast.variant_for(|| person);
            let templates = &templates[usize::from(variant.unwrap_or(0))];
            let content = content(&broadcast, variant, None);
            let rendered =
                Personaliser::new(content, &broadcast.spec, templates, channel).preview(reader);
            let error = rendered.as_ref().err().cloned();
            let Texts { notification, data } = rendered.unwrap_or_default();
            let variant = broadcast.spec.variant_name(variant).cloned();
            Sample {
                subscription: None,
                recipient: None,
                user: None,
                channel,
                locale,
                variant,
                notification,
                data,
                error,
            }
        };

        let mut samples = Vec::new();
        for (subscription, personal) in first.iter().zip(users) {
            let Profile {
                user, attributes, ..
            } = subscription.profile.clone();
            let locale = subscription.profile.locale_with(&personal.attributes);
            let timezone = subscription.profile.timezone_with(&personal.attributes);
            let variables = user
                .as_ref()
                .and_then(|user| variables.get(user))
                .cloned()
                .unwrap_or_default();
            let values = Personal {
                variables,
                ..personal
            }
            .layers(attributes, &broadcast.spec);
            let sample = render(
                subscription.address.channel(),
                Person::behind(subscription),
                Reader {
                    locale,
                    timezone: timezone.as_deref(),
                    values: &values,
                },
            );
            samples.push(Sample {
                subscription: Some(subscription.key.to_string()),
                user,
                ..sample
            });
        }
        for recipient in Target::into_recipients(target)
            .into_iter()
            .flatten()
            .take(SAMPLES)
        {
            let person = Person::unregistered(&recipient.address);
            let sample = render(
                recipient.address.channel(),
                person,
                Reader {
                    locale: recipient.locale,
                    timezone: recipient.timezone.as_deref(),
                    values: &[recipient.variables],
                },
            );
            samples.push(Sample {
                recipient: Some(recipient.position),
                ..sample
            });
        }
        Ok(samples)
    }
}
