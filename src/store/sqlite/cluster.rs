//! The clock, health checks, destinations and secrets of the one node that uses a SQLite file.

use async_trait::async_trait;
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params};

use super::database::{Sqlite, connect};
use super::rows::insert_notice;
use super::rows::{execute, rows, text};
use super::worker::Durability::Synced;
use crate::domain::{EventType, LaneId, Time};
use crate::store::damage::DamageLog;
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{DestinationChange, DestinationRecord, DueWork, Presence};
use crate::store::traits::Cluster;

pub const DESTINATION: &str = "lane, rate, held, released_at, paused_until";
/// This query hops from lane to lane in the index, however many batches each has.
const DUE_LANES: &str = "WITH RECURSIVE lanes (name) AS (
        SELECT '' UNION ALL
        SELECT (SELECT min(lane) FROM batches WHERE lane > name AND due IS NOT NULL)
        FROM lanes WHERE name IS NOT NULL)
    SELECT name FROM lanes
    WHERE EXISTS (SELECT 1 FROM batches WHERE lane = name AND small IN (0, 1) AND due <= ?1)";

pub fn destination(row: &Row) -> Result<DestinationRecord> {
    Ok(DestinationRecord {
        lane: LaneId::parse(text(row, 0)?),
        rate: row.get(1)?,
        held: row.get(2)?,
        released_at: Time(row.get(3)?),
        paused_until: Time(row.get(4)?),
    })
}

#[async_trait]
impl Cluster for Sqlite {
    fn now(&self) -> Time {
        Time::system()
    }

    /// Uses a connection of its own, because a queue for the readers means that the store is busy,
    /// not that it is down.
    async fn ping(&self) -> Result<()> {
        let connection = self.ping_connection.clone().lock_owned().await;
        let read =
            move || rows(&connection, "SELECT version FROM format", [], |_| Ok(())).map(drop);
        let on_thread = async {
            tokio::task::spawn_blocking(read)
                .await
                .map_err(|_| StoreError::Closed)?
        };
        self.meter.read("ping", on_thread).await
    }

    async fn check_writes(&self) -> Result<()> {
        // The value is random, because SQLite skips a write that changes nothing.
        let sql = "REPLACE INTO secrets VALUES ('write_check', hex(randomblob(8)))";
        self.meter
            .check_writes(
                self.writer
                    .submit(Synced, |connection| execute(connection, sql, []).map(drop)),
            )
            .await
    }

    /// Folds the log into the file, so that a copy of the file alone is whole.
    async fn close(&self) -> Result<()> {
        let path = self.path.clone();
        let fold = move || connect(&path)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        Ok(tokio::task::spawn_blocking(fold)
            .await
            .map_err(|_| StoreError::Closed)??)
    }

    async fn due_work(&self) -> Result<DueWork> {
        let now = self.now().0;
        self.read_short("news", move |connection| {
            Ok(DueWork {
                due_lanes: rows(connection, DUE_LANES, [now], |row| {
                    Ok(LaneId::parse(text(row, 0)?))
                })?,
                has_due_reviews: connection
                    .prepare_cached("SELECT 1 FROM broadcasts WHERE attend_at <= ?1")?
                    .exists([now])?,
                destinations: rows(
                    connection,
                    &format!("SELECT {DESTINATION} FROM destinations"),
                    [],
                    destination,
                )?,
            })
        })
        .await
    }

    async fn change_destination(
        &self,
        lane: &LaneId,
        change: DestinationChange,
        notice: Option<Notice>,
    ) -> Result<DestinationRecord> {
        let (set, value): (_, Value) = match change {
            DestinationChange::Rate(rate) => ("rate = ?2", rate.into()),
            DestinationChange::Hold => ("held = ?2", true.into()),
            DestinationChange::Release => (
                "released_at = iif(held, ?2, released_at), held = 0",
                self.now().0.into(),
            ),
            DestinationChange::PauseUntil(time) => {
                ("paused_until = max(paused_until, ?2)", time.0.into())
            }
        };
        let queues = self
            .listeners
            .queues(&lane.app, EventType::DestinationChanged)
            .to_vec();
        let lane = lane.to_string();
        self.write("change_destination", Synced, move |connection| {
            if let Some(notice) = &notice {
                insert_notice(connection, &queues, notice)?;
            }
            execute(
                connection,
                "INSERT INTO destinations (lane) VALUES (?1) ON CONFLICT DO NOTHING",
                [&lane],
            )?;
            let sql =
                format!("UPDATE destinations SET {set} WHERE lane = ?1 RETURNING {DESTINATION}");
            rows(connection, &sql, params![lane, value], destination)?
                .pop()
                .ok_or(StoreError::Contended)
        })
        .await
    }

    // The lock on the file makes this the only node, so it has nobody to tell and no peers.
    fn is_shared(&self) -> bool {
        false
    }

    async fn announce(&self, _: &Presence, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn peers(&self, _: &str) -> Result<Vec<Presence>> {
        Ok(Vec::new())
    }

    async fn served_until(&self, _: &LaneId) -> Result<Option<Time>> {
        Ok(None)
    }

    fn damage(&self) -> &DamageLog {
        &self.meter.damage
    }

    async fn has_secret(&self, name: &str) -> Result<bool> {
        let name = [name.to_owned()];
        let find = move |connection: &Connection| {
            rows(
                connection,
                "SELECT 1 FROM secrets WHERE name = ?1",
                name,
                |_| Ok(()),
            )
        };
        Ok(!self.read_short("has_secret", find).await?.is_empty())
    }

    async fn forget_secret(&self, name: &str) -> Result<()> {
        let name = [name.to_owned()];
        let delete = move |connection: &Connection| {
            execute(connection, "DELETE FROM secrets WHERE name = ?1", name)
        };
        self.write("forget_secret", Synced, delete).await.map(drop)
    }

    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String> {
        let name = name.to_owned();
        let candidate = candidate.to_owned();
        self.write("keep_secret", Synced, move |connection| {
            execute(
                connection,
                "INSERT INTO secrets VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                [&name, &candidate],
            )?;
            Ok(connection.query_row(
                "SELECT value FROM secrets WHERE name = ?1",
                [name],
                |row| row.get(0),
            )?)
        })
        .await
    }
}
