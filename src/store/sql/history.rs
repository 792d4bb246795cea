//! Finding broadcasts: by the list's filters, and by the people whom they name.

use std::collections::BTreeSet;

use super::connection::Connection;
use super::rows::{broadcast_if_readable, select_broadcast};
use super::values::values;
use crate::domain::{Broadcast, BroadcastId, Person, State};
use crate::store::error::Result;
use crate::store::records::Unreadable;
use crate::store::search::Search;

pub fn search(
    connection: &dyn Connection,
    app: &str,
    search: &Search,
    limit: usize,
) -> Result<Vec<Result<Broadcast, Unreadable>>> {
    let index = search.index();
    let state = |state| match state {
        // A broadcast that has started may still wait for its first local time.
        State::Scheduled => "paused = 0",
        State::Sending => "horizon IS NOT NULL",
        State::Paused => "paused = 1",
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
        search.reference.as_ref().map(|_| "reference = ?7"),
    ];
    let conditions: String = conditions
        .into_iter()
        .flatten()
        .map(|condition| format!(" AND {condition}"))
        .collect();
    let select = select_broadcast!("NULL");
    let sql = format!(
        "{select} FROM broadcasts INDEXED BY broadcasts_{index}
         WHERE app = ?1 AND id > ?2 AND id < ?3 {conditions} ORDER BY id DESC LIMIT ?8"
    );
    let [after, before] = search.bounds();
    let values = values![
        app,
        after,
        before,
        search.name.as_ref(),
        search.category.as_ref(),
        search.author.as_ref(),
        search.reference.as_ref(),
        limit,
    ];
    connection.rows(&sql, &values, broadcast_if_readable)
}

pub fn naming(
    connection: &dyn Connection,
    app: &str,
    people: &[Person],
    before: &str,
    limit: usize,
) -> Result<Vec<BroadcastId>> {
    let sql = "SELECT broadcast FROM named_people WHERE app = ?1 AND person = ?2 AND broadcast < ?3
               ORDER BY broadcast DESC LIMIT ?4";
    let searches: Vec<_> = people
        .iter()
        .map(|person| values![app, person, before, limit])
        .collect();
    let found = connection.rows_of_each(sql, &searches, |row| row.get(0))?;
    let ids: BTreeSet<BroadcastId> = found.into_iter().map(|(_, id)| id).collect();
    Ok(ids.into_iter().rev().take(limit).collect())
}
