//! Looking before sending: the topics in use, and an audience's size.

use std::collections::BTreeMap;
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
    Audience, AudienceInput, Channel, Invalid, JsonError, Name, Scope, Status, Subscription, Target, Warning, read_json,
};
use crate::store::Personal;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send], routes!(list_topics)).allow(&[Scope::Send], routes!(count_audience))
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
pub struct AudienceSize {
    pub total: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    channels: BTreeMap<Channel, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<Warning>,
}

/// Also returns its `first` subscriptions.
pub async fn measure(client: &Client, target: &Target, first: usize) -> Reply<(AudienceSize, Vec<Subscription>)> {
    let channels = Channel::VARIANTS.iter().map(|channel| (*channel, 0)).collect();
    let mut size = AudienceSize { total: 0, channels, warnings: Vec::new() };
    let mut kept = Vec::new();
    let audience = match target {
        Target::Registered(audience) => audience,
        Target::Inline(recipients) => {
            recipients.iter().for_each(|recipient| size.count(recipient.address.channel()));
            return Ok((size, kept));
        }
    };
    // The filter is applied here, so that those whom it leaves out are seen too.
    let mut walk = client.walk(Audience { filter: None, ..audience.clone() }.into(), Some(Status::Active));
    let mut exclusions = audience.filter.as_ref().map(|filter| filter.exclusions());
    while !walk.is_done() {
        let page = walk.step().await?;
        let users = Personal::for_audience(&*client.directory.store, &client.name, audience, &page).await?;
        for (subscription, user) in page.into_iter().zip(users) {
            exclusions.iter_mut().for_each(|exclusions| exclusions.note(&subscription, &user.attributes));
            if user.is_in(audience, &subscription, &client.hosts) {
                size.count(subscription.address.channel());
                kept.extend((kept.len() < first).then_some(subscription));
            }
        }
    }
    size.warnings = exclusions.iter().filter(|_| size.total > 0).flat_map(|exclusions| exclusions.warnings()).collect();
    Ok((size, kept))
}

impl AudienceSize {
    fn count(&mut self, channel: Channel) {
        self.total += 1;
        *self.channels.entry(channel).or_default() += 1;
    }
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
    client.require_for_filter(audience.has_filter())?;
    let declared = client.declarations_if(audience.has_filter()).await?;
    let (target, _) = audience.check(&client.hosts, api.engine.store.now(), &declared)?;
    let warnings = client.check_audience(&target).await?;
    let (mut size, _) = measure(&client, &target, 0).await?;
    size.warnings.splice(0..0, warnings);
    Ok(Json(size))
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
