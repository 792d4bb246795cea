//! Users' records, broadcasts' variables and the declared types of attributes, in SQLite.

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

/// Reads a declaration from the first two columns. Returns `None` if its type is damaged.
pub fn declaration(row: &Row) -> Result<Option<(String, DeclaredType)>> {
    let name = row.get(0)?;
    Ok(text(row, 1)?.parse().ok().map(|kind| (name, kind)))
}

/// Runs a query whose first column is an index into a list of `count` names. Each answer goes at
/// its index, and a name without a row gets the default.
fn in_places<T: Clone + Default>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    count: usize,
    mut read: impl FnMut(usize, &Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut answers = vec![T::default(); count];
    rows(connection, sql, params, |row| {
        let index = row.get::<_, u32>(0)? as usize;
        answers[index] = read(index, row)?;
        Ok(())
    })?;
    Ok(answers)
}

fn attributes(row: &Row) -> Result<Attributes> {
    // Damaged attributes read as none, so that their user can still be mended or erased.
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
    let as_read = params![app, user.name.0, revision];
    let before = rows(connection, sql, as_read, attributes)?.pop();
    if before.is_some() {
        let sql = "UPDATE users SET revision = ?3, attributes = ?4, muted = ?5
                   WHERE app = ?1 AND name = ?2";
        execute(connection, sql, values)?;
    }
    Ok(before)
}

/// Deletes some variables of the broadcasts in `ids`, a JSON array. Returns false if none was left.
pub fn purge_variables(connection: &Connection, ids: &str, limit: i64) -> Result<bool> {
    let sql = "DELETE FROM variables WHERE rowid IN
               (SELECT rowid FROM variables
                WHERE broadcast IN (SELECT value FROM json_each(?1)) LIMIT ?2)";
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
        for (user, variables) in by_user {
            insert.execute(params![id, app, user.0, variables.0])?;
        }
        Ok(())
    })
}

pub fn drop_variables(connection: &Connection, broadcast: BroadcastId) -> Result<bool> {
    let sql = "DELETE FROM variables WHERE broadcast = ?1";
    leaving_no_trace(connection, || {
        execute(connection, sql, [broadcast.to_string()])
    })
}

#[async_trait]
impl Users for Sqlite {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>> {
        let sql = "SELECT key, attributes, revision, muted
                   FROM json_each(?2) CROSS JOIN users ON app = ?1 AND name = value";
        let params = (app.to_owned(), to_json(&names));
        let count = names.len();
        let read = self.read_some("users", count, move |connection| {
            let mut names = names;
            in_places(connection, sql, params, count, |index, row| {
                let name = Name(std::mem::take(&mut names[index].0));
                user_named(name, row).map(Some)
            })
        });
        let found = read.await?;
        self.meter.damage.note_users(app, found.iter().flatten());
        Ok(found)
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        let sql = "SELECT name, attributes, revision, muted FROM users
                   WHERE app = ?1 AND name > ?2 ORDER BY name LIMIT ?3";
        let params = (app.to_owned(), after.to_owned(), limit as i64);
        let read = self.read("users_after", move |connection| {
            rows(connection, sql, params, user)
        });
        let found = read.await?;
        self.meter.damage.note_users(app, &found);
        Ok(found)
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let app = app.to_owned();
        self.write("change_users", Synced, move |connection| {
            let mut holders = Holders::new(Holder::User);
            let mut took_effect = Vec::with_capacity(changes.len());
            leaving_no_trace(connection, || {
                for user_change in &changes {
                    let before = change(connection, &app, user_change)?;
                    if let Some(before) = &before {
                        holders.note(&app, before, &user_change.user.attributes);
                    }
                    took_effect.push(before.is_some());
                }
                Ok(())
            })?;
            holders.store(connection)?;
            Ok(took_effect)
        })
        .await
    }

    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()> {
        let app = app.to_owned();
        let sql = "REPLACE INTO former_devices VALUES (?1, ?2, ?3, ?4, ?5)";
        // This needs no sync of its own, because the change that follows it is synced.
        self.write("note_former_devices", Repeatable, move |connection| {
            for owned in &ended {
                let values = params![app, owned.user.0, owned.key.0, owned.since.0, owned.until.0];
                execute(connection, sql, values)?;
            }
            Ok(())
        })
        .await
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        let sql = "SELECT key, since, until FROM former_devices
                   WHERE app = ?1 AND user = ?2 ORDER BY since DESC LIMIT ?3";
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
            let mut had_history = false;
            let sql = "DELETE FROM variables WHERE app = ?1 AND user = ?2";
            had_history |= execute(connection, sql, [&app, &name])?;
            let sql = "DELETE FROM former_devices WHERE app = ?1 AND user = ?2";
            had_history |= execute(connection, sql, [&app, &name])?;
            let sql = "DELETE FROM named_people WHERE app = ?1 AND person = ?2";
            had_history |= execute(connection, sql, [&app, &person])?;
            let sql = "DELETE FROM caps WHERE app = ?1 AND person = ?2";
            had_history |= execute(connection, sql, [&app, &person])?;

            let sql = "DELETE FROM users WHERE app = ?1 AND name = ?2 RETURNING attributes";
            let record = rows(connection, sql, [&app, &name], attributes)?.pop();
            let mut holders = Holders::new(Holder::User);
            let before = record.as_ref().unwrap_or(Attributes::NONE);
            holders.note(&app, before, Attributes::NONE);
            holders.store(connection)?;
            Ok(Erased {
                had_record: record.is_some(),
                had_history,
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
                let sql = "DELETE FROM variables
                           WHERE broadcast = ?1 AND user NOT IN (SELECT value FROM json_each(?2))";
                leaving_no_trace(connection, || {
                    execute(connection, sql, [id.to_string(), to_json(&users)])
                })
            }
            Keep::Recipients(recipients) => {
                insert_variables(connection, id, &app, &recipients)?;
                let sql = "UPDATE batches SET inline = NULL
                           WHERE broadcast = ?1 AND inline IS NOT NULL";
                leaving_no_trace(connection, || execute(connection, sql, [id.to_string()]))
            }
        });
        write.await.map(drop)
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        let sql = "SELECT key, variables
                   FROM json_each(?2) CROSS JOIN variables ON broadcast = ?1 AND user = value";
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
        let sql = "SELECT typed_name FROM attribute_names
                   WHERE typed_name > ?1 AND typed_name < ?2 ORDER BY 1 LIMIT ?3";
        let params = (after.to_owned(), before.to_owned(), limit as i64);
        self.read_some("typed_names", limit, move |connection| {
            rows(connection, sql, params, |row| Ok(row.get(0)?))
        })
        .await
    }
}
