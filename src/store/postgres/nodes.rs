//! What nodes tell each other about themselves.

use crate::domain::{LaneId, Time, to_json};
use crate::store::error::Result;
use crate::store::records::{FORGET_NODES_AFTER, Presence};
use crate::store::sql::{Connection, Value, values};

pub fn announce(connection: &dyn Connection, presence: &Presence, lanes: &[String]) -> Result<()> {
    let Presence { node, until, busy } = presence;
    let busy = to_json(busy);
    let sql = "UPDATE nodes SET until = ?2, busy = ?3 WHERE node = ?1";
    if connection.execute(sql, &values![node, *until, &busy])? {
        return Ok(());
    }
    let sql = "DELETE FROM nodes WHERE until < ?1";
    connection.execute(sql, &values![*until - FORGET_NODES_AFTER])?;
    let sql = "INSERT INTO nodes (node, until, busy, lanes) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO NOTHING";
    connection.execute(sql, &values![node, *until, busy, Value::texts(lanes)])?;
    Ok(())
}

pub fn peers(connection: &dyn Connection, node: &str, now: Time) -> Result<Vec<Presence>> {
    let sql = "SELECT node, until, busy FROM nodes WHERE node <> ?1 AND until > ?2";
    connection.rows(sql, &values![node, now], |row| {
        Ok(Presence {
            node: row.get(0)?,
            until: row.get(1)?,
            busy: row.json(2)?,
        })
    })
}

pub fn served_until(connection: &dyn Connection, lane: &LaneId, now: Time) -> Result<Option<Time>> {
    let sql = "SELECT until FROM nodes WHERE ?1 = ANY (lanes) AND until > ?2
               ORDER BY until DESC LIMIT 1";
    let values = values![lane, now - FORGET_NODES_AFTER];
    connection.row(sql, &values, |row| row.get(0))
}
