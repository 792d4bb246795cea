//! Short reads that arrive together share their commands.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use mongodb::bson::{Document, RawDocumentBuf, doc};

use super::commands::Commands;
use crate::store::error::Result;

/// An index over one member that holds text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TextIndex {
    pub collection: &'static str,
    pub name: &'static str,
    pub member: &'static str,
}

impl TextIndex {
    pub const fn of_ids(collection: &'static str) -> Self {
        Self {
            collection,
            name: "_id_",
            member: "_id",
        }
    }
}

/// Asks for the documents that have any of `keys` in an index.
pub struct LookUp {
    pub index: TextIndex,
    pub keys: Vec<String>,
}

type ByKey = HashMap<String, Vec<RawDocumentBuf>>;

async fn find(commands: &Commands, index: TextIndex, keys: BTreeSet<&str>) -> Result<ByKey> {
    let command = doc! {
        "find": index.collection,
        "filter": {index.member: {"$in": Vec::from_iter(keys)}},
        "hint": index.name,
        // Only their own index needs these, and they may be many.
        "projection": {"typed_names": 0},
    };
    let mut by_key = ByKey::new();
    for document in commands.read(command).await? {
        let key = document.get_str(index.member).unwrap_or_default();
        by_key.entry(key.to_owned()).or_default().push(document);
    }
    Ok(by_key)
}

/// Reads each index once. An answer's documents are in the order of its keys.
pub async fn look_up_all(
    commands: Commands,
    look_ups: Vec<LookUp>,
) -> Result<Vec<Vec<RawDocumentBuf>>> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for LookUp { index, keys } in &look_ups {
        let of_index = wanted.entry(*index).or_default();
        of_index.extend(keys.iter().map(String::as_str));
    }
    let indexes = Vec::from_iter(wanted.keys().copied());
    let reads = wanted
        .into_iter()
        .map(|(index, keys)| find(&commands, index, keys));
    let results = try_join_all(reads).await?;
    let found = BTreeMap::from_iter(indexes.into_iter().zip(results));

    let answer = |LookUp { index, keys }: &LookUp| {
        let documents = keys.iter().filter_map(|key| found[index].get(key));
        documents.flatten().cloned().collect()
    };
    Ok(look_ups.iter().map(answer).collect())
}

/// Runs each distinct command once, however many have asked for it.
pub async fn read_each_once(
    commands: Commands,
    requests: Vec<Document>,
) -> Result<Vec<Vec<RawDocumentBuf>>> {
    let mut distinct = Vec::new();
    let mut positions = Vec::new();
    for command in requests {
        let known = distinct.iter().position(|other| *other == command);
        positions.push(known.unwrap_or(distinct.len()));
        if known.is_none() {
            distinct.push(command);
        }
    }
    let reads = distinct.into_iter().map(|command| commands.read(command));
    let found = try_join_all(reads).await?;
    let answers = positions.into_iter().map(|at| found[at].clone());
    Ok(answers.collect())
}
