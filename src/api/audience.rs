//! Looking before sending: the topics and attributes in use, and an audience's size.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client};
use super::intake::BROADCAST_BYTES;
use super::list::{List, Paging};
use super::problem::Reply;
use super::state::Api;
use crate::domain::{
    AttributeType, AudienceInput, Channel, Invalid, JsonError, Name, Scope, Status, Subscription, Target, Warning,
    read_json,
};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send], routes!(list_topics))
        .allow(&[Scope::Send], routes!(list_attributes))
        .allow(&[Scope::Send], routes!(count_audience))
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
async fn list_topics(State(api): State<Arc<Api>>, Caller(client, paging): Caller<Paging>) -> Reply<Json<List<Topic>>> {
    let (after, limit) = paging.read::<String>()?;
    let topics = api.engine.store.topics(&client.name, &after.unwrap_or_default(), limit + 1).await?;
    let found = topics.into_iter().map(|(name, subscriptions)| (name.clone(), Topic { name, subscriptions }));
    Ok(Json(List::page(found.collect(), limit)))
}

#[derive(Serialize, ToSchema)]
struct Attribute {
    name: String,
    types: BTreeSet<AttributeType>,
}

/// List the attributes that users or subscriptions have, with their types
#[utoipa::path(get, path = "/v1/attributes", tag = "audiences", params(Paging), responses(
    (status = 200, description = "One page", body = List<Attribute>),
))]
async fn list_attributes(Caller(client, paging): Caller<Paging>) -> Reply<Json<List<Attribute>>> {
    let (after, limit) = paging.read::<String>()?;
    let attributes = client.directory.attributes_after(after.as_deref(), limit + 1).await?;
    let found = attributes.into_iter().map(|(name, types)| (name.clone(), Attribute { name, types }));
    Ok(Json(List::page(found.collect(), limit)))
}

#[derive(Serialize, ToSchema)]
pub struct AudienceSize {
    pub total: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    channels: BTreeMap<Channel, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

/// Also returns its `first` subscriptions.
pub async fn measure(client: &Client, target: &Target, first: usize) -> Reply<(AudienceSize, Vec<Subscription>)> {
    let mut channels: BTreeMap<_, _> = Channel::VARIANTS.iter().map(|channel| (*channel, 0)).collect();
    let (mut count, mut kept) = (|channel| *channels.entry(channel).or_default() += 1, Vec::new());
    match target {
        Target::Inline(recipients) => recipients.iter().for_each(|recipient| count(recipient.address.channel())),
        Target::Registered(audience) => {
            let mut walk = client.walk(audience.clone().into(), Some(Status::Active));
            while !walk.is_done() {
                let page = walk.step().await?;
                page.iter().for_each(|subscription| count(subscription.address.channel()));
                kept.extend(page.into_iter().take(first - kept.len()));
            }
        }
    }
    Ok((AudienceSize { total: channels.values().sum(), channels, warnings: Vec::new() }, kept))
}

/// Count the active subscriptions in an audience
///
/// The body is an audience, bare or as the one member `audience`.
#[utoipa::path(post, path = "/v1/audience/count", tag = "audiences", request_body = AudienceInput, responses(
    (status = 200, description = "Its size at this moment", body = AudienceSize),
))]
async fn count_audience(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    body: Body,
) -> Reply<Json<AudienceSize>> {
    let (audience, _room) = api.intake.read_json(body, BROADCAST_BYTES, read_audience).await?;
    let (target, _) = audience.check(&client.hosts, api.engine.store.now())?;
    let warnings = client.filter_warnings(&target).await?;
    Ok(Json(AudienceSize { warnings, ..measure(&client, &target, 0).await?.0 }))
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
