//! Replaces the content of a digest that has not started.
//!
//! Its variables are documents of their own, which cannot change in one step with it. So the write
//! that replaces the content also carries the new variables, and takes a short lock that keeps other
//! joins and the digest's start away. The variables are then moved to their own documents. If the node
//! dies before that is done, the digest's start does it.

use std::time::Duration;

use mongodb::bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use serde::Deserialize;

use super::client::MongoDb;
use super::commands::decode;
use super::documents::{BROADCASTS, broadcast_if_readable, key_in_app, new_broadcast};
use super::variables::by_user;
use crate::domain::{Attributes, Broadcast, ByUser, Name};
use crate::store::error::Result;
use crate::store::records::NewBroadcast;
use crate::store::traits::{Cluster, Keys};

const LOCK_TIME: Duration = Duration::from_secs(10);
/// The member in which a digest carries the variables of its last join.
const NEW_VARIABLES: &str = "new_variables";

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

/// Matches a digest that has this count, and has not started.
fn open_digest(digest: &Broadcast, count: u32) -> Document {
    doc! {
        "_id": digest.id.to_string(),
        "digest_count": i64::from(count),
        "horizon": Bson::Null,
        "cancelled": {"$ne": true},
    }
}

impl MongoDb {
    pub(super) async fn join_digest(&self, new: NewBroadcast) -> Result<bool> {
        let digest = &new.broadcast;
        let count = digest.spec.digest_count().unwrap_or_default();
        let now = self.now();
        let locked_until = (now + LOCK_TIME).0;
        let mut is_free = open_digest(digest, count - 1);
        is_free.insert("locked_until", doc! {"$not": {"$gt": now.0}});

        let mut content = Document::try_from(new_broadcast(&new)).expect("it is plain data");
        let carried = |(user, variables): (&Name, &Attributes)| {
            doc! {"user": key_in_app(&digest.app, &user.0), "variables": &variables.0}
        };
        let carried = Vec::from_iter(new.variables.iter().map(carried));
        let mut set = doc! {"locked_until": locked_until, NEW_VARIABLES: carried};
        let mut unset = Document::new();
        for member in CONTENT {
            match content.remove(member) {
                Some(value) => set.insert(member, value),
                None => unset.insert(member, 1),
            };
        }
        let replace = doc! {"$set": set, "$unset": unset, "$max": {"attend_at": locked_until}};

        if !new.audit_entries.is_empty() {
            self.add_to_trail(new.audit_entries.clone()).await?;
        }
        if !self.change_digest(is_free, replace).await? {
            self.remove_from_trail(&new.audit_entries).await?;
            return Ok(false);
        }
        // The join is stored. A failure from here on only makes the digest wait for its lock.
        let unlock = doc! {
            "$set": {"attend_at": new.review_at.0},
            "$unset": {"locked_until": 1, NEW_VARIABLES: 1},
        };
        if self.replace_variables(digest, new.variables).await.is_ok() {
            let unlocking = self.change_digest(open_digest(digest, count), unlock);
            unlocking.await.ok();
        }
        Ok(true)
    }

    /// Moves the variables that a broadcast's document still carries, if it has any.
    pub(super) async fn finish_broken_join(&self, document: &RawDocument) -> Result<()> {
        #[derive(Deserialize)]
        struct Carried {
            new_variables: Vec<RawDocumentBuf>,
        }
        let Ok(Carried { new_variables }) = decode(document) else {
            return Ok(());
        };
        let Ok(digest) = broadcast_if_readable(document)? else {
            return Ok(());
        };
        let variables = by_user(&new_variables)?;
        self.replace_variables(&digest, variables).await?;
        let own = doc! {"_id": digest.id.to_string()};
        let forget = doc! {"$unset": {NEW_VARIABLES: 1}};
        self.change_digest(own, forget).await.map(drop)
    }

    /// Does the same for every digest, so that a copy of the store has all variables.
    pub(super) async fn finish_broken_joins(&self) -> Result<()> {
        let filter = doc! {"new_variables.user": {"$exists": true}};
        let command = doc! {"find": BROADCASTS, "filter": filter};
        for document in self.commands.read(command).await? {
            self.finish_broken_join(&document).await?;
        }
        Ok(())
    }

    async fn replace_variables(&self, digest: &Broadcast, variables: ByUser) -> Result<()> {
        let dropping = self.dropped_variables.ask(digest.id);
        self.meter.write("join", dropping).await?;
        if digest.spec.has_variables {
            self.insert_variables(digest, variables).await?;
        }
        Ok(())
    }

    async fn change_digest(&self, filter: Document, update: Document) -> Result<bool> {
        let write = self
            .commands
            .update(BROADCASTS, doc! {"q": filter, "u": update});
        Ok(self.meter.write("join", write).await? > 0)
    }
}
