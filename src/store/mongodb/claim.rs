//! Taking several documents at once, so that each goes to exactly one node.

use mongodb::Collection;
use mongodb::action::Find;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Document, doc};
use serde::de::DeserializeOwned;

use super::{all, index};
use crate::store::Result;

/// How often to look again after another node took every candidate.
const TRIES: usize = 5;

pub struct Claim {
    pub filter: Document,
    pub order: Document,
    pub index: &'static str,
    /// Has a `$set`, after which `filter` no longer matches.
    pub update: Document,
    pub members: Document,
    pub limit: usize,
}

pub async fn ids(query: Find<'_, Document>) -> Result<Vec<Bson>> {
    Ok(all(query.projection(doc! {"_id": 1})).await?.into_iter().filter_map(|mut found| found.remove("_id")).collect())
}

impl Claim {
    pub async fn take<T: DeserializeOwned + Send + Sync>(mut self, records: Collection<T>) -> Result<Vec<T>> {
        let (raw, mark) = (records.clone_with_type::<Document>(), ObjectId::new());
        if let Ok(set) = self.update.get_document_mut("$set") {
            set.insert("claim", mark);
        }
        for _ in 0..TRIES {
            let candidates = raw.find(self.filter.clone()).sort(self.order.clone()).hint(index(self.index));
            let ids = ids(candidates.limit(self.limit as i64)).await?;
            if ids.is_empty() {
                break;
            }
            let still_free = doc! {"$and": [{"_id": {"$in": &ids}}, &self.filter]};
            if raw.update_many(still_free, self.update.clone()).hint(index("_id_")).await?.modified_count > 0 {
                let taken = records.find(doc! {"_id": {"$in": ids}, "claim": mark});
                return all(taken.projection(self.members).batch_size(self.limit as u32 + 1)).await;
            }
        }
        Ok(Vec::new())
    }
}
