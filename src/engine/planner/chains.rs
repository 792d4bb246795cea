//! Cuts an audience into one chain of batches for each destination. A batch is unique on its place in the chain and
//! starts after its stored predecessor, so any node may list again after a crash, and two that race cannot overlap.

use std::collections::{BTreeMap, HashMap};

use crate::domain::{Batch, BatchId, Broadcast, Destination, LaneId, Ledger, PushHosts, Recipient, Subscription, Time};
use crate::store::Summary;

const BATCH: usize = 1000;
/// Inline addresses travel in their batch, which is read and written whole.
const INLINE_BATCH_BYTES: usize = 512 << 10;
/// A chain of one batch with at most so many recipients is a small send.
pub const SMALL: usize = 100;

#[derive(Default)]
struct Chain {
    next_seq: u32,
    last: Option<i64>,
    members: Vec<i64>,
    ledger: Ledger,
    inline: Vec<Recipient>,
    inline_bytes: usize,
}

pub struct Chains<'a> {
    broadcast: &'a Broadcast,
    hosts: &'a PushHosts,
    batch_size: usize,
    chains: BTreeMap<Destination, Chain>,
    due_by_zone: HashMap<Option<String>, Time>,
    cut: Vec<Batch>,
}

impl<'a> Chains<'a> {
    /// `stored` are the broadcast's batches so far, in order.
    pub fn new(broadcast: &'a Broadcast, hosts: &'a PushHosts, stored: Vec<Summary>) -> Self {
        let chain = |Summary { id, last, .. }| {
            (id.lane.destination, Chain { next_seq: id.seq + 1, last: Some(last), ..Chain::default() })
        };
        let chains = stored.into_iter().map(chain).collect();
        Self { broadcast, hosts, batch_size: BATCH, chains, due_by_zone: HashMap::new(), cut: Vec::new() }
    }

    /// Lets the simulation have many batches with few recipients.
    #[cfg(test)]
    pub fn in_batches_of(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Members come in ascending order.
    pub fn add(&mut self, subscription: &Subscription) {
        let destination = self.hosts.destination(&subscription.address);
        self.add_member(subscription.key.0, destination, subscription.profile.timezone.clone(), None);
    }

    pub fn add_inline(&mut self, recipient: Recipient) {
        let destination = self.hosts.destination(&recipient.address);
        self.add_member(recipient.position, destination, recipient.timezone.clone(), Some(recipient));
    }

    fn add_member(&mut self, member: i64, destination: &Destination, zone: Option<String>, inline: Option<Recipient>) {
        let chain = self.chains.entry(destination.clone()).or_default();
        if chain.last >= Some(member) {
            return;
        }
        let schedule = &self.broadcast.spec.schedule;
        let due = match schedule.local_time {
            Some(_) => *self.due_by_zone.entry(zone).or_insert_with_key(|zone| schedule.due(zone.as_deref())),
            None => schedule.starts_at,
        };
        chain.members.push(member);
        chain.ledger.push(due);
        chain.inline_bytes += inline.as_ref().map_or(0, |one| one.address.text().len() + one.variables.0.len());
        chain.inline.extend(inline);
        if chain.members.len() >= self.batch_size || chain.inline_bytes >= INLINE_BATCH_BYTES {
            self.cut.push(chain.cut(self.broadcast, destination, false));
        }
    }

    pub fn has_full(&self) -> bool {
        !self.cut.is_empty()
    }

    pub fn take_full(&mut self) -> Vec<Batch> {
        std::mem::take(&mut self.cut)
    }

    /// The full ones, and all that are partly filled.
    pub fn take_all(&mut self, is_end: bool) -> Vec<Batch> {
        for (destination, chain) in self.chains.iter_mut().filter(|(_, chain)| !chain.members.is_empty()) {
            let small = is_end && chain.next_seq == 0 && chain.members.len() <= SMALL;
            self.cut.push(chain.cut(self.broadcast, destination, small));
        }
        self.take_full()
    }
}

impl Chain {
    fn cut(&mut self, broadcast: &Broadcast, destination: &Destination, small: bool) -> Batch {
        let next = Self { next_seq: self.next_seq + 1, last: self.members.last().copied(), ..Self::default() };
        let Self { next_seq: seq, members, ledger, inline, .. } = std::mem::replace(self, next);
        let lane = LaneId { app: broadcast.app.clone(), destination: destination.clone() };
        let inline = (!inline.is_empty()).then_some(inline);
        Batch { id: BatchId { broadcast: broadcast.id, lane, seq }, small, members, inline, ledger, epoch: 0 }
    }
}
