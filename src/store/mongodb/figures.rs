//! The daily figures, in MongoDB. An ended broadcast and a batch's new clicks are marked as
//! `uncounted`, and are gathered in rounds. There are no transactions, so a round is first written
//! down whole, and any node may then carry it out, any number of times: each document remembers the
//! last round that changed it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use async_trait::async_trait;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use serde::{Deserialize, Serialize};

use super::client::MongoDb;
use super::commands::{decode, decode_all, if_unique};
use super::documents::{BROADCASTS, FIGURES, RECEIPTS, any_of, key_in_app, split_key};
use crate::domain::{Additions, BroadcastId, Counts, Ended, Time, to_json};
use crate::store::error::{Result, StoreError};
use crate::store::records::{Summary, from_json};
use crate::store::traits::{Broadcasts, Figures};

/// The key in `meta` of the document that has the latest round.
const GATHERING: &str = "gathering";
const BROADCASTS_A_ROUND: usize = 5000;
const CLICKED_BROADCASTS_A_ROUND: usize = 200;

#[derive(Default, Deserialize)]
struct Gathering {
    number: i64,
    /// This is a `Round` as JSON, until that has been carried out.
    round: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Round {
    /// These are by the figure's key.
    additions: BTreeMap<String, Counts>,
    broadcasts: Vec<BroadcastId>,
    /// These are by the key of the batch's receipts.
    clicks: BTreeMap<String, i64>,
    is_full: bool,
}

#[derive(Deserialize)]
struct EndedDocument {
    #[serde(rename = "_id")]
    id: BroadcastId,
    app: String,
    category: Option<String>,
    ended_at: Time,
    #[serde(default)]
    totals: String,
}

impl EndedDocument {
    fn ended(&self) -> Ended<'_> {
        Ended {
            app: &self.app,
            category: self.category.as_deref(),
            at: self.ended_at,
        }
    }
}

/// Reads the clicks of a batch's receipts that are not in the figures.
pub fn uncounted_clicks(document: &RawDocumentBuf) -> Option<(BroadcastId, i64, u64)> {
    let (broadcast, batch) = split_key(document);
    let batch = u64::from_str_radix(batch, 16).ok()? as i64;
    let clicks = document
        .get_i64("uncounted")
        .ok()
        .filter(|count| *count > 0)?;
    Some((BroadcastId::parse(broadcast)?, batch, clicks as u64))
}

pub fn counts_document(counts: &Counts) -> Document {
    doc! {
        "success": counts.success as i64,
        "failed": counts.failed as i64,
        "cancelled": counts.cancelled as i64,
        "clicked": counts.clicked as i64,
    }
}

/// Adds to a document, unless this round or a later one has changed it.
fn add_once(key: &str, amounts: Document, number: i64) -> Document {
    doc! {
        "q": {"_id": key, "round": {"$not": {"$gte": number}}},
        "u": {"$inc": amounts, "$set": {"round": number}},
    }
}

impl MongoDb {
    async fn find_ended(&self, mut filter: Document, limit: usize) -> Result<Vec<EndedDocument>> {
        filter.insert("ended_at", doc! {"$type": "number"});
        let index = if filter.contains_key("_id") {
            "_id_"
        } else {
            "uncounted"
        };
        let command = doc! {
            "find": BROADCASTS,
            "filter": filter,
            "hint": index,
            "projection": {"app": 1, "category": 1, "ended_at": 1, "totals": 1},
            "limit": limit as i64,
        };
        decode_all(&self.commands.read(command).await?)
    }

    async fn plan_clicks(&self, round: &mut Round, additions: &mut Additions) -> Result<()> {
        let command = doc! {
            "find": RECEIPTS,
            "filter": {"uncounted": {"$gt": 0}},
            "projection": {"uncounted": 1},
        };
        let mut by_broadcast = BTreeMap::<_, Vec<_>>::new();
        for document in self.commands.read(command).await? {
            if let Some((broadcast, batch, clicks)) = uncounted_clicks(&document) {
                let key = document.get_str("_id").unwrap_or_default().to_owned();
                by_broadcast
                    .entry(broadcast)
                    .or_default()
                    .push((key, batch, clicks));
            }
        }
        if by_broadcast.is_empty() {
            return Ok(());
        }
        let clicked: BTreeSet<_> = by_broadcast.keys().copied().collect();
        let filter = doc! {"_id": any_of(clicked)};
        let ended = self.find_ended(filter, CLICKED_BROADCASTS_A_ROUND).await?;
        round.is_full |= ended.len() == CLICKED_BROADCASTS_A_ROUND;
        for broadcast in ended {
            let channels = match self.summaries(broadcast.id).await {
                // A damaged broadcast must not hold up the others' clicks.
                Err(StoreError::Unreadable(_)) => Summary::channels(&[]),
                read => Summary::channels(&read?),
            };
            for (key, batch, clicks) in by_broadcast.remove(&broadcast.id).unwrap_or_default() {
                round.clicks.insert(key, clicks as i64);
                if let Some(channel) = channels.get(&batch) {
                    additions.add_clicks(&broadcast.ended(), *channel, clicks);
                }
            }
        }
        Ok(())
    }

    async fn plan_round(&self) -> Result<Round> {
        let mut round = Round::default();
        let mut additions = Additions::default();
        let uncounted = doc! {"uncounted": {"$exists": true}};
        for broadcast in self.find_ended(uncounted, BROADCASTS_A_ROUND).await? {
            let totals = from_json(&broadcast.totals).unwrap_or_default();
            additions.add_totals(&broadcast.ended(), &totals);
            round.broadcasts.push(broadcast.id);
        }
        round.is_full = round.broadcasts.len() == BROADCASTS_A_ROUND;
        self.plan_clicks(&mut round, &mut additions).await?;
        for ((app, place), counts) in additions.0 {
            round.additions.insert(key_in_app(&app, &place), counts);
        }
        Ok(round)
    }

    async fn carry_out(&self, round: &Round, number: i64) -> Result<()> {
        let mut to_figures = Vec::new();
        for (key, counts) in &round.additions {
            let zeros = counts_document(&Counts::default());
            to_figures.push(doc! {"q": {"_id": key}, "u": {"$setOnInsert": zeros}, "upsert": true});
            to_figures.push(add_once(key, counts_document(counts), number));
        }
        let mut to_receipts = Vec::new();
        for (key, clicks) in &round.clicks {
            to_receipts.push(add_once(key, doc! {"uncounted": -clicks}, number));
        }
        let counted = doc! {
            "q": {"_id": any_of(round.broadcasts.iter().copied())},
            "u": {"$unset": {"uncounted": 1}},
            "multi": true,
        };
        let done = doc! {"q": {"_id": GATHERING, "number": number}, "u": {"$unset": {"round": 1}}};
        let steps = [
            (FIGURES, to_figures),
            (RECEIPTS, to_receipts),
            (BROADCASTS, vec![counted]),
            ("meta", vec![done]),
        ];
        for (collection, statements) in steps {
            if !statements.is_empty() {
                self.commands
                    .update_all(collection, statements.into_iter())
                    .await?;
            }
        }
        Ok(())
    }

    async fn gather_round(&self) -> Result<bool> {
        let command = doc! {"find": "meta", "filter": {"_id": GATHERING}};
        let found = self.commands.read(command).await?;
        let latest: Gathering = decode_all(&found)?.pop().unwrap_or_default();
        if let Some(round) = latest.round {
            self.carry_out(&from_json(&round)?, latest.number).await?;
            return Ok(true);
        }
        let round = self.plan_round().await?;
        if round.broadcasts.is_empty() && round.clicks.is_empty() {
            return Ok(false);
        }
        // This fails if another node has begun a round since the read.
        let number = latest.number + 1;
        let begin = doc! {
            "q": {"_id": GATHERING, "number": latest.number},
            "u": {"$set": {"number": number, "round": to_json(&round)}},
            "upsert": true,
        };
        if if_unique(self.commands.update("meta", begin).await)?.is_none() {
            return Ok(true);
        }
        self.carry_out(&round, number).await?;
        Ok(round.is_full)
    }
}

#[async_trait]
impl Figures for MongoDb {
    async fn gather_figures(&self) -> Result<bool> {
        self.meter.read("gather_figures", self.gather_round()).await
    }

    async fn figures(
        &self,
        app: &str,
        places: Range<String>,
        limit: usize,
    ) -> Result<Vec<(String, Counts)>> {
        let keys = doc! {
            "$gt": key_in_app(app, &places.start),
            "$lt": key_in_app(app, &places.end),
        };
        let command = doc! {
            "find": FIGURES,
            "filter": {"_id": keys},
            "sort": {"_id": 1},
            "limit": limit as i64,
        };
        let found = self
            .meter
            .read("figures", self.commands.read(command))
            .await?;
        let figure =
            |document: &RawDocumentBuf| Ok((split_key(document).1.to_owned(), decode(document)?));
        found.iter().map(figure).collect()
    }
}
