//! Reads a page of topics with their sizes, and reads only the subscriptions of those topics.
//!
//! MongoDB cannot group by the entries of an index over arrays. But a walk along that index meets
//! each subscription once, at its first topic, and so it has met all the members of every topic
//! that it has passed.

use std::collections::BTreeMap;

use mongodb::bson::{Bson, RawDocument, doc};
use serde::Deserialize;

use super::commands::{Commands, decode, decode_all};
use super::documents::SUBSCRIPTIONS;
use crate::domain::{Name, Status};
use crate::store::error::Result;

const SUBSCRIPTIONS_A_STEP: usize = 2000;

#[derive(Deserialize)]
struct Member {
    topics: Vec<String>,
    status: Status,
}

/// A damaged subscription counts for no topic, but still tells how far the walk has got.
fn member(document: &RawDocument) -> Member {
    decode(document).unwrap_or_else(|_| {
        let topics = Vec::from_iter(document.get_str("topics").map(str::to_owned));
        Member {
            topics,
            status: Status::Damaged,
        }
    })
}

pub async fn page(
    commands: &Commands,
    app: &str,
    after: &str,
    limit: usize,
) -> Result<Vec<(Name, u64)>> {
    let mut page = Vec::new();
    let mut after = after.to_owned();
    while page.len() < limit {
        let step = doc! {
            "find": SUBSCRIPTIONS, "hint": "by_topic", "projection": {"topics": 1, "status": 1},
            "min": {"app": app, "topics": &after, "_id": Bson::MaxKey},
            // Any object sorts after all texts.
            "max": {"app": app, "topics": {}, "_id": Bson::MinKey},
            "limit": SUBSCRIPTIONS_A_STEP as i64,
        };
        let members: Vec<Member> = commands
            .read(step)
            .await?
            .iter()
            .map(|document| member(document))
            .collect();
        let last = members.get(SUBSCRIPTIONS_A_STEP - 1);
        let reached =
            last.and_then(|last| last.topics.iter().filter(|topic| **topic > after).min());
        let is_passed =
            |topic: &&String| **topic > after && reached.is_none_or(|reached| *topic < reached);
        let mut sizes = BTreeMap::<_, u64>::new();
        for member in members
            .iter()
            .filter(|member| member.status == Status::Active)
        {
            for topic in member.topics.iter().filter(is_passed) {
                *sizes.entry(topic.clone()).or_default() += 1;
            }
        }
        page.extend(sizes.into_iter().map(|(topic, size)| (Name(topic), size)));
        let Some(reached) = reached.filter(|_| page.len() < limit) else {
            break;
        };
        // The topic that the walk has reached may have any number of members, so the server counts
        // them.
        let size = count(commands, app, reached).await?;
        if size > 0 {
            page.push((Name(reached.clone()), size));
        }
        after.clone_from(reached);
    }
    page.truncate(limit);
    Ok(page)
}

async fn count(commands: &Commands, app: &str, topic: &str) -> Result<u64> {
    #[derive(Deserialize)]
    struct Counted {
        size: u64,
    }
    let pipeline = vec![
        doc! {"$match": {"app": app, "topics": topic, "status": "active"}},
        doc! {"$count": "size"},
    ];
    let counted = commands
        .read(doc! {"aggregate": SUBSCRIPTIONS, "pipeline": pipeline, "hint": "by_topic"})
        .await?;
    Ok(decode_all::<Counted>(&counted)?
        .pop()
        .map_or(0, |counted| counted.size))
}
