//! How a broadcast takes its turn after the earlier ones of its reference, or joins their digest.

use std::sync::Arc;

use super::reference::{Digest, short_hash};
use super::stored::{Broadcast, Spec};

/// A digest remembers the idempotency keys of this many of the last requests that joined it.
const MOST_JOINERS: usize = 1000;

impl Spec {
    /// Whether it cancels what is left of an earlier broadcast of its reference.
    fn takes_over_from(&self, earlier: &Self) -> bool {
        match (&self.live_activity, &earlier.live_activity) {
            (Some(own), Some(earlier)) => own.replaces(earlier),
            // A digest that is going out stands for requests that the next one does not count.
            _ => self.digest.is_none() || earlier.digest.is_none(),
        }
    }
}

impl Broadcast {
    pub fn is_going_out(&self) -> bool {
        self.ending.is_none() && !self.control.cancelled
    }

    /// Takes the turn after `newest`. `going_out` are all of the reference's broadcasts that are
    /// neither ended nor cancelled.
    pub fn follow(&mut self, newest: &Self, going_out: &[Self]) {
        let is_retry = self.spec.retry_of.is_some();
        let (replaced, spared): (Vec<_>, Vec<_>) = going_out
            .iter()
            .partition(|earlier| !is_retry && self.spec.takes_over_from(&earlier.spec));
        let spec = Arc::make_mut(&mut self.spec);
        if let (Some(own), Some(earlier)) = (&mut spec.reference, &newest.spec.reference) {
            own.turn = earlier.turn + 1;
            own.replaced = replaced.iter().map(|earlier| earlier.id).collect();
            own.spares_earlier = !spared.is_empty();
        }
        // A retry keeps its timestamp, since it says nothing new.
        if let (Some(own), Some(earlier)) = (&mut spec.live_activity, &newest.spec.live_activity)
            && !is_retry
        {
            own.timestamp = own.timestamp.max(earlier.timestamp + 1);
        }
    }

    /// Whether this digest's request joins `newest`, which must be a digest that has not started.
    pub fn can_join(&self, newest: &Self) -> bool {
        self.spec.digest.is_some() && newest.is_open_digest()
    }

    pub fn is_open_digest(&self) -> bool {
        self.spec.digest.is_some() && self.is_going_out() && self.listing.horizon.is_none()
    }

    /// Becomes the new content of `digest`: it keeps its own message and audience, and takes that
    /// one's id, time and turn. `idempotency` is its request's key and fingerprint.
    pub fn join(&mut self, digest: &Self, idempotency: Option<[&str; 2]>) {
        self.id = digest.id;
        self.created_at = digest.created_at;
        self.control = digest.control;
        let spec = Arc::make_mut(&mut self.spec);
        spec.schedule.starts_at = digest.spec.schedule.starts_at;
        spec.reference.clone_from(&digest.spec.reference);
        spec.digest.clone_from(&digest.spec.digest);
        if let Some(Digest { count, joiners }) = &mut spec.digest {
            *count += 1;
            joiners.extend(idempotency.map(|texts| texts.map(short_hash)));
            joiners.drain(..joiners.len().saturating_sub(MOST_JOINERS));
        }
    }
}
