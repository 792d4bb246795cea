//! A transition that changes several documents does so in an order that is safe to break off
//! anywhere.

use async_trait::async_trait;
use futures::future::try_join_all;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Bson, Document, RawDocumentBuf, doc, rawdoc};

use super::claim::Claiming;
use super::client::MongoDb;
use super::commands::{Commands, Update, append_some, decode, ids_of, or_null};
use super::documents::{
    BATCHES, BROADCASTS, BatchDocument, BroadcastDocument, FORMER_DEVICES, TRAIL, any_of,
    batch_key, binary, broadcast_if_readable, new_batch, new_broadcast,
};
use super::receipts::purge_receipts;
use super::subscriptions::deactivate;
use super::variables;
use crate::domain::{
    Batch, BatchId, Broadcast, BroadcastId, Control, EventType, Spec, Time, to_json,
};
use crate::store::damage::Damaged;
use crate::store::error::{Result, StoreError};
use crate::store::records::{
    Advance, Checkpoint, Claim, End, NewBroadcast, Postponement, Steer, Stored, Unreadable, Wanted,
    written_off,
};
use crate::store::traits::{Cluster, Keys, Transitions};

/// How many broadcasts, and how many batches, one step of a purge deletes.
const PURGE_STEP: i64 = 200;
const SMALL_DOCUMENTS_A_STEP: i64 = 1000;
const LARGEST_SHARED_BYTES: usize = 256 << 10;

/// Deletes some of the documents that match. Returns false if none was left to delete.
async fn purge_some(commands: &Commands, collection: &str, filter: Document) -> Result<bool> {
    let old = commands
        .read(doc! {"find": collection, "filter": filter, "limit": SMALL_DOCUMENTS_A_STEP})
        .await?;
    if old.is_empty() {
        return Ok(false);
    }
    let by_id = doc! {"_id": {"$in": ids_of(&old)}};
    let deleted = commands.delete(collection, by_id).await?;
    Ok(deleted > 0)
}

fn unfinished() -> RawDocumentBuf {
    rawdoc! {"ended_at": {"$exists": false}}
}

impl MongoDb {
    /// Sets the due time of those of the broadcast's unheld batches that match `filter`.
    async fn make_due_at(
        &self,
        time: Time,
        broadcast: BroadcastId,
        mut filter: Document,
    ) -> Result<()> {
        filter.extend(doc! {"broadcast": broadcast.to_string(), "leased": false});
        let statement = doc! {
            "q": filter,
            "u": {"$set": {"due": time.0}},
            "multi": true,
            "hint": "by_broadcast",
        };
        self.commands.update(BATCHES, statement).await?;
        Ok(())
    }

    /// Puts off a broadcast's unheld batches on one batch's lane, or on all lanes. The control is
    /// read after this write, and a steer makes batches due after its own write, so whichever of
    /// the two comes second sees the other.
    async fn put_off(
        &self,
        broadcast: BroadcastId,
        on_lane_of: Option<&BatchId>,
        put_off: Postponement,
    ) -> Result<()> {
        let mut filter = doc! {"due": {"$lt": put_off.until.0}};
        if let Some(batch) = on_lane_of {
            filter.insert("lane", batch.lane.to_string());
        }
        self.make_due_at(put_off.until, broadcast, filter).await?;
        if put_off.holds_under(self.controls.ask(broadcast).await?) {
            Ok(())
        } else {
            self.wake(broadcast).await
        }
    }

    async fn set_batch_aside(&self, damaged: &RawDocumentBuf, is_settling: bool) -> Result<()> {
        let text = |member| damaged.get_str(member).unwrap_or_default();
        if let Some(broadcast) = BroadcastId::parse(text("broadcast")) {
            self.meter.damage.note(Damaged::Batch(broadcast));
        }
        if is_settling {
            let set = doc! {"tally": written_off(text("tally")), "leased": false};
            let write_off = doc! {
                "q": {"_id": text("_id")},
                "u": {"$set": set, "$unset": {"due": 1, "inline": 1}},
            };
            self.meter
                .write("lease", self.commands.update(BATCHES, write_off))
                .await?;
        }
        Ok(())
    }

    async fn wake(&self, broadcast: BroadcastId) -> Result<()> {
        self.make_due_at(self.now(), broadcast, doc! {"due": {"$gt": self.now().0}})
            .await
    }

    /// A failure is ignored, because the purge deletes whatever is left.
    async fn drop_variables(&self, broadcast: BroadcastId) {
        let delete = self.dropped_variables.ask(broadcast);
        self.meter.write("drop_variables", delete).await.ok();
    }

    async fn purge_step(&self, time: Time, keys_from: Time) -> Result<bool> {
        let find_ids = async |collection: &str, filter: Document, index: &str| {
            let command = doc! {
                "find": collection,
                "filter": filter,
                "hint": index,
                "projection": {"_id": 1},
                "limit": PURGE_STEP,
            };
            self.commands.read(command).await
        };
        let is_unreported = doc! {
            "unreported": {"$exists": true},
            "app": {"$in": self.listeners.apps(EventType::BroadcastEnded)},
        };
        let ended_before = |time: Time| {
            let is_uncounted = doc! {"uncounted": {"$exists": true}};
            doc! {"ended_at": {"$lt": time.0}, "$nor": [&is_unreported, is_uncounted]}
        };
        let mut broadcasts =
            find_ids(BROADCASTS, ended_before(time.min(keys_from)), "to_purge").await?;
        if broadcasts.is_empty() && keys_from < time {
            let mut without_key = ended_before(time);
            without_key.insert("idempotency_key", Bson::Null);
            broadcasts = find_ids(BROADCASTS, without_key, "to_purge_by_key").await?;
        }
        if broadcasts.is_empty() {
            return Ok(false);
        }
        // A broadcast's other documents go first, because they can only be found through it.
        let ids = ids_of(&broadcasts);
        purge_receipts(&self.commands, &ids).await?;
        variables::drop_kept(&self.commands, &ids).await?;
        let of_broadcasts = doc! {"broadcast": {"$in": ids.clone()}};
        let batches = find_ids(BATCHES, of_broadcasts, "by_broadcast").await?;
        if !batches.is_empty() {
            let by_id = doc! {"_id": {"$in": ids_of(&batches)}};
            self.commands.delete(BATCHES, by_id).await?;
            return Ok(true);
        }
        let by_id = doc! {"_id": {"$in": ids.clone()}};
        self.commands.delete(BROADCASTS, by_id).await?;
        // A report may have come in meanwhile.
        purge_receipts(&self.commands, &ids).await?;
        Ok(true)
    }
}

#[async_trait]
impl Transitions for MongoDb {
    /// The broadcast is stored first, as not yet listed, so that a review makes up for any batches
    /// that are missing.
    async fn accept(&self, mut new: NewBroadcast) -> Result<Stored> {
        let document = new_broadcast(&new);
        let batches = new.batches.take();
        let expired_holder = new
            .idempotency
            .take()
            .and_then(|idempotency| idempotency.expired_holder);
        let id = new.broadcast.id;
        let has_variables = new.broadcast.spec.has_variables;
        if has_variables {
            let by_user = std::mem::take(&mut new.variables);
            self.insert_variables(&new.broadcast, by_user).await?;
        }
        // Without transactions, the entries go first. A crash may then leave an entry without its
        // broadcast, but never a broadcast without its entry.
        let audit_entries = std::mem::take(&mut new.audit_entries);
        if !audit_entries.is_empty() {
            self.add_to_trail(audit_entries.clone()).await?;
        }
        drop(new);
        let insert = async {
            if let Some(holder) = expired_holder {
                let release = doc! {
                    "q": {"_id": holder.to_string()},
                    "u": {"$unset": {"idempotency_key": 1}},
                };
                self.commands.update(BROADCASTS, release).await?;
            }
            if document.as_bytes().len() <= LARGEST_SHARED_BYTES {
                self.new_broadcasts.ask(document).await
            } else {
                self.new_broadcasts.ask_alone(document).await
            }
        };
        if !self.meter.write("accept", insert).await? {
            if has_variables {
                self.drop_variables(id).await;
            }
            self.remove_from_trail(&audit_entries).await?;
            return Ok(Stored::KeyTaken);
        }
        let Some(batches) = batches else {
            return Ok(Stored::Whole);
        };
        let inserts = try_join_all(
            batches
                .into_iter()
                .map(|batch| self.new_batches.ask(new_batch(batch))),
        );
        let is_whole = self
            .meter
            .write("accept_batches", inserts)
            .await
            .is_ok_and(|inserted| !inserted.contains(&false));
        Ok(if is_whole {
            Stored::Unlisted
        } else {
            Stored::WithoutBatches
        })
    }

    async fn join(&self, new: NewBroadcast) -> Result<bool> {
        self.join_digest(new).await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Result<Broadcast, Unreadable>>> {
        let Claim {
            due_by,
            horizon,
            until,
            except_apps,
            limit,
        } = claim;
        let except_apps = Vec::from_iter(except_apps.iter().map(|app| &**app));
        let claiming = Claiming {
            collection: BROADCASTS,
            filter: doc! {"attend_at": {"$lte": due_by.0}, "app": {"$nin": except_apps}},
            order: doc! {"attend_at": 1},
            index: "to_attend",
            set: doc! {"attend_at": until.0, "horizon": {"$ifNull": ["$horizon", horizon.0]}},
            members: doc! {"recipients": 0, "named": 0},
            limit,
        };
        let claimed = self
            .meter
            .write("claim", claiming.take(&self.commands))
            .await?;
        for document in &claimed {
            self.finish_broken_join(document).await?;
        }
        claimed
            .iter()
            .map(|document| broadcast_if_readable(document))
            .collect()
    }

    async fn advance(&self, advance: Advance) -> Result<Option<Control>> {
        let Advance {
            broadcast,
            batches,
            listing,
            review_at,
        } = advance;
        // The batches go in one at a time, so that none follows a batch that lost its place to
        // another node's.
        for batch in batches {
            let insert = self.new_batches.ask(new_batch(batch));
            let is_inserted = self.meter.write("advance", insert).await?;
            if !is_inserted {
                return Err(StoreError::Contended);
            }
        }
        let mut set = rawdoc! {"attend_at": review_at.0};
        let mut other = rawdoc! {"$max": {"cursor": listing.cursor.0}};
        if let Some(Time(first_due)) = listing.first_due {
            other.append(cstr!("$min"), rawdoc! {"first_due": first_due});
        }
        if listing.complete {
            set.append(cstr!("listed"), true);
            other.append(cstr!("$unset"), rawdoc! {"recipients": 1});
        }
        let write = async {
            self.advances
                .ask(Update::new(broadcast.into(), unfinished(), set, other))
                .await?;
            if listing.first_due.is_some() {
                let enter_backlog_then = doc! {
                    "q": {"_id": broadcast.to_string()},
                    "u": [{"$set": {"starts_at": {"$ifNull": ["$first_due", "$starts_at"]}}}],
                };
                self.commands.update(BROADCASTS, enter_backlog_then).await?;
            }
            self.controls.ask(broadcast).await
        };
        self.meter.write("advance", write).await
    }

    async fn add_warnings(&self, id: BroadcastId, spec: &Spec) -> Result<()> {
        let statement = doc! {"q": {"_id": id.to_string()}, "u": {"$set": {"spec": to_json(spec)}}};
        let write = self.commands.update(BROADCASTS, statement);
        self.meter.write("add_warnings", write).await.map(drop)
    }

    async fn steer(&self, id: BroadcastId, steer: Steer) -> Result<Option<Control>> {
        let now = self.now();
        let mut query = doc! {"_id": id.to_string(), "ended_at": {"$exists": false}};
        let if_listed = |review_at: Time| doc! {"$cond": ["$listed", review_at.0, "$attend_at"]};
        let set = match steer {
            Steer::Cancel => {
                let has_no_horizon = doc! {
                    "$eq": [{"$ifNull": ["$horizon", Bson::Null]}, Bson::Null],
                };
                let is_unclaimed = doc! {"$or": ["$listed", has_no_horizon]};
                doc! {
                    "cancelled": true, "attend_at": {"$cond": [is_unclaimed, now.0, "$attend_at"]},
                    "backlog_of": "$$REMOVE",
                }
            }
            Steer::Pause { review_at } => doc! {"paused": true, "attend_at": if_listed(review_at)},
            Steer::Resume { review_at } => doc! {
                "paused": false, "resumed_at": {"$cond": ["$paused", now.0, "$resumed_at"]},
                "attend_at": if_listed(review_at),
            },
            Steer::Rate(rate) => doc! {"rate": rate},
            Steer::Wake => doc! {"rate": "$rate"},
        };
        // No other change may overwrite what a cancel has set.
        if !matches!(steer, Steer::Cancel) {
            query.insert("cancelled", doc! {"$ne": true});
        }
        let members = doc! {"cancelled": 1, "paused": 1, "rate": 1, "resumed_at": 1};
        let command = doc! {
            "findAndModify": BROADCASTS,
            "query": query,
            "update": [{"$set": set}],
            "fields": members,
        };
        let write = async {
            let Some(steered) = self.commands.modify(command).await? else {
                return Ok(None);
            };
            let control = decode::<BroadcastDocument>(&steered)?.control();
            match Postponement::if_paused(control, now) {
                Some(put_off) => self.put_off(id, None, put_off).await?,
                None if !control.cancelled => self.wake(id).await?,
                None => {}
            }
            Ok(Some(control))
        };
        self.meter.write("steer", write).await
    }

    async fn lease(&self, wanted: Wanted, until: Time, limit: usize) -> Result<Vec<Batch>> {
        let is_settling = matches!(wanted, Wanted::Unheld(_));
        let due = doc! {"$lte": self.now().0};
        let none_of = |ids: Vec<BroadcastId>| {
            let ids: Vec<_> = ids.into_iter().map(String::from).collect();
            doc! {"$nin": ids}
        };
        let (index, filter) = match wanted {
            Wanted::Due {
                lane,
                small,
                except,
            } => (
                "due",
                doc! {
                    "lane": lane.to_string(),
                    "small": small,
                    "due": due,
                    "broadcast": none_of(except),
                },
            ),
            Wanted::HeldBefore { lane, of } => (
                "by_broadcast",
                doc! {
                    "broadcast": any_of(of),
                    "due": due,
                    "lane": lane.to_string(),
                    "epoch": {"$gt": 0},
                },
            ),
            Wanted::Overdue {
                lane,
                since,
                except,
            } => (
                "due",
                doc! {
                    "lane": lane.to_string(),
                    "small": {"$in": [false, true]},
                    "due": due,
                    "broadcast": none_of(except),
                    "since": {"$not": {"$gt": since.0}},
                },
            ),
            Wanted::Unheld(broadcast) => (
                "by_broadcast",
                doc! {
                    "broadcast": broadcast.to_string(),
                    "due": {"$gte": 0},
                    "$or": [{"leased": false}, {"due": due}],
                },
            ),
        };
        let set = doc! {
            "leased": true,
            "due": until.0,
            "serial": {"$literal": 0_i64},
            "epoch": {"$add": ["$epoch", 1_i64]},
        };
        let claiming = Claiming {
            collection: BATCHES,
            filter,
            order: doc! {"due": 1},
            index,
            set,
            members: doc! {},
            limit,
        };
        let leased = self
            .meter
            .write("lease", claiming.take(&self.commands))
            .await?;
        let mut batches = Vec::new();
        for document in leased {
            match decode(&document).and_then(|stored: BatchDocument| stored.batch()) {
                Ok(batch) => batches.push(batch),
                Err(_) => self.set_batch_aside(&document, is_settling).await?,
            }
        }
        Ok(batches)
    }

    async fn record(&self, state: Checkpoint) -> Result<bool> {
        let keeps_inline = state.keeps_inline();
        let mut set = rawdoc! {
            "serial": state.serial, "ledger": binary(state.ledger), "tally": to_json(&state.tally),
            "since": or_null(state.since.map(|time| time.0)), "leased": state.leased,
        };
        append_some(&mut set, cstr!("due"), state.due.map(|due| due.0));
        let other = match state.due {
            Some(_) => rawdoc! {},
            None if keeps_inline => rawdoc! {"$unset": {"due": 1}},
            None => rawdoc! {"$unset": {"due": 1, "inline": 1}},
        };
        let condition = rawdoc! {"epoch": state.epoch, "serial": {"$lt": state.serial}};
        let write = async {
            let listens = self
                .listeners
                .hear(&state.id.lane.app, EventType::SubscriptionDeactivated);
            deactivate(&self.commands, &state.dead, listens, self.now()).await?;
            let update = Update::new(batch_key(&state.id), condition, set, other);
            let is_stored = self.checkpoints.ask(update).await?;
            if is_stored && let Some(put_off) = state.put_off {
                self.put_off(state.id.broadcast, Some(&state.id), put_off)
                    .await?;
            }
            Ok(is_stored)
        };
        self.meter.write("record", write).await
    }

    async fn end(&self, end: End) -> Result<bool> {
        let End {
            broadcast,
            ending,
            cancelled,
            as_accepted,
            drops_variables,
            notice,
            ..
        } = end;
        let mut condition = unfinished();
        if cancelled {
            condition.append(cstr!("cancelled"), rawdoc! {"$eq": true});
        } else {
            condition.append(cstr!("cancelled"), rawdoc! {"$ne": true});
        }
        if as_accepted {
            condition.append(cstr!("claim"), rawdoc! {"$exists": false});
        }
        let mut set =
            rawdoc! {"ended_at": ending.at.0, "totals": to_json(&ending.totals), "listed": true};
        set.append(cstr!("uncounted"), true);
        if let Some((_, item)) = notice {
            set.append(cstr!("unreported"), ending.at.0);
            set.append(cstr!("unreported_item"), item);
        }
        let unset =
            rawdoc! {"$unset": {"attend_at": 1, "backlog_of": 1, "audience": 1, "recipients": 1}};
        let update = Update::new(broadcast.into(), condition, set, unset);
        let has_ended = self.meter.write("end", self.ends.ask(update)).await?;
        if has_ended && drops_variables {
            self.drop_variables(broadcast).await;
        }
        Ok(has_ended)
    }

    async fn purge(&self, time: Time, keys_from: Time) -> Result<bool> {
        let variables = variables::purge(&self.commands, self.now());
        let checked_variables = self.meter.write("purge", variables).await?;

        let owned_before = doc! {"until": {"$lt": time.0}};
        let devices = purge_some(&self.commands, FORMER_DEVICES, owned_before);
        let had_devices = self.meter.write("purge", devices).await?;

        let entries = purge_some(&self.commands, TRAIL, doc! {"at": {"$lt": time.0}});
        let had_entries = self.meter.write("purge", entries).await?;

        let broadcasts = self.purge_step(time, keys_from);
        let had_broadcasts = self.meter.write("purge", broadcasts).await?;
        Ok(had_broadcasts || checked_variables || had_devices || had_entries)
    }
}
