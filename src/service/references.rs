//! Broadcasts that take turns by a reference: replacing, joining a digest, and cancelling.

use super::caller::Caller;
use super::errors::Result;
use super::idempotency::key_reused;
use super::services::Services;
use crate::domain::{Action, Broadcast, BroadcastId, Name, ReferenceKey, Refusal, Time};
use crate::engine::IDEMPOTENCY_LIFE;
use crate::store::{Idempotency, Turns};

/// A request that has joined a digest is recognised until this many later ones have begun.
const DIGESTS_SEARCHED: usize = 10;

/// What a new broadcast does about the earlier ones of its reference.
pub(super) enum Turn {
    /// It is stored as a broadcast of its own.
    Own,
    JoinsDigest,
    /// Its request has already joined this digest.
    Repeats(Box<Broadcast>),
}

impl Services {
    /// Returns the start of the digest that a request would join, if one is open.
    pub(super) async fn start_of_digest(
        &self,
        app: &str,
        key: &ReferenceKey,
    ) -> Result<Option<Time>> {
        let newest = self.store.turns(app, key, Turns::Newest(1)).await?.pop();
        let open = newest.filter(Broadcast::is_open_digest);
        Ok(open.map(|digest| digest.spec.schedule.starts_at))
    }

    /// Gives the broadcast its turn, or makes it the new content of a digest.
    pub(super) async fn take_turn(
        &self,
        broadcast: &mut Broadcast,
        idempotency: Option<&Idempotency>,
    ) -> Result<Turn> {
        let Some(reference) = &broadcast.spec.reference else {
            return Ok(Turn::Own);
        };
        let may_repeat = broadcast.spec.digest.is_some() && idempotency.is_some();
        let wanted = Turns::Newest(if may_repeat { DIGESTS_SEARCHED } else { 1 });
        let latest = self
            .store
            .turns(&broadcast.app, &reference.key, wanted)
            .await?;
        let Some(newest) = latest.first() else {
            return Ok(Turn::Own);
        };
        if let Some(idempotency) = idempotency
            && let Some(joined) = self.digest_joined_by(idempotency, &latest)?
        {
            return Ok(Turn::Repeats(joined.clone().into()));
        }
        if broadcast.can_join(newest) {
            let request = idempotency.map(|given| [given.key.as_str(), &given.fingerprint]);
            broadcast.join(newest, request);
            return Ok(Turn::JoinsDigest);
        }
        broadcast.follow(newest, &self.going_out(newest).await?);
        Ok(Turn::Own)
    }

    fn digest_joined_by<'a>(
        &self,
        Idempotency {
            key, fingerprint, ..
        }: &Idempotency,
        latest: &'a [Broadcast],
    ) -> Result<Option<&'a Broadcast>> {
        for broadcast in latest {
            let is_remembered = self.now() < broadcast.spec.schedule.starts_at + IDEMPOTENCY_LIFE;
            let digest = broadcast.spec.digest.as_ref().filter(|_| is_remembered);
            match digest.and_then(|digest| digest.has_joiner(key, fingerprint)) {
                Some(true) => return Ok(Some(broadcast)),
                Some(false) => return Err(key_reused(broadcast.id)),
                None => {}
            }
        }
        Ok(None)
    }

    /// Returns the broadcasts of the reference of `newest` that are neither ended nor cancelled.
    async fn going_out(&self, newest: &Broadcast) -> Result<Vec<Broadcast>> {
        match &newest.spec.reference {
            Some(reference) if reference.spares_earlier => {
                let key = &reference.key;
                Ok(self.store.turns(&newest.app, key, Turns::GoingOut).await?)
            }
            _ if newest.is_going_out() => Ok(vec![newest.clone()]),
            _ => Ok(Vec::new()),
        }
    }

    /// Gives a retry its turn. It is refused if its reference has had a newer message, which it would
    /// overwrite.
    pub(super) async fn take_turn_of_retry(&self, retry: &mut Broadcast) -> Result<()> {
        let Some(reference) = &retry.spec.reference else {
            return Ok(());
        };
        let latest = self
            .store
            .turns(&retry.app, &reference.key, Turns::Newest(1));
        let Some(newest) = latest.await?.pop() else {
            return Ok(());
        };
        if newest.first().0 != retry.first().0 {
            let detail = format!(
                "the broadcast cannot be retried: {} is a newer one of its reference or activity",
                newest.id
            );
            return Err(Refusal::conflict("broadcast_replaced", detail));
        }
        retry.follow(&newest, &self.going_out(&newest).await?);
        Ok(())
    }

    /// Returns the broadcast for which this one was cancelled, if its reference did that.
    pub(super) async fn replacement_of(
        &self,
        broadcast: &Broadcast,
    ) -> Result<Option<BroadcastId>> {
        let reference = broadcast.spec.reference.as_ref();
        let Some(reference) = reference.filter(|_| broadcast.control.cancelled) else {
            return Ok(None);
        };
        let next_turn = Turns::At(reference.turn + 1);
        let mut next = self
            .store
            .turns(&broadcast.app, &reference.key, next_turn)
            .await?;
        let has_replaced_it = |next: &Broadcast| {
            let reference = next.spec.reference.as_ref();
            reference.is_some_and(|reference| reference.replaced.contains(&broadcast.id))
        };
        Ok(next.pop().filter(has_replaced_it).map(|next| next.id))
    }

    /// Returns how many broadcasts it has cancelled.
    pub async fn cancel_by_reference(&self, caller: &Caller, text: Name) -> Result<usize> {
        let key = ReferenceKey {
            text,
            owner: caller.owner().to_owned(),
        };
        let in_turn = self.reference_locks.lock(&caller.app.name, &key).await;
        let latest = self.store.turns(&caller.app.name, &key, Turns::Newest(1));
        let Some(newest) = latest.await?.pop() else {
            return Ok(0);
        };
        let mut cancelled = Vec::new();
        for broadcast in self.going_out(&newest).await? {
            let target = Some(broadcast.id.into());
            self.record(caller, Action::CancelBroadcast, target).await?;
            if self.engine.steering.cancel(broadcast.id).await? {
                cancelled.push(broadcast.id);
            }
        }
        // Other requests of this reference need not wait for the ends.
        drop(in_turn);
        self.let_cancelled_end(&cancelled).await;
        Ok(cancelled.len())
    }
}
