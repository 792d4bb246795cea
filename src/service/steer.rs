//! Cancelling, pausing, resuming and pacing a broadcast.

use super::broadcast_status::{BroadcastStatus, WAIT_FOR_CANCEL};
use super::caller::Caller;
use super::errors::Result;
use super::services::Services;
use crate::domain::{Action, Broadcast, Refusal, Scope, check_rate};

impl Services {
    pub async fn cancel(&self, caller: &Caller, id: &str) -> Result<BroadcastStatus> {
        let broadcast = self
            .find_and_record(caller, id, Action::CancelBroadcast)
            .await?;
        self.engine.steering.cancel(broadcast.id).await?;
        let cancelled = self.find_broadcast(caller, id, Scope::Admin).await?;
        self.status_after(WAIT_FOR_CANCEL, cancelled).await
    }

    pub async fn pause(&self, caller: &Caller, id: &str) -> Result<BroadcastStatus> {
        let broadcast = self
            .find_and_record(caller, id, Action::PauseBroadcast)
            .await?;
        let took_effect = self.engine.steering.pause(&broadcast).await?;
        self.status_after_change(caller, id, took_effect).await
    }

    pub async fn resume(&self, caller: &Caller, id: &str) -> Result<BroadcastStatus> {
        let broadcast = self
            .find_and_record(caller, id, Action::ResumeBroadcast)
            .await?;
        let took_effect = self.engine.steering.resume(&broadcast).await?;
        self.status_after_change(caller, id, took_effect).await
    }

    /// `rate` is in messages a second, and `None` lifts the limit.
    pub async fn pace(
        &self,
        caller: &Caller,
        id: &str,
        rate: Option<f64>,
    ) -> Result<BroadcastStatus> {
        let rate = rate.map(check_rate).transpose()?;
        let broadcast = self
            .find_and_record(caller, id, Action::PaceBroadcast)
            .await?;
        let took_effect = self.engine.steering.set_rate(&broadcast, rate).await?;
        self.status_after_change(caller, id, took_effect).await
    }

    /// Finds the broadcast, and records the action in the audit trail if the broadcast can still be
    /// changed.
    async fn find_and_record(
        &self,
        caller: &Caller,
        id: &str,
        action: Action,
    ) -> Result<Broadcast> {
        let broadcast = self.find_broadcast(caller, id, Scope::Admin).await?;
        if broadcast.ending.is_none() && !broadcast.control.cancelled {
            self.record(caller, action, Some(broadcast.id.into()))
                .await?;
        }
        Ok(broadcast)
    }

    async fn status_after_change(
        &self,
        caller: &Caller,
        id: &str,
        took_effect: bool,
    ) -> Result<BroadcastStatus> {
        if !took_effect {
            let detail = "the broadcast has finished or been cancelled, so it cannot be changed; \
                          send a new one";
            return Err(Refusal::conflict("broadcast_ended", detail));
        }
        let changed = self.find_broadcast(caller, id, Scope::Admin).await?;
        self.status(changed).await
    }
}
