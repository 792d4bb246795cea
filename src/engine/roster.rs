//! The broadcasts that this node is sending, waiting on or holding back. The poller keeps their controls current and
//! forgets those that nobody here refers to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::throttle::Throttle;
use crate::domain::{Broadcast, BroadcastId, Channel, Control, Reason, Standing, Time};
use crate::provider::{Content, Draft, Rendered};
use crate::store::{Result, Store};

/// A rendering holds times, so it is made again at this age.
const RENDERING_LIFE: Duration = Duration::from_secs(1);
/// How long a request may wait between loading its address and going out.
pub const STAGE_LIFE: Duration = Duration::from_secs(2);

const MAX_RENDERINGS: usize = 2000;

type Renderings = HashMap<(Channel, Option<String>), (Time, Option<Arc<Rendered>>)>;

pub struct Live {
    /// As first seen: only its spec and audience stay true.
    pub broadcast: Broadcast,
    pub throttle: Throttle,
    pub ended: CancellationToken,
    /// With the time from which it is known to hold.
    control: Mutex<(Control, Option<Instant>)>,
    renderings: Mutex<Renderings>,
}

impl Live {
    pub fn control(&self) -> Control {
        self.control.lock().0
    }

    pub fn steer(&self, control: Control) {
        self.learn(control, Instant::now());
    }

    /// A read that began before the last one, or before a change made here, is ignored.
    pub fn learn(&self, control: Control, read_at: Instant) {
        let mut known = self.control.lock();
        if known.1.is_none_or(|since| read_at >= since) {
            *known = (control, Some(read_at));
        }
    }

    /// How long the broadcast's own `rate` keeps its next call back.
    pub fn pace_wait(&self) -> Option<Duration> {
        self.throttle.wait(self.control().rate?)
    }

    /// How those who still wait must end, if the broadcast is over for them.
    pub fn last_word(&self, now: Time) -> Option<Standing> {
        if self.control().cancelled || self.ended.is_cancelled() {
            return Some(Standing::Cancelled);
        }
        self.broadcast.spec.schedule.has_expired(now).then_some(Standing::Failed(Reason::Expired))
    }

    /// `locale` is the recipient's. `None` if the channel refuses the message.
    pub fn rendered(&self, channel: Channel, locale: Option<String>, now: Time) -> Option<Arc<Rendered>> {
        let message = &self.broadcast.spec.message;
        let locale = locale.filter(|_| !message.locales.is_empty());
        let render = || {
            let key = locale.as_deref().and_then(|locale| message.locale_for(locale));
            let content = Content::new(&self.broadcast, key, now, RENDERING_LIFE + STAGE_LIFE);
            (now, Draft::new(channel, &content).ok().map(|draft| Arc::new(draft.render())))
        };
        let mut renderings = self.renderings.lock();
        if renderings.len() >= MAX_RENDERINGS {
            renderings.clear();
        }
        let rendering = renderings.entry((channel, locale.clone())).or_insert_with(render);
        if now.since(rendering.0) >= RENDERING_LIFE {
            *rendering = render();
        }
        rendering.1.clone()
    }
}

#[derive(Default)]
pub struct Roster {
    members: Mutex<HashMap<BroadcastId, Arc<Live>>>,
    /// The number of other nodes, which a new member's throttle starts from.
    pub peers: AtomicUsize,
}

impl Roster {
    pub fn enter(&self, broadcast: &Broadcast) -> Arc<Live> {
        let new = || Live {
            broadcast: broadcast.clone(),
            throttle: Throttle::new(Duration::ZERO, self.peers.load(Ordering::Relaxed)),
            ended: CancellationToken::new(),
            control: Mutex::new((broadcast.control, None)),
            renderings: Mutex::default(),
        };
        let live = self.members.lock().entry(broadcast.id).or_insert_with(|| Arc::new(new())).clone();
        if broadcast.ending.is_some() {
            self.end(broadcast.id);
        }
        live
    }

    /// `None` if the broadcast has been purged.
    pub async fn load(&self, store: &dyn Store, id: BroadcastId) -> Result<Option<Arc<Live>>> {
        let known = self.members.lock().get(&id).cloned();
        match known {
            Some(live) => Ok(Some(live)),
            None => Ok(store.broadcast(id).await?.map(|broadcast| self.enter(&broadcast))),
        }
    }

    pub fn end(&self, id: BroadcastId) {
        if let Some(live) = self.members.lock().remove(&id) {
            live.ended.cancel();
        }
    }

    pub fn paused(&self, app: &str) -> Vec<BroadcastId> {
        let members = self.members.lock();
        let paused = members.values().filter(|live| *live.broadcast.app == *app && live.control().paused);
        paused.map(|live| live.broadcast.id).collect()
    }

    /// Forgets whoever is not needed, and returns the rest. A throttle that is made anew has a permit at hand, so one
    /// that has none is needed.
    pub fn prune(&self) -> Vec<Arc<Live>> {
        let mut members = self.members.lock();
        members.retain(|_, live| {
            Arc::strong_count(live) > 1
                || live.control().paused
                || live.throttle.is_busy()
                || live.pace_wait().is_some()
        });
        members.values().cloned().collect()
    }
}
