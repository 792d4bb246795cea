//! Cuts an audience into one chain of batches for each destination. A batch is unique on its place
//! in the chain and starts after its stored predecessor, so any node may list again after a crash,
//! and two that race cannot overlap.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::domain::{
    Batch, BatchId, Broadcast, Cause, Destination, LaneId, Ledger, Person, PushHosts, QuietHours,
    Recipient, Subscription, Time,
};
use crate::store::Summary;

const BATCH: usize = 1000;
/// Inline addresses travel in their batch, which is read and written whole.
const INLINE_BATCH_BYTES: usize = 512 << 10;
/// A chain of one batch with at most this many recipients is a small send.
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

/// When a recipient is first due.
#[derive(Clone, Copy)]
enum Due {
    AtStart,
    AtLocalTime(Time),
    AfterQuietHours(QuietHours, Time),
}

pub struct Chains<'a> {
    broadcast: &'a Broadcast,
    hosts: &'a PushHosts,
    batch_size: usize,
    chains: BTreeMap<Destination, Chain>,
    /// The category's quiet hours, and the time at which they are judged.
    quiet_hours: Option<(QuietHours, Time)>,
    due_by_zone: HashMap<Option<String>, Due>,
    /// Members who are due at the start, whatever `local_time` says.
    due_at_once: BTreeSet<i64>,
    cut: Vec<Batch>,
}

impl<'a> Chains<'a> {
    /// Starts or resumes the chains. `stored` has the broadcast's batches so far, in order.
    pub fn new(broadcast: &'a Broadcast, hosts: &'a PushHosts, stored: Vec<Summary>) -> Self {
        let mut chains = BTreeMap::new();
        for Summary { id, last, .. } in stored {
            let chain = Chain {
                next_seq: id.seq + 1,
                last: Some(last),
                ..Chain::default()
            };
            chains.insert(id.lane.destination, chain);
        }
        Self {
            broadcast,
            hosts,
            batch_size: BATCH,
            chains,
            quiet_hours: None,
            due_by_zone: HashMap::new(),
            due_at_once: BTreeSet::new(),
            cut: Vec::new(),
        }
    }

    /// Recipients who are in their quiet hours are put off from the start, so that no lane loads
    /// them, and no outage gives them up.
    pub fn with_quiet_hours(self, hours: Option<QuietHours>, now: Time) -> Self {
        Self {
            quiet_hours: hours.map(|hours| (hours, now)),
            ..self
        }
    }

    /// Makes these members due at the start. Call it before they are added; it replaces the earlier
    /// set.
    pub fn make_due_at_once(&mut self, members: BTreeSet<i64>) {
        self.due_at_once = members;
    }

    /// Whether it matters in which time zone a member is.
    pub fn reads_zones(&self) -> bool {
        self.broadcast.spec.schedule.local_time.is_some() || self.quiet_hours.is_some()
    }

    fn due_in(&mut self, zone: Option<String>) -> Due {
        let schedule = &self.broadcast.spec.schedule;
        let quiet_hours = self.quiet_hours;
        if !self.reads_zones() {
            return Due::AtStart;
        }
        *self.due_by_zone.entry(zone).or_insert_with_key(|name| {
            let zone = schedule.zone_of(name.as_deref());
            let due = schedule.due(&zone);
            if due > schedule.starts_at {
                return Due::AtLocalTime(due);
            }
            if let Some((hours, now)) = quiet_hours
                && let Some(end) = hours.end(&zone, now)
            {
                return Due::AfterQuietHours(hours, end);
            }
            Due::AtStart
        })
    }

    /// Lets the simulation have many batches with few recipients.
    #[cfg(test)]
    pub fn in_batches_of(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Adds a subscription. Members must come in ascending order.
    pub fn add(&mut self, subscription: &Subscription) {
        let destination = self.hosts.destination(&subscription.address);
        let variant = self.broadcast.variant_for(|| Person::behind(subscription));
        self.add_member(
            subscription.key.0,
            destination,
            subscription.profile.timezone.clone(),
            variant,
            None,
        );
    }

    pub fn add_inline(&mut self, recipient: Recipient) {
        let destination = self.hosts.destination(&recipient.address);
        let variant = self
            .broadcast
            .variant_for(|| Person::unregistered(&recipient.address));
        self.add_member(
            recipient.position,
            destination,
            recipient.timezone.clone(),
            variant,
            Some(recipient),
        );
    }

    fn add_member(
        &mut self,
        member: i64,
        destination: &Destination,
        zone: Option<String>,
        variant: Option<u8>,
        inline: Option<Recipient>,
    ) {
        let due = if self.due_at_once.contains(&member) {
            Due::AtStart
        } else {
            self.due_in(zone)
        };
        let start = self.broadcast.spec.schedule.starts_at;
        let chain = self.chains.entry(destination.clone()).or_default();
        if chain.last >= Some(member) {
            return;
        }
        let index = chain.members.len();
        chain.members.push(member);
        let due_at = match due {
            Due::AtLocalTime(time) => time,
            Due::AtStart | Due::AfterQuietHours(..) => start,
        };
        chain.ledger.push(due_at);
        chain.ledger.entries[index].variant = variant;
        chain.ledger.entries[index].address_mark =
            inline.as_ref().map(|recipient| recipient.address.mark());
        match due {
            Due::AtStart => {}
            Due::AtLocalTime(_) => chain.ledger.entries[index].waits_for = Some(Cause::LocalTime),
            Due::AfterQuietHours(hours, until) => {
                chain.ledger.put_off_for_quiet(index, hours, until, start)
            }
        }
        if let Some(recipient) = inline {
            chain.inline_bytes += recipient.address.text().len() + recipient.variables.0.len();
            chain.inline.push(recipient);
        }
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

    /// Takes the full batches, and all that are partly filled.
    pub fn take_all(&mut self, is_end: bool) -> Vec<Batch> {
        for (destination, chain) in &mut self.chains {
            if chain.members.is_empty() {
                continue;
            }
            let small = is_end && chain.next_seq == 0 && chain.members.len() <= SMALL;
            self.cut.push(chain.cut(self.broadcast, destination, small));
        }
        self.take_full()
    }
}

impl Chain {
    fn cut(&mut self, broadcast: &Broadcast, destination: &Destination, small: bool) -> Batch {
        let next = Self {
            next_seq: self.next_seq + 1,
            last: self.members.last().copied(),
            ..Self::default()
        };
        let Self {
            next_seq: seq,
            members,
            ledger,
            inline,
            ..
        } = std::mem::replace(self, next);
        let lane = LaneId {
            app: broadcast.app.clone(),
            destination: destination.clone(),
        };
        let inline = (!inline.is_empty()).then_some(inline);
        Batch {
            id: BatchId {
                broadcast: broadcast.id,
                lane,
                seq,
            },
            small,
            members,
            inline,
            ledger,
            epoch: 0,
        }
    }
}
