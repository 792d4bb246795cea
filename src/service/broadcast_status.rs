//! Reading one broadcast, and how far it has got.

use std::collections::BTreeMap;
use std::time::Duration;

use super::caller::Caller;
use super::errors::Result;
use super::services::Services;
use crate::domain::{
    Broadcast, BroadcastId, Engagement, Refusal, Relative, Scope, State, Successors, Time, Totals,
    Warning,
};
use crate::engine::Waiting;
use crate::store::Relatives;

/// This is long enough for a cancel to settle, unless calls are hanging.
pub(super) const WAIT_FOR_CANCEL: Duration = Duration::from_millis(500);

pub struct BroadcastStatus {
    pub broadcast: Broadcast,
    /// The time at which it was read.
    pub now: Time,
    pub totals: Totals,
    pub waiting: Vec<Waiting>,
    /// The key is the variant's index.
    pub engagement: BTreeMap<u8, Engagement>,
    pub successors: Successors,
    pub warnings: Vec<Warning>,
}

impl BroadcastStatus {
    /// The status of a new broadcast, which is known without reading the store.
    pub(super) fn as_accepted(broadcast: Broadcast, totals: Totals, now: Time) -> Self {
        let mut warnings = broadcast.spec.warnings.clone();
        if broadcast.state(now) == State::Finished {
            warnings.extend(warning_at_end(&broadcast, &totals));
        }
        Self {
            broadcast,
            now,
            totals,
            waiting: Vec::new(),
            engagement: BTreeMap::new(),
            successors: Successors::default(),
            warnings,
        }
    }
}

impl Services {
    /// Waits up to `max_wait` for the broadcast's end.
    pub async fn broadcast(
        &self,
        caller: &Caller,
        id: &str,
        max_wait: Duration,
    ) -> Result<BroadcastStatus> {
        let broadcast = self.find_broadcast(caller, id, Scope::Read).await?;
        // One that was cancelled before its start ends in a moment, and would show as sending till then.
        let is_withdrawn =
            broadcast.control.cancelled && self.now() < broadcast.enters_backlog_at();
        let shortest_wait = if is_withdrawn {
            WAIT_FOR_CANCEL
        } else {
            Duration::ZERO
        };
        self.status_after(max_wait.max(shortest_wait), broadcast)
            .await
    }

    /// Gives broadcasts that were just cancelled a moment to end, so that the next request finds
    /// them ended. A failure is not passed on, since the cancels are stored.
    pub(super) async fn let_cancelled_end(&self, ids: &[BroadcastId]) {
        let end_of = async |id: &BroadcastId| {
            let broadcast = self.store.broadcast(*id).await.ok()??;
            let waiting = self.engine.progress.wait(broadcast, WAIT_FOR_CANCEL);
            waiting.await.ok()
        };
        futures::future::join_all(ids.iter().map(end_of)).await;
    }

    /// Finds a broadcast that the caller may reach. For another key's broadcast, it needs `scope`.
    pub(super) async fn find_broadcast(
        &self,
        caller: &Caller,
        id: &str,
        scope: Scope,
    ) -> Result<Broadcast> {
        let missing = || Refusal::no_such("broadcast");
        let id = BroadcastId::parse(id).ok_or_else(missing)?;
        let stored = self.store.broadcast(id).await?;
        let broadcast = stored
            .filter(|broadcast| broadcast.app == caller.app.name)
            .ok_or_else(missing)?;
        caller.require_unless_own(&broadcast, scope)?;
        Ok(broadcast)
    }

    pub(super) async fn status_after(
        &self,
        max_wait: Duration,
        mut broadcast: Broadcast,
    ) -> Result<BroadcastStatus> {
        if !max_wait.is_zero() && broadcast.ending.is_none() {
            broadcast = self.engine.progress.wait(broadcast, max_wait).await?;
        }
        self.status(broadcast).await
    }

    pub(super) async fn status(&self, broadcast: Broadcast) -> Result<BroadcastStatus> {
        let (totals, waiting) = self.engine.progress.read(&broadcast).await?;
        let engagement = match broadcast.spec.track {
            true => self.store.engagement(broadcast.id).await?,
            false => BTreeMap::new(),
        };
        let mut successors = broadcast.successors(&self.later_relatives(&broadcast).await?);
        if successors.replaced_by.is_none() {
            successors.replaced_by = self.replacement_of(&broadcast).await?;
        }
        let basic = BroadcastStatus::as_accepted(broadcast, totals, self.now());
        Ok(BroadcastStatus {
            waiting,
            engagement,
            successors,
            ..basic
        })
    }

    /// The members of its family that came after it, oldest first.
    pub(super) async fn later_relatives(&self, broadcast: &Broadcast) -> Result<Vec<Relative>> {
        let later = Relatives::After(broadcast.position());
        Ok(self.store.relatives(broadcast.founder(), later).await?)
    }
}

pub(super) fn no_recipients(broadcast: &Broadcast) -> Warning {
    if broadcast.spec.retry_of.is_some() {
        let detail = "nobody is left to retry: no active subscription failed for these reasons, \
                      or a retry has reached them";
        return Warning::new("no_recipients", "reasons", detail);
    }
    let detail = "no active subscription is in the audience, so nobody is reached; check its \
                  names, which are case-sensitive";
    Warning::new("no_recipients", "audience", detail)
}

fn warning_at_end(broadcast: &Broadcast, totals: &Totals) -> Option<Warning> {
    let stats = crate::domain::BroadcastStats::from(&totals.sum());
    if stats.total == 0 {
        return Some(no_recipients(broadcast));
    }
    let detail = "nobody was reached; `stats` and the broadcast's deliveries say why".into();
    (stats.success == 0).then(|| Warning {
        code: "nobody_reached".into(),
        field: None,
        detail,
    })
}
