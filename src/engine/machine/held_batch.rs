//! A leased batch in memory. Each pending recipient is in one place: waiting, being loaded, loaded,
//! or in a call.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::protocol::{Addresses, Call, Hold, Places, Prepared};
use super::recorder::{Recorder, Tenure};
use super::ruling::{Allowance, Rules, Ruling};
use super::waiting::Waiting;
use crate::channel::Answer;
use crate::domain::{
    Batch, Delivery, ProviderMessage, QuietHours, Reason, RecipientState, Subscription,
    SubscriptionKey, Time, Unsent,
};
use crate::engine::clock::Now;
use crate::flow::{Health, Ticket};
use crate::store::{Checkpoint, Deactivation, Postponement};

/// An address that has waited this long for its turn is checked against the audience again.
const RELOAD_AFTER: Duration = Duration::from_secs(1);
/// How long retries that the budget refuses are put off, on average.
const DEFERRAL: Duration = Duration::from_secs(1);

pub struct Loaded<R> {
    pub index: usize,
    pub prepared: Prepared<R>,
    pub loaded_at: Instant,
    /// An at-most-once call waits for the checkpoint with this serial, which says that it may have
    /// been made.
    needs_serial: i64,
}

/// A load that has been asked for and not yet answered.
struct Loading {
    /// The addresses were read no earlier than this.
    since: Instant,
    indices: Vec<usize>,
}

pub struct HeldBatch<R> {
    pub number: u64,
    batch: Batch,
    delivery: Delivery,
    pub recorder: Recorder,
    allowances: Vec<Allowance>,
    /// The subscriptions as they were read when the broadcast was accepted.
    found: Option<(Instant, Vec<Subscription>)>,
    waiting: Waiting,
    loading: Option<Loading>,
    loaded: VecDeque<Loaded<R>>,
    /// At-most-once recipients that are loaded or in a call. Checkpoints store them as `Calling`.
    intents: BTreeSet<usize>,
    /// When the batch got the permit for its next call. It keeps the permit while it loads, or a
    /// slow lane would starve.
    pub permit: Option<Instant>,
    pub in_flight: usize,
    pub load_has_failed: bool,
}

impl<R> HeldBatch<R> {
    pub fn new(
        number: u64,
        mut batch: Batch,
        delivery: Delivery,
        found: Vec<Subscription>,
        leased_at: Instant,
        now: Time,
    ) -> Self {
        let recorder = Recorder::new(batch.ledger.tally(), leased_at);
        batch.ledger.forget_calls(now);
        let mut waiting = Waiting::default();
        for (index, entry) in batch.ledger.entries.iter().enumerate() {
            waiting.add(index, entry, now);
        }
        Self {
            number,
            allowances: vec![Allowance::default(); batch.members.len()],
            batch,
            delivery,
            recorder,
            found: (!found.is_empty()).then_some((leased_at, found)),
            waiting,
            loading: None,
            loaded: VecDeque::new(),
            intents: BTreeSet::new(),
            permit: None,
            in_flight: 0,
            load_has_failed: false,
        }
    }

    pub fn size(&self) -> usize {
        self.batch.members.len()
    }

    pub fn quiet_hours(&self) -> Option<QuietHours> {
        self.batch.ledger.quiet_hours
    }

    pub fn may_call(&self, lease: Duration, now: Instant) -> bool {
        self.recorder.tenure == Tenure::Held && !self.recorder.has_lapsed(lease, now)
    }

    pub fn has_unloaded(&self) -> bool {
        self.waiting.has_due()
    }

    pub fn has_work(&self) -> bool {
        self.has_unloaded() || self.loaded_or_loading() > 0
    }

    pub fn has_due_retry(&self) -> bool {
        let next = self.loaded.front();
        self.has_unloaded_retry() || next.is_some_and(|next| self.is_retry(next.index))
    }

    pub fn is_retry(&self, index: usize) -> bool {
        self.batch.ledger.entries[index].is_retry()
    }

    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// Returns true if the batch awaits neither an answer nor a load.
    pub fn is_at_rest(&self) -> bool {
        self.in_flight == 0 && !self.is_loading()
    }

    pub fn has_unloaded_retry(&self) -> bool {
        self.waiting.has_due_retry()
    }

    pub fn loaded_or_loading(&self) -> usize {
        match &self.loading {
            Some(loading) => self.loaded.len() + loading.indices.len(),
            None => self.loaded.len(),
        }
    }

    /// Queues the recipients that have become due, and unloads requests that have waited too long.
    pub fn refresh(&mut self, now: Now) {
        self.waiting.promote(&self.batch.ledger.entries, now.time);
        let is_stale = |loaded: &Loaded<R>| now.instant >= loaded.loaded_at + RELOAD_AFTER;
        if self.permit.is_none() && self.loaded.iter().any(is_stale) {
            self.unload(now);
        }
    }

    /// Starts to load up to `most` due recipients. It takes only retries if `untried_too` is false.
    pub fn begin_load(
        &mut self,
        most: usize,
        untried_too: bool,
        now: Instant,
    ) -> Option<Addresses> {
        let indices = if untried_too {
            self.waiting.take_due(most)
        } else {
            self.waiting.take_retries(most)
        };
        self.load(indices, now)
    }

    /// Starts to load one recipient as a probe. One whose access token was refused comes first,
    /// because only its second answer tells the breaker anything. The untried come next. Ties are
    /// broken at random, so that addresses which always hang do not keep being picked.
    pub fn begin_loading_probe(&mut self, now: Instant) -> Option<Addresses> {
        let allowances = &self.allowances;
        let entries = &self.batch.ledger.entries;
        let rank = |index: usize| {
            (
                !allowances[index].renewed_token,
                entries[index].attempts,
                fastrand::u32(..),
            )
        };
        let probe = self.waiting.take_best(rank)?;
        self.load(vec![probe], now)
    }

    fn load(&mut self, indices: Vec<usize>, now: Instant) -> Option<Addresses> {
        if indices.is_empty() {
            return None;
        }
        let fresh = self
            .found
            .take()
            .filter(|(found_at, _)| now < *found_at + RELOAD_AFTER);
        let (since, addresses) = match (&self.batch.inline, fresh) {
            (Some(inline), _) => {
                let recipients = indices.iter().map(|&index| inline[index].clone());
                (now, Addresses::Inline(recipients.collect()))
            }
            (None, Some((found_at, found))) => {
                let subscriptions = indices.iter().map(|&index| found[index].clone());
                (found_at, Addresses::Found(subscriptions.collect()))
            }
            (None, None) => {
                let keys = indices.iter().map(|&index| self.key_of(index));
                (now, Addresses::Stored(keys.collect()))
            }
        };
        self.loading = Some(Loading { since, indices });
        Some(addresses)
    }

    pub fn places_loading(&self) -> Option<Places> {
        Some(Places {
            batch: self.batch.id.clone(),
            indices: self.loading.as_ref()?.indices.clone(),
        })
    }

    fn key_of(&self, index: usize) -> SubscriptionKey {
        SubscriptionKey(self.batch.members[index])
    }

    pub fn finish_load(&mut self, requests: Option<Vec<Result<Prepared<R>, Unsent>>>, now: Now) {
        let Some(Loading { since, indices }) = self.loading.take() else {
            return;
        };
        let Some(requests) = requests else {
            self.load_has_failed = true;
            for index in indices {
                self.put_back(index, now);
            }
            return;
        };
        for (index, request) in indices.into_iter().zip(requests) {
            let prepared = match request {
                Ok(prepared) => prepared,
                Err(unsent) => {
                    self.leave_unsent(index, unsent, now);
                    continue;
                }
            };
            self.batch.ledger.entries[index].variant = prepared.variant;
            let mut loaded = Loaded {
                index,
                prepared,
                loaded_at: since,
                needs_serial: 0,
            };
            if self.delivery == Delivery::AtMostOnce {
                self.intents.insert(index);
                self.recorder.note_urgent_change(now.instant);
                loaded.needs_serial = self.recorder.serial + 1;
            }
            if self.is_retry(index) {
                self.loaded.push_front(loaded)
            } else {
                self.loaded.push_back(loaded)
            }
        }
    }

    fn leave_unsent(&mut self, index: usize, unsent: Unsent, now: Now) {
        match unsent {
            Unsent::Ends(state) => self.set_state(index, state, now),
            Unsent::TemplateFailed(text) => {
                self.batch
                    .ledger
                    .quote(index, &ProviderMessage { status: None, text });
                self.set_state(index, RecipientState::Failed(Reason::Template), now);
            }
            Unsent::Quiet { hours, until } => {
                self.batch
                    .ledger
                    .put_off_for_quiet(index, hours, until, now.time);
                self.recorder.note_change(now.instant);
                self.put_back(index, now);
            }
        }
    }

    /// Returns the recipient that could be called at once.
    pub fn next(&self) -> Option<&Loaded<R>> {
        self.loaded
            .front()
            .filter(|next| next.needs_serial <= self.recorder.stored_serial)
    }

    pub fn begin_call(
        &mut self,
        hold: Hold,
        ticket: Ticket,
        permitted_at: Instant,
    ) -> Option<(Call, R)> {
        let loaded = self.loaded.pop_front()?;
        self.in_flight += 1;
        let call = Call {
            hold,
            index: loaded.index,
            ticket,
            bytes: loaded.prepared.bytes,
            registered_at: loaded.prepared.registered_at,
            loaded_at: loaded.loaded_at,
            permitted_at,
        };
        Some((call, loaded.prepared.request))
    }

    pub fn unload(&mut self, now: Now) {
        while let Some(loaded) = self.loaded.pop_front() {
            self.put_back(loaded.index, now);
        }
    }

    fn put_back(&mut self, index: usize, now: Now) {
        if self.intents.remove(&index) {
            self.recorder.note_change(now.instant);
        }
        self.waiting
            .add(index, &self.batch.ledger.entries[index], now.time);
    }

    fn set_state(&mut self, index: usize, state: RecipientState, now: Now) {
        self.batch.ledger.entries[index].set(state, now.time);
        self.recorder.note_change(now.instant);
    }

    /// Ends a call, and lets its recipient wait again unless it has an outcome. This also undoes a
    /// call that was not made after all.
    pub fn take_back(&mut self, call: &Call, now: Now) {
        self.in_flight -= 1;
        self.put_back(call.index, now);
    }

    /// Applies an answer to its recipient. Returns the ruling, and whether the recipient had been
    /// tried before.
    pub fn take_answer(
        &mut self,
        call: &Call,
        answer: &Answer,
        rules: &Rules,
        now: Now,
    ) -> (Ruling, bool) {
        let Call {
            index,
            registered_at,
            ..
        } = *call;
        let entry = &mut self.batch.ledger.entries[index];
        let was_tried = entry.attempts > 0;
        let mut ruling = rules.apply(answer, entry, &mut self.allowances[index], registered_at);
        if ruling.is_attempt {
            self.batch.ledger.quote(index, &answer.words);
            self.recorder.note_change(now.instant);
        }
        if let Some((status, registered_at)) = ruling.deactivate.zip(registered_at) {
            self.recorder.note_dead(Deactivation {
                key: self.key_of(index),
                registered_at,
                status,
            });
        }
        // The recipient is blamed for hanging only if some call in its batch has been answered.
        // Otherwise the provider may be what hangs.
        let entries = &self.batch.ledger.entries;
        if ruling.health == Health::SilentAgain
            && entries.iter().all(|entry| entry.status.is_none())
        {
            ruling.health = Health::Silent;
        }
        self.take_back(call, now);
        (ruling, was_tried)
    }

    /// Ends each waiting recipient, due or not, for whom `ending` returns a state. `ending` is
    /// given the recipient's `since` and last failure.
    pub fn end_waiting(
        &mut self,
        now: Now,
        ending: impl Fn(Time, Option<Reason>) -> Option<RecipientState>,
    ) {
        for index in self.waiting.take_all() {
            if let RecipientState::Waiting {
                since,
                last_failure,
                ..
            } = self.batch.ledger.entries[index].state
                && let Some(ending) = ending(since, last_failure)
            {
                self.set_state(index, ending, now);
            }
            self.put_back(index, now);
        }
    }

    /// Puts off every due retry, or gives it up if its time has run out. Returns how many there
    /// were.
    pub fn defer_retries(&mut self, rules: &Rules, now: Now) -> usize {
        self.unload(now);
        let retries = self.waiting.take_retries(usize::MAX);
        let due = now.time + DEFERRAL.mul_f64(0.5 + fastrand::f64());
        for &index in &retries {
            if let RecipientState::Waiting {
                since,
                last_failure: Some(reason),
                ..
            } = self.batch.ledger.entries[index].state
            {
                let state = if rules.time_left(since).is_zero() {
                    RecipientState::Failed(reason)
                } else {
                    RecipientState::Waiting {
                        due,
                        since,
                        last_failure: Some(reason),
                    }
                };
                self.set_state(index, state, now);
            }
            self.put_back(index, now);
        }
        retries.len()
    }

    /// Returns the checkpoint to write now, if one is due. `postponement` applies only to the last
    /// checkpoint, which gives the batch back.
    pub fn checkpoint(
        &mut self,
        lease: Duration,
        postponement: Option<Postponement>,
        now: Now,
    ) -> Option<Checkpoint> {
        if !self.recorder.is_due(lease, now.instant) {
            return None;
        }
        let checkpoint = if self.recorder.tenure == Tenure::Leaving {
            Checkpoint::giving_back(&self.batch, postponement, now.time)
        } else if self.intents.is_empty() {
            Checkpoint::holding(&self.batch, now.time + lease)
        } else {
            let mut marked = self.batch.clone();
            for &index in &self.intents {
                marked.ledger.entries[index].state = RecipientState::Calling;
            }
            Checkpoint::holding(&marked, now.time + lease)
        };
        Some(self.recorder.begin(checkpoint, now.instant))
    }
}
