//! Each transition is one transaction, or a part of one. A transition that decides by a broadcast's
//! row locks that row first, so the transitions of other nodes wait for it.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::connection::{Connection, chosen};
use super::database::Durability::{Repeatable, Synced};
use super::figures::add_figures;
use super::keys::insert_audit_entries;
use super::requests::{Finish, Record};
use super::rows::{broadcast_if_readable, control, select_broadcast, select_control};
use super::store::SqlStore;
use super::stored_rows::{Acceptance, insert_batches, insert_broadcasts, insert_named};
use super::subscription_changes::deactivate;
use super::users::{drop_variables, insert_variables};
use super::values::{Row, Value, values};
use super::webhooks::insert_notices;
use super::{leases, purge};
use crate::domain::{
    Additions, Batch, Broadcast, BroadcastId, Control, Ended, EventType, Listing, Spec, Time,
    to_json,
};
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::pages::BatchRow;
use crate::store::records::{
    Advance, Checkpoint, Claim, End, NewBroadcast, Postponement, Steer, Stored, Unreadable, Wanted,
};
use crate::store::traits::{Cluster, Transitions};

#[async_trait]
impl Transitions for SqlStore {
    async fn accept(&self, new: NewBroadcast) -> Result<Stored> {
        let accepting = self.acceptances.ask(new.into());
        self.meter.write("accept", accepting).await
    }

    async fn join(&self, new: NewBroadcast) -> Result<bool> {
        let new = Acceptance::from(new);
        let job = move |connection: &dyn Connection| join_digest(connection, &new);
        self.write("join", Synced, job).await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Result<Broadcast, Unreadable>>> {
        let job = move |connection: &dyn Connection| claim_due(connection, &claim);
        self.write("claim", Repeatable, job).await
    }

    async fn advance(&self, advance: Advance) -> Result<Option<Control>> {
        let Advance {
            broadcast,
            batches,
            listing,
            review_at,
        } = advance;
        let batches: Vec<BatchRow> = batches.into_iter().map(Into::into).collect();
        // `Contended` is an inner result, because an outer error would fail the whole group.
        let write = self.write("advance", Repeatable, move |connection| {
            let Some(stored) = lock_unfinished(connection, broadcast)? else {
                return Ok(Ok(None));
            };
            if is_any_place_taken(connection, &batches)? {
                return Ok(Err(StoreError::Contended));
            }
            insert_batches(connection, &batches)?;
            let first_due = [stored.listing.first_due, listing.first_due];
            let sql =
                "UPDATE broadcasts SET cursor = ?2, listed = ?3, attend_at = ?4, first_due = ?5,
                           starts_at = coalesce(?5, starts_at),
                           recipients = CASE WHEN ?3 = 0 THEN recipients END WHERE id = ?1";
            let values = values![
                broadcast,
                stored.listing.cursor.max(listing.cursor),
                stored.listing.complete || listing.complete,
                review_at,
                first_due.into_iter().flatten().min(),
            ];
            connection.execute(sql, &values)?;
            Ok(Ok(Some(stored.control)))
        });
        write.await?
    }

    async fn add_warnings(&self, id: BroadcastId, spec: &Spec) -> Result<()> {
        let sql = "UPDATE broadcasts SET spec = ?2 WHERE id = ?1";
        let values = values![id, to_json(spec)];
        let job = move |connection: &dyn Connection| connection.execute(sql, &values);
        self.write("add_warnings", Synced, job).await.map(drop)
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>> {
        let now = self.now();
        let job = move |connection: &dyn Connection| apply_steer(connection, id, steer, now);
        self.write("steer", Synced, job).await
    }

    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>> {
        let now = self.now();
        let leased = self.write("lease", Repeatable, move |connection| {
            leases::lease(connection, &wanted, now, until, limit)
        });
        Ok(self.meter.damage.readable(leased.await?))
    }

    async fn record(&self, checkpoint: Checkpoint) -> Result<bool> {
        let app = &checkpoint.id.lane.app;
        let queues = if checkpoint.dead.is_empty() {
            Vec::new()
        } else {
            self.listeners
                .queues(app, EventType::SubscriptionDeactivated)
        };
        let record = Record {
            tally: to_json(&checkpoint.tally),
            checkpoint,
            queues,
            now: self.now(),
        };
        self.meter
            .write("record", self.checkpoints.ask(record))
            .await
    }

    async fn end(&self, end: End) -> Result<bool> {
        let queues = match &end.notice {
            Some((app, _)) => self.listeners.queues(app, EventType::BroadcastEnded),
            None => Vec::new(),
        };
        let finish = Finish {
            totals: to_json(&end.ending.totals),
            end,
            queues,
        };
        self.meter.write("end", self.ends.ask(finish)).await
    }

    async fn purge(&self, time: Time, keys_from: Time) -> Result<bool> {
        let now = self.now();
        let job = move |connection: &dyn Connection| purge::step(connection, time, keys_from, now);
        self.write("purge", Repeatable, job).await
    }
}

pub fn accept_all(connection: &dyn Connection, all: &[Acceptance]) -> Result<Vec<Stored>> {
    let expired_holders = all.iter().filter_map(|new| new.expired_holder);
    let expired_holders: Vec<_> = expired_holders.map(|id| values![id]).collect();
    let sql = "UPDATE broadcasts SET idempotency_key = NULL WHERE id = ?1";
    connection.execute_each(sql, &expired_holders)?;

    let rows: Vec<_> = all.iter().map(|new| (&new.row, &new.named)).collect();
    let are_new = insert_broadcasts(connection, &rows)?;
    let inserted = chosen(all, &are_new);
    insert_batches(connection, inserted.iter().flat_map(|new| &new.batches))?;
    let variables = inserted
        .iter()
        .map(|new| (new.id, new.row.app.as_str(), &new.variables));
    insert_variables(connection, variables)?;
    let audit_entries = inserted.iter().flat_map(|new| &new.audit_entries);
    insert_audit_entries(connection, audit_entries)?;

    // A broadcast conflicts with itself if this job runs again after a commit whose answer was
    // lost. The check is a write, so that this commit too waits for a synchronous standby.
    let refused: Vec<_> = (0..all.len()).filter(|index| !are_new[*index]).collect();
    let ids: Vec<_> = refused
        .iter()
        .map(|index| values![all[*index].id])
        .collect();
    let sql = "UPDATE broadcasts SET created_at = created_at WHERE id = ?1";
    let were_stored = connection.try_each(sql, &ids)?;
    let mut answers = vec![Stored::Whole; all.len()];
    for (index, was_stored) in refused.into_iter().zip(were_stored) {
        if !was_stored {
            answers[index] = Stored::KeyTaken;
        }
    }
    Ok(answers)
}

fn join_digest(connection: &dyn Connection, new: &Acceptance) -> Result<bool> {
    let row = &new.row;
    let sql = "UPDATE broadcasts SET digest_count = ?2, spec = ?3, audience = ?4, recipients = ?5,
                   name = ?6, category = ?7, personal = ?8, named = ?9, author = ?10
               WHERE id = ?1 AND digest_count = ?2 - 1 AND horizon IS NULL AND cancelled = 0";
    let values = values![
        &row.id,
        row.digest_count,
        &row.spec,
        row.audience.as_ref(),
        row.recipients.as_ref(),
        row.name.as_ref(),
        row.category.as_ref(),
        row.personal,
        new.named.is_some().then_some(true),
        row.author.as_ref(),
    ];
    if !connection.execute(sql, &values)? {
        return Ok(false);
    }
    let sql = "DELETE FROM named_people WHERE broadcast = ?1";
    connection.execute(sql, &values![new.id])?;
    insert_named(connection, vec![(row, &new.named)])?;
    drop_variables(connection, &[new.id])?;
    insert_variables(connection, [(new.id, row.app.as_str(), &new.variables)])?;
    insert_audit_entries(connection, &new.audit_entries)?;
    Ok(true)
}

fn claim_due(
    connection: &dyn Connection,
    claim: &Claim,
) -> Result<Vec<Result<Broadcast, Unreadable>>> {
    let sql = select_broadcast!(
        "audience FROM broadcasts INDEXED BY broadcasts_to_attend
         WHERE attend_at <= ?1 AND app NOT IN (SELECT value FROM json_each(?2))
         ORDER BY attend_at LIMIT ?3 FOR UPDATE SKIP LOCKED"
    );
    let values = values![claim.due_by, Value::texts(&claim.except_apps), claim.limit];
    let mut claimed = connection.rows(sql, &values, broadcast_if_readable)?;
    let claims: Vec<_> = claimed
        .iter()
        .map(|stored| values![Unreadable::id_of(stored), claim.until, claim.horizon])
        .collect();
    let sql = "UPDATE broadcasts SET attend_at = ?2, horizon = coalesce(horizon, ?3) WHERE id = ?1";
    connection.execute_each(sql, &claims)?;
    for broadcast in claimed.iter_mut().flatten() {
        broadcast.listing.horizon.get_or_insert(claim.horizon);
    }
    Ok(claimed)
}

/// The parts of an unfinished broadcast that can change.
struct Unfinished {
    control: Control,
    listing: Listing,
}

/// Reads a broadcast, and keeps others from changing it. Returns `None` if it has ended.
fn lock_unfinished(connection: &dyn Connection, id: BroadcastId) -> Result<Option<Unfinished>> {
    let sql = select_control!(
        ", horizon, cursor, listed, first_due FROM broadcasts
         WHERE id = ?1 AND ended_at IS NULL FOR UPDATE"
    );
    let read = |row: &dyn Row| {
        let listing = Listing {
            horizon: row.get(4)?,
            cursor: row.get(5)?,
            complete: row.get(6)?,
            first_due: row.get(7)?,
        };
        Ok(Unfinished {
            control: control(row)?,
            listing,
        })
    };
    connection.row(sql, &values![id], read)
}

fn is_any_place_taken(connection: &dyn Connection, batches: &[BatchRow]) -> Result<bool> {
    let places: Vec<_> = batches
        .iter()
        .map(|batch| values![&batch.broadcast, &batch.lane, batch.seq])
        .collect();
    let sql = "SELECT 1 FROM batches WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3";
    let taken = connection.rows_of_each(sql, &places, |_| Ok(()))?;
    Ok(!taken.is_empty())
}

fn apply_steer(
    connection: &dyn Connection,
    id: BroadcastId,
    steer: Steer,
    now: Time,
) -> Result<Option<Control>> {
    let Some(Unfinished {
        mut control,
        listing,
    }) = lock_unfinished(connection, id)?
    else {
        return Ok(None);
    };
    // No other change may overwrite what a cancel has set.
    if control.cancelled && !matches!(steer, Steer::Cancel) {
        return Ok(None);
    }
    let mut next_review = None;
    match steer {
        Steer::Cancel => {
            control.cancelled = true;
            let is_being_listed = listing.horizon.is_some() && !listing.complete;
            next_review = (!is_being_listed).then_some(now);
        }
        Steer::Pause { review_at } => {
            control.paused = true;
            next_review = listing.complete.then_some(review_at);
        }
        Steer::Resume { review_at } => {
            if control.paused {
                control.resumed_at = now;
            }
            control.paused = false;
            next_review = listing.complete.then_some(review_at);
        }
        Steer::Rate(rate) => control.rate = rate,
        Steer::Wake => {}
    }
    let sql = "UPDATE broadcasts SET cancelled = ?2, paused = ?3, rate = ?4, resumed_at = ?5,
                   attend_at = coalesce(?6, attend_at) WHERE id = ?1";
    let values = values![
        id,
        control.cancelled,
        control.paused,
        control.rate,
        control.resumed_at,
        next_review,
    ];
    connection.execute(sql, &values)?;

    if let Some(Postponement { until, .. }) = Postponement::if_paused(control, now) {
        put_off(connection, id, None, until)?;
    } else if !control.cancelled {
        let sql = "UPDATE batches INDEXED BY batches_open SET due = ?2
                   WHERE broadcast = ?1 AND due > ?2 AND leased = 0";
        connection.execute(sql, &values![id, now])?;
    }
    Ok(Some(control))
}

/// Puts off a broadcast's unheld batches on one lane, or on all lanes if `lane` is `None`.
fn put_off(
    connection: &dyn Connection,
    id: BroadcastId,
    lane: Option<String>,
    until: Time,
) -> Result<bool> {
    let sql = "UPDATE batches INDEXED BY batches_open SET due = ?3
               WHERE broadcast = ?1 AND (?2 IS NULL OR lane = ?2) AND due < ?3 AND leased = 0";
    connection.execute(sql, &values![id, lane, until])
}

pub fn record_all(connection: &dyn Connection, records: &[Record]) -> Result<Vec<bool>> {
    let deaths = records.iter().flat_map(|record| {
        let dead = record.checkpoint.dead.iter();
        dead.map(|deactivation| (*deactivation, record.queues.as_slice(), record.now))
    });
    deactivate(connection, deaths.collect())?;

    let sql = "UPDATE batches SET serial = ?5, ledger = ?6, tally = ?7, due = ?8, since = ?9,
                   leased = ?10, inline = CASE WHEN ?11 = 1 THEN inline END
               WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3 AND epoch = ?4 AND serial < ?5";
    let states: Vec<_> = records.iter().map(state_values).collect();
    let are_stored = connection.try_each(sql, &states)?;

    // In this order, two nodes lock their broadcasts alike and cannot wait for each other.
    let mut postponements = BTreeMap::<_, Vec<_>>::new();
    for Record { checkpoint, .. } in chosen(records, &are_stored) {
        if let Some(postponement) = checkpoint.put_off {
            let of_broadcast = postponements.entry(checkpoint.id.broadcast).or_default();
            of_broadcast.push((&checkpoint.id.lane, postponement));
        }
    }
    for (id, of_broadcast) in postponements {
        let control = lock_unfinished(connection, id)?.map(|stored| stored.control);
        for (lane, postponement) in of_broadcast {
            if postponement.holds_under(control) {
                put_off(connection, id, Some(lane.to_string()), postponement.until)?;
            }
        }
    }
    Ok(are_stored)
}

fn state_values(record: &Record) -> [Value<'_>; 11] {
    let state = &record.checkpoint;
    values![
        state.id.broadcast,
        &state.id.lane,
        state.id.seq,
        state.epoch,
        state.serial,
        state.ledger.as_slice(),
        &record.tally,
        state.due,
        state.since,
        state.leased,
        state.keeps_inline(),
    ]
}

pub fn end_all(connection: &dyn Connection, all: &[Finish]) -> Result<Vec<bool>> {
    // `as_accepted` needs no check. A small send is stored as listed, so no review adds to it.
    let sql = "UPDATE broadcasts SET ended_at = ?2, totals = ?3, attend_at = NULL,
                   audience = NULL, recipients = NULL
               WHERE id = ?1 AND ended_at IS NULL AND cancelled = ?4";
    let endings: Vec<_> = all
        .iter()
        .map(|Finish { end, totals, .. }| {
            values![end.broadcast, end.ending.at, totals, end.cancelled]
        })
        .collect();
    let have_ended = connection.try_each(sql, &endings)?;

    let mut without_variables = Vec::new();
    let mut additions = Additions::default();
    let mut notices = Vec::new();
    for Finish { end, queues, .. } in chosen(all, &have_ended) {
        let ended = Ended {
            app: &end.app,
            category: end.category.as_ref().map(|name| name.0.as_str()),
            at: end.ending.at,
        };
        additions.add_totals(&ended, &end.ending.totals);
        if end.drops_variables {
            without_variables.push(end.broadcast);
        }
        if let Some((_, item)) = &end.notice {
            let notice = Notice {
                at: end.ending.at,
                source: end.broadcast.to_string(),
                item: Some(item.clone()),
            };
            notices.push((queues.as_slice(), notice));
        }
    }
    drop_variables(connection, &without_variables)?;
    insert_notices(connection, &notices)?;
    // This comes last, since other nodes wait for these rows until the commit.
    add_figures(connection, &additions)?;
    Ok(have_ended)
}
