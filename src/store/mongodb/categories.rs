use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Binary, DateTime, Document, doc, rawdoc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::{Commands, Update, decode_all, json_in};
use super::documents::{CAPS, CATEGORIES, binary, key_in_app, keys_under, person_prefix};
use crate::domain::{Admission, Category, Counted, Name, Person, to_json};
use crate::store::directory::step_back;
use crate::store::error::Result;
use crate::store::records::{CapClaim, pack, unpack};
use crate::store::traits::{Categories, Cluster};

#[derive(Deserialize)]
struct CapDocument {
    #[serde(rename = "_id")]
    key: String,
    counted: Binary,
}

pub async fn erase_caps(commands: &Commands, app: &str, person: &Person) -> Result<usize> {
    commands.delete(CAPS, doc! {"_id": keys_under(&person_prefix(app, person))}).await
}

impl MongoDb {
    async fn find_categories(&self, operation: &str, keys: Document, limit: usize) -> Result<Vec<Category>> {
        let command = doc! {"find": CATEGORIES, "filter": {"_id": keys}, "sort": {"_id": 1}, "limit": limit as i64};
        let found = self.meter.read(operation, self.commands.read(command)).await?;
        found.iter().map(|document| json_in(document, "category")).collect()
    }

    /// Writes each record only if it is still as it was read. Returns those who lost such a race.
    async fn try_claims(
        &self,
        claim: &CapClaim,
        people: Vec<Person>,
        capped: &mut BTreeSet<Person>,
    ) -> Result<Vec<Person>> {
        let keys = Vec::from_iter(people.iter().map(|person| person_prefix(&claim.app, person) + &claim.category.0));
        let found = self.commands.read(doc! {"find": CAPS, "filter": {"_id": {"$in": &keys}}, "hint": "_id_"}).await?;
        let mut stored: HashMap<_, _> =
            decode_all(&found)?.into_iter().map(|CapDocument { key, counted }| (key, counted)).collect();

        let now = self.now();
        let (admit, forget_at) =
            (claim.cap.rule(claim.broadcast, now), DateTime::from_millis(claim.cap.forget_at(now).0));
        let (mut new, mut known, mut inserts, mut updates) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (person, id) in people.into_iter().zip(keys) {
            let before = stored.remove(&id);
            let mut counted: Counted =
                before.as_ref().and_then(|before| unpack(&before.bytes).ok()).unwrap_or_default();
            match (admit(&mut counted), before) {
                (Admission::Again, _) => {}
                (Admission::Capped, _) => _ = capped.insert(person),
                (Admission::New, None) => {
                    new.push(person);
                    inserts.push(rawdoc! {"_id": id, "counted": binary(pack(&counted)), "forget_at": forget_at});
                }
                (Admission::New, Some(before)) => {
                    known.push(person);
                    let set = rawdoc! {"counted": binary(pack(&counted)), "forget_at": forget_at};
                    updates.push(Update::new(id, rawdoc! {"counted": before}, set, rawdoc! {}));
                }
            }
        }
        let (inserted, updated) = tokio::try_join!(
            self.commands.insert_each(CAPS, inserts),
            self.commands.update_each(CAPS, cstr!("claimed_by"), updates)
        )?;
        let results = new.into_iter().zip(inserted).chain(known.into_iter().zip(updated));
        Ok(results.filter(|(_, is_stored)| !is_stored).map(|(person, _)| person).collect())
    }
}

#[async_trait]
impl Categories for MongoDb {
    async fn category(&self, app: &str, Name(name): &Name) -> Result<Option<Category>> {
        Ok(self.find_categories("category", doc! {"$eq": key_in_app(app, name)}, 1).await?.pop())
    }

    async fn categories_after(&self, app: &str, after: &str, limit: usize) -> Result<Vec<Category>> {
        let mut keys = keys_under(&key_in_app(app, ""));
        keys.insert("$gt", key_in_app(app, after));
        self.find_categories("categories", keys, limit).await
    }

    async fn put_category(&self, app: &str, category: &Category) -> Result<()> {
        let id = key_in_app(app, &category.name.0);
        let put = doc! {"q": {"_id": id}, "u": {"category": to_json(category)}, "upsert": true};
        self.meter.write("put_category", self.commands.update(CATEGORIES, put)).await.map(drop)
    }

    async fn delete_category(&self, app: &str, Name(name): &Name) -> Result<bool> {
        let delete = self.commands.delete(CATEGORIES, doc! {"_id": key_in_app(app, name)});
        Ok(self.meter.write("delete_category", delete).await? > 0)
    }

    async fn claim_caps(&self, mut claim: CapClaim) -> Result<BTreeSet<Person>> {
        let (mut left, mut capped, mut round) = (Vec::from_iter(std::mem::take(&mut claim.people)), BTreeSet::new(), 0);
        loop {
            left = self.meter.write("claim_caps", self.try_claims(&claim, left, &mut capped)).await?;
            if left.is_empty() {
                return Ok(capped);
            }
            round += 1;
            step_back(round).await?;
        }
    }
}
