//! Looking before sending: topics, an audience's size, and a dry run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::{Map, Value};
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::caller::Caller;
use super::intake::{BROADCAST_BYTES, Input};
use super::list::{List, Paging};
use super::tenant::Tenant;
use super::{Api, Reply, Routes};
use crate::domain::{AudienceInput, Broadcast, Channel, Invalid, Name, Status, Target, read_strictly};
use crate::provider::{Content, Draft};
use crate::store::Walk;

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
            let store = tenant.directory.store.clone();
            let mut walk = Walk::new(store, tenant.name.clone(), audience.into(), Some(Status::Active));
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
    Caller(tenant, _): Caller,
    Input(mut body, _room): Input<Map<String, Value>, BROADCAST_BYTES>,
) -> Reply<Json<AudienceSize>> {
    let wrapped = if body.len() == 1 { body.remove("audience") } else { None };
    let audience: AudienceInput = read_strictly(wrapped.unwrap_or(body.into()))?;
    measure(&tenant, audience.check(&tenant.hosts)?).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub struct DryRun {
    dry_run: bool,
    audience: AudienceSize,
    /// For each channel that the broadcast could reach and the app has credentials for.
    #[schema(value_type = BTreeMap<String, Preview>)]
    messages: BTreeMap<Channel, Preview>,
}

/// A provider's message without its address and, for browsers, before encryption.
#[derive(Serialize, ToSchema)]
struct Preview {
    headers: BTreeMap<String, String>,
    message: Value,
    /// The bytes that count towards `limit`.
    size: usize,
    limit: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(no_recursion, required = false)]
    locales: BTreeMap<String, Preview>,
}

pub async fn dry_run(api: &Api, tenant: &Tenant, broadcast: &Broadcast, target: Target) -> Reply<DryRun> {
    let mut messages = BTreeMap::new();
    let reached = |channel: &&Channel| target.could_reach(**channel) && api.engine.serves(&tenant.name, **channel);
    for &channel in Channel::VARIANTS.iter().filter(reached) {
        let preview = |locale| {
            let content = Content::new(broadcast, locale, broadcast.spec.schedule.starts_at, Duration::ZERO);
            let Draft { headers, payload, size, limit } = Draft::new(channel, &content)?;
            Ok::<_, Invalid>(Preview { headers, message: payload, size, limit, locales: BTreeMap::new() })
        };
        let mut default = preview(None)?;
        for tag in broadcast.spec.message.locales.keys() {
            default.locales.insert(tag.clone(), preview(Some(tag))?);
        }
        messages.insert(channel, default);
    }
    Ok(DryRun { dry_run: true, audience: measure(tenant, target).await?, messages })
}
