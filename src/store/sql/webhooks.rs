//! Webhooks' queues of notices.

use async_trait::async_trait;

use super::connection::Connection;
use super::database::Durability::{Repeatable, Synced};
use super::store::SqlStore;
use super::values::{Row, values};
use crate::domain::{EventType, to_json};
use crate::store::error::Result;
use crate::store::notices::{Listeners, Notice, QueueState};
use crate::store::traits::Webhooks;

/// This query hops from queue to queue in the index, however many notices each has.
const WAITING_QUEUES: &str = "WITH RECURSIVE waiting (name) AS (
        SELECT min(queue) FROM notices
        UNION ALL SELECT (SELECT min(queue) FROM notices WHERE queue > name)
        FROM waiting WHERE name IS NOT NULL)
    SELECT name FROM waiting WHERE name IS NOT NULL";

pub fn notice(row: &dyn Row) -> Result<Notice> {
    Ok(Notice {
        at: row.get(0)?,
        source: row.get(1)?,
        item: row.get(2)?,
    })
}

/// Adds each notice to the queues that come with it.
pub fn insert_notices(connection: &dyn Connection, notices: &[(&[String], Notice)]) -> Result<()> {
    let mut rows = Vec::new();
    for (queues, Notice { at, source, item }) in notices {
        for queue in *queues {
            rows.push(values![queue, *at, source, item.as_ref()]);
        }
    }
    let sql = "INSERT INTO notices (queue, at, source, item) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO NOTHING";
    connection.execute_each(sql, &rows)
}

#[async_trait]
impl Webhooks for SqlStore {
    fn listeners(&self) -> &Listeners {
        &self.listeners
    }

    async fn add_notice(&self, app: &str, event: EventType, notice: Notice) -> Result<()> {
        let queues = self.listeners.queues(app, event);
        self.write("add_notice", Synced, move |connection| {
            insert_notices(connection, &[(&queues, notice.clone())])
        })
        .await
    }

    // There is nothing to gather, because a change and its notices share a transaction.
    async fn gather_notices(&self) -> Result<bool> {
        Ok(false)
    }

    async fn waiting_queues(&self) -> Result<Vec<String>> {
        self.read_short("waiting_queues", |connection| {
            connection.rows(WAITING_QUEUES, &[], |row| row.get(0))
        })
        .await
    }

    async fn notices(&self, queue: &str, limit: usize) -> Result<Vec<Notice>> {
        let sql =
            "SELECT at, source, item FROM notices WHERE queue = ?1 ORDER BY at, source LIMIT ?2";
        let values = values![queue.to_owned(), limit];
        self.read_some("notices", limit, move |connection| {
            connection.rows(sql, &values, notice)
        })
        .await
    }

    async fn count_notices(&self, queue: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM notices WHERE queue = ?1";
        let values = values![queue.to_owned()];
        let count = self.read("count_notices", move |connection| {
            connection.row(sql, &values, |row| row.get(0))
        });
        Ok(count.await?.unwrap_or_default())
    }

    async fn remove_notices(&self, queue: &str, notices: &[Notice]) -> Result<()> {
        let sql = "DELETE FROM notices WHERE queue = ?1 AND at = ?2 AND source = ?3";
        let keys: Vec<_> = notices
            .iter()
            .map(|notice| values![queue.to_owned(), notice.at, notice.source.clone()])
            .collect();
        self.write("remove_notices", Repeatable, move |connection| {
            connection.execute_each(sql, &keys)
        })
        .await
    }

    async fn queue_state(&self, queue: &str) -> Result<QueueState> {
        let sql = "SELECT state FROM queues WHERE queue = ?1";
        let key = values![queue.to_owned()];
        let found = self.find("queue_state", sql, key, |row| row.json(0));
        Ok(found.await?.pop().unwrap_or_default())
    }

    async fn change_queue(&self, queue: &str, state: &QueueState) -> Result<bool> {
        let sql = "INSERT INTO queues (queue, revision, state) VALUES (?1, ?2, ?3)
                   ON CONFLICT (queue) DO UPDATE SET revision = ?2, state = ?3
                   WHERE queues.revision = ?2 - 1";
        let values = values![queue.to_owned(), state.revision, to_json(state)];
        self.write("change_queue", Repeatable, move |connection| {
            connection.execute(sql, &values)
        })
        .await
    }
}
