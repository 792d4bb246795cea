//! Users' records and the declared types of attributes, in MongoDB.

use std::collections::BTreeSet;

use async_trait::async_trait;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{Commands, Update, decode, encode};
use super::documents::{
    DECLARATIONS, FORMER_DEVICES, SUBSCRIPTIONS, USERS, VARIABLES, key_in_app, keys_under,
    page_under, split_key,
};
use super::look_ups::TextIndex;
use super::subscription_documents::member_of;
use super::{categories, history, variables};
use crate::domain::{
    Attributes, Broadcast, BroadcastId, ByUser, Declarations, DeclaredType, Mutes, Name, Ownership,
    Person, SubscriptionKey, User,
};
use crate::store::error::Result;
use crate::store::meter::REPORT_DEADLINE;
use crate::store::records::{Erased, HolderCounts, Keep, UserChange, typed_names};
use crate::store::traits::Users;

/// This many of the largest records fit into one command.
const USERS_A_WRITE: usize = 250;

#[derive(Deserialize)]
struct UserDocument {
    attributes: Attributes,
    #[serde(default)]
    muted: Mutes,
    revision: i64,
}

/// Reads a declaration. Returns `None` if its type is damaged.
pub fn declaration(stored: &RawDocument) -> Option<(String, DeclaredType)> {
    let name = split_key(stored).1.to_owned();
    let declared: DeclaredType = stored.get_str("type").ok()?.parse().ok()?;
    Some((name, declared))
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
    fn users_in(&self, app: &str, documents: &[RawDocumentBuf]) -> Result<Vec<User>> {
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
        for UserChange { user, replaces } in changes {
            let User {
                name,
                attributes,
                muted,
                revision,
                ..
            } = user;
            let id = key_in_app(app, &name.0);
            let mut members = doc! {
                "attributes": &attributes.0,
                "typed_names": typed_names(app, attributes),
                "revision": revision,
            };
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
        let mut inserted = inserted.into_iter();
        let mut updated = updated.into_iter();
        let mut took_effect = Vec::with_capacity(changes.len());
        for change in changes {
            let answer = match change.replaces {
                Some(_) => updated.next(),
                None => inserted.next(),
            };
            took_effect.push(answer == Some(true));
        }
        Ok(took_effect)
    }
}

/// Finds the typed names by hopping from name to name in the index, however many holders each has.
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
        let keys = names.iter().map(|name| key_in_app(app, &name.0)).collect();
        let documents = self
            .look_up("users", TextIndex::of_ids(USERS), keys)
            .await?;
        // Those that were found are in the order of the names.
        let mut found = self.users_in(app, &documents)?.into_iter().peekable();
        let take = |name| found.next_if(|user| user.name == name);
        Ok(names.into_iter().map(take).collect())
    }

    async fn users_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<User>> {
        let mut command = page_under(USERS, &key_in_app(app, ""), after, limit);
        command.insert("projection", doc! {"typed_names": 0});
        let reading = self.commands.read(command);
        let documents = self.meter.read("users_after", reading).await?;
        self.users_in(app, &documents)
    }

    async fn change_users(&self, app: &str, changes: Vec<UserChange>) -> Result<Vec<bool>> {
        let mut results = Vec::with_capacity(changes.len());
        for chunk in changes.chunks(USERS_A_WRITE) {
            let write = self.change_some_users(app, chunk);
            let took_effect = self.meter.write("change_users", write).await?;
            results.extend(took_effect);
        }
        Ok(results)
    }

    async fn note_former_devices(&self, app: &str, ended: Vec<Ownership>) -> Result<()> {
        for chunk in ended.chunks(USERS_A_WRITE) {
            let write = history::note_former_devices(&self.commands, app, chunk);
            self.meter.write("note_former_devices", write).await?;
        }
        Ok(())
    }

    async fn former_devices(&self, app: &str, user: &Name, limit: usize) -> Result<Vec<Ownership>> {
        let read = history::former_devices(&self.commands, app, user, limit);
        self.meter.read("former_devices", read).await
    }

    async fn former_owners(&self, keys: Vec<SubscriptionKey>) -> Result<Vec<Ownership>> {
        let keys: Vec<_> = keys.iter().map(|key| key.0).collect();
        let command = doc! {"find": FORMER_DEVICES, "filter": {"key": {"$in": keys}}};
        let found = self
            .meter
            .read("former_owners", self.commands.read(command))
            .await?;
        let readable = found.iter().flat_map(history::former_device);
        Ok(readable.map(|(_, ownership)| ownership).collect())
    }

    async fn erase_user(&self, app: &str, name: &Name) -> Result<Erased> {
        let person = Person::user(name);
        let erase = async {
            let names = std::slice::from_ref(name);
            let had_variables = variables::erase(&self.commands, app, names).await?;
            let had_deliveries = history::erase(&self.commands, app, &person).await?;
            let caps = categories::erase_caps(&self.commands, app, &person).await?;
            let own = doc! {"_id": key_in_app(app, &name.0)};
            let records = self.commands.delete(USERS, own).await?;
            Ok(Erased {
                had_record: records > 0,
                had_history: had_variables || had_deliveries || caps > 0,
            })
        };
        self.meter.write("erase_user", erase).await
    }

    async fn erase_variables(&self, app: &str, names: Vec<Name>) -> Result<bool> {
        let erase = variables::erase(&self.commands, app, &names);
        self.meter.write("erase_variables", erase).await
    }

    async fn all_variables(&self, broadcast: BroadcastId) -> Result<ByUser> {
        let read = variables::read_all(&self.commands, broadcast);
        self.meter.read("all_variables", read).await
    }

    async fn keep_for_retry(&self, broadcast: &Broadcast, keep: Keep) -> Result<()> {
        let write = variables::keep(&self.commands, broadcast, keep);
        self.meter.write("keep_for_retry", write).await?;
        Ok(())
    }

    async fn variables(&self, broadcast: BroadcastId, names: Vec<Name>) -> Result<Vec<Attributes>> {
        let keys = names.iter().map(|name| variables::key(broadcast, name));
        let index = TextIndex::of_ids(VARIABLES);
        let documents = self.look_up("variables", index, keys.collect()).await?;
        let found = variables::by_user(&documents)?;
        let of_user = |name| found.get(name).cloned().unwrap_or_default();
        Ok(names.iter().map(of_user).collect())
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
            .read("declarations", self.common_reads.ask(command))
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
