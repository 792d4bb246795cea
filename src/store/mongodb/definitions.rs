//! Stored templates and saved segments, in MongoDB. A document's key is `app/kind/name`.

use async_trait::async_trait;
use mongodb::bson::{RawDocumentBuf, doc};

use super::client::MongoDb;
use super::commands::if_unique;
use super::documents::{DEFINITIONS, page_under, split_key};
use super::look_ups::TextIndex;
use crate::domain::{DefinitionKind, Name};
use crate::store::error::{Result, StoreError};
use crate::store::records::{Expected, Saved};
use crate::store::traits::Definitions;

fn key(app: &str, kind: DefinitionKind, name: &str) -> String {
    format!("{app}/{kind}/{name}")
}

pub fn saved(document: &RawDocumentBuf) -> Result<Saved> {
    let read = || {
        let (kind, name) = split_key(document).1.split_once('/')?;
        Some(Saved {
            kind: kind.parse().ok()?,
            name: Name(name.into()),
            body: document.get_str("body").unwrap_or_default().into(),
        })
    };
    read().ok_or_else(|| StoreError::Unreadable("a definition's kind is unknown".into()))
}

#[async_trait]
impl Definitions for MongoDb {
    async fn definition(
        &self,
        app: &str,
        kind: DefinitionKind,
        Name(name): &Name,
    ) -> Result<Option<Saved>> {
        let keys = vec![key(app, kind, name)];
        let index = TextIndex::of_ids(DEFINITIONS);
        let found = self.look_up("definition", index, keys).await?;
        found.first().map(saved).transpose()
    }

    async fn definitions_after(
        &self,
        app: &str,
        kind: DefinitionKind,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Saved>> {
        let command = page_under(DEFINITIONS, &key(app, kind, ""), after, limit);
        let reading = self.commands.read(command);
        let found = self.meter.read("definitions", reading).await?;
        found.iter().map(saved).collect()
    }

    async fn put_definition(
        &self,
        app: &str,
        Saved { kind, name, body }: Saved,
        expected: Expected<String>,
    ) -> Result<bool> {
        let mut condition = doc! {"_id": key(app, kind, &name.0)};
        let may_insert = !matches!(expected, Expected::Exactly(_));
        match expected {
            Expected::Anything => None,
            // No stored document meets this, so the write is an insert, which a taken key refuses.
            Expected::Nothing => condition.insert("body", doc! {"$exists": false}),
            Expected::Exactly(before) => condition.insert("body", before),
        };
        let put = doc! {"q": condition, "u": {"body": body}, "upsert": may_insert};
        let write = async { if_unique(self.commands.update(DEFINITIONS, put).await) };
        let matched = self.meter.write("put_definition", write).await?;
        Ok(matched.is_some_and(|count| count > 0))
    }

    async fn delete_definition(
        &self,
        app: &str,
        kind: DefinitionKind,
        Name(name): &Name,
    ) -> Result<bool> {
        let own = doc! {"_id": key(app, kind, name)};
        let delete = self.commands.delete(DEFINITIONS, own);
        Ok(self.meter.write("delete_definition", delete).await? > 0)
    }
}
