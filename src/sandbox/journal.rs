//! What the sandbox has seen, for tests and benchmarks to check Fanfare's counts against.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use serde_json::Value;

use super::service::Service;

const MAX_CALLS: usize = 300_000;
const MAX_MESSAGES: usize = 20_000;
const MAX_DISTINCT: usize = 10_000_000;

#[derive(Clone, Default, Serialize)]
pub struct Counts {
    #[serde(skip)]
    pub arrivals: u64,
    /// The calls that were looked at, which leaves out refused streams.
    pub calls: u64,
    pub accepted: u64,
    /// The calls that were accepted for a recipient who already had that broadcast.
    pub duplicates: u64,
    pub refused_streams: u64,
    pub connections: u64,
    pub unanswered: u64,
    pub unanswered_bytes: u64,
    pub peak_unanswered: u64,
    pub peak_unanswered_bytes: u64,
}

#[derive(Clone, Serialize)]
pub struct Call {
    /// Its arrival, in milliseconds since the Unix epoch.
    pub at: i64,
    pub service: Service,
    pub name: String,
    pub broadcast: Option<String>,
    /// The status that it got or will get. It is 0 for a recipient that hangs.
    pub status: u16,
}

#[derive(Clone, Serialize)]
pub struct Message {
    #[serde(flatten)]
    pub call: Call,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The id of the APNs key, or the public VAPID key, that it was signed with.
    pub signer: Option<String>,
    /// The payload, after decryption.
    pub payload: Value,
}

#[derive(Default)]
pub struct Journal {
    pub counts: BTreeMap<Service, Counts>,
    /// Only the latest calls and messages are kept.
    pub calls: VecDeque<Call>,
    pub messages: VecDeque<Message>,
    pub google_cloud_calls: u64,
    delivered: HashSet<u64>,
    hasher: RandomState,
}

impl Journal {
    pub fn of(&mut self, service: Service) -> &mut Counts {
        self.counts.entry(service).or_default()
    }

    pub fn note(&mut self, message: Message) {
        let call = message.call.clone();
        if (200..300).contains(&call.status) {
            if self.delivered.len() >= MAX_DISTINCT {
                self.delivered.clear();
            }
            let delivery = (call.service as u8, &call.name, &call.broadcast);
            let is_new = self.delivered.insert(self.hasher.hash_one(delivery));
            let counts = self.of(call.service);
            counts.accepted += 1;
            counts.duplicates += u64::from(!is_new && call.broadcast.is_some());
        }
        self.of(call.service).calls += 1;
        push(&mut self.calls, call, MAX_CALLS);
        push(&mut self.messages, message, MAX_MESSAGES);
    }

    /// Forgets everything but the counts of calls that are still unanswered.
    pub fn clear(&mut self) {
        let old = std::mem::take(self);
        for (service, counts) in old.counts {
            *self.of(service) = Counts {
                unanswered: counts.unanswered,
                unanswered_bytes: counts.unanswered_bytes,
                ..Counts::default()
            };
        }
    }
}

/// Appends `item`, and drops the oldest one if the queue is full.
pub fn push<T>(latest: &mut VecDeque<T>, item: T, capacity: usize) {
    if latest.len() >= capacity {
        latest.pop_front();
    }
    latest.push_back(item);
}
