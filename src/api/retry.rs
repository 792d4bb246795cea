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
    Action, Audience, Broadcast, ByUser, Checked, Invalid, JsonError, Person, Reason, RetryInput, Scope, Target,
    hash_key, read_json,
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

    /// Its subscriptions, if its first broadcast named its audience and they are not too many.
    async fn named_in(&self, retry: &Broadcast) -> Reply<Option<Vec<Person>>> {
        let Some((of, _)) = retry.spec.retry_of.as_ref().zip(retry.spec.summary.named_count()) else { return Ok(None) };
        let (mut failures, mut named) =
            (Failures::new(&*self.engine.store, of, retry.spec.summary.user_count.is_some()).await?, BTreeSet::new());
        while let Some(found) = failures.step().await?.filter(|_| named.len() <= MOST_NAMED) {
            named.extend(found.iter().map(|one| Person::subscription(one.key)));
        }
        Ok((named.len() <= MOST_NAMED).then(|| named.into_iter().collect()))
    }

    /// `None` if another retry came first.
    async fn try_retry(
        &self,
        client: &Client,
        source: &Broadcast,
        reasons: &BTreeSet<Reason>,
        key: &str,
    ) -> Reply<Option<Sent>> {
        let between = self.retries_since(source).await?;
        for (earlier, its_key) in &between {
            let is_same =
                earlier.spec.retry_of.as_ref().is_some_and(|of| of.source == source.id && of.reasons == *reasons);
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
        let broadcast = source
            .retry(reasons.clone(), between.iter().map(|(earlier, _)| earlier.id).collect(), self.engine.store.now())
            .map_err(|Invalid { code, detail, .. }| Problem::new(StatusCode::CONFLICT, code, detail))?;
        client.check_category("category", broadcast.spec.category.as_ref()).await?;

        let (named, slot) = (self.named_in(&broadcast).await?, key_of(source, broadcast.retry_number()));
        let deeds = vec![(Action::RetryBroadcast, source.id)];
        let checked =
            Checked { broadcast, target: Target::Registered(Audience::default()), variables: ByUser::default(), named };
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
    let reasons = api.intake.read_json(body, BODY_BYTES, read_input).await?.0.check()?;
    let source = api.find_broadcast(&client, &id, Scope::Admin).await?;
    // The second try finds the retry that beat the first.
    let sent = match api.try_retry(&client, &source, &reasons, &key).await? {
        None => api.try_retry(&client, &source, &reasons, &key).await?,
        sent => sent,
    };
    api.answer(sent.ok_or(StoreError::Contended)?, &wait).await
}
