//! This node's lanes, and what it knows of other nodes'.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::handle::Lane;
use crate::domain::{Channel, Destination, LaneId, Time};
use crate::store::{DestinationRecord, Result, Store};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct Lanes {
    own: BTreeMap<LaneId, Arc<Lane>>,
    served_elsewhere: Mutex<HashMap<LaneId, (Option<Time>, Instant)>>,
    /// The lanes that were held at the last poll, whether or not this node is configured for them.
    held: Mutex<HashSet<LaneId>>,
}

impl Lanes {
    pub fn new(lanes: impl Iterator<Item = Arc<Lane>>) -> Self {
        Self {
            own: lanes.map(|lane| (lane.id.clone(), lane)).collect(),
            served_elsewhere: Mutex::default(),
            held: Mutex::default(),
        }
    }

    pub fn note_holds(&self, records: &[DestinationRecord]) {
        *self.held.lock() = records
            .iter()
            .filter(|record| record.held)
            .map(|record| record.lane.clone())
            .collect();
    }

    pub fn is_held(&self, id: &LaneId) -> bool {
        self.held.lock().contains(id)
    }

    pub fn get(&self, id: &LaneId) -> Option<&Arc<Lane>> {
        self.own.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.own.values()
    }

    pub fn of<'a>(&'a self, app: &'a Arc<str>) -> impl Iterator<Item = &'a Arc<Lane>> {
        let first = LaneId {
            app: app.clone(),
            destination: Destination::named(""),
        };
        self.own
            .range(first..)
            .map(|(_, lane)| lane)
            .take_while(move |lane| lane.id.app == *app)
    }

    /// Whether this node has the app's credentials for the channel.
    pub fn serve(&self, app: &Arc<str>, channel: Channel) -> bool {
        self.of(app)
            .any(|lane| lane.id.destination.channel() == channel)
    }

    /// Returns the time until which another node has said that it serves the lane. The store
    /// remembers a node for an hour.
    pub async fn served_elsewhere_until(
        &self,
        store: &dyn Store,
        id: &LaneId,
    ) -> Result<Option<Time>> {
        let known = self.served_elsewhere.lock().get(id).copied();
        if let Some((until, asked_at)) = known
            && asked_at.elapsed() < ASK_AGAIN_AFTER
        {
            return Ok(until);
        }
        let until = store.served_until(id).await?;
        self.served_elsewhere
            .lock()
            .insert(id.clone(), (until, Instant::now()));
        Ok(until)
    }
}
