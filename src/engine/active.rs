//! The broadcasts that this node is listing or sending, or whose end a caller is waiting for. Any
//! other broadcast is only in the store.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::throttle::Throttle;
use crate::domain::{
    Broadcast, BroadcastId, Channel, Control, Ending, Reason, RecipientState, Tally, Templates,
    Time, Totals,
};

/// How long a change made on this node is remembered. No read of the store takes this long.
const REMEMBER_STEERING: Duration = Duration::from_secs(6);

pub struct ActiveBroadcast {
    /// The broadcast as it was first seen. Only its spec and audience stay true.
    pub broadcast: Broadcast,
    pub pace: Arc<Throttle>,
    pub ended: CancellationToken,
    /// This is set before `ended` fires, if this node ended the broadcast.
    pub ending: OnceLock<(Control, Ending)>,
    templates: OnceLock<Result<Vec<Arc<Templates>>, String>>,
    /// The latest control, with the time from which it is known to hold.
    control: Mutex<(Control, Option<Instant>)>,
    countdown: Mutex<Option<Countdown>>,
}

/// Counts the unfinished batches of a small send that were all leased as it was accepted, so that
/// its end needs no read.
struct Countdown {
    batches: usize,
    totals: Totals,
}

/// What a returned batch means for its broadcast's end.
pub enum Counted {
    /// This node still holds other batches of the broadcast.
    NotYet,
    All(Totals),
    /// The countdown is given up, since a batch went back to the store unfinished.
    Abandoned,
    /// Only the store can tell.
    Unknown,
}

impl ActiveBroadcast {
    pub fn control(&self) -> Control {
        self.control.lock().0
    }

    /// Returns the compiled templates: one set for each variant, or a single set without variants.
    pub fn templates(&self) -> &Result<Vec<Arc<Templates>>, String> {
        self.templates.get_or_init(|| {
            self.broadcast
                .spec
                .templates()
                .map_err(|invalid| invalid.detail)
        })
    }

    /// Takes in a control that was read from the store. A read that began before the last one, or
    /// before a change made here, is ignored.
    pub fn learn(&self, control: Control, read_at: Instant) {
        let mut known = self.control.lock();
        if Some(read_at) >= known.1 {
            *known = (control, Some(read_at));
        }
    }

    /// Returns the state in which waiting recipients must end, if the broadcast is cancelled, ended
    /// or expired.
    pub fn forced_ending(&self, now: Time) -> Option<RecipientState> {
        if self.control().cancelled || self.ended.is_cancelled() {
            return Some(RecipientState::Cancelled(None));
        }
        let has_expired = self.broadcast.spec.schedule.has_expired(now);
        has_expired.then_some(RecipientState::Failed(Reason::Expired))
    }

    /// Starts the countdown of a small send's unfinished `batches`. `totals` covers the batches
    /// that were done from the start.
    pub fn count_down_from(&self, batches: usize, totals: Totals) {
        *self.countdown.lock() = Some(Countdown { batches, totals });
    }

    /// Counts a batch that has gone back to the store. `tally` is `None` if it was taken over.
    pub fn count_returned(&self, channel: Channel, tally: Option<&Tally>) -> Counted {
        let mut slot = self.countdown.lock();
        let Some(mut countdown) = slot.take() else {
            return Counted::Unknown;
        };
        let Some(tally) = tally.filter(|tally| tally.pending == 0) else {
            return Counted::Abandoned;
        };
        countdown.totals.add(channel, tally);
        countdown.batches -= 1;
        if countdown.batches == 0 {
            return Counted::All(countdown.totals);
        }
        *slot = Some(countdown);
        Counted::NotYet
    }

    /// Returns the span that all of the broadcast's log lines are in.
    pub fn span(&self) -> tracing::Span {
        span_of(self.broadcast.id)
    }
}

pub fn span_of(id: BroadcastId) -> tracing::Span {
    tracing::error_span!("broadcast", %id)
}

#[derive(Default)]
pub struct ActiveBroadcasts(Mutex<Members>);

#[derive(Default)]
struct Members {
    active: HashMap<BroadcastId, Weak<ActiveBroadcast>>,
    /// The paces of broadcasts that are waiting for their next permit. They are kept after the
    /// broadcast has left memory, since a new pace would give a permit at once.
    paces: HashMap<BroadcastId, (Arc<Throttle>, Instant)>,
    /// Recent changes made on this node, for a broadcast that was being read from the store
    /// meanwhile.
    steered: HashMap<BroadcastId, (Control, Instant)>,
    peers: usize,
}

impl ActiveBroadcasts {
    pub fn get(&self, id: BroadcastId) -> Option<Arc<ActiveBroadcast>> {
        self.0.lock().active.get(&id)?.upgrade()
    }

    /// Returns the active form of a broadcast, and makes it if there is none. `read_at` must be no
    /// later than when `broadcast` was read from the store.
    pub fn enter(&self, broadcast: Broadcast, read_at: Instant) -> Arc<ActiveBroadcast> {
        let mut members = self.0.lock();
        let id = broadcast.id;
        let has_ended = broadcast.ending.is_some();
        let known = members.active.get(&id).and_then(Weak::upgrade);
        // A digest's content changes until it starts. Those who wait for its end still hear of that.
        let ended = known.as_ref().map(|known| known.ended.clone());
        let is_current = |known: &Arc<ActiveBroadcast>| {
            known.broadcast.spec.digest_count() >= broadcast.spec.digest_count()
        };
        let active = known.filter(is_current).unwrap_or_else(|| {
            let pace = match members.paces.get(&id) {
                Some((pace, _)) => pace.clone(),
                None => Arc::new(Throttle::new(Duration::ZERO, members.peers, read_at)),
            };
            let control = match members.steered.get(&id) {
                Some(&(control, steered_at)) if steered_at >= read_at => {
                    (control, Some(steered_at))
                }
                _ => (broadcast.control, None),
            };
            let active = Arc::new(ActiveBroadcast {
                pace,
                ended: ended.unwrap_or_default(),
                ending: OnceLock::new(),
                templates: OnceLock::new(),
                control: Mutex::new(control),
                countdown: Mutex::new(None),
                broadcast,
            });
            members.active.insert(id, Arc::downgrade(&active));
            active
        });
        if has_ended {
            active.ended.cancel();
        }
        active
    }

    pub fn steer(&self, id: BroadcastId, control: Control, now: Instant) {
        let mut members = self.0.lock();
        members.steered.insert(id, (control, now));
        if let Some(active) = members.active.get(&id).and_then(Weak::upgrade) {
            active.learn(control, now);
        }
    }

    /// Remembers the pace of a broadcast whose batch has gone back to the store.
    pub fn keep_pace(&self, active: &ActiveBroadcast, now: Instant) {
        if let Some(rate) = active.control().rate
            && let Some(wait) = active.pace.wait(rate, now)
        {
            let until = now + wait.min(Duration::from_hours(24 * 366));
            self.0
                .lock()
                .paces
                .insert(active.broadcast.id, (active.pace.clone(), until));
        }
    }

    /// Forgets what is no longer needed, and returns the broadcasts that have not ended. `peers` is
    /// the number of other nodes.
    pub fn prune(&self, peers: usize, now: Instant) -> Vec<Arc<ActiveBroadcast>> {
        let mut members = self.0.lock();
        members.peers = peers;
        members
            .steered
            .retain(|_, (_, at)| now < *at + REMEMBER_STEERING);
        members.paces.retain(|_, (_, until)| now < *until);
        members.active.retain(|_, active| active.strong_count() > 0);
        members
            .active
            .values()
            .filter_map(Weak::upgrade)
            .filter(|active| !active.ended.is_cancelled())
            .collect()
    }
}
