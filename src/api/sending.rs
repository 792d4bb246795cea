//! `POST /v1/broadcasts`: checking a broadcast, and storing it once however often it is sent.
//!
//! A request's future is copied several times on its way, so what is large or rare in it is boxed.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryFutureExt;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::broadcast_view::{BroadcastView, Standing, no_recipients};
use super::broadcasts::Wait;
use super::caller::{Caller, Client};
use super::dry_run::{DryRun, dry_run};
use super::input::Input;
use super::intake::{BROADCAST_BYTES, Room};
use super::problem::Reply;
use super::state::Api;
use crate::domain::{
    Action, Broadcast, BroadcastId, BroadcastInput, Checked, Invalid, Kind, Scope, Setting, excerpt, to_json,
};
use crate::engine::{AcceptError, Accepted, IDEMPOTENCY_LIFE};
use crate::provider::check_message;
use crate::store::{Idempotency, Relatives};

const MAX_KEY_BYTES: usize = 255;
/// One correction of a family wins each round, so this many may race.
const MOST_RACING_CORRECTIONS: usize = 50;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send], routes!(send_broadcast))
}

pub type Deeds = Vec<(Action, BroadcastId)>;

pub enum Sent {
    Now(Accepted),
    /// By an earlier request with the same key and body.
    Before(Broadcast),
}

enum KeyHolder {
    Nobody,
    Expired(BroadcastId),
    Current(Broadcast),
}

impl Api {
    async fn holder_of(&self, client: &Client, key: Option<&(String, String)>) -> Reply<KeyHolder> {
        let (Some((key, fingerprint)), store) = (key, &self.engine.store) else { return Ok(KeyHolder::Nobody) };
        match store.broadcast_by_key(&client.name, key).await? {
            None => Ok(KeyHolder::Nobody),
            Some((holder, _)) if holder.created_at + IDEMPOTENCY_LIFE <= store.now() => {
                Ok(KeyHolder::Expired(holder.id))
            }
            Some((holder, theirs)) if theirs == *fingerprint => Ok(KeyHolder::Current(holder)),
            Some((holder, _)) => {
                let detail = format!("this key made the broadcast {} from another body; use a new key", holder.id);
                Err(Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into())
            }
        }
    }

    /// Also returns what the audit trail is to say of it.
    async fn check(&self, client: &Client, input: Box<BroadcastInput>) -> Reply<(Checked, Deeds)> {
        client.require_category(input.category.as_ref())?;
        let replaced = match &input.replaces {
            Some(id) => {
                Some(self.find_broadcast(client, id, Scope::Admin).await.map_err(|problem| problem.about("replaces"))?)
            }
            None => None,
        };
        client.require_for_filter(input.has_filter())?;
        let declared = client.declarations_if(input.may_read_attributes()).await?;
        let mut checked = input.check(Setting {
            app: client.name.clone(),
            hosts: &client.hosts,
            declared: &declared,
            replaced: replaced.as_ref(),
            now: self.engine.store.now(),
        })?;
        if let Some(name) = checked.template_attributes.first() {
            let purpose = format!("for a template that reads `{}`, which is not among its `variables`", excerpt(name));
            client.require(&[Scope::Attributes], &purpose).map_err(|problem| problem.about("template"))?;
        }
        client.check_category("category", checked.broadcast.spec.category.as_ref()).await?;
        let configured = |channel| self.engine.lanes.serve(&client.name, channel);
        let of_message = check_message(&checked.broadcast, &checked.target.destinations(&client.hosts), configured)?;
        let of_audience = client.check_audience(&checked.target).await?;
        let spec = Arc::make_mut(&mut checked.broadcast.spec);
        if let Some(replaced) = &replaced {
            let newest = self.engine.store.relatives(replaced.founder(), Relatives::Newest).await?;
            spec.family = Some(replaced.next_in_family(newest.first()));
        }
        spec.warn(of_audience.into_iter().chain(of_message));
        // A user who lacks a variable that another has would otherwise show the attribute of that name.
        spec.hides_attributes = spec.message.template && !client.grant.has(Scope::Attributes);

        let is_campaign = |(_, one): &(_, &Broadcast)| one.spec.kind() == Kind::Campaign;
        let replacing = replaced.iter().map(|one| (Action::ReplaceBroadcast, one));
        let deeds = replacing.chain([(Action::SendBroadcast, &checked.broadcast)]);
        let deeds = deeds.filter(is_campaign).map(|(action, one)| (action, one.id)).collect();
        Ok((checked, deeds))
    }

    /// In a task of its own, so that a caller who hangs up cannot leave it stored and not started, or unrecorded.
    pub(super) async fn accept(
        &self,
        client: &Client,
        (mut checked, deeds): (Checked, Deeds),
        idempotency: Option<Idempotency>,
        room: Option<Room>,
    ) -> Reply<Result<Accepted, AcceptError>> {
        let (accepting, client) = (self.engine.accepting.clone(), client.clone());
        Arc::make_mut(&mut checked.broadcast.spec).author.clone_from(&client.grant.author);
        let accept = async move {
            let accepted = (accepting.accept(checked, idempotency).await, room).0?;
            // Afterwards, since it may be refused until then. It is stored, so a failure here must not fail the
            // request.
            for (action, id) in deeds {
                if client.record(action, Some(id.into())).await.is_err() {
                    let key = client.grant.id();
                    tracing::error!(broadcast = %id, ?action, key, "the audit trail lacks this entry");
                }
            }
            Ok(accepted)
        };
        Ok(tokio::spawn(accept).await?)
    }

    /// `way_up` leads from the request's path to the service's root, which a proxy may have put under a prefix.
    pub(super) async fn answer(&self, sent: Sent, wait: &Wait, way_up: &str) -> Reply<Response> {
        let (patience, replayed) =
            (wait.patience()?, matches!(sent, Sent::Before(_)).then_some([("idempotent-replayed", "true")]));
        let read_view = |broadcast| Box::pin(self.view_after(patience, broadcast).map_ok(Box::new));
        let view = match sent {
            Sent::Before(broadcast) => read_view(broadcast).await?,
            Sent::Now(Accepted { active, totals, some_wait, reaches_nobody }) => {
                let (broadcast, mut read) = (&active.broadcast, None);
                if some_wait || !patience.is_zero() {
                    // It is stored, and a 503 would make the caller send it again.
                    read = read_view(broadcast.clone()).await.ok();
                }
                let mut view = read.unwrap_or_else(|| {
                    let standing = Standing { totals, ..Standing::default() };
                    BroadcastView::new(broadcast, standing, self.engine.store.now()).into()
                });
                view.warnings.extend((reaches_nobody && view.finished_at.is_none()).then(|| no_recipients(broadcast)));
                view
            }
        };
        let has_ended = wait.wait.is_some() && view.finished_at.is_some();
        let status = if has_ended { StatusCode::OK } else { StatusCode::ACCEPTED };
        let location = [(header::LOCATION, [way_up, "v1/broadcasts/", &view.id].concat())];
        // axum's `Json` takes twice as long to write it.
        let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        Ok((status, location, replayed, content_type, Body::from(to_json(&SendReply::Broadcast(view)))).into_response())
    }

    async fn send(&self, client: &Client, input: Box<BroadcastInput>, key: Option<String>, room: Room) -> Reply<Sent> {
        let key = key.map(|key| (key, input.fingerprint()));
        // First, so that a retry is answered even if the backlog has filled or `expires_at` has passed since.
        let expired_holder = match self.holder_of(client, key.as_ref()).await? {
            KeyHolder::Current(earlier) => return Ok(Sent::Before(earlier)),
            KeyHolder::Expired(holder) => Some(holder),
            KeyHolder::Nobody => None,
        };
        let mut input = input;
        let mut room = Some(room);
        let mut rounds = 0;
        loop {
            // A correction tries again if another member has taken its position in the family meanwhile.
            let again = (input.replaces.is_some() && rounds < MOST_RACING_CORRECTIONS).then(|| input.clone());
            let checked = self.check(client, input).await?;
            let idempotency = key.clone().map(|(key, fingerprint)| Idempotency { key, fingerprint, expired_holder });
            let refusal = match self.accept(client, checked, idempotency, room.take()).await? {
                Ok(accepted) => return Ok(Sent::Now(accepted)),
                Err(refusal) => refusal,
            };
            if let KeyHolder::Current(rival) = self.holder_of(client, key.as_ref()).await? {
                return Ok(Sent::Before(rival));
            }
            input = again.filter(|_| matches!(refusal, AcceptError::KeyTaken)).ok_or(refusal)?;
            rounds += 1;
        }
    }
}

/// A key that is not an admin's has idempotency keys of its own, so it can neither read nor block another's broadcast.
pub fn idempotency_key(client: &Client, headers: &HeaderMap) -> Result<Option<String>, Invalid> {
    // No header holds a line break.
    let owner = client.grant.id().filter(|_| !client.grant.has(Scope::Admin)).map(|id| format!("{id}\n"));
    let read = |value: &HeaderValue| {
        let key = value.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let detail = format!("`Idempotency-Key` must be 1 to {MAX_KEY_BYTES} ASCII characters, such as a UUID");
        let key = key.map(|key| [owner.as_deref().unwrap_or_default(), key].concat());
        key.ok_or_else(|| Invalid::new("invalid_idempotency_key", "Idempotency-Key", detail))
    };
    headers.get("idempotency-key").map(read).transpose()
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
    Caller(client, wait): Caller<Wait>,
    headers: HeaderMap,
    Input(input, room): Input<Box<BroadcastInput>, BROADCAST_BYTES>,
) -> Reply<Response> {
    let (_, key) = (wait.patience()?, idempotency_key(&client, &headers)?);
    if input.dry_run == Some(true) {
        let (checked, _) = api.check(&client, input).await?;
        return Ok(Json(SendReply::DryRun(Box::pin(dry_run(&api, &client, checked)).await?)).into_response());
    }
    let sent = api.send(&client, input, key, room).await?;
    api.answer(sent, &wait, "../").await
}
