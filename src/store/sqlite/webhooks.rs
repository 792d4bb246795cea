//! Webhooks' queues of notices in SQLite.

use async_trait::async_trait;
use rusqlite::{Connection, Row, params};

use super::database::Sqlite;
use super::rows::{execute, insert_notice, rows, text};
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{EventType, Time, to_json};
use crate::store::error::Result;
use crate::store::notices::{Listeners, Notice, QueueState};
use crate::store::records::from_json;
use crate::store::traits::Webhooks;

/// This query hops from queue to queue in the index, however many notices each has.
const WAITING_QUEUES: &str = "WITH RECURSIVE waiting (name) AS (
        SELECT '' UNION ALL
        SELECT (SELECT min(queue) FROM notices WHERE queue > name)
        FROM waiting WHERE name IS NOT NULL)
    SELECT name FROM waiting WHERE name > ''";

pub fn notice(row: &Row) -> Result<Notice> {
    Ok(Notice {
        at: Time(row.get(0)?),
        source: row.get(1)?,
        item: row.get(2)?,
    })
}

#[async_trait]
impl Webhooks for Sqlite {
    fn listeners(&self) -> &Listeners {
        &self.listeners
    }

    async fn add_notice(&self, app: &str, event: EventType, notice: Notice) -> Result<()> {
        let queues = self.listeners.queues(app, event).to_vec();
        self.write("add_notice", Synced, move |connection| {
            insert_notice(connection, &queues, &notice)
        })
        .await
    }

    // There is nothing to gather, because a change and its notices share a transaction.
    async fn gather_notices(&self) -> Result<bool> {
        Ok(false)
    }

    async fn waiting_queues(&self) -> Result<Vec<String>> {
        self.read_short("waiting_queues", |connection| {
            rows(connection, WAITING_QUEUES, [], |row| Ok(row.get(0)?))
        })
        .await
    }

    async fn notices(&self, queue: &str, limit: usize) -> Result<Vec<Notice>> {
        let sql =
            "SELECT at, source, item FROM notices WHERE queue = ?1 ORDER BY at, source LIMIT ?2";

        let params = (queue.to_owned(), limit as i64);
        self.read_some("notices", limit, move |connection| {
            rows(connection, sql, params, notice)
        })
        .await
    }

    async fn count_notices(&self, queue: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM notices WHERE queue = ?1";
        let params = [queue.to_owned()];
        let count = move |connection: &Connection| {
            Ok(connection.query_row(sql, params, |row| row.get::<_, i64>(0))?)
        };
        Ok(self.read("count_notices", count).await? as u64)
    }

    async fn remove_notices(&self, queue: &str, notices: &[Notice]) -> Result<()> {
        let queue = queue.to_owned();
        let notices = notices.to_vec();
        self.write("remove_notices", Repeatable, move |connection| {
            let sql = "DELETE FROM notices WHERE queue = ?1 AND at = ?2 AND source = ?3";
            for notice in &notices {
                execute(connection, sql, params![queue, notice.at.0, notice.source])?;
            }
            Ok(())
        })
        .await
    }

    async fn queue_state(&self, queue: &str) -> Result<QueueState> {
        let sql = "SELECT state FROM queues WHERE queue = ?1";
        let params = [queue.to_owned()];
        let read = move |connection: &Connection| {
            rows(connection, sql, params, |row| from_json(text(row, 0)?))
        };
        let mut found = self.read_short("queue_state", read).await?;
        Ok(found.pop().unwrap_or_default())
    }

    async fn change_queue(&self, queue: &str, state: &QueueState) -> Result<bool> {
        let sql = "INSERT INTO queues VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET revision = ?2, state = ?3 WHERE revision = ?2 - 1";
        let params = (queue.to_owned(), state.revision, to_json(state));
        self.write("change_queue", Repeatable, move |connection| {
            execute(connection, sql, params)
        })
        .await
    }
}
