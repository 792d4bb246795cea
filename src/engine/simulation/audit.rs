//! What the providers saw in a run, and the promises that it is held to.

use std::collections::{BTreeMap, BTreeSet};

use super::model_store::ModelStore;
use super::scenario::{Happening, SOUND, Scenario, Send};
use crate::channel::Verdict;
use crate::domain::{BroadcastId, Delivery, Reason, RecipientState, Status, Tally};

/// Every node knows of a change after this long, which covers a poll and a slow read.
const KNOWN_AFTER: i64 = 250;
const UNRECORDED: i64 = 250;
const ADDRESS_LIFE: i64 = 2000;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: i64,
    pub answered_at: i64,
    pub node: usize,
    pub lane: usize,
    pub send: usize,
    pub device: usize,
    pub verdict: Verdict,
}

pub struct Sent {
    pub id: BroadcastId,
    pub send: Send,
    pub at: i64,
    pub ended_at: Option<i64>,
    /// No call may be made for the send after this time.
    pub stopped_at: Option<i64>,
}

#[derive(Default)]
pub struct Audit {
    pub sent: Vec<Sent>,
    pub calls: Vec<Call>,
    pub handed_over: BTreeMap<usize, i64>,
    pub muted: BTreeMap<usize, i64>,
    pub are_quiet_hours_lifted: bool,
    pub held_since: Option<i64>,
    /// When a node lost what it had not recorded, or its hold on the store.
    pub losses: Vec<i64>,
    pub loads: usize,
    pub loaded: usize,
    pub leases: usize,
    pub checkpoints: usize,
    pub ticks: usize,
    /// The successes that Prometheus would show.
    pub counted_successes: u64,
    pub breaker_openings: usize,
    pub deferred_retries: usize,
    pub shared_pauses: usize,
    pub most_in_flight: usize,
}

impl Audit {
    pub fn calls_of(&self, send: usize) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.send == send)
    }

    pub fn check_call(&self, call: &Call, in_flight: usize, scenario: &Scenario) {
        let Sent {
            send,
            stopped_at,
            at,
            ..
        } = &self.sent[call.send];
        let limits = &scenario.limits;
        let lane = call.lane;
        let is_past =
            |since: Option<i64>, grace| since.is_some_and(|since| call.at > since + grace);
        assert!(
            in_flight <= limits.concurrency,
            "promise 5: calls are bounded"
        );
        assert!(
            in_flight == 1 || in_flight * super::scenario::REQUEST_BYTES <= limits.window_bytes,
            "promise 5: bytes are bounded"
        );
        assert!(
            send.devices.contains(&call.device),
            "promise 7: not in the audience: {call:?}"
        );
        assert!(
            lane == SOUND || !send.leaves_out_troubled,
            "promise 7: left out: {call:?}"
        );
        assert!(
            !is_past(self.handed_over.get(&call.device).copied(), ADDRESS_LIFE),
            "promise 7: the next user's: {call:?}"
        );
        if send.has_category {
            assert!(
                !is_past(self.muted.get(&call.device).copied(), ADDRESS_LIFE),
                "promise 7: it is muted: {call:?}"
            );
            let is_quiet = scenario
                .quiet_hours
                .as_ref()
                .is_some_and(|hours| hours.contains(&call.at));
            assert!(
                !is_quiet || self.are_quiet_hours_lifted,
                "promise 7: in quiet hours: {call:?}"
            );
        }
        assert!(
            !is_past(send.expires_in.map(|span| at + span), -1),
            "after its expiry: {call:?}"
        );
        // A node that wakes from a freeze has not polled yet.
        if self.losses.is_empty() {
            assert!(
                !is_past(*stopped_at, KNOWN_AFTER),
                "after a pause or a cancel: {call:?}"
            );
            assert!(
                lane == SOUND || !is_past(self.held_since, KNOWN_AFTER),
                "against a hold: {call:?}"
            );
        }
    }

    pub fn check_end(&self, store: &ModelStore, scenario: &Scenario) {
        let mut all = Tally::default();
        for (number, sent) in self.sent.iter().enumerate() {
            let totals = store.totals(sent.id);
            let ending = store.broadcasts[&sent.id]
                .ending
                .as_ref()
                .expect("promise 1: every broadcast ends");
            assert_eq!(
                ending.totals, totals,
                "promise 2: the stats are the ledgers' sum"
            );
            all += &totals.sum();
            for device in sent.send.devices.clone() {
                self.check_recipient(number, device, store, scenario);
            }
        }
        self.check_caps(store, scenario);
        self.check_families(store);
        assert!(
            self.counted_successes <= all.success,
            "promise 2: nobody is counted twice"
        );
        if self.losses.is_empty() {
            assert_eq!(
                self.counted_successes, all.success,
                "promise 2: the metrics are the stats"
            );
        }
        let is_dead = |call: &&Call| matches!(call.verdict, Verdict::Gone(_) | Verdict::BadAddress);
        for (device, subscription) in store.subscriptions.iter().enumerate() {
            let was_called_dead = self
                .calls
                .iter()
                .filter(is_dead)
                .any(|call| call.device == device && call.at >= subscription.registered_at.0);
            assert!(
                subscription.status == Status::Active || was_called_dead,
                "promise 4: device {device} was good"
            );
        }
        let in_calls = self
            .calls
            .iter()
            .map(|call| call.answered_at - call.at)
            .sum::<i64>() as usize;
        let happenings = scenario.happenings.len();
        let longest = self
            .sent
            .iter()
            .filter_map(|sent| sent.ended_at)
            .max()
            .unwrap_or(0) as usize;
        let allowed = self.leases
            + self.loads
            + (in_calls + longest * (store.rows.len() + happenings)) / 75
            + store.rows.len();
        assert!(
            self.checkpoints <= allowed,
            "promise 8: writes follow batches and time, not recipients"
        );
    }

    fn check_caps(&self, store: &ModelStore, scenario: &Scenario) {
        let cap = scenario.cap.unwrap_or(i64::MAX) as usize;
        for user in 0..scenario.devices.len().div_ceil(2) {
            let own = self
                .calls
                .iter()
                .filter(|call| call.device / 2 == user && self.sent[call.send].send.has_category);
            let called: BTreeSet<_> = own.map(|call| call.send).collect();
            assert!(
                called.len() <= cap,
                "promise 7: user {user} is over the cap: {called:?}"
            );
            let is_capped = |send: &usize| {
                let mut entries = store
                    .rows_of(self.sent[*send].id)
                    .flat_map(|row| row.batch.members.iter().zip(&row.batch.ledger.entries));
                entries.any(|(member, entry)| {
                    (member - 1) / 2 == user as i64 && entry.outcome().1 == Some(Reason::Capped)
                })
            };
            let capped: BTreeSet<_> = (0..self.sent.len()).filter(is_capped).collect();
            assert!(
                capped.is_disjoint(&called),
                "promise 1: user {user} got a broadcast on only some devices"
            );
            let is_theirs = |Sent { send, .. }: &&Sent| {
                send.has_category && send.devices.clone().any(|device| device / 2 == user)
            };
            let others = self.sent.iter().filter(is_theirs).count() - capped.len();
            assert!(
                capped.is_empty() || others >= cap,
                "promise 1: user {user} was capped early"
            );
        }
    }

    /// Checks that the newest text is the last that a device gets.
    fn check_families(&self, store: &ModelStore) {
        let broadcast_of = |call: &Call| &store.broadcasts[&self.sent[call.send].id];
        for newer in self
            .calls
            .iter()
            .filter(|call| self.sent[call.send].send.replaces.is_some())
        {
            let correction = broadcast_of(newer);
            let is_withdrawn = |call: &&Call| {
                let earlier = broadcast_of(call);
                earlier.founder() == correction.founder()
                    && earlier.position() < correction.position()
            };
            for older in self.calls.iter().filter(is_withdrawn) {
                // A node that has lost its hold cannot say when its calls were answered.
                let over_at = if self.losses.is_empty() {
                    older.answered_at
                } else {
                    older.at
                };
                assert!(
                    over_at <= newer.at,
                    "promise 7: the withdrawn text came last: {older:?} and {newer:?}"
                );
            }
        }
    }

    fn check_recipient(
        &self,
        number: usize,
        device: usize,
        store: &ModelStore,
        scenario: &Scenario,
    ) {
        let Sent { id, send, .. } = &self.sent[number];
        let who = format_args!("send {number}, device {device}");
        let mut entries = store
            .rows_of(*id)
            .flat_map(|row| row.batch.members.iter().zip(&row.batch.ledger.entries));
        let mut own = || {
            entries
                .find(|(member, _)| **member == device as i64 + 1)
                .map(|(_, entry)| entry)
        };
        let entry = own();
        let is_cancelled = store.broadcasts[id].control.cancelled;
        assert!(own().is_none(), "promise 2: {who} is listed twice");
        let calls: Vec<_> = self
            .calls_of(number)
            .filter(|call| call.device == device)
            .collect();
        let is_sound = scenario.devices[device].lane == SOUND;
        let has_left = self.handed_over.contains_key(&device);
        let was_ever_dead = scenario.devices[device]
            .script
            .iter()
            .any(|verdict| matches!(verdict, Verdict::Gone(_) | Verdict::BadAddress));
        let Some(entry) = entry else {
            let is_left_out = !is_sound && send.leaves_out_troubled;
            assert!(
                is_cancelled || has_left || was_ever_dead || is_left_out,
                "promise 1: {who} was never listed"
            );
            return assert!(
                calls.is_empty(),
                "promise 2: {who} was called, and is not counted"
            );
        };

        let accepted: Vec<_> = calls
            .iter()
            .filter(|call| call.verdict == Verdict::Accepted)
            .collect();
        for earlier in &accepted[..accepted.len().saturating_sub(1)] {
            let is_excused = self.losses.iter().any(|loss| *loss >= earlier.at);
            assert!(
                is_excused && send.delivery == Delivery::AtLeastOnce,
                "promise 6: {who} got it twice: {calls:?}"
            );
        }
        let is_excused = match entry.state {
            RecipientState::Success => !accepted.is_empty(),
            RecipientState::Waiting { .. } | RecipientState::Calling => false,
            RecipientState::Cancelled(None) => is_cancelled,
            RecipientState::Cancelled(Some(Reason::LeftAudience)) => has_left,
            RecipientState::Cancelled(Some(Reason::Muted)) => {
                send.has_category && self.muted.contains_key(&device)
            }
            RecipientState::Cancelled(Some(_)) => send.has_category && scenario.cap.is_some(),
            RecipientState::Failed(Reason::Expired) => send.expires_in.is_some(),
            RecipientState::Failed(Reason::Unknown) => send.delivery == Delivery::AtMostOnce,
            RecipientState::Failed(Reason::Gone | Reason::InvalidAddress) => was_ever_dead,
            RecipientState::Failed(_) => {
                !is_sound || calls.iter().any(|call| call.verdict != Verdict::Accepted)
            }
        };
        assert!(
            entry.at.is_some() || !self.losses.is_empty(),
            "promise 2: {who}'s outcome has no time"
        );
        assert!(
            is_excused,
            "promises 1 and 3: {who} ended as {:?} after {calls:?}",
            entry.state
        );
        if self.losses.is_empty() {
            assert_eq!(
                entry.state == RecipientState::Success,
                !accepted.is_empty(),
                "promise 2: {who}: {calls:?}"
            );
            assert!(
                entry.attempts as usize <= calls.len(),
                "promise 2: {who}'s attempts"
            );
        }
    }

    /// Checks, at the moment of a crash, that no call began long after an answer that is still
    /// unrecorded. A slow store makes a lane's unrecorded answers older, but not more numerous.
    pub fn check_crash(&self, node: usize, lane: usize, began: i64, store: &ModelStore) {
        let is_unrecorded = |call: &&Call| {
            let mut entries = store
                .rows_of(self.sent[call.send].id)
                .flat_map(|row| row.batch.members.iter().zip(&row.batch.ledger.entries));
            entries.any(|(member, entry)| {
                *member == call.device as i64 + 1
                    && matches!(entry.state, RecipientState::Waiting { .. })
            })
        };
        let own = || {
            self.calls
                .iter()
                .filter(|call| (call.node, call.lane) == (node, lane) && call.at >= began)
        };
        let oldest = own()
            .filter(|call| call.verdict == Verdict::Accepted)
            .filter(is_unrecorded)
            .map(|call| call.answered_at)
            .min();
        if let Some(oldest) = oldest {
            assert!(
                own().all(|call| call.at <= oldest + UNRECORDED),
                "promise 6: calls began while an answer from {oldest} was unrecorded"
            );
        }
    }
}

pub fn is_disturbing(happening: &Happening) -> bool {
    match happening {
        Happening::Crash(_) | Happening::Freeze(..) | Happening::SlowWrites(_) => true,
        Happening::StoreWeather(longest, failing) => *longest > 2 || *failing > 0.0,
        _ => false,
    }
}
