//! An in-memory model of what both stores promise. `store/contract/` checks the real ones.

use std::collections::BTreeMap;

use crate::domain::{
    Admission, Batch, BatchId, Broadcast, BroadcastId, Cap, Category, Control, Counted, LaneId,
    Ledger, Mutes, Name, Person, QuietHours, Reason, Relative, Rules, Status, Subscription, Time,
    Totals, Unsent,
};
use crate::store::{Checkpoint, Postponement, Summary, Wanted};

pub struct Row {
    pub batch: Batch,
    pub due: Option<Time>,
    since: Option<Time>,
    is_leased: bool,
    serial: i64,
}

#[derive(Default)]
pub struct ModelStore {
    /// The subscription with key `n` is at index `n - 1`.
    pub subscriptions: Vec<Subscription>,
    pub broadcasts: BTreeMap<BroadcastId, Broadcast>,
    pub rows: Vec<Row>,
    pub cap: Option<Cap>,
    pub quiet_hours: Option<QuietHours>,
    pub mutes_of_users: BTreeMap<Name, Mutes>,
    pub counted: BTreeMap<Person, Counted>,
}

pub fn category_name() -> Name {
    Name("offers".into())
}

impl ModelStore {
    /// Stores a batch. Returns false if its place in the chain is taken.
    pub fn insert(&mut self, batch: Batch, state: &Checkpoint) -> bool {
        let is_new = self.rows.iter().all(|row| row.batch.id != batch.id);
        if is_new {
            self.rows.push(Row {
                batch,
                due: state.due,
                since: state.since,
                is_leased: state.leased,
                serial: 0,
            });
        }
        is_new
    }

    /// Checks a recipient against the category, as `lane/addressees.rs` does.
    pub fn check_category(
        &mut self,
        broadcast: &Broadcast,
        found: &Subscription,
        now: Time,
    ) -> Result<(), Unsent> {
        let category = Category {
            cap: self.cap.clone(),
            quiet_hours: self.quiet_hours,
            ..Category::without_rules(category_name())
        };
        let of_user = found
            .profile
            .user
            .as_ref()
            .and_then(|user| self.mutes_of_users.get(user));
        let mutes = [
            &found.profile.muted,
            of_user.unwrap_or(&found.profile.muted),
        ];
        let rules = Rules {
            own: category,
            parent: None,
        };
        rules.check_recipient(mutes, None, &broadcast.spec.schedule, now)?;
        let admission = rules.own.cap.map(|cap| {
            cap.rule(broadcast.id, now)(self.counted.entry(Person::behind(found)).or_default())
        });
        if admission == Some(Admission::Capped) {
            Err(Unsent::cancelled(Reason::Capped))
        } else {
            Ok(())
        }
    }

    /// The family's corrections, oldest first.
    pub fn relatives(&self, founder: BroadcastId) -> Vec<Relative> {
        let relative = |broadcast: &Broadcast| {
            let position = broadcast
                .spec
                .family
                .filter(|family| family.founder == founder)?
                .position;
            Some(Relative {
                id: broadcast.id,
                position,
                replaces: broadcast.spec.replaces,
                retry_of: None,
            })
        };
        self.broadcasts.values().filter_map(relative).collect()
    }

    pub fn rows_of(&self, id: BroadcastId) -> impl Iterator<Item = &Row> {
        self.rows
            .iter()
            .filter(move |row| row.batch.id.broadcast == id)
    }

    pub fn summaries(&self, id: BroadcastId) -> Vec<Summary> {
        let summary = |Row { batch, .. }: &Row| Summary {
            id: batch.id.clone(),
            last: *batch.members.last().unwrap(),
            tally: batch.ledger.tally(),
        };
        self.rows_of(id).map(summary).collect()
    }

    pub fn totals(&self, id: BroadcastId) -> Totals {
        Summary::totals(&self.summaries(id))
    }

    pub fn has_due(&self, lane: &LaneId, now: Time) -> bool {
        self.rows
            .iter()
            .any(|row| row.due.is_some_and(|due| due <= now) && row.batch.id.lane == *lane)
    }

    pub fn lease(&mut self, wanted: &Wanted, until: Time, limit: usize, now: Time) -> Vec<Batch> {
        let is_wanted = |row: &&mut Row| {
            let BatchId {
                broadcast,
                lane: own,
                ..
            } = &row.batch.id;
            let is_due = row.due.is_some_and(|due| due <= now);
            match wanted {
                Wanted::Due {
                    lane,
                    small,
                    except,
                } => {
                    is_due
                        && own == lane
                        && row.batch.small == *small
                        && !except.contains(broadcast)
                }
                Wanted::HeldBefore { lane, of } => {
                    is_due && own == lane && row.batch.epoch > 0 && of.contains(broadcast)
                }
                Wanted::Overdue { lane, since, .. } => {
                    is_due && own == lane && row.since <= Some(*since)
                }
                Wanted::Unheld(id) => {
                    broadcast == id && row.due.is_some() && (is_due || !row.is_leased)
                }
            }
        };
        let mut found: Vec<_> = self.rows.iter_mut().filter(is_wanted).collect();
        found.sort_by_key(|row| row.due);
        let take = |row: &mut Row| {
            row.is_leased = true;
            row.due = Some(until);
            row.serial = 0;
            row.batch.epoch += 1;
            row.batch.clone()
        };
        found.into_iter().take(limit).map(take).collect()
    }

    pub fn record(&mut self, state: &Checkpoint) -> bool {
        for dead in &state.dead {
            let subscription = &mut self.subscriptions[dead.key.0 as usize - 1];
            if subscription.registered_at == dead.registered_at
                && subscription.status == Status::Active
            {
                subscription.status = dead.status;
            }
        }
        let row = self
            .rows
            .iter_mut()
            .find(|row| row.batch.id == state.id)
            .unwrap();
        if row.batch.epoch != state.epoch || row.serial >= state.serial {
            return false;
        }
        row.batch.ledger = Ledger::unpack(&state.ledger).unwrap();
        assert_eq!(
            row.batch.ledger.tally(),
            state.tally,
            "promise 2: a tally is its ledger's"
        );
        row.serial = state.serial;
        row.due = state.due;
        row.since = state.since;
        row.is_leased = state.leased;
        if let Some(put_off) = state.put_off
            && put_off.holds_under(Some(self.broadcasts[&state.id.broadcast].control))
        {
            self.reschedule(state.id.broadcast, Some(&state.id.lane), |due| {
                due.max(put_off.until)
            });
        }
        true
    }

    pub fn steer(
        &mut self,
        id: BroadcastId,
        change: impl FnOnce(&mut Control),
        now: Time,
    ) -> Option<Control> {
        let broadcast = self
            .broadcasts
            .get_mut(&id)
            .filter(|broadcast| broadcast.ending.is_none() && !broadcast.control.cancelled)?;
        change(&mut broadcast.control);
        let control = broadcast.control;
        self.reschedule(id, None, |due| {
            Postponement::if_paused(control, now)
                .map_or(due.min(now), |put_off| due.max(put_off.until))
        });
        Some(control)
    }

    fn reschedule(
        &mut self,
        id: BroadcastId,
        lane: Option<&LaneId>,
        change: impl Fn(Time) -> Time,
    ) {
        let is_meant = |row: &&mut Row| {
            !row.is_leased
                && row.batch.id.broadcast == id
                && lane.is_none_or(|lane| row.batch.id.lane == *lane)
        };
        for row in self.rows.iter_mut().filter(is_meant) {
            row.due = row.due.map(&change);
        }
    }
}
