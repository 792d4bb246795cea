//! Each transition is one job for the writer, and so one transaction or a part of one.

use async_trait::async_trait;
use rusqlite::types::Value;
use rusqlite::{Connection, params, params_from_iter};

use super::categories::purge_caps;
use super::database::Sqlite;
use super::history::{insert_named, purge_former_devices, purge_named};
use super::keys::{insert_audit_entries, purge_trail};
use super::receipts::purge_receipts;
use super::rows::insert_notice;
use super::rows::{
    BATCH, BROADCAST, CONTROL, batch, broadcast_id, broadcast_if_readable, control, execute, rows,
    text,
};
use super::subscription_rows::deactivate;
use super::users::{drop_variables, insert_variables, purge_variables};
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{Batch, Broadcast, BroadcastId, Control, EventType, Kind, Time, to_json};
use crate::store::damage::Damaged;
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{
    Advance, Checkpoint, Claim, End, NewBatch, NewBroadcast, Postponement, Steer, Stored,
    Unreadable, Wanted, written_off,
};
use crate::store::traits::{Cluster, Transitions};

/// How many broadcasts, and how many batches, one step of a purge deletes.
const PURGE_STEP: i64 = 200;
const SMALL_ROWS_A_STEP: i64 = 1000;

/// Returns false if the batch's place in its chain is taken.
fn insert_batch(connection: &Connection, batch: &NewBatch) -> Result<bool> {
    let NewBatch {
        small,
        last,
        members,
        inline,
        state,
    } = batch;
    execute(
        connection,
        "INSERT INTO batches (broadcast, lane, seq, small, last, due, since, leased, epoch, tally,
             members, inline, ledger)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT DO NOTHING",
        params![
            state.id.broadcast.to_string(),
            state.id.lane.to_string(),
            state.id.seq,
            small,
            last,
            state.due.map(|time| time.0),
            state.since.map(|time| time.0),
            state.leased,
            state.epoch,
            to_json(&state.tally),
            members,
            inline,
            state.ledger,
        ],
    )
}

/// Returns `None` if the broadcast has ended.
fn control_of(connection: &Connection, id: &str) -> Result<Option<Control>> {
    let sql = format!("SELECT {CONTROL} FROM broadcasts WHERE id = ?1 AND ended_at IS NULL");
    Ok(rows(connection, &sql, [id], control)?.pop())
}

/// Puts off a broadcast's unheld batches on one lane, or on all lanes if `lane` is `None`.
fn put_off(connection: &Connection, id: &str, lane: Option<&str>, until: Time) -> Result<bool> {
    let sql = "UPDATE batches INDEXED BY batches_open SET due = ?3
               WHERE broadcast = ?1 AND (?2 IS NULL OR lane = ?2) AND due < ?3 AND NOT leased";
    execute(connection, sql, params![id, lane, until.0])
}

#[async_trait]
impl Transitions for Sqlite {
    async fn accept(&self, new: NewBroadcast) -> Result<Stored> {
        let NewBroadcast {
            broadcast,
            recipients,
            variables,
            named,
            idempotency,
            audit_entries,
            review_at,
            batches,
        } = new;
        let spec = to_json(&broadcast.spec);
        let audience = broadcast.audience.as_ref().map(to_json);
        let recipients = recipients
            .filter(|_| batches.is_none())
            .map(|recipients| to_json(&recipients));
        self.write("accept", Synced, move |connection| {
            let idempotency = idempotency.as_ref();
            if let Some(holder) = idempotency.and_then(|idempotency| idempotency.expired_holder) {
                let sql = "UPDATE broadcasts SET idempotency_key = NULL WHERE id = ?1";
                execute(connection, sql, [holder.to_string()])?;
            }
            let is_new = execute(
                connection,
                "INSERT INTO broadcasts (id, app, created_at, starts_at, rate, horizon, listed,
                     attend_at, idempotency_key, fingerprint, spec, audience, recipients, name,
                     category, personal, named, author, first_due, founder, position, replaces,
                     retry_of)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17,
                     ?18, ?19, ?20, ?21, ?22, ?23)
                 ON CONFLICT DO NOTHING",
                params![
                    broadcast.id.to_string(),
                    broadcast.app,
                    broadcast.created_at.0,
                    broadcast.spec.schedule.starts_at.0,
                    broadcast.control.rate,
                    broadcast.listing.horizon.map(|key| key.0),
                    batches.is_some(),
                    review_at.0,
                    idempotency.map(|idempotency| &idempotency.key),
                    idempotency.map(|idempotency| &idempotency.fingerprint),
                    spec,
                    audience,
                    recipients,
                    broadcast.spec.name.as_ref().map(|name| &name.0),
                    broadcast.spec.category.as_ref().map(|name| &name.0),
                    (named.is_some() && broadcast.spec.kind() == Kind::Personal).then_some(true),
                    named.is_some().then_some(true),
                    broadcast.spec.author.as_ref().map(|author| &author.id),
                    broadcast.listing.first_due.map(|time| time.0),
                    broadcast
                        .spec
                        .family
                        .map(|family| family.founder.to_string()),
                    broadcast.spec.family.map(|family| family.position),
                    broadcast.spec.replaces.map(String::from),
                    broadcast
                        .spec
                        .retry_of
                        .as_ref()
                        .map(|retry| retry.source.to_string()),
                ],
            )?;
            if !is_new {
                return Ok(Stored::KeyTaken);
            }
            if broadcast.spec.has_variables {
                insert_variables(connection, broadcast.id, &broadcast.app, &variables)?;
            }
            if let Some(people) = &named {
                insert_named(connection, &broadcast, people)?;
            }
            for batch in batches.iter().flatten() {
                insert_batch(connection, batch)?;
            }
            insert_audit_entries(connection, &audit_entries)?;
            Ok(Stored::Whole)
        })
        .await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Result<Broadcast, Unreadable>>> {
        let Claim {
            due_by,
            horizon,
            until,
            except_apps,
            limit,
        } = claim;
        let sql = format!(
            "UPDATE broadcasts SET attend_at = ?2, horizon = coalesce(horizon, ?3) WHERE rowid IN (
                 SELECT rowid FROM broadcasts INDEXED BY broadcasts_to_attend
                 WHERE attend_at <= ?1 AND app NOT IN (SELECT value FROM json_each(?4))
                 ORDER BY attend_at LIMIT ?5)
             RETURNING {BROADCAST}, audience"
        );
        let params = (
            due_by.0,
            until.0,
            horizon.0,
            to_json(&except_apps),
            limit as i64,
        );
        self.write("claim", Repeatable, move |connection| {
            rows(connection, &sql, params, broadcast_if_readable)
        })
        .await
    }

    async fn advance(&self, advance: Advance) -> Result<Option<Control>> {
        let Advance {
            broadcast,
            batches,
            listing,
            review_at,
        } = advance;
        // `Contended` is an inner result, because an outer error would fail the whole group.
        let write = self.write("advance", Repeatable, move |connection| {
            let id = broadcast.to_string();
            let Some(control) = control_of(connection, &id)? else {
                return Ok(Ok(None));
            };
            for batch in &batches {
                if !insert_batch(connection, batch)? {
                    return Ok(Err(StoreError::Contended));
                }
            }
            let sql = "UPDATE broadcasts SET cursor = max(cursor, ?2), listed = max(listed, ?3),
                           recipients = iif(?3, NULL, recipients), attend_at = ?4,
                           first_due = coalesce(min(first_due, ?5), first_due, ?5) WHERE id = ?1";
            let first_due = listing.first_due.map(|time| time.0);
            execute(
                connection,
                sql,
                params![
                    id,
                    listing.cursor.0,
                    listing.complete,
                    review_at.0,
                    first_due
                ],
            )?;
            Ok(Ok(Some(control)))
        });
        write.await?
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>> {
        let now = self.now();
        let (set, value): (_, Value) = match steer {
            Steer::Cancel => (
                "cancelled = ?3, attend_at = iif(listed OR horizon IS NULL, ?2, attend_at)",
                true.into(),
            ),
            Steer::Pause { review_at } => (
                "paused = 1, attend_at = iif(listed, ?3, attend_at)",
                review_at.0.into(),
            ),
            Steer::Resume { review_at } => (
                "resumed_at = iif(paused, ?2, resumed_at), paused = 0,
                 attend_at = iif(listed, ?3, attend_at)",
                review_at.0.into(),
            ),
            Steer::Rate(rate) => ("rate = ?3", rate.into()),
            Steer::Wake => ("rate = coalesce(?3, rate)", Value::Null),
        };
        // No other change may overwrite what a cancel has set.
        let unless = if matches!(steer, Steer::Cancel) {
            ""
        } else {
            "AND NOT cancelled"
        };
        let sql = format!(
            "UPDATE broadcasts SET {set} WHERE id = ?1 AND ended_at IS NULL {unless}
             RETURNING {CONTROL}"
        );
        self.write("steer", Synced, move |connection| {
            let id = id.to_string();
            let mut updated = rows(connection, &sql, params![id, now.0, value], control)?;
            let Some(control) = updated.pop() else {
                return Ok(None);
            };
            if let Some(Postponement { until, .. }) = Postponement::if_paused(control, now) {
                put_off(connection, &id, None, until)?;
            } else if !control.cancelled {
                let sql = "UPDATE batches INDEXED BY batches_open SET due = ?2
                           WHERE broadcast = ?1 AND due > ?2 AND NOT leased";
                execute(connection, sql, params![id, now.0])?;
            }
            Ok(Some(control))
        })
        .await
    }

    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>> {
        let is_settling = matches!(wanted, Wanted::Unheld(_));
        let (condition, values): (_, Vec<Value>) = match wanted {
            Wanted::Due {
                lane,
                small,
                except,
            } => (
                "INDEXED BY batches_due WHERE lane = ?4 AND small = ?5 AND due <= ?1
                 AND broadcast NOT IN (SELECT value FROM json_each(?6)) ORDER BY due",
                vec![
                    lane.to_string().into(),
                    small.into(),
                    to_json(&except).into(),
                ],
            ),
            Wanted::HeldBefore { lane, of } => (
                "INDEXED BY batches_open WHERE broadcast IN (SELECT value FROM json_each(?5))
                 AND due <= ?1 AND lane = ?4 AND epoch > 0 ORDER BY due",
                vec![lane.to_string().into(), to_json(&of).into()],
            ),
            Wanted::Overdue {
                lane,
                since,
                except,
            } => (
                "INDEXED BY batches_due WHERE lane = ?4 AND small IN (0, 1) AND due <= ?1
                 AND coalesce(since, 0) <= ?5
                 AND broadcast NOT IN (SELECT value FROM json_each(?6))",
                vec![
                    lane.to_string().into(),
                    since.0.into(),
                    to_json(&except).into(),
                ],
            ),
            Wanted::Unheld(broadcast) => (
                "INDEXED BY batches_open WHERE broadcast = ?4 AND due IS NOT NULL
                 AND (NOT leased OR due <= ?1)",
                vec![broadcast.to_string().into()],
            ),
        };
        let sql = format!(
            "UPDATE batches SET leased = 1, due = ?2, epoch = epoch + 1, serial = 0
             WHERE rowid IN (SELECT rowid FROM batches {condition} LIMIT ?3)
             RETURNING {BATCH}, rowid, tally"
        );
        let params = [self.now().0, until.0, limit as i64]
            .map(Value::from)
            .into_iter()
            .chain(values);
        // This needs no sync, because a power cut that undoes a lease also ends its holder.
        let leased = self.write("lease", Repeatable, move |connection| {
            let mut damaged_rows = Vec::new();
            let leased = rows(connection, &sql, params_from_iter(params), |row| {
                if let Ok(batch) = batch(row) {
                    return Ok(Ok(batch));
                }
                let rowid: i64 = row.get(8)?;
                let tally = written_off(text(row, 9).unwrap_or_default());
                damaged_rows.push((rowid, tally));
                Ok(Err(Damaged::Batch(broadcast_id(row, 0)?)))
            })?;
            if is_settling {
                let sql = "UPDATE batches SET tally = ?2, due = NULL, leased = 0, inline = NULL
                           WHERE rowid = ?1";
                for (rowid, tally) in damaged_rows {
                    execute(connection, sql, params![rowid, tally])?;
                }
            }
            Ok(leased)
        });
        Ok(self.meter.damage.readable(leased.await?))
    }

    async fn record(&self, state: Checkpoint) -> Result<bool> {
        let now = self.now();
        let tally = to_json(&state.tally);
        let queues = self
            .listeners
            .queues(&state.id.lane.app, EventType::SubscriptionDeactivated)
            .to_vec();
        self.write("record", Synced, move |connection| {
            let id = state.id.broadcast.to_string();
            let lane = state.id.lane.to_string();
            deactivate(connection, &state.dead, &queues, now)?;
            let is_stored = execute(
                connection,
                "UPDATE batches SET serial = ?5, ledger = ?6, tally = ?7, due = ?8, since = ?9,
                     leased = ?10, inline = iif(?11, inline, NULL)
                 WHERE broadcast = ?1 AND lane = ?2 AND seq = ?3 AND epoch = ?4 AND serial < ?5",
                params![
                    id,
                    lane,
                    state.id.seq,
                    state.epoch,
                    state.serial,
                    state.ledger,
                    tally,
                    state.due.map(|time| time.0),
                    state.since.map(|time| time.0),
                    state.leased,
                    state.keeps_inline(),
                ],
            )?;
            if is_stored
                && let Some(postponement) = state.put_off
                && postponement.holds_under(control_of(connection, &id)?)
            {
                put_off(connection, &id, Some(&lane), postponement.until)?;
            }
            Ok(is_stored)
        })
        .await
    }

    async fn end(&self, end: End) -> Result<bool> {
        // `as_accepted` needs no check. A small send is stored as listed, so no review adds to it.
        let End {
            broadcast,
            ending,
            cancelled,
            drops_variables,
            notice,
            ..
        } = end;
        let notice = notice.map(|(app, item)| {
            let queues = self
                .listeners
                .queues(&app, EventType::BroadcastEnded)
                .to_vec();
            let notice = Notice {
                at: ending.at,
                source: broadcast.to_string(),
                item: Some(item),
            };
            (queues, notice)
        });
        let params = (
            broadcast.to_string(),
            ending.at.0,
            to_json(&ending.totals),
            cancelled,
        );
        let sql = "UPDATE broadcasts SET ended_at = ?2, totals = ?3, attend_at = NULL,
                       audience = NULL, recipients = NULL
                   WHERE id = ?1 AND ended_at IS NULL AND cancelled = ?4";
        self.write("end", Repeatable, move |connection| {
            let has_ended = execute(connection, sql, params)?;
            if has_ended && drops_variables {
                drop_variables(connection, broadcast)?;
            }
            if has_ended && let Some((queues, notice)) = notice {
                insert_notice(connection, &queues, &notice)?;
            }
            Ok(has_ended)
        })
        .await
    }

    async fn purge(&self, time: Time, keys_from: Time) -> Result<bool> {
        let now = self.now();
        self.write("purge", Repeatable, move |connection| {
            let sql = "SELECT id FROM broadcasts INDEXED BY broadcasts_to_purge WHERE ended_at < ?2
                       UNION ALL SELECT id FROM broadcasts INDEXED BY broadcasts_without_key
                       WHERE ended_at >= ?2 AND ended_at < ?1 AND idempotency_key IS NULL LIMIT ?3";
            let bounds = [time.0, keys_from.min(time).0, PURGE_STEP];
            let ids = rows(connection, sql, bounds, |row| broadcast_id(row, 0))?;
            let ids_json = to_json(&ids);
            // A broadcast's other rows go first, because they can only be found through it.
            let sql = "DELETE FROM batches WHERE rowid IN (
                           SELECT rowid FROM batches
                           WHERE broadcast IN (SELECT value FROM json_each(?1)) LIMIT ?2)";
            let had_batches = execute(connection, sql, params![ids_json, PURGE_STEP])?;
            let had_receipts = purge_receipts(connection, &ids_json, SMALL_ROWS_A_STEP)?;
            let had_variables = purge_variables(connection, &ids_json, SMALL_ROWS_A_STEP)?;
            let had_names = purge_named(connection, &ids_json, SMALL_ROWS_A_STEP)?;
            if !had_batches && !had_receipts && !had_variables && !had_names {
                let sql = "DELETE FROM broadcasts WHERE id IN (SELECT value FROM json_each(?1))";
                execute(connection, sql, [ids_json])?;
            }
            let had_caps = purge_caps(connection, now, SMALL_ROWS_A_STEP)?;
            let had_entries = purge_trail(connection, time, SMALL_ROWS_A_STEP)?;
            let had_devices = purge_former_devices(connection, time, SMALL_ROWS_A_STEP)?;
            Ok(had_devices || had_caps || had_entries || !ids.is_empty())
        })
        .await
    }
}
