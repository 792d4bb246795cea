//! Applies what operators ask of broadcasts and destinations. A change holds on this node when its
//! call returns, and on the other nodes at their next poll.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::time::Instant;

use super::lane::{Lane, Lanes};
use super::machine::Event;
use super::node::Node;
use super::review_time::next_review;
use crate::domain::{Broadcast, BroadcastId, Control, Name, State, Time};
use crate::store::{
    DestinationChange, EVER, Relatives, Result, Search, Steer, Store, StoreError, Unreadable,
};

const STEERED_AT_ONCE: usize = 200;

/// Pauses every unfinished broadcast of a restored store, before any engine starts on it. Returns
/// how many broadcasts it paused.
pub async fn pause_all(store: &dyn Store) -> Result<usize> {
    let mut count = 0;
    for app in store.backlogs(EVER).await?.into_keys() {
        let pause = Steer::Pause {
            review_at: store.now(),
        };
        count += steer_unfinished(store, &app, Search::default(), pause).await?;
    }
    Ok(count)
}

/// Returns how many of the broadcasts that `search` finds it steered.
async fn steer_unfinished(
    store: &dyn Store,
    app: &str,
    search: Search,
    steer: Steer,
) -> Result<usize> {
    let mut search = Search {
        only_unfinished: true,
        ..search
    };
    let mut count = 0;
    loop {
        let page = store
            .broadcasts(app, search.clone(), STEERED_AT_ONCE)
            .await?;
        let ids: Vec<_> = page.iter().map(Unreadable::id_of).collect();
        let Some(last) = ids.last() else {
            return Ok(count);
        };
        let controls = try_join_all(ids.iter().map(|id| store.steer(*id, steer))).await?;
        count += controls.iter().flatten().count();
        search.before = Some(*last);
    }
}

pub struct Steering {
    node: Arc<Node>,
    lanes: Arc<Lanes>,
}

/// The methods that return a `bool` return false if the broadcast has ended.
impl Steering {
    pub(super) fn new(node: Arc<Node>, lanes: Arc<Lanes>) -> Arc<Self> {
        Arc::new(Self { node, lanes })
    }

    pub async fn cancel(&self, id: BroadcastId) -> Result<bool> {
        let is_cancelled = self.steer(id, Steer::Cancel).await?;
        self.node.reviews_due.notify_one();
        Ok(is_cancelled)
    }

    /// Cancels what is left of the members that a correction replaces. Returns those that have yet
    /// to end.
    pub(super) async fn cancel_replaced(&self, broadcast: &Broadcast) -> Result<Vec<BroadcastId>> {
        if broadcast.spec.replaces.is_none() {
            return Ok(Vec::new());
        }
        let store = &self.node.store;
        let relatives = store
            .relatives(broadcast.founder(), Relatives::Unfinished)
            .await?;
        let unfinished = store.controls(broadcast.withdrawn_by(&relatives)).await?;
        for (id, control) in &unfinished {
            if !control.cancelled {
                self.cancel(*id).await?;
            }
        }
        Ok(unfinished.into_keys().collect())
    }

    pub async fn pause(&self, broadcast: &Broadcast) -> Result<bool> {
        let review_at = self.review_time(broadcast, true);
        self.steer(broadcast.id, Steer::Pause { review_at }).await
    }

    pub async fn resume(&self, broadcast: &Broadcast) -> Result<bool> {
        let review_at = self.review_time(broadcast, false);
        self.steer_and_wake(broadcast, Steer::Resume { review_at })
            .await
    }

    pub async fn set_rate(&self, broadcast: &Broadcast, rate: Option<f64>) -> Result<bool> {
        self.steer_and_wake(broadcast, Steer::Rate(rate)).await
    }

    /// Makes the batches of the category's broadcasts due, so that whoever leases one sees its new
    /// quiet hours.
    pub async fn wake_category(&self, app: &Arc<str>, category: &Name) -> Result<()> {
        let search = Search {
            category: Some(category.clone()),
            // Those that have not started have no batches, and there may be millions of them.
            state: Some(State::Sending),
            ..Search::default()
        };
        steer_unfinished(&*self.node.store, app, search, Steer::Wake).await?;
        Ok(())
    }

    fn review_time(&self, broadcast: &Broadcast, paused: bool) -> Time {
        let now = self.node.store.now();
        let control = Control {
            paused,
            ..Control::default()
        };
        next_review(&broadcast.spec.schedule, control, now, self.node.lease, now)
    }

    async fn steer_and_wake(&self, broadcast: &Broadcast, steer: Steer) -> Result<bool> {
        let is_steered = self.steer(broadcast.id, steer).await?;
        for lane in self.lanes.of(&broadcast.app) {
            lane.tell(Event::WorkDue);
        }
        Ok(is_steered)
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<bool> {
        let node = self.node.clone();
        let steering = async move {
            let control = node.store.steer(id, steer).await?;
            if let Some(control) = control {
                node.active.steer(id, control, Instant::now());
            }
            Ok(control.is_some())
        };
        // This runs in a task of its own, so that a caller who hangs up cannot leave it half done.
        tokio::spawn(steering)
            .await
            .unwrap_or(Err(StoreError::Closed))
    }

    pub async fn change_destination(&self, lane: &Lane, change: DestinationChange) -> Result<()> {
        let store = &*self.node.store;
        let notice = match change {
            DestinationChange::Hold => lane.notice_of_hold(store, true).await,
            DestinationChange::Release => lane.notice_of_hold(store, false).await,
            DestinationChange::Rate(_) | DestinationChange::PauseUntil(_) => None,
        };
        let record = store.change_destination(&lane.id, change, notice).await?;
        lane.tell(Event::Destination {
            record,
            read_at: Instant::now(),
        });
        lane.tell(Event::WorkDue);
        Ok(())
    }
}
