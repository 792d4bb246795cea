//! Claiming several documents at once, so that each goes to exactly one node.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Document, RawDocumentBuf, doc};

use super::commands::{Commands, ids_of};
use crate::store::error::Result;

/// How often to look again after another node took every candidate.
const TRIES: usize = 5;

pub struct Claiming {
    pub collection: &'static str,
    pub filter: Document,
    pub order: Document,
    pub index: &'static str,
    /// This is the `$set` stage of a pipeline. It must make `filter` stop matching.
    pub set: Document,
    pub members: Document,
    pub limit: usize,
}

impl Claiming {
    pub async fn take(self, commands: &Commands) -> Result<Vec<RawDocumentBuf>> {
        let Self {
            collection,
            filter,
            order,
            index,
            mut set,
            members,
            limit,
        } = self;
        let mark = ObjectId::new();
        set.insert("claim", mark);
        if limit == 1 {
            let command = doc! {
                "findAndModify": collection,
                "query": filter,
                "sort": order,
                "hint": index,
                "update": [{"$set": set}],
                "fields": members,
            };
            return Ok(commands.modify(command).await?.into_iter().collect());
        }
        for _ in 0..TRIES {
            let search = doc! {
                "find": collection,
                "filter": &filter,
                "sort": &order,
                "hint": index,
                "projection": {"_id": 1},
                "limit": limit as i64,
            };
            let candidates = commands.read(search).await?;
            if candidates.is_empty() {
                break;
            }
            let among_them = doc! {"$in": ids_of(&candidates)};
            let still_free = doc! {"$and": [{"_id": &among_them}, &filter]};
            let statement = doc! {
                "q": still_free,
                "u": [{"$set": &set}],
                "multi": true,
                "hint": "_id_",
            };
            let claimed = commands.update(collection, statement).await?;
            if claimed > 0 {
                let taken = doc! {"_id": among_them, "claim": mark};
                return commands
                    .read(doc! {"find": collection, "filter": taken, "projection": members})
                    .await;
            }
        }
        Ok(Vec::new())
    }
}
