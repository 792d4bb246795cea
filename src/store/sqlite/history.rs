//! Finding broadcasts: by the list's filters, and by the people whom they name.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};

use super::rows::{BROADCAST, broadcast_id, broadcast_if_readable, rows};
use super::steps::Deletion;
use crate::domain::{Broadcast, BroadcastId, Person, State, Time};
use crate::store::error::Result;
use crate::store::records::Unreadable;
use crate::store::search::{Search, SearchIndex};

pub fn search(
    connection: &Connection,
    app: &str,
    search: &Search,
    limit: usize,
) -> Result<Vec<Result<Broadcast, Unreadable>>> {
    let index = match search.index() {
        SearchIndex::Author => "by_author",
        SearchIndex::Campaigns => "campaigns",
        SearchIndex::Name => "by_name",
        SearchIndex::Unfinished => "to_attend",
        SearchIndex::Cancelled => "cancelled",
        SearchIndex::Category => "by_category",
        SearchIndex::All => "by_app",
    };
    let state = |state| match state {
        // A broadcast that has started may still wait for its first local time.
        State::Scheduled => "NOT paused",
        State::Sending => "horizon IS NOT NULL",
        State::Paused => "paused",
        State::Finished => "ended_at IS NOT NULL",
        State::Cancelled => "cancelled = 1",
    };
    let conditions = [
        search.state.map(state),
        search
            .is_for_unfinished()
            .then_some("attend_at IS NOT NULL"),
        search.only_campaigns.then_some("personal IS NULL"),
        search.only_unnamed.then_some("named IS NULL"),
        search.name.as_ref().map(|_| "name = ?4"),
        search.category.as_ref().map(|_| "category = ?5"),
        search.author.as_ref().map(|_| "author = ?6"),
    ];
    let conditions: String = conditions
        .into_iter()
        .flatten()
        .map(|condition| format!(" AND {condition}"))
        .collect();
    let sql = format!(
        "SELECT {BROADCAST}, NULL FROM broadcasts INDEXED BY broadcasts_{index}
         WHERE app = ?1 AND id > ?2 AND id < ?3 {conditions} ORDER BY id DESC LIMIT ?7"
    );
    let [after, before] = search.bounds();
    let name = search.name.as_ref().map(|name| &name.0);
    let category = search.category.as_ref().map(|category| &category.0);
    rows(
        connection,
        &sql,
        params![
            app,
            after,
            before,
            name,
            category,
            search.author,
            limit as i64
        ],
        broadcast_if_readable,
    )
}

pub fn insert_named(
    connection: &Connection,
    broadcast: &Broadcast,
    people: &[Person],
) -> Result<()> {
    let id = broadcast.id.to_string();
    let mut insert = connection.prepare_cached("INSERT INTO named_people VALUES (?1, ?2, ?3)")?;
    for person in people {
        insert.execute(params![broadcast.app, person.0, id])?;
    }
    Ok(())
}

pub fn naming(
    connection: &Connection,
    app: &str,
    people: &[Person],
    before: &str,
    limit: usize,
) -> Result<Vec<BroadcastId>> {
    let sql = "SELECT broadcast FROM named_people WHERE app = ?1 AND person = ?2 AND broadcast < ?3
               ORDER BY broadcast DESC LIMIT ?4";
    let mut found = BTreeSet::new();
    for person in people {
        found.extend(rows(
            connection,
            sql,
            params![app, person.0, before, limit as i64],
            |row| broadcast_id(row, 0),
        )?);
    }
    Ok(found.into_iter().rev().take(limit).collect())
}

/// Deletes some of the entries in the index by person for the broadcasts in `ids`, a JSON array.
/// Returns false if none was left.
pub fn purge_named(connection: &Connection, ids: &str, limit: i64) -> Result<bool> {
    let deletion = Deletion {
        table: "named_people",
        key: "app, person, broadcast",
        condition: "broadcast IN (SELECT value FROM json_each(?1))",
    };
    deletion.step(connection, ids, limit)
}

pub fn purge_former_devices(connection: &Connection, before: Time, limit: i64) -> Result<bool> {
    let deletion = Deletion {
        table: "former_devices",
        key: "app, user, since, key",
        condition: "until < ?1",
    };
    deletion.step(connection, before.0, limit)
}
