//! Reading a destination's state, and holding or pacing it on all nodes.

use std::sync::Arc;

use strum::VariantArray;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::domain::{Action, Channel, Destination, Invalid, Refusal};
use crate::engine::{DestinationState, Lane};
use crate::store::DestinationChange;

async fn state_of(lane: &Lane) -> Result<DestinationState> {
    lane.state().await.ok_or_else(Refusal::draining)
}

impl Services {
    /// The channels that the app has credentials for.
    pub fn channels(&self, caller: &Caller) -> Vec<Channel> {
        let is_served = |channel: &Channel| self.engine.lanes.serve(&caller.app.name, *channel);
        Channel::VARIANTS
            .iter()
            .copied()
            .filter(is_served)
            .collect()
    }

    pub async fn list_destinations(
        &self,
        caller: &Caller,
        page: PageRequest<Destination>,
    ) -> Result<Page<Destination, DestinationState>> {
        let lanes = self.engine.lanes.of(&caller.app.name);
        let ahead: Vec<_> = lanes
            .iter()
            .filter(|lane| Some(&lane.id.destination) > page.after.as_ref())
            .collect();
        let mut states = Vec::new();
        for lane in ahead {
            states.push((lane.id.destination.clone(), state_of(lane).await?));
        }
        Ok(Page::of(states, page.limit))
    }

    pub async fn destination(&self, caller: &Caller, name: &str) -> Result<DestinationState> {
        let lane = self.find_lane(caller, name)?;
        state_of(&lane).await
    }

    /// `rate` is in requests a second. `Some(None)` returns to the rate of the settings.
    pub async fn change_destination(
        &self,
        caller: &Caller,
        name: &str,
        rate: Option<Option<f64>>,
        held: Option<bool>,
    ) -> Result<DestinationState> {
        let lane = self.find_lane(caller, name)?;
        if rate.flatten().is_some_and(|rate| rate < 0.0) {
            let detail = "`rate` is in requests a second: 0 (no limit) or more";
            return Err(Invalid::new("invalid_rate", "rate", detail).into());
        }
        let pacing = rate.map(|rate| (Action::PaceDestination, DestinationChange::Rate(rate)));
        let holding = held.map(|held| match held {
            true => (Action::HoldDestination, DestinationChange::Hold),
            false => (Action::ReleaseDestination, DestinationChange::Release),
        });
        for (action, change) in [pacing, holding].into_iter().flatten() {
            self.record(caller, action, Some(name.to_owned())).await?;
            self.engine
                .steering
                .change_destination(&lane, change)
                .await?;
        }
        state_of(&lane).await
    }

    fn find_lane(&self, caller: &Caller, name: &str) -> Result<Arc<Lane>> {
        let found = self
            .engine
            .lanes
            .of(&caller.app.name)
            .into_iter()
            .find(|lane| lane.id.destination.name() == name);
        found.ok_or_else(|| Refusal::no_such("destination"))
    }
}
