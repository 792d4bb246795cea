//! Replaces the content of a digest that has not started.
//!
//! Its variables are documents of their own. So a join first takes a short lock, which keeps other
//! joins and the digest's start away while it replaces them.

use std::time::Duration;

use mongodb::bson::{Bson, Document, doc};

use super::client::MongoDb;
use super::documents::{BROADCASTS, new_broadcast};
use super::variables;
use crate::store::error::Result;
use crate::store::records::NewBroadcast;
use crate::store::traits::{Cluster, Keys};

const LOCK_TIME: Duration = Duration::from_secs(10);

/// These members belong to the request, and not to the digest that it joins.
const CONTENT: [&str; 9] = [
    "digest_count",
    "spec",
    "audience",
    "recipients",
    "name",
    "category",
    "personal",
    "named",
    "author",
];

impl MongoDb {
    pub(super) async fn join_digest(&self, mut new: NewBroadcast) -> Result<bool> {
        let now = self.now();
        let locked_until = (now + LOCK_TIME).0;
        let earlier_count = new.broadcast.spec.digest_count().unwrap_or_default() - 1;
        let is_open = doc! {
            "_id": new.broadcast.id.to_string(),
            "digest_count": i64::from(earlier_count),
            "horizon": Bson::Null,
            "cancelled": {"$ne": true},
        };
        let mut is_free = is_open.clone();
        is_free.insert("locked_until", doc! {"$not": {"$gt": now.0}});
        let lock =
            doc! {"$set": {"locked_until": locked_until}, "$max": {"attend_at": locked_until}};
        if !self.change_digest(is_free, lock).await? {
            return Ok(false);
        }

        let dropping = variables::drop_all(&self.commands, new.broadcast.id);
        self.meter.write("join", dropping).await?;
        if new.broadcast.spec.has_variables {
            let by_user = std::mem::take(&mut new.variables);
            variables::insert(&self.commands, &self.meter, &new.broadcast, by_user).await?;
        }
        if !new.audit_entries.is_empty() {
            self.add_to_trail(new.audit_entries.clone()).await?;
        }

        let mut content = Document::try_from(new_broadcast(&new)).expect("it is plain data");
        let mut set = doc! {"attend_at": new.review_at.0};
        let mut unset = doc! {"locked_until": 1};
        for member in CONTENT {
            match content.remove(member) {
                Some(value) => set.insert(member, value),
                None => unset.insert(member, 1),
            };
        }
        let mut is_still_locked = is_open;
        is_still_locked.insert("locked_until", locked_until);
        let replace = doc! {"$set": set, "$unset": unset};
        self.change_digest(is_still_locked, replace).await
    }

    async fn change_digest(&self, filter: Document, update: Document) -> Result<bool> {
        let write = self
            .commands
            .update(BROADCASTS, doc! {"q": filter, "u": update});
        Ok(self.meter.write("join", write).await? > 0)
    }
}
