use async_trait::async_trait;
use rusqlite::params;
use rusqlite::types::Value;

use super::Durability::Synced;
use super::{Sqlite, connect, execute, rows, text};
use crate::domain::{LaneId, Time};
use crate::store::meter::DEADLINE;
use crate::store::{Cluster, DestinationChange, DestinationRecord, Presence, Result, StoreError};

#[async_trait]
impl Cluster for Sqlite {
    fn now(&self) -> Time {
        Time::system()
    }

    /// On a connection of its own: a queue for the readers means that the store is busy, not that it is away.
    async fn ping(&self) -> Result<()> {
        let connection = self.ping_connection.clone().lock_owned().await;
        let read = move || rows(&connection, "SELECT version FROM format", [], |_| Ok(())).map(drop);
        let on_thread = async { tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)? };
        self.meter.run("ping", DEADLINE, on_thread).await
    }

    /// Folds the log into the file, so that a copy of the file alone is whole.
    async fn close(&self) -> Result<()> {
        let path = self.path.clone();
        let fold = move || connect(&path)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        Ok(tokio::task::spawn_blocking(fold).await.map_err(|_| StoreError::Closed)??)
    }

    async fn destinations(&self) -> Result<Vec<DestinationRecord>> {
        self.read("destinations", |connection| {
            rows(connection, "SELECT lane, rate, held, released_at, paused_until FROM destinations", [], |row| {
                Ok(DestinationRecord {
                    lane: LaneId::parse(text(row, 0)?),
                    rate: row.get(1)?,
                    held: row.get(2)?,
                    released_at: Time(row.get(3)?),
                    paused_until: Time(row.get(4)?),
                })
            })
        })
        .await
    }

    async fn change_destination(&self, lane: &LaneId, change: DestinationChange) -> Result<()> {
        let (set, value): (_, Value) = match change {
            DestinationChange::Rate(rate) => ("rate = ?2", rate.into()),
            DestinationChange::Hold => ("held = ?2", true.into()),
            DestinationChange::Release => ("released_at = iif(held, ?2, released_at), held = 0", self.now().0.into()),
            DestinationChange::PauseUntil(time) => ("paused_until = max(paused_until, ?2)", time.0.into()),
        };
        let lane = lane.to_string();
        self.write("change_destination", Synced, move |connection| {
            execute(connection, "INSERT INTO destinations (lane) VALUES (?1) ON CONFLICT DO NOTHING", [&lane])?;
            execute(connection, &format!("UPDATE destinations SET {set} WHERE lane = ?1"), params![lane, value])
                .map(drop)
        })
        .await
    }

    // The lock on the file makes this the only node, so it has nobody to tell and no peers.
    async fn announce(&self, _: &Presence) -> Result<()> {
        Ok(())
    }

    async fn peers(&self, _: &str) -> Result<Vec<Presence>> {
        Ok(Vec::new())
    }

    async fn require_reader(&self, format: u32) -> Result<()> {
        let sql = "UPDATE format SET oldest_reader = ?1 WHERE version >= ?1 AND oldest_reader < ?1";
        self.write("require_reader", Synced, move |connection| execute(connection, sql, [format]).map(drop)).await
    }

    async fn keep_secret(&self, name: &str, candidate: &str) -> Result<String> {
        let (name, candidate) = (name.to_owned(), candidate.to_owned());
        self.write("keep_secret", Synced, move |connection| {
            execute(connection, "INSERT INTO secrets VALUES (?1, ?2) ON CONFLICT DO NOTHING", [&name, &candidate])?;
            Ok(connection.query_row("SELECT value FROM secrets WHERE name = ?1", [name], |row| row.get(0))?)
        })
        .await
    }
}
