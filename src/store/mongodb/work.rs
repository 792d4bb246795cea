use async_trait::async_trait;
use mongodb::bson::{Binary, doc};
use serde::Deserialize;

use super::claim::Claim;
use super::{MongoDb, all, binary, index, was_unique};
use crate::domain::{Batch, BatchId, BroadcastId, LaneId, Time};
use crate::store::records::{from_json, pack, to_json, unpack};
use crate::store::{Checkpoint, Cluster, Result, Summary, Wanted, Work};

const NAME: &str = "batches";

#[derive(Deserialize)]
struct Record {
    broadcast: BroadcastId,
    lane: String,
    seq: u32,
    small: bool,
    last: i64,
    epoch: i64,
    tally: String,
    members: Option<Binary>,
    inline: Option<String>,
    ledger: Option<Binary>,
}

impl Record {
    fn id(&self) -> BatchId {
        BatchId { broadcast: self.broadcast, lane: LaneId::parse(&self.lane), seq: self.seq }
    }

    fn batch(&self) -> Result<Batch> {
        fn bytes(member: &Option<Binary>) -> &[u8] {
            member.as_ref().map_or(&[], |binary| &binary.bytes)
        }
        Ok(Batch {
            id: self.id(),
            small: self.small,
            members: unpack(bytes(&self.members))?,
            inline: self.inline.as_deref().map(from_json).transpose()?,
            ledger: unpack(bytes(&self.ledger))?,
            epoch: self.epoch,
        })
    }
}

fn key(id: &BatchId) -> String {
    format!("{}/{}/{}", id.broadcast, id.lane, id.seq)
}

#[async_trait]
impl Work for MongoDb {
    async fn insert_batch(&self, batch: &Batch) -> Result<bool> {
        let state = Checkpoint::of(batch, 0, None, self.now());
        let mut document = doc! {
            "_id": key(&batch.id),
            "broadcast": batch.id.broadcast.to_string(),
            "lane": batch.id.lane.to_string(),
            "seq": i64::from(batch.id.seq),
            "small": batch.small,
            "last": batch.members.last().copied(),
            "since": state.since.map(|time| time.0),
            "leased": false,
            "epoch": 0_i64,
            "serial": 0_i64,
            "tally": to_json(&state.tally),
            "members": binary(pack(&batch.members)),
            "ledger": binary(state.ledger),
        };
        if let Some(due) = state.due {
            document.extend(doc! {"due": due.0, "inline": batch.inline.as_ref().map(to_json)});
        }
        let records = self.raw(NAME);
        self.run("insert_batch", async move { was_unique(records.insert_one(document).await) }).await
    }

    async fn batch(&self, id: &BatchId) -> Result<Option<Batch>> {
        let (records, filter) = (self.collection::<Record>(NAME), doc! {"_id": key(id)});
        self.run("batch", async move { Ok(records.find_one(filter).await?) })
            .await?
            .as_ref()
            .map(Record::batch)
            .transpose()
    }

    async fn summaries(&self, broadcast: BroadcastId) -> Result<Vec<Summary>> {
        // By `_id`, which never changes: a cursor over `due` could meet a batch twice, or miss one, as it moves.
        let filter = doc! {"_id": {"$gt": format!("{broadcast}/"), "$lt": format!("{broadcast}0")}};
        let records = self.collection::<Record>(NAME);
        let call =
            async move { all(records.find(filter).projection(doc! {"members": 0, "inline": 0, "ledger": 0})).await };
        let mut found = self.run("summaries", call).await?;
        found.sort_by(|a, b| (&a.lane, a.seq).cmp(&(&b.lane, b.seq)));
        found
            .iter()
            .map(|record| Ok(Summary { id: record.id(), last: record.last, tally: from_json(&record.tally)? }))
            .collect()
    }

    async fn has_open_batches(&self, broadcast: BroadcastId) -> Result<bool> {
        let (records, filter) = (self.raw(NAME), doc! {"broadcast": broadcast.to_string(), "due": {"$gte": 0}});
        let call =
            async move { Ok(records.find_one(filter).hint(index("by_broadcast")).projection(doc! {"_id": 1}).await?) };
        Ok(self.run("has_open_batches", call).await?.is_some())
    }

    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>> {
        let due = doc! {"$lte": self.now().0};
        let none_of = |ids: Vec<BroadcastId>| doc! {"$nin": ids.into_iter().map(String::from).collect::<Vec<_>>()};
        let (index, filter) = match wanted {
            Wanted::Due { lane, small, except } => {
                ("due", doc! {"lane": lane.to_string(), "small": small, "due": due, "broadcast": none_of(except)})
            }
            Wanted::Overdue { lane, since, except } => (
                "due",
                doc! {
                    "lane": lane.to_string(), "small": {"$in": [false, true]}, "due": due, "broadcast": none_of(except),
                    "since": {"$not": {"$gt": since.0}},
                },
            ),
            Wanted::Unheld(broadcast) => (
                "by_broadcast",
                doc! {"broadcast": broadcast.to_string(), "due": {"$gte": 0}, "$or": [{"leased": false}, {"due": due}]},
            ),
        };
        let update = doc! {"$set": {"leased": true, "due": until.0, "serial": 0_i64}, "$inc": {"epoch": 1_i64}};
        let claim = Claim { filter, order: doc! {"due": 1}, index, update, members: doc! {}, limit };
        self.run("lease", claim.take(self.collection(NAME))).await?.iter().map(Record::batch).collect()
    }

    async fn checkpoint(&self, state: Checkpoint) -> Result<bool> {
        let filter = doc! {"_id": key(&state.id), "epoch": state.epoch, "serial": {"$lt": state.serial}};
        let mut set = doc! {
            "serial": state.serial,
            "ledger": binary(state.ledger),
            "tally": to_json(&state.tally),
            "since": state.since.map(|time| time.0),
            "leased": state.leased,
        };
        let update = match state.due {
            Some(due) => {
                set.insert("due", due.0);
                doc! {"$set": set}
            }
            None => doc! {"$set": set, "$unset": {"due": 1, "inline": 1}},
        };
        let records = self.raw(NAME);
        self.run("checkpoint", async move { Ok(records.update_one(filter, update).await?.matched_count > 0) }).await
    }

    async fn due_lanes(&self) -> Result<Vec<LaneId>> {
        let (records, filter) = (self.raw(NAME), doc! {"lane": {"$gt": ""}, "due": {"$lte": self.now().0}});
        let names = self.run("due_lanes", async move { Ok(records.distinct("lane", filter).await?) }).await?;
        Ok(names.iter().filter_map(|name| name.as_str()).map(LaneId::parse).collect())
    }
}
