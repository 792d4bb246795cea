//! This node's lanes, and what it knows of other nodes'.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::handle::Lane;
use crate::domain::{Channel, Destination, LaneId, Time};
use crate::engine::machine::Event;
use crate::store::{DestinationRecord, Result, Store};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lanes {
    own: RwLock<BTreeMap<LaneId, Arc<Lane>>>,
    served_elsewhere: Mutex<HashMap<LaneId, (Option<Time>, Instant)>>,
    /// What is stored of each destination, whether or not this node is configured for it. Each
    /// record comes with the time at which the read that first found it began.
    records: Mutex<HashMap<LaneId, (DestinationRecord, Instant)>>,
}

impl Lanes {
    /// Adds a lane. It gets its record before anybody can tell it of work, so that no call goes out
    /// against a hold.
    pub(in crate::engine) fn add(&self, lane: Arc<Lane>) {
        let records = self.records.lock();
        if let Some((record, read_at)) = records.get(&lane.id).cloned() {
            lane.tell(Event::Destination { record, read_at });
        }
        self.own.write().insert(lane.id.clone(), lane);
    }

    pub(in crate::engine) fn remove(&self, id: &LaneId) {
        self.own.write().remove(id);
    }

    /// Keeps the records of a read that began at `read_at`, and passes on those that have changed.
    pub(in crate::engine) fn note_records(&self, read: Vec<DestinationRecord>, read_at: Instant) {
        let mut records = self.records.lock();
        for record in read {
            let known = records.get(&record.lane);
            if known.is_some_and(|(known, _)| *known == record) {
                continue;
            }
            records.insert(record.lane.clone(), (record.clone(), read_at));
            if let Some(lane) = self.get(&record.lane) {
                lane.tell(Event::Destination { record, read_at });
            }
        }
    }

    pub fn is_held(&self, id: &LaneId) -> bool {
        let records = self.records.lock();
        records.get(id).is_some_and(|(record, _)| record.held)
    }

    pub fn get(&self, id: &LaneId) -> Option<Arc<Lane>> {
        self.own.read().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Lane>> {
        self.own.read().values().cloned().collect()
    }

    pub fn of(&self, app: &Arc<str>) -> Vec<Arc<Lane>> {
        let first = LaneId {
            app: app.clone(),
            destination: Destination::named(""),
        };
        let own = self.own.read();
        let from_first = own.range(first..).map(|(_, lane)| lane);
        let of_app = from_first.take_while(|lane| lane.id.app == *app);
        of_app.cloned().collect()
    }

    /// Whether this node has the app's credentials for the channel.
    pub fn serve(&self, app: &Arc<str>, channel: Channel) -> bool {
        let lanes = self.of(app);
        let mut channels = lanes.iter().map(|lane| lane.id.destination.channel());
        channels.any(|own| own == channel)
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
