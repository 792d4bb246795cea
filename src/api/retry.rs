//! `POST /v1/broadcasts/{id}/retry`. The retries that go back to one broadcast run one after the other, and each leaves
//! out whom those before it reached. Each takes its number as its idempotency key, so two cannot have the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::routes;

use super::access::Routes;
use super::broadcast_view::BroadcastView;
use super::broadcasts::Wait;
use super::caller::{Caller, Client, Segment};
use super::problem::{Problem, Reply};
use super::sending::{Sent, idempotency_key};
use super::state::Api;
use crate::domain::{
    Action, Audience, Broadcast, ByUser, Checked, Invalid, JsonError, Person, RetryInput, RetryOf, RetryRequest, Scope,
    Target, hash_key, read_json,
};
use crate::engine::AcceptError;
use crate::store::{Failures, Idempotency, StoreError};

const BODY_BYTES: usize = 4096;
/// A retry with more recipients is searched for as a campaign is.
const MOST_NAMED: usize = 10_000;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send], routes!(retry_broadcast))
}

/// No caller's key can begin with a line break.
fn key_of(source: &Broadcast, number: usize) -> String {
    format!("\nretry/{}/{number}", source.first().0)
}

impl Api {
    /// Each with the hash of its caller's own idempotency key, or with no text.
    async fn retries_since(&self, source: &Broadcast) -> Reply<Vec<(Broadcast, String)>> {
        let (store, mut found) = (&self.engine.store, Vec::new());
        while let Some(next) =
            store.broadcast_by_key(&source.app, &key_of(source, source.retry_number() + found.len() + 1)).await?
        {
            found.push(next);
        }
        Ok(found)
    }

    /// Adds what the retry is stored with: its recipients or its variables, and those under whom it is indexed.
    async fn with_values(&self, broadcast: Broadcast, of: &RetryOf) -> Reply<Checked> {
        let store = &*self.engine.store;
        let failures = Failures::new(store, of, broadcast.spec.owners_unknown).await?;
        let (target, named) = if broadcast.has_inline_recipients() {
            (Target::Inline(failures.into_recipients().await?), Some(Vec::new()))
        } else if broadcast.spec.summary.named_count().is_some() {
            (Target::Registered(Audience::default()), subscriptions_of(failures).await?)
        } else {
            (Target::Registered(Audience::default()), None)
        };
        let variables =
            if broadcast.spec.has_variables { store.all_variables(of.source).await? } else { ByUser::new() };
        Ok(Checked { broadcast, target, variables, named, template_attributes: BTreeSet::new() })
    }

    /// `None` if another member of the family came first.
    async fn try_retry(
        &self,
        client: &Client,
        source: &Broadcast,
        request: &RetryRequest,
        key: &str,
    ) -> Reply<Option<Sent>> {
        let conflict = |Invalid { code, detail, .. }| Problem::new(StatusCode::CONFLICT, code, detail);
        // In this order, so that a retry which comes in between has taken the position that this one asks for.
        let later = self.later_relatives(source).await?;
        let between = self.retries_since(source).await?;
        if !between.iter().any(|(_, its_key)| !key.is_empty() && key == its_key) {
            source.check_not_replaced(&later).map_err(conflict)?;
        }
        for (earlier, its_key) in &between {
            let is_same = earlier
                .spec
                .retry_of
                .as_ref()
                .is_some_and(|of| of.source == source.id && of.reasons == request.reasons);
            match (!key.is_empty() && key == its_key, earlier.ending.is_none()) {
                (true, _) | (_, true) if is_same && client.require_unless_own(earlier, Scope::Read).is_ok() => {
                    return Ok(Some(Sent::Before(earlier.clone())));
                }
                (true, _) => {
                    let detail = format!("this key made the retry {} from another request; use a new key", earlier.id);
                    return Err(Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into());
                }
                (_, true) => {
                    let detail = format!("the retry {} is still under way; wait for its end, or cancel it", earlier.id);
                    return Err(Problem::new(StatusCode::CONFLICT, "retry_under_way", detail));
                }
                _ => {}
            }
        }
        let between = between.iter().map(|(earlier, _)| earlier.id).collect();
        let broadcast = source.retry(request, &later, between, self.engine.store.now()).map_err(conflict)?;
        client.check_category("category", broadcast.spec.category.as_ref()).await?;

        let slot = key_of(source, broadcast.retry_number());
        let deeds = vec![(Action::RetryBroadcast, source.id)];
        let Some(of) = broadcast.spec.retry_of.clone() else { return Ok(None) };
        let mut checked = self.with_values(broadcast, &of).await?;
        let spec = Arc::make_mut(&mut checked.broadcast.spec);
        spec.hides_attributes |= spec.message.template && !client.grant.has(Scope::Attributes);
        match self
            .accept(
                client,
                (checked, deeds),
                Some(Idempotency { key: slot, fingerprint: key.into(), expired_holder: None }),
                None,
            )
            .await?
        {
            Err(AcceptError::KeyTaken) => Ok(None),
            accepted => Ok(Some(Sent::Now(accepted?))),
        }
    }
}

/// `None` if they are too many.
async fn subscriptions_of(mut failures: Failures<'_>) -> Reply<Option<Vec<Person>>> {
    let mut named = BTreeSet::new();
    while let Some(found) = failures.step().await? {
        named.extend(found.iter().map(|one| Person::subscription(one.key)));
        if named.len() > MOST_NAMED {
            return Ok(None);
        }
    }
    Ok(Some(named.into_iter().collect()))
}

fn read_input(bytes: &[u8]) -> Result<RetryInput, JsonError> {
    if bytes.trim_ascii().is_empty() { Ok(RetryInput::default()) } else { read_json(bytes) }
}

/// Send a broadcast again, to those for whom it failed
///
/// Whom an earlier retry has reached is left out. While one with the same reasons is under way, that is the answer.
#[utoipa::path(post, path = "/v1/broadcasts/{id}/retry", tag = "broadcasts", request_body = Option<RetryInput>,
    params(("id" = String, Path), Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "The same key and reasons answer the same retry")),
    responses(
        (status = 202, description = "The retry is stored and will be sent", body = BroadcastView),
        (status = 200, description = "It ended within `wait`", body = BroadcastView),
))]
async fn retry_broadcast(
    State(api): State<Arc<Api>>,
    Caller(client, wait): Caller<Wait>,
    Segment(id): Segment,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    let (_, key) = (wait.patience()?, idempotency_key(&client, &headers)?.as_deref().map(hash_key).unwrap_or_default());
    let request = api.intake.read_json(body, BODY_BYTES, read_input).await?.0.check(api.engine.store.now())?;
    let source = api.find_broadcast(&client, &id, Scope::Admin).await?;
    client.require_for_filter(source.spec.summary.filter.is_some())?;
    // The second try finds the retry or the correction that beat the first.
    let sent = match api.try_retry(&client, &source, &request, &key).await? {
        None => api.try_retry(&client, &source, &request, &key).await?,
        sent => sent,
    };
    api.answer(sent.ok_or(StoreError::Contended)?, &wait, "../../../").await
}
