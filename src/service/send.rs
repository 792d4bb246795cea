//! Sending a broadcast: checking it, and storing it once however often it is asked for.

use std::sync::Arc;
use std::time::Duration;

use super::broadcast_status::{BroadcastStatus, no_recipients};
use super::caller::Caller;
use super::errors::Result;
use super::idempotency::{key_reused, one_key};
use super::references::Turn;
use super::services::Services;
use crate::channel::check_message;
use crate::domain::{
    Action, AuditEntry, Broadcast, BroadcastId, BroadcastInput, Checked, Declarations, Kind, Scope,
    Setting, excerpt,
};
use crate::engine::{AcceptError, Accepted, IDEMPOTENCY_LIFE};
use crate::flow::IntakePermit;
use crate::store::{Idempotency, Relatives, step_back};

pub struct SendRequest {
    /// It is boxed because it is large, and would be copied with every future that holds it.
    pub input: Box<BroadcastInput>,
    pub idempotency_key: Option<String>,
    /// The request's share of the intake window, which is given back once the broadcast is stored.
    pub permit: Option<IntakePermit>,
}

pub enum Sent {
    Now(Accepted),
    /// An earlier request with the same idempotency key and body has already made this broadcast.
    Before(Broadcast),
    /// The request has joined this digest.
    Joined(Broadcast),
}

impl Sent {
    pub fn id(&self) -> BroadcastId {
        match self {
            Self::Now(accepted) => accepted.active.broadcast.id,
            Self::Before(broadcast) | Self::Joined(broadcast) => broadcast.id,
        }
    }
}

/// A broadcast that has passed every check, and what the audit trail is to say of it.
pub(super) struct Approved {
    pub checked: Checked,
    pub audit_entries: Vec<AuditEntry>,
}

/// Which broadcast, if any, already has an idempotency key.
enum KeyHolder {
    Nobody,
    Expired(BroadcastId),
    Current(Broadcast),
}

impl Services {
    pub async fn send(&self, caller: &Caller, request: SendRequest) -> Result<Sent> {
        let mut input = request.input;
        let mut permit = request.permit;
        let key = one_key(request.idempotency_key, input.idempotency_key.take())?;
        let mut idempotency = key.map(|key| Idempotency {
            key: caller.own_idempotency_key(&key),
            fingerprint: input.fingerprint(),
            expired_holder: None,
        });
        // This comes first, so that a repeated request is answered even if the backlog has filled
        // or `expires_at` has passed since.
        if let Some(idempotency) = &mut idempotency {
            match self.holder_of(caller, idempotency).await? {
                KeyHolder::Current(earlier) => return Ok(Sent::Before(earlier)),
                KeyHolder::Expired(holder) => idempotency.expired_holder = Some(holder),
                KeyHolder::Nobody => {}
            }
        }

        let reference = input.reference_key(caller.owner());
        let _in_turn = match &reference {
            Some(key) => Some(self.reference_locks.lock(&caller.app.name, key).await),
            None => None,
        };
        // It tries again if another broadcast has meanwhile taken its position in the family, or its
        // turn.
        let may_try_again = input.replaces.is_some() || reference.is_some();
        let mut round = 0;
        loop {
            let next_try = may_try_again.then(|| input.clone());
            let trying = self.try_send(caller, input, idempotency.as_ref(), permit.take());
            if let Some(sent) = trying.await? {
                return Ok(sent);
            }
            input = next_try.ok_or(AcceptError::KeyTaken)?;
            round += 1;
            step_back(round).await?;
        }
    }

    /// Returns `None` if another broadcast came first.
    async fn try_send(
        &self,
        caller: &Caller,
        mut input: Box<BroadcastInput>,
        idempotency: Option<&Idempotency>,
        permit: Option<IntakePermit>,
    ) -> Result<Option<Sent>> {
        if input.digest.is_some()
            && let Some(key) = input.reference_key(caller.owner())
        {
            input.digest_start = Box::pin(self.start_of_digest(&caller.app.name, &key)).await?;
        }
        let means_to_join = input.digest_start.is_some();
        let mut approved = self.approve(caller, input).await?;
        if approved.checked.broadcast.spec.reference.is_some() {
            // This is boxed, so that it does not enlarge the future of every other send.
            let turn =
                Box::pin(self.take_turn(&mut approved.checked.broadcast, idempotency)).await?;
            // The newest of the reference may be this very request, sent twice. It must neither
            // replace nor join itself.
            if let Some(twin) = self.twin_of(caller, idempotency).await? {
                return Ok(Some(twin));
            }
            match turn {
                // The digest has started meanwhile, so this request needs a start of its own.
                Turn::Own if means_to_join => return Ok(None),
                Turn::Own => {}
                Turn::JoinsDigest => return Box::pin(self.join(caller, approved.checked)).await,
                Turn::Repeats(digest) => return Ok(Some(Sent::Before(*digest))),
            }
        }
        let accepting = self.accept(caller, approved, idempotency.cloned(), permit);
        let error = match accepting.await? {
            Ok(accepted) => return Ok(Some(Sent::Now(accepted))),
            Err(error) => error,
        };
        match (self.twin_of(caller, idempotency).await?, error) {
            (Some(twin), _) => Ok(Some(twin)),
            (None, AcceptError::KeyTaken) => Ok(None),
            (None, error) => Err(error.into()),
        }
    }

    /// Finds the broadcast that another request with the same idempotency key has made.
    async fn twin_of(
        &self,
        caller: &Caller,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Sent>> {
        let Some(idempotency) = idempotency else {
            return Ok(None);
        };
        match self.holder_of(caller, idempotency).await? {
            KeyHolder::Current(twin) => Ok(Some(Sent::Before(twin))),
            KeyHolder::Nobody | KeyHolder::Expired(_) => Ok(None),
        }
    }

    /// Returns `None` if the digest has changed or started meanwhile.
    async fn join(&self, caller: &Caller, mut checked: Checked) -> Result<Option<Sent>> {
        let spec = Arc::make_mut(&mut checked.broadcast.spec);
        spec.author.clone_from(&caller.grant.author);
        let digest = checked.broadcast.clone();
        let audit_entries = self.audit_entries_of_send(caller, &digest, None);
        let accepting = self.engine.accepting.clone();
        // A caller who hangs up must not leave the digest half replaced.
        let task = tokio::spawn(async move { accepting.join(checked, audit_entries).await });
        Ok(task.await??.then_some(Sent::Joined(digest)))
    }

    /// What to answer a send or a retry with, once it has ended or `max_wait` has passed.
    pub async fn status_of_sent(&self, sent: Sent, max_wait: Duration) -> Result<BroadcastStatus> {
        let accepted = match sent {
            Sent::Now(accepted) => accepted,
            Sent::Before(broadcast) | Sent::Joined(broadcast) => {
                return Box::pin(self.status_after(max_wait, broadcast)).await;
            }
        };
        let broadcast = &accepted.active.broadcast;
        if let Some(reference) = &broadcast.spec.reference {
            Box::pin(self.let_cancelled_end(&reference.replaced)).await;
        }
        let mut status =
            BroadcastStatus::as_accepted(broadcast.clone(), accepted.totals, self.now());
        let needs_reading = accepted.some_wait || !max_wait.is_zero();
        // A failed read is not passed on. The broadcast is stored, and a 503 would make the caller
        // send it again.
        if needs_reading
            && let Ok(read) = Box::pin(self.status_after(max_wait, broadcast.clone())).await
        {
            status = read;
        }
        if accepted.reaches_nobody && status.broadcast.ending.is_none() {
            status.warnings.push(no_recipients(broadcast));
        }
        Ok(status)
    }

    async fn holder_of(&self, caller: &Caller, idempotency: &Idempotency) -> Result<KeyHolder> {
        let Some((holder, fingerprint)) = self
            .store
            .broadcast_by_key(&caller.app.name, &idempotency.key)
            .await?
        else {
            return Ok(KeyHolder::Nobody);
        };
        if holder.created_at + IDEMPOTENCY_LIFE <= self.now() {
            return Ok(KeyHolder::Expired(holder.id));
        }
        if fingerprint != idempotency.fingerprint {
            return Err(key_reused(holder.id));
        }
        Ok(KeyHolder::Current(holder))
    }

    /// Makes every check of a broadcast, and stores nothing.
    pub(super) async fn approve(
        &self,
        caller: &Caller,
        mut input: Box<BroadcastInput>,
    ) -> Result<Approved> {
        let app = &caller.app;
        // These are boxed, so that they do not enlarge the future of every other send.
        if let Some(name) = input.stored_template() {
            let template = Box::pin(self.named(app, "template", name)).await?;
            input.add_template(template)?;
        }
        if let Some(audience) = &mut input.audience
            && (audience.segment.is_some() || audience.after.is_some())
        {
            Box::pin(self.resolve(caller, audience)).await?;
        }
        let ceilings = [input.max_recipients, caller.grant.max_recipients];
        input.max_recipients = ceilings.into_iter().flatten().min();
        caller.require_category(input.category.as_ref())?;
        let replaced = match &input.replaces {
            Some(id) => {
                let found = self.find_broadcast(caller, id, Scope::Admin).await;
                Some(found.map_err(|refusal| refusal.about("replaces"))?)
            }
            None => None,
        };
        if input.has_filter() {
            caller.require_for_filter()?;
        }
        let declared = match input.may_read_attributes() {
            true => self.store.declarations(&app.name).await?,
            false => Declarations::default(),
        };
        let mut checked = input.check(Setting {
            app: app.name.clone(),
            hosts: &app.hosts,
            declared: &declared,
            replaced: replaced.as_ref(),
            reference_owner: caller.owner(),
            now: self.now(),
        })?;
        if let Some(name) = checked.template_attributes.first() {
            let purpose = format!(
                "for a template that reads `{}`, which is not among its `variables`",
                excerpt(name)
            );
            caller
                .require(&[Scope::Attributes], &purpose)
                .map_err(|refusal| refusal.about("template"))?;
        }
        if let Some(category) = &checked.broadcast.spec.category {
            self.check_category(app, "category", category).await?;
        }

        let is_configured = |channel| self.engine.lanes.serve(&app.name, channel);
        let destinations = checked.target.destinations(&app.hosts);
        let message_warnings = check_message(&checked.broadcast, &destinations, is_configured)?;
        let audience_warnings = self.check_audience(app, &checked.target).await?;
        if let Some(ceiling) = checked.broadcast.spec.max_recipients
            && !checked.broadcast.is_sized_later()
        {
            Box::pin(self.keep_to_ceiling(app, &checked.target, ceiling)).await?;
        }
        let spec = Arc::make_mut(&mut checked.broadcast.spec);
        spec.warn(audience_warnings.into_iter().chain(message_warnings));
        // A key that may not read attributes must not see them through a template. Otherwise a user
        // who lacks a variable that others have would get the attribute of that name filled in.
        spec.hides_attributes = spec.message.template && !caller.grant.has(Scope::Attributes);
        if let Some(replaced) = &replaced {
            let newest = self
                .store
                .relatives(replaced.founder(), Relatives::Newest)
                .await?;
            spec.family = Some(replaced.next_in_family(newest.first()));
        }

        let audit_entries =
            self.audit_entries_of_send(caller, &checked.broadcast, replaced.as_ref());
        Ok(Approved {
            checked,
            audit_entries,
        })
    }

    /// Returns a send's audit entries. Only campaigns get one: personal sends are too many, and
    /// each names its key anyway.
    fn audit_entries_of_send(
        &self,
        caller: &Caller,
        sent: &Broadcast,
        replaced: Option<&Broadcast>,
    ) -> Vec<AuditEntry> {
        let actions = [
            (Action::ReplaceBroadcast, replaced),
            (Action::SendBroadcast, Some(sent)),
        ];
        let entry = |(action, broadcast): (Action, Option<&Broadcast>)| {
            let campaign = broadcast.filter(|broadcast| broadcast.spec.kind() == Kind::Campaign)?;
            Some(self.audit_entry(caller, action, Some(campaign.id.into())))
        };
        actions.into_iter().filter_map(entry).collect()
    }

    /// Stores the broadcast and starts it. This runs in a task of its own, so that a caller who
    /// hangs up cannot leave a broadcast stored and not started.
    pub(super) async fn accept(
        &self,
        caller: &Caller,
        approved: Approved,
        idempotency: Option<Idempotency>,
        permit: Option<IntakePermit>,
    ) -> Result<std::result::Result<Accepted, AcceptError>> {
        let Approved {
            mut checked,
            audit_entries,
        } = approved;
        Arc::make_mut(&mut checked.broadcast.spec)
            .author
            .clone_from(&caller.grant.author);
        let accepting = self.engine.accepting.clone();
        let task = tokio::spawn(async move {
            let accepted = accepting.accept(checked, idempotency, audit_entries).await;
            // The permit is held until here, because the request's body was in memory.
            drop(permit);
            accepted
        });
        Ok(task.await?)
    }
}
