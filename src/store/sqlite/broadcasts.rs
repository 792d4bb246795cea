use async_trait::async_trait;
use rusqlite::{Row, params};

use super::Durability::{Repeatable, Synced};
use super::{Sqlite, broadcast_id, execute, optional_json, rows, text};
use crate::domain::{Broadcast, BroadcastId, Control, Ending, Listing, Recipient, SubscriptionKey, Time};
use crate::store::records::{from_json, to_json};
use crate::store::{Backlog, Broadcasts, Cluster, NewBroadcast, Result, Steer};

/// How many broadcasts, and how many batches, one step of a purge deletes.
const PURGE_STEP: i64 = 200;

macro_rules! with_columns {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " cancelled, paused, rate, resumed_at, id, app, created_at, spec, horizon, cursor, listed, ended_at, totals, ",
            $after
        )
    };
}

/// Reads the first four columns.
fn control(row: &Row) -> Result<Control> {
    Ok(Control { cancelled: row.get(0)?, paused: row.get(1)?, rate: row.get(2)?, resumed_at: Time(row.get(3)?) })
}

fn broadcast(row: &Row) -> Result<Broadcast> {
    Ok(Broadcast {
        control: control(row)?,
        id: broadcast_id(row, 4)?,
        app: text(row, 5)?.into(),
        created_at: Time(row.get(6)?),
        spec: from_json(text(row, 7)?)?,
        listing: Listing {
            horizon: row.get::<_, Option<i64>>(8)?.map(SubscriptionKey),
            cursor: SubscriptionKey(row.get(9)?),
            complete: row.get(10)?,
        },
        ending: row
            .get::<_, Option<i64>>(11)?
            .zip(optional_json(row, 12)?)
            .map(|(at, totals)| Ending { at: Time(at), totals }),
        audience: optional_json(row, 13)?,
    })
}

#[async_trait]
impl Broadcasts for Sqlite {
    async fn insert_broadcast(&self, new: NewBroadcast) -> Result<bool> {
        let NewBroadcast { broadcast, recipients, idempotency, attend_at } = new;
        let (key, fingerprint) = idempotency.unzip();
        let (spec, audience) = (to_json(&broadcast.spec), broadcast.audience.as_ref().map(to_json));
        let recipients = recipients.as_ref().map(to_json);
        self.write("insert_broadcast", Synced, move |connection| {
            execute(
                connection,
                "INSERT INTO broadcasts (id, app, created_at, starts_at, rate, horizon, attend_at, idempotency_key,
                     fingerprint, spec, audience, recipients)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) ON CONFLICT DO NOTHING",
                params![
                    broadcast.id.to_string(),
                    broadcast.app,
                    broadcast.created_at.0,
                    broadcast.spec.schedule.starts_at.0,
                    broadcast.control.rate,
                    broadcast.listing.horizon.map(|key| key.0),
                    attend_at.0,
                    key,
                    fingerprint,
                    spec,
                    audience,
                    recipients,
                ],
            )
        })
        .await
    }

    async fn broadcast_by_key(&self, app: &str, key: &str) -> Result<Option<(Broadcast, String)>> {
        let params = [app.to_owned(), key.to_owned()];
        self.read("broadcast_by_key", move |connection| {
            let sql = with_columns!(
                "SELECT",
                "audience, fingerprint FROM broadcasts WHERE app = ?1 AND idempotency_key = ?2"
            );
            Ok(rows(connection, sql, params, |row| Ok((broadcast(row)?, row.get(14)?)))?.pop())
        })
        .await
    }

    async fn release_key(&self, id: BroadcastId) -> Result<()> {
        let sql = "UPDATE broadcasts SET idempotency_key = NULL WHERE id = ?1";
        self.write("release_key", Repeatable, move |connection| execute(connection, sql, [id.to_string()]).map(drop))
            .await
    }

    async fn broadcast(&self, id: BroadcastId) -> Result<Option<Broadcast>> {
        let sql = with_columns!("SELECT", "audience FROM broadcasts WHERE id = ?1");
        self.read("broadcast", move |connection| Ok(rows(connection, sql, [id.to_string()], broadcast)?.pop())).await
    }

    async fn inline_recipients(&self, id: BroadcastId) -> Result<Vec<Recipient>> {
        self.read("inline_recipients", move |connection| {
            let sql = "SELECT recipients FROM broadcasts WHERE id = ?1";
            Ok(rows(connection, sql, [id.to_string()], |row| optional_json(row, 0))?
                .pop()
                .flatten()
                .unwrap_or_default())
        })
        .await
    }

    async fn broadcasts(&self, app: &str, before: Option<BroadcastId>, limit: usize) -> Result<Vec<Broadcast>> {
        // "g" sorts after every UUID.
        let (app, before) = (app.to_owned(), before.map_or_else(|| "g".into(), String::from));
        self.read("broadcasts", move |connection| {
            let sql =
                with_columns!("SELECT", "NULL FROM broadcasts WHERE app = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3");
            rows(connection, sql, params![app, before, limit as i64], broadcast)
        })
        .await
    }

    async fn controls(&self, ids: Vec<BroadcastId>) -> Result<Vec<(BroadcastId, Control)>> {
        self.read("controls", move |connection| {
            let sql = "SELECT cancelled, paused, rate, resumed_at, id FROM broadcasts
                       WHERE id IN (SELECT value FROM json_each(?1)) AND ended_at IS NULL";
            rows(connection, sql, [to_json(&ids)], |row| Ok((broadcast_id(row, 4)?, control(row)?)))
        })
        .await
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>> {
        let now = rusqlite::types::Value::from(self.now().0);
        let (set, value) = match steer {
            Steer::Cancel => ("cancelled = 1, attend_at = ?2", now),
            Steer::Pause => ("paused = ?2", true.into()),
            Steer::Resume => ("resumed_at = iif(paused, ?2, resumed_at), paused = 0", now),
            Steer::Rate(rate) => ("rate = ?2", rate.into()),
        };
        let sql = format!(
            "UPDATE broadcasts SET {set} WHERE id = ?1 AND ended_at IS NULL RETURNING cancelled, paused, rate, resumed_at"
        );
        self.write("steer", Synced, move |connection| {
            Ok(rows(connection, &sql, params![id.to_string(), value], control)?.pop())
        })
        .await
    }

    async fn claim_broadcasts(&self, until: Time, limit: usize) -> Result<Vec<Broadcast>> {
        let sql = with_columns!(
            "UPDATE broadcasts SET attend_at = ?2
             WHERE rowid IN (SELECT rowid FROM broadcasts WHERE attend_at <= ?1 ORDER BY attend_at LIMIT ?3) RETURNING",
            "audience"
        );
        let params = [self.now().0, until.0, limit as i64];
        self.write("claim_broadcasts", Repeatable, move |connection| rows(connection, sql, params, broadcast)).await
    }

    async fn note_progress(&self, id: BroadcastId, listing: Listing, attend_at: Time) -> Result<Option<Control>> {
        self.write("note_progress", Repeatable, move |connection| {
            let sql = "UPDATE broadcasts SET horizon = coalesce(horizon, ?2), cursor = max(cursor, ?3),
                           listed = max(listed, ?4), recipients = iif(?4, NULL, recipients), attend_at = ?5
                       WHERE id = ?1 AND ended_at IS NULL RETURNING cancelled, paused, rate, resumed_at";
            let horizon = listing.horizon.map(|key| key.0);
            let params = params![id.to_string(), horizon, listing.cursor.0, listing.complete, attend_at.0];
            Ok(rows(connection, sql, params, control)?.pop())
        })
        .await
    }

    async fn end(&self, id: BroadcastId, ending: &Ending) -> Result<bool> {
        let (at, totals) = (ending.at, to_json(&ending.totals));
        self.write("end", Repeatable, move |connection| {
            let sql =
                "UPDATE broadcasts SET ended_at = ?2, totals = ?3, attend_at = NULL, audience = NULL, recipients = NULL
                       WHERE id = ?1 AND ended_at IS NULL";
            execute(connection, sql, params![id.to_string(), at.0, totals])
        })
        .await
    }

    async fn backlog(&self, app: &str) -> Result<Backlog> {
        let app = app.to_owned();
        self.read("backlog", move |connection| {
            let unfinished =
                "FROM broadcasts INDEXED BY broadcasts_backlog WHERE app = ?1 AND ended_at IS NULL AND cancelled = 0";
            let count =
                rows(connection, &format!("SELECT count(*) {unfinished}"), [&app], |row| Ok(row.get::<_, i64>(0)?))?;
            let oldest = format!("SELECT id, starts_at {unfinished} ORDER BY starts_at, id LIMIT 1");
            let oldest = rows(connection, &oldest, [&app], |row| Ok((broadcast_id(row, 0)?, Time(row.get(1)?))))?.pop();
            Ok(Backlog { count: count.iter().sum::<i64>() as u64, oldest })
        })
        .await
    }

    async fn purge_broadcasts(&self, time: Time, keys_from: Time) -> Result<bool> {
        self.write("purge_broadcasts", Repeatable, move |connection| {
            let sql = "SELECT id FROM broadcasts WHERE ended_at < ?1 AND (idempotency_key IS NULL OR created_at < ?2) LIMIT ?3";
            let ids = rows(connection, sql, [time.0, keys_from.0, PURGE_STEP], |row| broadcast_id(row, 0))?;
            let sql = "DELETE FROM batches WHERE rowid IN
                       (SELECT rowid FROM batches WHERE broadcast IN (SELECT value FROM json_each(?1)) LIMIT ?2)";
            // Batches go first, so that none is left without the broadcast that leads to it.
            if !execute(connection, sql, params![to_json(&ids), PURGE_STEP])? {
                execute(connection, "DELETE FROM broadcasts WHERE id IN (SELECT value FROM json_each(?1))", [to_json(&ids)])?;
            }
            Ok(!ids.is_empty())
        })
        .await
    }
}
