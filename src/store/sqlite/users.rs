use async_trait::async_trait;
use rusqlite::{Connection, Params, Row, params};

use super::attributes::{Holder, Holders, leaving_no_trace};
use super::database::Sqlite;
use super::rows::{execute, json_unless_empty, optional_json, rows, text};
use super::worker::Durability::{Repeatable, Synced};
use crate::domain::{
    Attributes, Broadcast, BroadcastId, ByUser, Declarations, DeclaredType, Name, Ownership,
    Person, SubscriptionKey, Time, User, to_json,
};
use crate::store::error::Result;
use crate::store::records::{Erased, HolderCounts, Keep, UserChange};
use crate::store::traits::Users;

pub fn user(row: &Row) -> Result<User> {
    user_named(Name(row.get(0)?), row)
}

fn user_named(name: Name, row: &Row) -> Result<User> {
    let muted = optional_json(row, 3).ok().map(Option::unwrap_or_default);
    Ok(User::from_stored(
        name,
        row.get(1).ok().map(Attributes),
        muted,
        row.get(2)?,
    ))
}

/// Reads the first two columns. One whose type is damaged declares nothing.
pub fn declaration(row: &Row) -> Result<Option<(String, DeclaredType)>> {
    let name = row.get(0)?;
    Ok(text(row, 1)?.parse().ok().map(|kind| (name, kind)))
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
    // Damaged ones must not keep their user from being mended or erased.
    Ok(Attributes(row.get(0).unwrap_or_default()))
}

/// Returns the attributes that the user had before, or `None` if the change took no effect.
fn change(
    connection: &Connection,
    app: &str,
    UserChange { user, replaces }: &UserChange,
) -> Result<Option<Attributes>> {
    let values = params![
        app,
        user.name.0,
        user.revision,
        user.attributes.0,
        json_unless_empty(&user.muted)
    ];
    let Some(revision) = replaces else {
        let sql = "INSERT INTO users VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        return Ok(execute(connection, sql, values)?.then(Attributes::default));
    };
    let sql = "SELECT attributes FROM users WHERE app = ?1 AND name = ?2 AND revision = ?3";
    let before = rows(
        connection,
        sql,
        params![app, user.name.0, revision],
        attributes,
    )?
    .pop();
    if before.is_some() {
        let sql = "UPDATE users SET revision = ?3, attributes = ?4, muted = ?5 WHERE app = ?1 AND name = ?2";
        execute(connection, sql, values)?;
    }
    Ok(before)
}

/// `ids` is a JSON array. False if nothing was left to delete.
pub fn purge_variables(connection: &Connection, ids: &str, limit: i64) -> Result<bool> {
    let sql = "DELETE FROM variables WHERE rowid IN
               (SELECT rowid FROM variables WHERE broadcast IN (SELECT value FROM json_each(?1)) LIMIT ?2)";
    leaving_no_trace(connection, || execute(connection, sql, params![ids, limit]))
}

pub fn insert_variables(
    connection: &Connection,
    broadcast: BroadcastId,
    app: &str,
    by_user: &ByUser,
) -> Result<()> {
    let id = broadcast.to_string();
    let sql = "INSERT INTO variables VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    leaving_no_trace(connection, || {
        let mut insert = connection.prepare_cached(sql)?;
        Ok(by_user.iter().try_for_each(|(user, variables)| {
            insert
                .execute(params![id, app, user.0, variables.0])
                .map(drop)
        })?)
    })
}

pub fn drop_variables(connection: &Connection, broadcast: BroadcastId) -> Result<bool> {
    leaving_no_trace(connection, || {
        execute(
            connection,
            "DELETE FROM variables WHERE broadcast = ?1",
            [broadcast.to_string()],
        )
    })
}

#[async_trait]
impl Users for Sqlite {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>> {
        let sql = "SELECT key, attributes, revision, muted FROM json_each(?2) CROSS JOIN users ON app = ?1 AND name = value";
        let params = (app.to_owned(), to_json(&names));
        let count = names.len();
        let read = self.read_some("users", count, move |connection| {
            let mut names = names;
            in_places(connection, sql, params, count, |at, row| {
                user_named(Name(std::mem::take(&mut names[at].0)), row).map(Some)
            })
        });
        read.await
            .inspect(|found| self.meter.damage.note_users(app, found.iter().flatten()))
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        let sql = "SELECT name, attributes, revision, muted FROM users WHERE app = ?1 AND name > ?2 ORDER BY name LIMIT ?3";
        let params = (app.to_owned(), after.to_owned(), limit as i64);
        let read = self.read("users_after", move |connection| {
            rows(connection, sql, params, user)
        });
        read.await
            .inspect(|found| self.meter.damage.note_users(app, found))
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let app = app.to_owned();
        self.write("change_users", Synced, move |connection| {
            let mut holders = Holders::new(Holder::User);
            let apply = |one: &UserChange| {
                let before = change(connection, &app, one)?;
                Ok(before
                    .map(|before| holders.note(&app, &before, &one.user.attributes))
                    .is_some())
            };
            let took_effect = leaving_no_trace(connection, || changes.iter().map(apply).collect())?;
            holders.store(connection).map(|()| took_effect)
        })
        .await
    }

    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()> {
        let app = app.to_owned();
        let sql = "REPLACE INTO former_devices VALUES (?1, ?2, ?3, ?4, ?5)";
        // The change that follows it is synced.
        self.write("note_former_devices", Repeatable, move |connection| {
            ended.iter().try_for_each(
                |Ownership {
                     user,
                     key,
                     since,
                     until,
                 }| {
                    execute(
                        connection,
                        sql,
                        params![app, user.0, key.0, since.0, until.0],
                    )
                    .map(drop)
                },
            )
        })
        .await
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        let sql = "SELECT key, since, until FROM former_devices WHERE app = ?1 AND user = ?2 ORDER BY since DESC LIMIT ?3";
        let params = (app.to_owned(), user.0.clone(), limit as i64);
        let user = user.clone();
        let device = move |row: &Row| {
            let key = SubscriptionKey(row.get(0)?);
            let since = Time(row.get(1)?);
            let until = Time(row.get(2)?);
            Ok(Ownership {
                user: user.clone(),
                key,
                since,
                until,
            })
        };
        self.read("former_devices", move |connection| {
            rows(connection, sql, params, device)
        })
        .await
    }

    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased> {
        let app = app.to_owned();
        let Person(person) = Person::user(name);
        let name = name.0.clone();
        let erase = move |connection: &Connection| {
            let traces = [
                execute(
                    connection,
                    "DELETE FROM variables WHERE app = ?1 AND user = ?2",
                    [&app, &name],
                )?,
                execute(
                    connection,
                    "DELETE FROM former_devices WHERE app = ?1 AND user = ?2",
                    [&app, &name],
                )?,
                execute(
                    connection,
                    "DELETE FROM named_people WHERE app = ?1 AND person = ?2",
                    [&app, &person],
                )?,
                execute(
                    connection,
                    "DELETE FROM caps WHERE app = ?1 AND person = ?2",
                    [&app, &person],
                )?,
            ];
            let sql = "DELETE FROM users WHERE app = ?1 AND name = ?2 RETURNING attributes";
            let record = rows(connection, sql, [&app, &name], attributes)?.pop();
            let mut holders = Holders::new(Holder::User);
            holders.note(
                &app,
                record.as_ref().unwrap_or(Attributes::NONE),
                Attributes::NONE,
            );
            holders.store(connection)?;
            Ok(Erased {
                had_record: record.is_some(),
                had_history: traces.contains(&true),
            })
        };
        self.write("erase_user", Synced, move |connection| {
            leaving_no_trace(connection, || erase(connection))
        })
        .await
    }

    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool> {
        let sql =
            "DELETE FROM variables WHERE app = ?1 AND user IN (SELECT value FROM json_each(?2))";
        let params = [app.to_owned(), to_json(&names)];
        let erase = move |connection: &Connection| {
            leaving_no_trace(connection, || execute(connection, sql, params))
        };
        self.write("erase_variables", Synced, erase).await
    }

    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser> {
        let sql = "SELECT variables, user FROM variables WHERE broadcast = ?1";
        let read = |row: &Row| Ok((Name(row.get(1)?), attributes(row)?));
        let found = self.read("all_variables", move |connection| {
            rows(connection, sql, [broadcast.to_string()], read)
        });
        Ok(found.await?.into_iter().collect())
    }

    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()> {
        let id = broadcast.id;
        let app = broadcast.app.clone();
        // If a power cut undoes it, the broadcast's end is undone too, and both are repeated.
        let write = self.write("keep_for_retry", Repeatable, move |connection| match keep {
            Keep::VariablesOf(users) => {
                let sql =
                    "DELETE FROM variables WHERE broadcast = ?1 AND user NOT IN (SELECT value FROM json_each(?2))";
                leaving_no_trace(connection, || execute(connection, sql, [id.to_string(), to_json(&users)]))
            }
            Keep::Recipients(recipients) => {
                insert_variables(connection, id, &app, &recipients)?;
                let sql = "UPDATE batches SET inline = NULL WHERE broadcast = ?1 AND inline IS NOT NULL";
                leaving_no_trace(connection, || execute(connection, sql, [id.to_string()]))
            }
        });
        write.await.map(drop)
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        let sql = "SELECT key, variables FROM json_each(?2) CROSS JOIN variables ON broadcast = ?1 AND user = value";
        let params = (broadcast.to_string(), to_json(&names));
        let count = names.len();
        self.read_some("variables", count, move |connection| {
            in_places(connection, sql, params, count, |_, row| {
                Ok(Attributes(row.get(1)?))
            })
        })
        .await
    }

    async fn count_holders(&self, app: &str, name: &str) -> Result<HolderCounts> {
        let sql = "SELECT users, subscriptions FROM attribute_holders WHERE name = ?1";
        let params = [format!("{app}/{name}")];
        let read = |row: &Row| {
            Ok(HolderCounts {
                users: row.get::<_, i64>(0)? as u64,
                subscriptions: row.get::<_, i64>(1)? as u64,
            })
        };
        let mut found = self
            .read_short("count_holders", move |connection| {
                rows(connection, sql, params, read)
            })
            .await?;
        Ok(found.pop().unwrap_or_default())
    }

    async fn declarations(&self, app: &str) -> Result<Declarations> {
        let sql = "SELECT name, type FROM declarations WHERE app = ?1";
        let params = [app.to_owned()];
        let found = self
            .read_short("declarations", move |connection| {
                rows(connection, sql, params, declaration)
            })
            .await?;
        Ok(Declarations(found.into_iter().flatten().collect()))
    }

    async fn declare(&self, app: &str, name: &str, declared: Option<DeclaredType>) -> Result<()> {
        let app = app.to_owned();
        let name = name.to_owned();
        let write = self.write("declare", Synced, move |connection| match declared {
            Some(kind) => execute(
                connection,
                "REPLACE INTO declarations VALUES (?1, ?2, ?3)",
                [app, name, kind.to_string()],
            ),
            None => execute(
                connection,
                "DELETE FROM declarations WHERE app = ?1 AND name = ?2",
                [app, name],
            ),
        });
        write.await.map(drop)
    }

    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT typed_name FROM attribute_names WHERE typed_name > ?1 AND typed_name < ?2 ORDER BY 1 LIMIT ?3";
        let params = (after.to_owned(), before.to_owned(), limit as i64);
        self.read_some("typed_names", limit, move |connection| {
            rows(connection, sql, params, |row| Ok(row.get(0)?))
        })
        .await
    }
}
