//! MongoDB's commands, as this store uses them. They are sent as documents: the driver's typed
//! actions would each be compiled into this crate, and none of them updates several documents in
//! one command before MongoDB 8.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use mongodb::Database;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::{CStr, cstr};
use mongodb::bson::{
    Document, RawArrayBuf, RawBson, RawDocument, RawDocumentBuf, Timestamp, doc, rawdoc,
};
use mongodb::error::ErrorKind;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::store::error::{Result, StoreError};
use crate::store::records::from_json;

const DUPLICATE_KEY: i32 = 11000;
/// Bounds the commands that pile up behind a server that has stopped answering.
const MAX_UNDER_WAY: usize = 2048;
/// This is enough for any page to fit in the first reply, so that no second trip is made.
const BATCH_SIZE: i32 = 100_000;
/// How far back an update looks for a statement that is the same but for its document.
const RECENT_STATEMENTS: usize = 4;

#[derive(Clone)]
pub struct Commands {
    database: Database,
    permits: Arc<Semaphore>,
    /// The newest state of a replica set that this node has read or written.
    seen: Arc<Mutex<Option<Timestamp>>>,
}

/// Changes the document with this `_id`, if it also meets the change's condition.
pub struct Update {
    id: String,
    change: Change,
}

/// The parts are kept encoded, because many changes are compared with each other.
#[derive(PartialEq)]
struct Change {
    condition: RawDocumentBuf,
    set: RawDocumentBuf,
    /// These are the update's operators other than `$set`.
    other: RawDocumentBuf,
}

/// One change, and all the documents that it is for.
struct SharedStatement {
    change: Change,
    mark: ObjectId,
    ids: Vec<String>,
}

impl Update {
    pub fn new(
        id: String,
        condition: RawDocumentBuf,
        set: RawDocumentBuf,
        other: RawDocumentBuf,
    ) -> Self {
        Self {
            id,
            change: Change {
                condition,
                set,
                other,
            },
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WriteReply {
    /// This counts the documents that were matched or deleted.
    #[serde(default)]
    n: usize,
    #[serde(default)]
    write_errors: Vec<Refusal>,
    write_concern_error: Option<Refusal>,
    value: Option<RawDocumentBuf>,
    operation_time: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Refusal {
    code: i32,
}

pub fn encode(document: &Document) -> RawDocumentBuf {
    RawDocumentBuf::try_from(document).expect("commands and records are plain data")
}

pub fn or_null(value: Option<impl Into<RawBson>>) -> RawBson {
    value.map_or(RawBson::Null, Into::into)
}

pub fn append_some(
    document: &mut RawDocumentBuf,
    member: &CStr,
    value: Option<impl Into<RawBson>>,
) {
    if let Some(value) = value {
        document.append(member, value.into());
    }
}

pub fn decode<T: DeserializeOwned>(document: &RawDocument) -> Result<T> {
    // The parser's own words may quote an address.
    let unexpected = |_| StoreError::Unreadable("a document's members are not as expected".into());
    mongodb::bson::deserialize_from_slice(document.as_bytes()).map_err(unexpected)
}

pub fn decode_all<T: DeserializeOwned>(documents: &[RawDocumentBuf]) -> Result<Vec<T>> {
    documents.iter().map(|document| decode(document)).collect()
}

/// Parses a member that holds JSON as text.
pub fn json_in<T: DeserializeOwned>(document: &RawDocument, member: &str) -> Result<T> {
    from_json(document.get_str(member).unwrap_or_default())
}

pub fn ids_of(documents: &[RawDocumentBuf]) -> Vec<&str> {
    documents
        .iter()
        .filter_map(|document| document.get_str("_id").ok())
        .collect()
}

/// Turns a refusal by a unique index into `None`.
pub fn if_unique<T>(written: Result<T>) -> Result<Option<T>> {
    let is_duplicate = |kind: &ErrorKind| match kind {
        ErrorKind::Command(refusal) => refusal.code == DUPLICATE_KEY,
        _ => false,
    };
    match written {
        Err(StoreError::MongoDbWrite(DUPLICATE_KEY)) => Ok(None),
        Err(StoreError::MongoDb(error)) if is_duplicate(&error.kind) => Ok(None),
        other => other.map(Some),
    }
}

impl Commands {
    pub fn new(database: Database) -> Self {
        Self {
            database,
            permits: Semaphore::new(MAX_UNDER_WAY).into(),
            seen: Arc::default(),
        }
    }

    fn note(&self, time: Option<Timestamp>) {
        let mut seen = self.seen.lock();
        *seen = time.max(*seen);
    }

    /// The driver's futures must not be dropped half-way, so a command that misses its deadline
    /// runs on in its task.
    async fn detached<T: Send + 'static>(
        &self,
        call: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let permit = self
            .permits
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| StoreError::Closed)?;
        let task = tokio::spawn(async move {
            let reply = call.await;
            // The connection is in use until here, even if the caller has stopped waiting.
            drop(permit);
            reply
        });
        Ok(task.await.map_err(|_| StoreError::Closed)??)
    }

    pub async fn run(&self, command: &Document) -> Result<RawDocumentBuf> {
        self.run_encoded(encode(command)).await
    }

    async fn run_encoded(&self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let database = self.database.clone();
        self.detached(async move { database.run_raw_command(command).as_raw().await })
            .await
    }

    /// Runs a `find` or an `aggregate`. It is tried twice, since the first try may be what
    /// discovers that the primary is gone.
    pub async fn read(&self, mut command: Document) -> Result<Vec<RawDocumentBuf>> {
        if command.contains_key("find") {
            command.insert("batchSize", BATCH_SIZE);
        } else {
            command.insert("cursor", doc! {"batchSize": BATCH_SIZE});
        }
        // A new primary would otherwise answer from before what the old one showed: a broadcast
        // that was listed would seem to have no batches, and end.
        let mut concern = doc! {"level": "majority"};
        let seen = *self.seen.lock();
        if let Some(time) = seen {
            concern.insert("afterClusterTime", time);
        }
        command.insert("readConcern", concern);
        let database = self.database.clone();
        let command = encode(&command);
        let read = self.detached(async move {
            let mut session = database
                .client()
                .start_session()
                .causal_consistency(false)
                .await?;
            let first_try = database
                .run_raw_cursor_command(command.clone())
                .session(&mut session)
                .await;
            let cursor = match first_try {
                Err(error) if !matches!(*error.kind, ErrorKind::ServerSelection { .. }) => {
                    database
                        .run_raw_cursor_command(command)
                        .session(&mut session)
                        .await
                }
                other => other,
            };
            let found = cursor?
                .with_type()
                .stream(&mut session)
                .try_collect()
                .await?;
            Ok((found, session.operation_time()))
        });
        let (found, time) = read.await?;
        self.note(time);
        Ok(found)
    }

    pub async fn count(&self, collection: &str, query: Document) -> Result<u64> {
        #[derive(Deserialize)]
        struct Counted {
            n: u64,
        }
        let command = doc! {"count": collection, "query": query};
        let reply = self.run(&command).await?;
        Ok(decode::<Counted>(&reply)?.n)
    }

    /// Returns the texts that the member `key` has among the documents that match.
    pub async fn distinct(
        &self,
        collection: &str,
        key: &str,
        query: Document,
    ) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Distinct {
            values: Vec<String>,
        }
        let command = doc! {"distinct": collection, "key": key, "query": query};
        let reply = self.run(&command).await?;
        Ok(decode::<Distinct>(&reply)?.values)
    }

    async fn write(&self, mut command: RawDocumentBuf) -> Result<WriteReply> {
        command.append(cstr!("writeConcern"), rawdoc! {"w": "majority"});
        let reply: WriteReply = decode(&self.run_encoded(command).await?)?;
        let refusal = reply.write_errors.first();
        if let Some(refusal) = refusal.or(reply.write_concern_error.as_ref()) {
            return Err(StoreError::MongoDbWrite(refusal.code));
        }
        self.note(reply.operation_time);
        Ok(reply)
    }

    /// Returns false if the document no longer matches `filter`, or if a unique index refuses its
    /// replacement.
    pub async fn replace(
        &self,
        collection: &str,
        filter: Document,
        new: RawDocumentBuf,
    ) -> Result<bool> {
        let command = rawdoc! {"update": collection, "updates": [{"q": encode(&filter), "u": new}]};
        let reply = if_unique(self.write(command).await)?;
        Ok(reply.is_some_and(|reply| reply.n > 0))
    }

    /// `statement` has `q` and `u`, and may have `multi`, `upsert` or `hint`. Returns how many
    /// documents it matched.
    pub async fn update(&self, collection: &str, statement: Document) -> Result<usize> {
        self.update_all(collection, [statement].into_iter()).await
    }

    pub async fn update_all(
        &self,
        collection: &str,
        statements: impl Iterator<Item = Document>,
    ) -> Result<usize> {
        let statements: RawArrayBuf = statements.map(|statement| encode(&statement)).collect();
        let command = rawdoc! {"update": collection, "updates": statements};
        Ok(self.write(command).await?.n)
    }

    /// Returns how many documents it deleted.
    pub async fn delete(&self, collection: &str, filter: Document) -> Result<usize> {
        let command = rawdoc! {
            "delete": collection,
            "deletes": [{"q": encode(&filter), "limit": 0}],
        };
        Ok(self.write(command).await?.n)
    }

    /// `command` is a `findAndModify`. Returns the document as it is afterwards.
    pub async fn modify(&self, mut command: Document) -> Result<Option<RawDocumentBuf>> {
        command.insert("new", true);
        Ok(self.write(encode(&command)).await?.value)
    }

    /// Returns whether each document was inserted. It is not if a unique index refuses it.
    pub async fn insert_each(
        &self,
        collection: &str,
        documents: Vec<RawDocumentBuf>,
    ) -> Result<Vec<bool>> {
        if documents.is_empty() {
            return Ok(Vec::new());
        }
        let mut inserted = vec![true; documents.len()];
        let collection = self.database.collection::<RawDocumentBuf>(collection);
        let inserting = self.detached(async move {
            let mut session = collection
                .client()
                .start_session()
                .causal_consistency(false)
                .await?;
            let result = collection
                .insert_many(documents)
                .ordered(false)
                .session(&mut session)
                .await;
            Ok((result.map(drop), session.operation_time()))
        });
        let (result, time) = inserting.await?;
        // Without this, a new primary could answer the next read from before the insert. A
        // broadcast that was just accepted would seem to have ended, and its recipients would be
        // cancelled.
        self.note(time);
        let Err(error) = result else {
            return Ok(inserted);
        };
        let ErrorKind::InsertMany(failure) = &*error.kind else {
            return Err(error.into());
        };
        if failure.write_concern_error.is_some() {
            return Err(error.into());
        }
        for refusal in failure.write_errors.iter().flatten() {
            if refusal.code != DUPLICATE_KEY {
                return Err(error.into());
            }
            inserted[refusal.index] = false;
        }
        Ok(inserted)
    }

    /// Returns whether each update took effect. MongoDB tells only how many did, so each leaves a
    /// mark in the member `mark`. The marks are read back if some updates had no effect.
    pub async fn update_each(
        &self,
        collection: &str,
        mark: &CStr,
        updates: Vec<Update>,
    ) -> Result<Vec<bool>> {
        if updates.is_empty() {
            return Ok(Vec::new());
        }
        let mut marked = Vec::new();
        let mut shared = Vec::<SharedStatement>::new();
        for Update { id, change } in updates {
            // The server plans each statement separately, so identical changes share one statement.
            let mut recent = shared.iter_mut().rev().take(RECENT_STATEMENTS);
            match recent.find(|other| other.change == change && !other.ids.contains(&id)) {
                Some(statement) => {
                    marked.push((id.clone(), statement.mark));
                    statement.ids.push(id);
                }
                None => {
                    let own_mark = ObjectId::new();
                    marked.push((id.clone(), own_mark));
                    shared.push(SharedStatement {
                        change,
                        mark: own_mark,
                        ids: vec![id],
                    });
                }
            }
        }
        let mut statements = RawArrayBuf::new();
        for statement in shared {
            let Change {
                mut condition,
                mut set,
                other: mut operators,
            } = statement.change;
            let ids = RawArrayBuf::from_iter(statement.ids);
            condition.append(cstr!("_id"), rawdoc! {"$in": ids});
            set.append(mark, statement.mark);
            operators.append(cstr!("$set"), set);
            statements
                .push(rawdoc! {"q": condition, "u": operators, "multi": true, "hint": "_id_"});
        }
        let command = rawdoc! {"update": collection, "updates": statements, "ordered": false};
        if self.write(command).await?.n == marked.len() {
            return Ok(vec![true; marked.len()]);
        }
        let mark = mark.as_str();
        let filter = doc! {"_id": {"$in": Vec::from_iter(marked.iter().map(|(id, _)| id))}};
        let found = self
            .read(doc! {"find": collection, "filter": filter, "projection": {mark: 1}})
            .await?;
        let marks: HashSet<_> = found
            .iter()
            .filter_map(|document| {
                let id = document.get_str("_id").ok()?;
                let stored_mark = document.get_object_id(mark).ok()?;
                Some((id, stored_mark))
            })
            .collect();
        Ok(marked
            .iter()
            .map(|(id, own_mark)| marks.contains(&(id.as_str(), *own_mark)))
            .collect())
    }
}
