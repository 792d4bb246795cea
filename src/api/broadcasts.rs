use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::audience::{DryRun, dry_run};
use super::broadcast_view::{BroadcastView, no_recipients};
use super::caller::{Caller, Segment};
use super::intake::{BROADCAST_BYTES, Input};
use super::list::{List, Paging};
use super::problem::Problem;
use super::tenant::Tenant;
use super::{Api, Reply, Routes};
use crate::domain::{Broadcast, BroadcastId, BroadcastInput, Invalid, Status, Target, Totals, check_rate};
use crate::engine::IDEMPOTENCY_LIFE;
use crate::provider::check_message;
use crate::store::Steer;

const MAX_WAIT_SECONDS: f64 = 300.0;
const MAX_KEY_BYTES: usize = 255;
/// Enough for a cancel to settle, unless calls are hanging.
const CANCEL_PATIENCE: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send_broadcast, list_broadcasts))
        .routes(routes!(get_broadcast, change_broadcast))
        .routes(routes!(cancel_broadcast))
        .routes(routes!(pause_broadcast))
        .routes(routes!(resume_broadcast))
}

impl Api {
    pub(super) async fn find_broadcast(&self, tenant: &Tenant, id: &str) -> Reply<Broadcast> {
        let missing = || Problem::not_found("broadcast");
        let stored = self.engine.store.broadcast(BroadcastId::parse(id).ok_or_else(missing)?).await?;
        stored.filter(|broadcast| broadcast.app == tenant.name).ok_or_else(missing)
    }

    async fn view(&self, mut broadcast: Broadcast) -> Reply<BroadcastView> {
        let totals = self.engine.totals(&mut broadcast).await?;
        Ok(BroadcastView::new(&broadcast, &totals))
    }

    async fn view_after(&self, patience: Duration, mut broadcast: Broadcast) -> Reply<BroadcastView> {
        if !patience.is_zero() && broadcast.ending.is_none() {
            self.engine.wait(&broadcast, patience).await;
            broadcast = self.engine.store.broadcast(broadcast.id).await?.unwrap_or(broadcast);
        }
        self.view(broadcast).await
    }

    /// The broadcast that an earlier request with this key made.
    async fn replay(&self, tenant: &Tenant, (key, fingerprint): &(String, String)) -> Reply<Option<Broadcast>> {
        let store = &self.engine.store;
        match store.broadcast_by_key(&tenant.name, key).await? {
            Some((holder, _)) if holder.created_at + IDEMPOTENCY_LIFE <= store.now() => {
                store.release_key(holder.id).await?;
                Ok(None)
            }
            Some((holder, theirs)) if theirs != *fingerprint => {
                let detail = format!("this key made the broadcast {} from another body; use a new key", holder.id);
                Err(Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into())
            }
            found => Ok(found.map(|(holder, _)| holder)),
        }
    }

    async fn check(&self, tenant: &Tenant, input: BroadcastInput) -> Reply<(Broadcast, Target)> {
        let replaced = match &input.replaces {
            Some(id) => Some(self.find_broadcast(tenant, id).await.map_err(|problem| problem.about("replaces"))?),
            None => None,
        };
        let (mut broadcast, target) =
            input.check(tenant.name.clone(), &tenant.hosts, replaced.as_ref(), self.engine.store.now())?;
        let configured = |channel| self.engine.serves(&tenant.name, channel);
        let warnings = check_message(&broadcast, &target.destinations(&tenant.hosts), configured)?;
        Arc::make_mut(&mut broadcast.spec).warn(warnings);
        Ok((broadcast, target))
    }

    /// The stored broadcast, and whether an earlier request made it.
    async fn accept(&self, tenant: &Tenant, input: BroadcastInput, key: Option<String>) -> Reply<(Broadcast, bool)> {
        let idempotency = key.map(|key| (key, input.fingerprint()));
        let replay = async || match &idempotency {
            Some(idempotency) => self.replay(tenant, idempotency).await,
            None => Ok(None),
        };
        // First, so that a retry is answered even if the backlog has filled or `expires_at` has passed since.
        if let Some(earlier) = replay().await? {
            return Ok((earlier, true));
        }
        let (broadcast, target) = self.check(tenant, input).await?;
        let recipients = match target {
            Target::Inline(recipients) => Some(recipients),
            Target::Registered(_) => None,
        };
        // In a task of its own, so that a caller who hangs up cannot leave it stored and not started.
        let accepting = self.engine.clone().accept(broadcast, recipients, idempotency.clone());
        match tokio::spawn(accepting).await? {
            Ok(Some(stored)) => Ok((stored, false)),
            refused => match replay().await? {
                Some(rival) => Ok((rival, true)),
                None => Err(refused.err().map_or_else(Problem::store_away, Problem::from)),
            },
        }
    }

    async fn steer(&self, tenant: &Tenant, id: &str, steer: Steer) -> Reply<Json<BroadcastView>> {
        let is_cancel = matches!(steer, Steer::Cancel);
        let broadcast = self.find_broadcast(tenant, id).await?;
        let steered = (is_cancel || !broadcast.control.cancelled) && self.engine.steer(&broadcast, steer).await?;
        if !steered && !is_cancel {
            let detail = "the broadcast has finished or been cancelled, so it cannot be changed; send a new one";
            return Err(Problem::new(StatusCode::CONFLICT, "broadcast_ended", detail));
        }
        let patience = if is_cancel { CANCEL_PATIENCE } else { Duration::ZERO };
        self.view_after(patience, self.find_broadcast(tenant, id).await?).await.map(Json)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// Seconds to wait for the broadcast's end.
    #[param(minimum = 0, maximum = 300)]
    wait: Option<f64>,
}

impl Wait {
    fn patience(&self) -> Result<Duration, Invalid> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0..=MAX_WAIT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(Invalid::new("invalid_parameter", "wait", "`wait` is in seconds, from 0 to 300")),
        }
    }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Invalid> {
    let read = |value: &header::HeaderValue| {
        let key = value.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let detail = format!("`Idempotency-Key` must be 1 to {MAX_KEY_BYTES} ASCII characters, such as a UUID");
        key.map(str::to_owned).ok_or_else(|| Invalid::new("invalid_idempotency_key", "Idempotency-Key", detail))
    };
    headers.get("idempotency-key").map(read).transpose()
}

/// As far as one short look tells.
async fn reaches_nobody(tenant: &Tenant, broadcast: &Broadcast) -> bool {
    let Some(audience) = broadcast.audience.clone() else { return broadcast.spec.summary.recipient_count == Some(0) };
    let mut walk = tenant.walk(audience, Some(Status::Active)).in_steps_of(100);
    walk.step().await.is_ok_and(|found| found.is_empty() && walk.is_done())
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum SendReply {
    Broadcast(Box<BroadcastView>),
    DryRun(DryRun),
}

/// Send a broadcast
#[utoipa::path(post, path = "/v1/broadcasts", tag = "broadcasts", request_body = BroadcastInput,
    params(Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "For 24 hours, the same key and body answer the same broadcast")),
    responses(
        (status = 202, description = "It is stored and will be sent", body = BroadcastView),
        (status = 200, description = "It ended within `wait`, or was a dry run", body = SendReply),
))]
async fn send_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, wait): Caller<Wait>,
    headers: HeaderMap,
    Input(input, room): Input<BroadcastInput, BROADCAST_BYTES>,
) -> Reply<Response> {
    let (patience, key) = (wait.patience()?, idempotency_key(&headers)?);
    if input.dry_run == Some(true) {
        let (broadcast, target) = api.check(&tenant, input).await?;
        return Ok(Json(SendReply::DryRun(dry_run(&api, &tenant, &broadcast, target).await?)).into_response());
    }
    let (broadcast, replayed) = api.accept(&tenant, input, key).await?;
    drop(room);
    let mut view = BroadcastView::new(&broadcast, &Totals::default());
    if patience.is_zero() && !replayed && reaches_nobody(&tenant, &broadcast).await {
        view.warnings.push(no_recipients());
    }
    if replayed || !patience.is_zero() {
        match api.view_after(patience, broadcast).await {
            Ok(current) => view = current,
            Err(problem) if replayed => return Err(problem),
            // It is stored, and a 503 would make the caller send it again.
            Err(_) => {}
        }
    }
    let has_ended = wait.wait.is_some() && view.finished_at.is_some();
    let status = if has_ended { StatusCode::OK } else { StatusCode::ACCEPTED };
    let location = [(header::LOCATION, format!("/v1/broadcasts/{}", view.id))];
    let replayed = replayed.then_some([("idempotent-replayed", "true")]);
    Ok((status, location, replayed, Json(SendReply::Broadcast(view.into()))).into_response())
}

/// List broadcasts, newest first
#[utoipa::path(get, path = "/v1/broadcasts", tag = "broadcasts", params(Paging), responses(
    (status = 200, description = "One page", body = List<BroadcastView>),
))]
async fn list_broadcasts(
    State(api): State<Arc<Api>>,
    Caller(tenant, paging): Caller<Paging>,
) -> Reply<Json<List<BroadcastView>>> {
    let (before, limit) = paging.read()?;
    let stored = api.engine.store.broadcasts(&tenant.name, before, limit + 1).await?;
    let ids: Vec<_> = stored.iter().map(|broadcast| broadcast.id).collect();
    let views: Vec<_> = futures::stream::iter(stored).map(|one| api.view(one)).buffered(4).try_collect().await?;
    Ok(Json(List::page(ids.into_iter().zip(views).collect(), limit)))
}

/// Read a broadcast and its stats
#[utoipa::path(get, path = "/v1/broadcasts/{id}", tag = "broadcasts", params(("id" = String, Path), Wait),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn get_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, wait): Caller<Wait>,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.view_after(wait.patience()?, api.find_broadcast(&tenant, &id).await?).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BroadcastPatch {
    /// Messages a second; null lifts the limit.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    rate: Option<f64>,
}

/// Change a broadcast's rate in flight
#[utoipa::path(patch, path = "/v1/broadcasts/{id}", tag = "broadcasts", params(("id" = String, Path)),
    request_body = BroadcastPatch, responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn change_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
    Input(patch, _room): Input<BroadcastPatch>,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, Steer::Rate(patch.rate.map(check_rate).transpose()?)).await
}

/// Cancel what is left of a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/cancel", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn cancel_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, Steer::Cancel).await
}

/// Pause a broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/pause", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn pause_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, Steer::Pause).await
}

/// Resume a paused broadcast
#[utoipa::path(post, path = "/v1/broadcasts/{id}/resume", tag = "broadcasts", params(("id" = String, Path)),
    responses((status = 200, description = "The broadcast", body = BroadcastView)))]
async fn resume_broadcast(
    State(api): State<Arc<Api>>,
    Caller(tenant, _): Caller,
    Segment(id): Segment,
) -> Reply<Json<BroadcastView>> {
    api.steer(&tenant, &id, Steer::Resume).await
}
