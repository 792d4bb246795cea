use async_trait::async_trait;
use rusqlite::{Connection, Params, Row, params};

use super::attributes::{Holders, leaving_no_trace};
use super::database::Sqlite;
use super::rows::{execute, json_unless_empty, optional_json, rows};
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{
    Attributes, Broadcast, BroadcastId, ByUser, Name, Ownership, Person, SubscriptionKey, Time, User, to_json,
};
use crate::store::error::Result;
use crate::store::records::UserChange;
use crate::store::traits::Users;

pub fn user(row: &Row) -> Result<User> {
    user_named(Name(row.get(0)?), row)
}

fn user_named(name: Name, row: &Row) -> Result<User> {
    let muted = optional_json(row, 3)?.unwrap_or_default();
    Ok(User { name, attributes: Attributes(row.get(1)?), muted, revision: row.get(2)? })
}

/// For a query whose first column is a place in a list of `count` names.
fn in_places<T: Clone + Default>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    count: usize,
    mut read: impl FnMut(usize, &Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut answers = vec![T::default(); count];
    rows(connection, sql, params, |row| {
        let at = row.get::<_, u32>(0)? as usize;
        read(at, row).map(|answer| answers[at] = answer)
    })?;
    Ok(answers)
}

fn attributes(row: &Row) -> Result<Attributes> {
    Ok(Attributes(row.get(0)?))
}

/// Returns the attributes that the user had before, or `None` if the change took no effect.
fn change(
    connection: &Connection,
    app: &str,
    UserChange { user, replaces }: &UserChange,
) -> Result<Option<Attributes>> {
    let values = params![app, user.name.0, user.revision, user.attributes.0, json_unless_empty(&user.muted)];
    let Some(revision) = replaces else {
        let sql = "INSERT INTO users VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        return Ok(execute(connection, sql, values)?.then(Attributes::default));
    };
    let sql = "SELECT attributes FROM users WHERE app = ?1 AND name = ?2 AND revision = ?3";
    let before = rows(connection, sql, params![app, user.name.0, revision], attributes)?.pop();
    if before.is_some() {
        let sql = "UPDATE users SET revision = ?3, attributes = ?4, muted = ?5 WHERE app = ?1 AND name = ?2";
        execute(connection, sql, values)?;
    }
    Ok(before)
}

pub fn insert_variables(connection: &Connection, broadcast: &Broadcast, by_user: &ByUser) -> Result<()> {
    let (id, sql) = (broadcast.id.to_string(), "INSERT INTO variables VALUES (?1, ?2, ?3, ?4)");
    leaving_no_trace(connection, || {
        let mut insert = connection.prepare_cached(sql)?;
        Ok(by_user.iter().try_for_each(|(user, variables)| {
            insert.execute(params![id, broadcast.app, user.0, variables.0]).map(drop)
        })?)
    })
}

pub fn drop_variables(connection: &Connection, broadcast: BroadcastId) -> Result<bool> {
    leaving_no_trace(connection, || {
        execute(connection, "DELETE FROM variables WHERE broadcast = ?1", [broadcast.to_string()])
    })
}

#[async_trait]
impl Users for Sqlite {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>> {
        let sql =
            "SELECT key, attributes, revision, muted FROM json_each(?2) CROSS JOIN users ON app = ?1 AND name = value";
        let (app, count) = (app.to_owned(), names.len());
        self.read_some("users", count, move |connection| {
            let (params, mut names) = ((app, to_json(&names)), names);
            in_places(connection, sql, params, count, |at, row| {
                user_named(Name(std::mem::take(&mut names[at].0)), row).map(Some)
            })
        })
        .await
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        let sql =
            "SELECT name, attributes, revision, muted FROM users WHERE app = ?1 AND name > ?2 ORDER BY name LIMIT ?3";
        let params = (app.to_owned(), after.to_owned(), limit as i64);
        self.read("users_after", move |connection| rows(connection, sql, params, user)).await
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let app = app.to_owned();
        self.write("change_users", Synced, move |connection| {
            let mut holders = Holders::default();
            let apply = |one: &UserChange| {
                let before = change(connection, &app, one)?;
                Ok(before.map(|before| holders.note(&app, &before, &one.user.attributes)).is_some())
            };
            let took_effect = leaving_no_trace(connection, || changes.iter().map(apply).collect())?;
            holders.store(connection).map(|()| took_effect)
        })
        .await
    }

    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()> {
        let (app, sql) = (app.to_owned(), "REPLACE INTO former_devices VALUES (?1, ?2, ?3, ?4, ?5)");
        // The change that follows it is synced.
        self.write("note_former_devices", Repeatable, move |connection| {
            ended.iter().try_for_each(|Ownership { user, key, since, until }| {
                execute(connection, sql, params![app, user.0, key.0, since.0, until.0]).map(drop)
            })
        })
        .await
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        let sql =
            "SELECT key, since, until FROM former_devices WHERE app = ?1 AND user = ?2 ORDER BY since DESC LIMIT ?3";
        let (params, user) = ((app.to_owned(), user.0.clone(), limit as i64), user.clone());
        let device = move |row: &Row| {
            let (key, since, until) = (SubscriptionKey(row.get(0)?), Time(row.get(1)?), Time(row.get(2)?));
            Ok(Ownership { user: user.clone(), key, since, until })
        };
        self.read("former_devices", move |connection| rows(connection, sql, params, device)).await
    }

    async fn erase_user(&self, app: &str, name: &Name) -> Result<bool> {
        let (app, Person(person), name) = (app.to_owned(), Person::user(name), name.0.clone());
        self.write("erase_user", Synced, move |connection| {
            let erased = leaving_no_trace(connection, || {
                execute(connection, "DELETE FROM variables WHERE app = ?1 AND user = ?2", [&app, &name])?;
                execute(connection, "DELETE FROM former_devices WHERE app = ?1 AND user = ?2", [&app, &name])?;
                execute(connection, "DELETE FROM named_people WHERE app = ?1 AND person = ?2", [&app, &person])?;
                execute(connection, "DELETE FROM caps WHERE app = ?1 AND person = ?2", [&app, &person])?;
                rows(
                    connection,
                    "DELETE FROM users WHERE app = ?1 AND name = ?2 RETURNING attributes",
                    [&app, &name],
                    attributes,
                )
            })?;
            let mut holders = Holders::default();
            erased.iter().for_each(|before| holders.note(&app, before, Attributes::NONE));
            holders.store(connection).map(|()| !erased.is_empty())
        })
        .await
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        let sql = "SELECT key, variables FROM json_each(?2) CROSS JOIN variables ON broadcast = ?1 AND user = value";
        let (params, count) = ((broadcast.to_string(), to_json(&names)), names.len());
        self.read_some("variables", count, move |connection| {
            in_places(connection, sql, params, count, |_, row| Ok(Attributes(row.get(1)?)))
        })
        .await
    }

    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>> {
        let sql =
            "SELECT typed_name FROM attribute_names WHERE typed_name > ?1 AND typed_name < ?2 ORDER BY 1 LIMIT ?3";
        let params = (after.to_owned(), before.to_owned(), limit as i64);
        self.read_some("typed_names", limit, move |connection| rows(connection, sql, params, |row| Ok(row.get(0)?)))
            .await
    }
}
