use std::collections::BTreeSet;

use async_trait::async_trait;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Document, RawDocument, doc, rawdoc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{Commands, Update, decode, encode};
use super::documents::{DECLARATIONS, SUBSCRIPTIONS, USERS, key_in_app, keys_under, split_key};
use super::subscription_documents::member_of;
use super::{categories, history, variables};
use crate::domain::{
    Attributes, Broadcast, BroadcastId, ByUser, Declarations, DeclaredType, Mutes, Name, Ownership,
    Person, User,
};
use crate::store::error::Result;
use crate::store::meter::REPORT_DEADLINE;
use crate::store::records::{Erased, HolderCounts, Keep, UserChange, typed_names};
use crate::store::traits::Users;

/// So many of the largest records fit into one command.
const USERS_A_WRITE: usize = 250;

#[derive(Deserialize)]
struct UserDocument {
    attributes: Attributes,
    #[serde(default)]
    muted: Mutes,
    revision: i64,
}

/// One whose type is damaged declares nothing.
pub fn declaration(stored: &RawDocument) -> Option<(String, DeclaredType)> {
    Some((
        split_key(stored).1.into(),
        stored.get_str("type").ok()?.parse().ok()?,
    ))
}

pub fn user(stored: &RawDocument) -> Result<User> {
    let name = Name(split_key(stored).1.into());
    if let Ok(whole) = decode::<UserDocument>(stored) {
        return Ok(User::from_stored(
            name,
            Some(whole.attributes),
            Some(whole.muted),
            whole.revision,
        ));
    }
    let document: Document = decode(stored)?;
    let revision = member_of(&document, "revision").unwrap_or_default();
    Ok(User::from_stored(
        name,
        member_of(&document, "attributes"),
        member_of(&document, "muted"),
        revision,
    ))
}

impl MongoDb {
    async fn find_users(
        &self,
        operation: &str,
        app: &str,
        keys: Document,
        limit: usize,
    ) -> Result<Vec<User>> {
        let command = doc! {
            "find": USERS, "filter": {"_id": keys}, "hint": "_id_", "sort": {"_id": 1}, "limit": limit as i64,
            "projection": {"attributes": 1, "muted": 1, "revision": 1},
        };
        let documents = self
            .meter
            .read(operation, self.commands.read(command))
            .await?;
        let found = documents
            .iter()
            .map(|document| user(document))
            .collect::<Result<Vec<_>>>()?;
        self.meter.damage.note_users(app, &found);
        Ok(found)
    }

    async fn change_some_users(&self, app: &str, changes: &[UserChange]) -> Result<Vec<bool>> {
        let mut new = Vec::new();
        let mut updates = Vec::new();
        for UserChange {
            user:
                User {
                    name,
                    attributes,
                    muted,
                    revision,
                    ..
                },
            replaces,
        } in changes
        {
            let id = key_in_app(app, &name.0);
            let mut members = doc! {"attributes": &attributes.0, "typed_names": typed_names(app, attributes), "revision": revision};
            members.insert(
                "muted",
                Vec::from_iter(muted.iter().map(|name| name.0.as_str())),
            );
            match replaces {
                Some(before) => updates.push(Update::new(
                    id,
                    rawdoc! {"revision": *before},
                    encode(&members),
                    rawdoc! {},
                )),
                None => {
                    members.insert("_id", id);
                    new.push(encode(&members));
                }
            }
        }
        let inserted = self.commands.insert_each(USERS, new).await?;
        let updated = self
            .commands
            .update_each(USERS, cstr!("changed_by"), updates)
            .await?;
        let mut answers = [inserted, updated].map(Vec::into_iter);
        Ok(changes
            .iter()
            .map(|change| answers[usize::from(change.replaces.is_some())].next() == Some(true))
            .collect())
    }
}

/// Hops from name to name in the index, however many hold each.
async fn typed_names_in(
    commands: &Commands,
    collection: &str,
    after: &str,
    before: &str,
    limit: usize,
) -> Result<Vec<String>> {
    let mut found = Vec::<String>::new();
    while found.len() < limit {
        let least = format!("{}\0", found.last().map_or(after, String::as_str));
        let hop = doc! {
            "find": collection, "hint": "by_typed_name", "returnKey": true, "limit": 1,
            "min": {"typed_names": least}, "max": {"typed_names": before},
        };
        let entries = commands.read(hop).await?;
        let Some(name) = entries
            .first()
            .and_then(|entry| entry.get_str("typed_names").ok())
        else {
            break;
        };
        found.push(name.to_owned());
    }
    Ok(found)
}

#[async_trait]
impl Users for MongoDb {
    async fn users(&self, app: &str, names: Vec<Name>) -> Result<Vec<Option<User>>> {
        let keys = doc! {"$in": Vec::from_iter(names.iter().map(|name| key_in_app(app, &name.0)))};
        let found = self.find_users("users", app, keys, names.len()).await?;
        let find = |name| {
            found
                .binary_search_by_key(&name, |user| &user.name)
                .ok()
                .map(|at| found[at].clone())
        };
        Ok(names.iter().map(find).collect())
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        // `0` is the byte after `/`.
        self.find_users(
            "users_after",
            app,
            doc! {"$gt": key_in_app(app, after), "$lt": format!("{app}0")},
            limit,
        )
        .await
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let mut results = Vec::with_capacity(changes.len());
        for some in changes.chunks(USERS_A_WRITE) {
            results.extend(
                self.meter
                    .write("change_users", self.change_some_users(app, some))
                    .await?,
            );
        }
        Ok(results)
    }

    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()> {
        for some in ended.chunks(USERS_A_WRITE) {
            self.meter
                .write(
                    "note_former_devices",
                    history::note_former_devices(&self.commands, app, some),
                )
                .await?;
        }
        Ok(())
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        self.meter
            .read(
                "former_devices",
                history::former_devices(&self.commands, app, user, limit),
            )
            .await
    }

    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased> {
        let person = Person::user(name);
        let erase = async {
            let traces = [
                variables::erase(&self.commands, app, std::slice::from_ref(name)).await?,
                history::erase(&self.commands, app, &person).await?,
                categories::erase_caps(&self.commands, app, &person).await? > 0,
            ];
            let had_record = self
                .commands
                .delete(USERS, doc! {"_id": key_in_app(app, &name.0)})
                .await?
                > 0;
            Ok(Erased {
                had_record,
                had_history: traces.contains(&true),
            })
        };
        self.meter.write("erase_user", erase).await
    }

    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool> {
        self.meter
            .write(
                "erase_variables",
                variables::erase(&self.commands, app, &names),
            )
            .await
    }

    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser> {
        self.meter
            .read(
                "all_variables",
                variables::read_all(&self.commands, broadcast),
            )
            .await
    }

    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()> {
        self.meter
            .write(
                "keep_for_retry",
                variables::keep(&self.commands, broadcast, keep),
            )
            .await
            .map(drop)
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        self.meter
            .read(
                "variables",
                variables::read(&self.commands, broadcast, &names),
            )
            .await
    }

    async fn count_holders(&self, app: &str, name: &str) -> Result<HolderCounts> {
        // `/` is the byte after `.`.
        let of_name = doc! {"$gt": format!("{app}/{name}."), "$lt": format!("{app}/{name}/")};
        let count = |collection| {
            self.commands
                .count(collection, doc! {"typed_names": {"$elemMatch": &of_name}})
        };
        let counts = futures::future::try_join(count(USERS), count(SUBSCRIPTIONS));
        let (users, subscriptions) = self
            .meter
            .report("count_holders", async |_turn| counts.await)
            .await?;
        Ok(HolderCounts {
            users,
            subscriptions,
        })
    }

    async fn declarations(&self, app: &str) -> Result<Declarations> {
        let command =
            doc! {"find": DECLARATIONS, "filter": {"_id": keys_under(&key_in_app(app, ""))}};
        let found = self
            .meter
            .read("declarations", self.commands.read(command))
            .await?;
        Ok(Declarations(
            found
                .iter()
                .filter_map(|document| declaration(document))
                .collect(),
        ))
    }

    async fn declare(&self, app: &str, name: &str, declared: Option<DeclaredType>) -> Result<()> {
        let own = doc! {"_id": key_in_app(app, name)};
        let write = async {
            match declared {
                Some(kind) => {
                    let put = doc! {"q": own, "u": {"type": kind.to_string()}, "upsert": true};
                    self.commands.update(DECLARATIONS, put).await
                }
                None => self.commands.delete(DECLARATIONS, own).await,
            }
        };
        self.meter.write("declare", write).await.map(drop)
    }

    async fn typed_names(&self, after: &str, before: &str, limit: usize) -> Result<Vec<String>> {
        let hops = [USERS, SUBSCRIPTIONS]
            .map(|collection| typed_names_in(&self.commands, collection, after, before, limit));
        let found = self
            .meter
            .read_within(
                "typed_names",
                REPORT_DEADLINE,
                futures::future::try_join_all(hops),
            )
            .await?;
        Ok(BTreeSet::from_iter(found.concat())
            .into_iter()
            .take(limit)
            .collect())
    }
}
