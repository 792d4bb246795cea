//! Categories, and the records of their caps, in MongoDB.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Binary, DateTime, RawDocumentBuf, doc, rawdoc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{Commands, Update, decode_all, if_unique, json_in};
use super::documents::{
    CAPS, CATEGORIES, binary, key_in_app, keys_under, page_under, person_prefix, split_key,
};
use super::look_ups::TextIndex;
use crate::domain::{Admission, Category, Counted, Name, Person, to_json};
use crate::store::contention::step_back;
use crate::store::damage::Damaged;
use crate::store::error::Result;
use crate::store::records::{CapClaim, Expected, pack, unpack};
use crate::store::traits::{Categories, Cluster};

#[derive(Deserialize)]
struct CapDocument {
    #[serde(rename = "_id")]
    key: String,
    counted: Binary,
}

pub async fn erase_caps(commands: &Commands, app: &str, person: &Person) -> Result<usize> {
    commands
        .delete(CAPS, doc! {"_id": keys_under(&person_prefix(app, person))})
        .await
}

fn category(document: &RawDocumentBuf) -> Result<Category, Damaged> {
    let (app, name) = split_key(document);
    json_in(document, "category").map_err(|_| Damaged::Category {
        app: app.into(),
        name: Name(name.into()),
    })
}

impl MongoDb {
    /// Writes each record only if it is still as it was read. Returns those who lost such a race.
    async fn try_claims(
        &self,
        claim: &CapClaim,
        people: Vec<Person>,
        capped: &mut BTreeSet<Person>,
    ) -> Result<Vec<Person>> {
        let keys = Vec::from_iter(
            people
                .iter()
                .map(|person| person_prefix(&claim.app, person) + &claim.category.0),
        );
        let found = self
            .commands
            .read(doc! {"find": CAPS, "filter": {"_id": {"$in": &keys}}, "hint": "_id_"})
            .await?;
        let mut stored: HashMap<_, _> = decode_all(&found)?
            .into_iter()
            .map(|CapDocument { key, counted }| (key, counted))
            .collect();

        let now = self.now();
        let admit = claim.cap.rule(claim.broadcast, now);
        let forget_at = DateTime::from_millis(claim.cap.forget_at(now).0);
        let mut new = Vec::new();
        let mut known = Vec::new();
        let mut inserts = Vec::new();
        let mut updates = Vec::new();
        for (person, id) in people.into_iter().zip(keys) {
            let before = stored.remove(&id);
            let mut counted: Counted = before
                .as_ref()
                .and_then(|before| unpack(&before.bytes).ok())
                .unwrap_or_default();
            match (admit(&mut counted), before) {
                (Admission::Again, _) => {}
                (Admission::New, _) if claim.is_trial => {}
                (Admission::Capped, _) => {
                    capped.insert(person);
                }
                (Admission::New, None) => {
                    new.push(person);
                    inserts.push(rawdoc! {
                        "_id": id,
                        "counted": binary(pack(&counted)),
                        "forget_at": forget_at,
                    });
                }
                (Admission::New, Some(before)) => {
                    known.push(person);
                    let set = rawdoc! {"counted": binary(pack(&counted)), "forget_at": forget_at};
                    let unchanged = rawdoc! {"counted": before};
                    updates.push(Update::new(id, unchanged, set, rawdoc! {}));
                }
            }
        }
        let (inserted, updated) = tokio::try_join!(
            self.commands.insert_each(CAPS, inserts),
            self.commands
                .update_each(CAPS, cstr!("claimed_by"), updates)
        )?;
        let results = new
            .into_iter()
            .zip(inserted)
            .chain(known.into_iter().zip(updated));
        Ok(results
            .filter(|(_, is_stored)| !is_stored)
            .map(|(person, _)| person)
            .collect())
    }
}

#[async_trait]
impl Categories for MongoDb {
    async fn category(&self, app: &str, Name(name): &Name) -> Result<Option<Category>> {
        let keys = vec![key_in_app(app, name)];
        let index = TextIndex::of_ids(CATEGORIES);
        let found = self.look_up("category", index, keys).await?;
        let found = Vec::from_iter(found.iter().map(category));
        self.meter.damage.required(found)
    }

    async fn categories_after(
        &self,
        app: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Category>> {
        let command = page_under(CATEGORIES, &key_in_app(app, ""), after, limit);
        let reading = self.common_reads.ask(command);
        let found = self.meter.read("categories", reading).await?;
        let found = Vec::from_iter(found.iter().map(category));
        Ok(self.meter.damage.readable(found))
    }

    async fn put_category(
        &self,
        app: &str,
        category: &Category,
        expected: Expected<Category>,
    ) -> Result<bool> {
        let id = key_in_app(app, &category.name.0);
        let (condition, may_insert) = match expected {
            Expected::Anything => (doc! {"_id": id}, true),
            // No stored category meets this condition, so the write becomes an insert. That is
            // refused if the key is taken.
            Expected::Nothing => (doc! {"_id": id, "category": {"$exists": false}}, true),
            Expected::Exactly(before) => (doc! {"_id": id, "category": to_json(&before)}, false),
        };
        let put = doc! {"q": condition, "u": {"category": to_json(category)}, "upsert": may_insert};
        let write = async { if_unique(self.commands.update(CATEGORIES, put).await) };
        let matched = self.meter.write("put_category", write).await?;
        Ok(matched.is_some_and(|count| count > 0))
    }

    async fn delete_category(&self, app: &str, Name(name): &Name) -> Result<bool> {
        let delete = self
            .commands
            .delete(CATEGORIES, doc! {"_id": key_in_app(app, name)});
        Ok(self.meter.write("delete_category", delete).await? > 0)
    }

    async fn claim_caps(&self, mut claim: CapClaim) -> Result<BTreeSet<Person>> {
        let mut left = Vec::from_iter(std::mem::take(&mut claim.people));
        let mut capped = BTreeSet::new();
        let mut round = 0;
        loop {
            left = self
                .meter
                .write("claim_caps", self.try_claims(&claim, left, &mut capped))
                .await?;
            if left.is_empty() {
                return Ok(capped);
            }
            round += 1;
            step_back(round).await?;
        }
    }
}
