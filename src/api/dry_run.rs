//! What a broadcast would be: its audience's size, each provider's message, and its templates' results.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::audience::{AudienceSize, measure};
use super::broadcast_view::no_recipients;
use super::caller::Client;
use super::problem::Reply;
use super::state::Api;
use crate::domain::{
    Attributes, Broadcast, Channel, Checked, Invalid, Members, Name, Notification, Person, Profile, Scope,
    Subscription, Target, Texts, Warning,
};
use crate::provider::{Content, Draft, Personaliser, descriptor};
use crate::store::Personal;

const SAMPLES: usize = 10;

#[derive(Serialize, ToSchema)]
pub struct DryRun {
    #[schema(schema_with = super::openapi::constant::<true>)]
    dry_run: bool,
    audience: AudienceSize,
    /// For each channel that the broadcast could reach and the app has credentials for. Templates stay as written.
    #[schema(value_type = BTreeMap<String, Preview>)]
    messages: BTreeMap<Channel, Preview>,
    /// With `template`: what the audience's first ten would get. Of subscriptions, only for the scope `subscribers`.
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

fn preview(broadcast: &Broadcast, channel: Channel, variant: Option<u8>) -> Result<Preview, Invalid> {
    let in_locale = |locale| {
        let Draft { headers, payload, size, limit } =
            (descriptor(channel).draft)(&content(broadcast, variant, locale))?;
        let size = size(&payload);
        let message = RawValue::from_string(payload).map_err(|_| {
            let detail = "a dry run cannot show the key `$serde_json::private::RawValue`; rename it";
            Invalid::whole("reserved_data_key", detail)
        })?;
        Ok::<_, Invalid>(Preview { headers, message, size, limit, locales: BTreeMap::new(), variants: BTreeMap::new() })
    };
    let mut default = in_locale(None)?;
    for tag in broadcast.spec.message_of(variant).locales.keys() {
        default.locales.insert(tag.clone(), in_locale(Some(tag))?);
    }
    Ok(default)
}

pub async fn dry_run(api: &Api, client: &Client, checked: Checked) -> Reply<DryRun> {
    let (broadcast, target, mut messages) = (&checked.broadcast, &checked.target, BTreeMap::new());
    let reached: BTreeSet<_> = target.destinations(&client.hosts).iter().map(|reached| reached.channel()).collect();
    let (mut audience, first) = measure(client, target, SAMPLES).await?;
    for channel in reached.into_iter().filter(|channel| api.engine.lanes.serve(&client.name, *channel)) {
        let mut default = preview(broadcast, channel, Some(0))?;
        for (index, variant) in (0..).zip(&broadcast.spec.variants) {
            default.variants.insert(variant.given.name.0.clone(), preview(broadcast, channel, Some(index))?);
        }
        messages.insert(channel, default);
    }
    let mut warnings = broadcast.spec.warnings.clone();
    warnings.append(&mut audience.warnings);
    warnings.extend((audience.total == 0).then(|| no_recipients(broadcast)));
    warnings.extend(client.check_before_sending(target, &checked.template_attributes).await?);
    // A sample would show a user and their attributes.
    let may_see = client.grant.has(Scope::Subscribers) || broadcast.has_inline_recipients();
    let samples =
        if broadcast.spec.message.template && may_see { Some(samples(api, checked, first).await?) } else { None };
    Ok(DryRun { dry_run: true, audience, messages, samples, warnings })
}

async fn samples(
    api: &Api,
    Checked { broadcast, target, variables, .. }: Checked,
    first: Vec<Subscription>,
) -> Reply<Vec<Sample>> {
    let personal = Personal::of_page(&*api.engine.store, &broadcast.app, &first).await?;
    let templates = broadcast.spec.templates()?;
    let sample = |channel, person: Person, locale: Option<String>, values: &[Attributes]| {
        let variant = broadcast.variant_for(|| person);
        let (content, templates) = (content(&broadcast, variant, None), &templates[usize::from(variant.unwrap_or(0))]);
        let texts = Personaliser::new(content, templates, channel).preview(locale.clone(), values);
        let error = texts.as_ref().err().cloned();
        let Texts { notification, data } = texts.unwrap_or_default();
        let variant = broadcast.spec.variant_name(variant).cloned();
        Sample { subscription: None, recipient: None, user: None, channel, locale, variant, notification, data, error }
    };
    let registered = first.iter().zip(personal).map(|(one, personal)| {
        let Profile { user, attributes, .. } = one.profile.clone();
        let locale = one.profile.locale_with(&personal.attributes);
        let variables = user.as_ref().and_then(|user| variables.get(user)).cloned().unwrap_or_default();
        let values = Personal { variables, ..personal }.layers(attributes, &broadcast.spec);
        Sample {
            subscription: Some(one.key.to_string()),
            user,
            ..sample(one.address.channel(), Person::behind(one), locale, &values)
        }
    });
    let inline = Target::into_recipients(target).into_iter().flatten().take(SAMPLES).map(|one| Sample {
        recipient: Some(one.position),
        ..sample(one.address.channel(), Person::unregistered(&one.address), one.locale, &[one.variables])
    });
    Ok(registered.chain(inline).collect())
}
