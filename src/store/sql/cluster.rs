//! Health checks, due work, destinations and secrets.

use async_trait::async_trait;

use super::connection::Connection;
use super::database::Access;
use super::database::Durability::Synced;
use super::store::SqlStore;
use super::values::{Row, values};
use super::webhooks::insert_notices;
use crate::domain::{EventType, LaneId, Time, random_secret};
use crate::store::damage::DamageLog;
use crate::store::error::{Result, StoreError};
use crate::store::notices::Notice;
use crate::store::records::{DestinationChange, DestinationRecord, DueWork, Presence, Risk};
use crate::store::traits::Cluster;

pub const DESTINATIONS: &str =
    "SELECT lane, rate, held, released_at, paused_until FROM destinations";

/// This query hops from lane to lane in the index, however many batches each has.
const DUE_LANES: &str = "WITH RECURSIVE lanes (name) AS (
        SELECT min(lane) FROM batches WHERE lane > '' AND due IS NOT NULL
        UNION ALL SELECT (SELECT min(lane) FROM batches WHERE lane > name AND due IS NOT NULL)
        FROM lanes WHERE name IS NOT NULL)
    SELECT name FROM lanes WHERE 1 = (
        SELECT 1 FROM batches WHERE lane = name AND small IN (0, 1) AND due <= ?1 LIMIT 1)";

pub fn destination(row: &dyn Row) -> Result<DestinationRecord> {
    Ok(DestinationRecord {
        lane: row.get(0)?,
        rate: row.get(1)?,
        held: row.get(2)?,
        released_at: row.get(3)?,
        paused_until: row.get(4)?,
    })
}

pub fn write_destination(connection: &dyn Connection, record: &DestinationRecord) -> Result<bool> {
    let sql = "INSERT INTO destinations (lane, rate, held, released_at, paused_until)
               VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (lane)
               DO UPDATE SET rate = ?2, held = ?3, released_at = ?4, paused_until = ?5";
    let values = values![
        &record.lane,
        record.rate,
        record.held,
        record.released_at,
        record.paused_until,
    ];
    connection.execute(sql, &values)
}

fn change_destination(
    connection: &dyn Connection,
    lane: &LaneId,
    change: DestinationChange,
    now: Time,
) -> Result<DestinationRecord> {
    let sql = "INSERT INTO destinations (lane) VALUES (?1) ON CONFLICT DO NOTHING";
    connection.execute(sql, &values![lane])?;
    let sql = format!("{DESTINATIONS} WHERE lane = ?1 FOR UPDATE");
    let stored = connection.row(&sql, &values![lane], destination)?;
    let mut record = stored.ok_or(StoreError::Contended)?;
    match change {
        DestinationChange::Rate(rate) => record.rate = rate,
        DestinationChange::Hold => record.held = true,
        DestinationChange::Release if record.held => {
            record.held = false;
            record.released_at = now;
        }
        DestinationChange::Release => {}
        DestinationChange::PauseUntil(time) => record.paused_until = record.paused_until.max(time),
    }
    write_destination(connection, &record)?;
    Ok(record)
}

#[async_trait]
impl Cluster for SqlStore {
    fn now(&self) -> Time {
        self.database.now()
    }

    fn is_shared(&self) -> bool {
        self.database.is_server()
    }

    async fn ping(&self) -> Result<()> {
        self.meter.read("ping", self.database.ping()).await
    }

    async fn check_writes(&self) -> Result<()> {
        let sql = "INSERT INTO secrets (name, value) VALUES ('write_check', ?1)
                   ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        // The value is random, because SQLite skips a write that changes nothing.
        let job = |connection: &dyn Connection| {
            connection.execute(sql, &values![random_secret()]).map(drop)
        };
        let probe = self.database.submit(Access::Write(Synced), job);
        self.meter.check_writes(probe).await
    }

    async fn risks(&self) -> Result<Vec<Risk>> {
        self.meter.read("risks", self.database.risks()).await
    }

    async fn close(&self) -> Result<()> {
        self.database.close().await
    }

    async fn due_work(&self) -> Result<DueWork> {
        let now = values![self.now()];
        let due_review =
            "SELECT 1 FROM broadcasts WHERE attend_at <= ?1 ORDER BY attend_at LIMIT 1";
        self.read_short("news", move |connection| {
            Ok(DueWork {
                due_lanes: connection.rows(DUE_LANES, &now, |row| row.get(0))?,
                has_due_reviews: connection.exists(due_review, &now)?,
                destinations: connection.rows(DESTINATIONS, &[], destination)?,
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
        let now = self.now();
        let lane = lane.clone();
        let queues = self
            .listeners
            .queues(&lane.app, EventType::DestinationChanged);
        self.write("change_destination", Synced, move |connection| {
            if let Some(notice) = &notice {
                insert_notices(connection, &[(&queues, notice.clone())])?;
            }
            change_destination(connection, &lane, change, now)
        })
        .await
    }

    async fn wake_lane(&self, lane: &LaneId) -> Result<()> {
        let sql = "UPDATE batches INDEXED BY batches_due SET due = ?2
                   WHERE lane = ?1 AND small IN (0, 1) AND due > ?2 AND leased = 0 AND epoch > 0";
        let values = values![lane, self.now()];
        self.write("wake_lane", Synced, move |connection| {
            connection.execute(sql, &values).map(drop)
        })
        .await
    }

    async fn announce(&self, presence: &Presence, lanes: &[String]) -> Result<()> {
        let announcing = self.database.announce(presence, lanes);
        self.meter.write("announce", announcing).await
    }

    async fn peers(&self, node: &str) -> Result<Vec<Presence>> {
        self.meter.read("peers", self.database.peers(node)).await
    }

    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>> {
        let asking = self.database.served_until(lane);
        self.meter.read("served_until", asking).await
    }

    fn damage(&self) -> &DamageLog {
        &self.meter.damage
    }

    async fn has_secret(&self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM secrets WHERE name = ?1";
        let key = values![name.to_owned()];
        let found = self.find("has_secret", sql, key, |_| Ok(())).await?;
        Ok(!found.is_empty())
    }

    async fn forget_secret(&self, name: &str) -> Result<()> {
        let values = values![name.to_owned()];
        let delete = self.write("forget_secret", Synced, move |connection| {
            connection.execute("DELETE FROM secrets WHERE name = ?1", &values)
        });
        delete.await.map(drop)
    }

    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String> {
        // The update changes nothing. It makes the statement return a value that is already there.
        let sql = "INSERT INTO secrets (name, value) VALUES (?1, ?2)
                   ON CONFLICT (name) DO UPDATE SET value = secrets.value RETURNING value";
        let values = values![name.to_owned(), candidate.to_owned()];
        let stored = self.write("keep_secret", Synced, move |connection| {
            connection.row(sql, &values, |row| row.get(0))
        });
        stored.await?.ok_or(StoreError::Contended)
    }
}
