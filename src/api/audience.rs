//! Looking before sending: topics, an audience's size, and a dry run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::broadcast_view::no_recipients;
use super::caller::Caller;
use super::intake::BROADCAST_BYTES;
use super::list::{List, Paging};
use super::problem::Reply;
use super::state::{Api, Routes};
use super::tenant::Tenant;
use crate::domain::{AudienceInput, Broadcast, Channel, Invalid, JsonError, Name, Status, Target, Warning, read_json};
use crate::provider::{Content, Draft, descriptor};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_topics)).routes(routes!(count_audience))
}

#[derive(Serialize, ToSchema)]
struct Topic {
    name: Name,
    /// The active ones.
    subscriptions: u64,
}

/// List topics by name, with their sizes
#[utoipa::path(get, path = "/v1/topics", tag = "audiences", params(Paging), responses(
    (status = 200, description = "One page", body = List<Topic>),
))]
async fn list_topics(State(api): State<Arc<Api>>, Caller(tenant, paging): Caller<Paging>) -> Reply<Json<List<Topic>>> {
    let (after, limit) = paging.read::<String>()?;
    let topics = api.engine.store.topics(&tenant.name, &after.unwrap_or_default(), limit + 1).await?;
    let found = topics.into_iter().map(|(name, subscriptions)| (name.clone(), Topic { name, subscriptions }));
    Ok(Json(List::page(found.collect(), limit)))
}

#[derive(Serialize, ToSchema)]
struct AudienceSize {
    total: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    channels: BTreeMap<Channel, u64>,
}

async fn measure(tenant: &Tenant, target: Target) -> Reply<AudienceSize> {
    let mut channels: BTreeMap<_, _> = Channel::VARIANTS.iter().map(|channel| (*channel, 0)).collect();
    let mut count = |channel| *channels.entry(channel).or_default() += 1;
    match target {
        Target::Inline(recipients) => recipients.iter().for_each(|recipient| count(recipient.address.channel())),
        Target::Registered(audience) => {
            let mut walk = tenant.walk(audience.into(), Some(Status::Active));
            while !walk.is_done() {
                walk.step().await?.iter().for_each(|subscription| count(subscription.address.channel()));
            }
        }
    }
    Ok(AudienceSize { total: channels.values().sum(), channels })
}

/// Count the active subscriptions in an audience
///
/// The body is an audience, bare or as the one member `audience`.
#[utoipa::path(post, path = "/v1/audience/count", tag = "audiences", request_body = AudienceInput, responses(
    (status = 200, description = "Its size at this moment", body = AudienceSize),
))]
async fn count_audience(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    body: Body,
) -> Reply<Json<AudienceSize>> {
    let (audience, _room) = api.intake.read_json(body, BROADCAST_BYTES, read_audience).await?;
    measure(&tenant, audience.check(&tenant.hosts)?.0).await.map(Json)
}

fn read_audience(bytes: &[u8]) -> Result<AudienceInput, JsonError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        audience: &'a RawValue,
    }
    let wrapped = serde_json::from_slice::<Wrapped>(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    read_json(wrapped.map_or(bytes, |wrapped| wrapped.audience.get().as_bytes())).map_err(|error| match error {
        JsonError::Refused(invalid) if invalid.code == "too_many_topics" => {
            Invalid { code: "audience_too_long", ..invalid }.into()
        }
        other => other,
    })
}

#[derive(Serialize, ToSchema)]
pub struct DryRun {
    #[schema(schema_with = super::openapi::constant::<true>)]
    dry_run: bool,
    audience: AudienceSize,
    /// For each channel that the broadcast could reach and the app has credentials for.
    #[schema(value_type = BTreeMap<String, Preview>)]
    messages: BTreeMap<Channel, Preview>,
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
}

pub async fn dry_run(api: &Api, tenant: &Tenant, broadcast: &Broadcast, target: Target) -> Reply<DryRun> {
    let mut messages = BTreeMap::new();
    let reached: BTreeSet<_> = target.destinations(&tenant.hosts).iter().map(|reached| reached.channel()).collect();
    let audience = measure(tenant, target).await?;
    for channel in reached.into_iter().filter(|channel| api.engine.lanes.serve(&tenant.name, *channel)) {
        let preview = |locale| {
            let content = Content::new(broadcast, locale, broadcast.spec.schedule.starts_at, Duration::ZERO);
            let Draft { headers, payload, size, limit } = (descriptor(channel).draft)(&content)?;
            let size = size(&payload);
            let message = serde_json::value::to_raw_value(&payload).unwrap_or_default();
            Ok::<_, Invalid>(Preview { headers, message, size, limit, locales: BTreeMap::new() })
        };
        let mut default = preview(None)?;
        for tag in broadcast.spec.message.locales.keys() {
            default.locales.insert(tag.clone(), preview(Some(tag))?);
        }
        messages.insert(channel, default);
    }
    let warnings = broadcast.spec.warnings.iter().cloned().chain((audience.total == 0).then(no_recipients)).collect();
    Ok(DryRun { dry_run: true, audience, messages, warnings })
}
