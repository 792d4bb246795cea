//! Users' records, broadcasts' variables and the declared types of attributes.

use std::collections::HashSet;

use async_trait::async_trait;

use super::attributes::{Holder, Holders};
use super::connection::{Connection, in_places};
use super::database::Durability::{Repeatable, Synced};
use super::store::SqlStore;
use super::subscription_rows::json_unless_empty;
use super::values::{Row, Value, values};
use crate::domain::{
    Attributes, Broadcast, BroadcastId, ByUser, Declarations, DeclaredType, Name, Ownership,
    Person, SubscriptionKey, User,
};
use crate::store::error::Result;
use crate::store::records::{Erased, HolderCounts, Keep, UserChange};
use crate::store::traits::Users;

/// Reads the name, the attributes, the revision and the mutes.
pub fn user(row: &dyn Row) -> Result<User> {
    let attributes = row.get(1).ok().map(Attributes);
    let muted = row.optional_json(3).ok().map(Option::unwrap_or_default);
    let user = User::from_stored(row.get(0)?, attributes, muted, row.get(2)?);
    Ok(user)
}

/// Reads a declaration from the first two columns. Returns `None` if its type is damaged.
pub fn declaration(row: &dyn Row) -> Result<Option<(String, DeclaredType)>> {
    let name = row.get(0)?;
    Ok(row.text(1)?.parse().ok().map(|kind| (name, kind)))
}

/// Reads the user, the subscription, and the two times.
pub fn ownership(row: &dyn Row) -> Result<Ownership> {
    Ok(Ownership {
        user: row.get(0)?,
        key: row.get(1)?,
        since: row.get(2)?,
        until: row.get(3)?,
    })
}

fn attributes(row: &dyn Row) -> Result<Attributes> {
    // Damaged attributes read as none, so that their user can still be mended or erased.
    Ok(Attributes(row.get(0).unwrap_or_default()))
}

fn row_of<'a>(app: &'a str, user: &'a User) -> [Value<'a>; 5] {
    let muted = json_unless_empty(&user.muted);
    values![app, &user.name, user.revision, &user.attributes.0, muted]
}

fn change_all(connection: &dyn Connection, app: &str, changes: &[UserChange]) -> Result<Vec<bool>> {
    // In the order of their names, two nodes lock the users alike and cannot wait for each other.
    let mut positions = Vec::from_iter(0..changes.len());
    positions.sort_by_key(|position| &changes[*position].user.name);
    let (new, known): (Vec<_>, Vec<_>) = positions
        .into_iter()
        .partition(|position| changes[*position].replaces.is_none());
    let user_at = |position: usize| &changes[position].user;
    let mut took_effect = vec![false; changes.len()];
    let mut holders = Holders::new(Holder::User);

    let rows: Vec<_> = new.iter().map(|at| row_of(app, user_at(*at))).collect();
    let sql = "INSERT INTO users (app, name, revision, attributes, muted)
               VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
    for (position, is_inserted) in new.into_iter().zip(connection.try_each(sql, &rows)?) {
        if is_inserted {
            holders.note(app, Attributes::NONE, &user_at(position).attributes);
            took_effect[position] = true;
        }
    }

    let as_read: Vec<_> = known
        .iter()
        .map(|at| values![app, &user_at(*at).name, changes[*at].replaces])
        .collect();
    let sql = "SELECT attributes FROM users
               WHERE app = ?1 AND name = ?2 AND revision = ?3 FOR UPDATE";
    let stored = connection.row_of_each(sql, &as_read, attributes)?;
    let mut changed = HashSet::new();
    let mut rows = Vec::new();
    for (position, before) in known.into_iter().zip(stored) {
        let user = user_at(position);
        if let Some(before) = before
            && changed.insert(&user.name)
        {
            holders.note(app, &before, &user.attributes);
            rows.push(row_of(app, user));
            took_effect[position] = true;
        }
    }
    let sql = "UPDATE users SET revision = ?3, attributes = ?4, muted = ?5
               WHERE app = ?1 AND name = ?2";
    connection.execute_each(sql, &rows)?;
    holders.store(connection)?;
    Ok(took_effect)
}

fn erase(connection: &dyn Connection, app: &str, name: &Name) -> Result<Erased> {
    let person = Person::user(name);
    let by_name = values![app, name];
    let by_person = values![app, &person];
    let mut had_history = false;
    let sql = r#"DELETE FROM variables WHERE app = ?1 AND "user" = ?2"#;
    had_history |= connection.execute(sql, &by_name)?;
    let sql = r#"DELETE FROM former_devices WHERE app = ?1 AND "user" = ?2"#;
    had_history |= connection.execute(sql, &by_name)?;
    let sql = "DELETE FROM named_people WHERE app = ?1 AND person = ?2";
    had_history |= connection.execute(sql, &by_person)?;
    let sql = "DELETE FROM caps WHERE app = ?1 AND person = ?2";
    had_history |= connection.execute(sql, &by_person)?;

    let sql = "DELETE FROM users WHERE app = ?1 AND name = ?2 RETURNING attributes";
    let record = connection.row(sql, &by_name, attributes)?;
    let mut holders = Holders::new(Holder::User);
    let before = record.as_ref().unwrap_or(Attributes::NONE);
    holders.note(app, before, Attributes::NONE);
    holders.store(connection)?;
    Ok(Erased {
        had_record: record.is_some(),
        had_history,
    })
}

pub const INSERT_VARIABLES: &str = r#"INSERT INTO variables (broadcast, app, "user", variables)
                                      VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING"#;

/// Stores the variables of broadcasts, each of which comes with its app.
pub fn insert_variables<'a>(
    connection: &dyn Connection,
    broadcasts: impl IntoIterator<Item = (BroadcastId, &'a str, &'a ByUser)>,
) -> Result<()> {
    let mut rows = Vec::new();
    for (id, app, by_user) in broadcasts {
        for (user, variables) in by_user {
            rows.push(values![id, app, user, &variables.0]);
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    connection.leaving_no_trace(|| connection.execute_each(INSERT_VARIABLES, &rows))
}

pub fn drop_variables(connection: &dyn Connection, broadcasts: &[BroadcastId]) -> Result<()> {
    if broadcasts.is_empty() {
        return Ok(());
    }
    let ids: Vec<_> = broadcasts.iter().map(|id| values![*id]).collect();
    let sql = "DELETE FROM variables WHERE broadcast = ?1";
    connection.leaving_no_trace(|| connection.execute_each(sql, &ids))
}

#[async_trait]
impl Users for SqlStore {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>> {
        let sql =
            "SELECT name, attributes, revision, muted FROM users WHERE app = ?1 AND name = ?2";
        let count = names.len();
        let keys = names
            .into_iter()
            .map(|name| values![app.to_owned(), name.0])
            .collect();
        let found = in_places(count, self.look_up("users", sql, keys, user).await?);
        self.meter.damage.note_users(app, found.iter().flatten());
        Ok(found)
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        let sql = "SELECT name, attributes, revision, muted FROM users
                   WHERE app = ?1 AND name > ?2 ORDER BY name LIMIT ?3";
        let values = values![app.to_owned(), after.to_owned(), limit];
        let read = self.read("users_after", move |connection| {
            connection.rows(sql, &values, user)
        });
        let found = read.await?;
        self.meter.damage.note_users(app, &found);
        Ok(found)
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let app = app.to_owned();
        self.write("change_users", Synced, move |connection| {
            connection.leaving_no_trace(|| change_all(connection, &app, &changes))
        })
        .await
    }

    async fn note_former_devices(&self, app: &str, mut ended: Vec<Ownership>) -> Result<()> {
        // Of several notes of one ownership, the last is kept.
        let mut seen = HashSet::new();
        ended.reverse();
        ended.retain(|owned| seen.insert((owned.user.clone(), owned.key, owned.since.0)));
        let notes: Vec<_> = ended
            .into_iter()
            .map(|owned| {
                values![
                    app.to_owned(),
                    owned.user.0,
                    owned.key,
                    owned.since,
                    owned.until
                ]
            })
            .collect();
        let sql = r#"INSERT INTO former_devices (app, "user", key, since, until)
                     VALUES (?1, ?2, ?3, ?4, ?5)
                     ON CONFLICT (app, "user", since, key) DO UPDATE SET until = excluded.until"#;
        // This needs no sync of its own, because the change that follows it is synced.
        self.write("note_former_devices", Repeatable, move |connection| {
            connection.execute_each(sql, &notes)
        })
        .await
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        let sql = r#"SELECT "user", key, since, until FROM former_devices
                     WHERE app = ?1 AND "user" = ?2 ORDER BY since DESC LIMIT ?3"#;
        let values = values![app.to_owned(), user.0.clone(), limit];
        self.read("former_devices", move |connection| {
            connection.rows(sql, &values, ownership)
        })
        .await
    }

    async fn former_owners(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Ownership>> {
        let sql = r#"SELECT "user", key, since, until FROM former_devices WHERE key = ?1"#;
        let keys = keys.into_iter().map(|key| values![key]).collect();
        let found = self.look_up("former_owners", sql, keys, ownership).await?;
        Ok(found.into_iter().map(|(_, ownership)| ownership).collect())
    }

    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased> {
        let app = app.to_owned();
        let name = name.clone();
        self.write("erase_user", Synced, move |connection| {
            connection.leaving_no_trace(|| erase(connection, &app, &name))
        })
        .await
    }

    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool> {
        let sql = r#"DELETE FROM variables
                     WHERE app = ?1 AND "user" IN (SELECT value FROM json_each(?2))"#;
        let names = Value::texts(names.iter().map(|name| &name.0));
        let values = values![app.to_owned(), names];
        self.write("erase_variables", Synced, move |connection| {
            connection.leaving_no_trace(|| connection.execute(sql, &values))
        })
        .await
    }

    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser> {
        let sql = r#"SELECT variables, "user" FROM variables WHERE broadcast = ?1"#;
        let read = |row: &dyn Row| Ok((row.get(1)?, attributes(row)?));
        let found = self.read("all_variables", move |connection| {
            connection.rows(sql, &values![broadcast], read)
        });
        Ok(found.await?.into_iter().collect())
    }

    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()> {
        let id = broadcast.id;
        let app = broadcast.app.clone();
        // If a power cut undoes it, the broadcast's end is undone too, and both are repeated.
        let write = self.write(
            "keep_for_retry",
            Repeatable,
            move |connection| match &keep {
                Keep::VariablesOf(users) => {
                    let sql = r#"DELETE FROM variables WHERE broadcast = ?1
                             AND "user" NOT IN (SELECT value FROM json_each(?2))"#;
                    let users = Value::texts(users.iter().map(|user| &user.0));
                    connection.leaving_no_trace(|| connection.execute(sql, &values![id, users]))
                }
                Keep::Recipients(recipients) => {
                    insert_variables(connection, [(id, &*app, recipients)])?;
                    let sql = "UPDATE batches SET inline = NULL
                           WHERE broadcast = ?1 AND inline IS NOT NULL";
                    connection.leaving_no_trace(|| connection.execute(sql, &values![id]))
                }
            },
        );
        write.await.map(drop)
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        let sql = r#"SELECT variables FROM variables WHERE broadcast = ?1 AND "user" = ?2"#;
        let count = names.len();
        let keys = names
            .into_iter()
            .map(|name| values![broadcast, name.0])
            .collect();
        let read = |row: &dyn Row| row.get(0).map(Attributes);
        let found = in_places(count, self.look_up("variables", sql, keys, read).await?);
        Ok(found.into_iter().map(Option::unwrap_or_default).collect())
    }

    async fn count_holders(&self, app: &str, name: &str) -> Result<HolderCounts> {
        let sql = "SELECT users, subscriptions FROM attribute_holders WHERE name = ?1";
        let key = values![format!("{app}/{name}")];
        let read = |row: &dyn Row| {
            Ok(HolderCounts {
                users: row.get(0)?,
                subscriptions: row.get(1)?,
            })
        };
        let mut found = self.find("count_holders", sql, key, read).await?;
        Ok(found.pop().unwrap_or_default())
    }

    async fn declarations(&self, app: &str) -> Result<Declarations> {
        let sql = "SELECT name, type FROM declarations WHERE app = ?1";
        let key = values![app.to_owned()];
        let found = self.find("declarations", sql, key, declaration).await?;
        Ok(Declarations(found.into_iter().flatten().collect()))
    }

    async fn declare(&self, app: &str, name: &str, declared: Option<DeclaredType>) -> Result<()> {
        let app = app.to_owned();
        let name = name.to_owned();
        let write = self.write("declare", Synced, move |connection| match declared {
            Some(kind) => {
                let sql = "INSERT INTO declarations (app, name, type) VALUES (?1, ?2, ?3)
                           ON CONFLICT (app, name) DO UPDATE SET type = excluded.type";
                connection.execute(sql, &values![&app, &name, kind.to_string()])
            }
            None => {
                let sql = "DELETE FROM declarations WHERE app = ?1 AND name = ?2";
                connection.execute(sql, &values![&app, &name])
            }
        });
        write.await.map(drop)
    }

    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT typed_name FROM attribute_names
                   WHERE typed_name > ?1 AND typed_name < ?2 ORDER BY 1 LIMIT ?3";
        let values = values![after.to_owned(), before.to_owned(), limit];
        self.read_some("typed_names", limit, move |connection| {
            connection.rows(sql, &values, |row| row.get(0))
        })
        .await
    }
}
