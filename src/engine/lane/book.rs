//! A held batch in memory: its ledger, who is taken for a call, and what the store does not know yet.

use std::time::Duration;

use tokio::time::Instant;

use super::ruling::{Allowance, Rules};
use crate::domain::{Batch, Reason, Standing, Time, Words};
use crate::store::Deactivation;

/// How long retries that the budget refuses are put off, on average.
const DEFERRAL: Duration = Duration::from_secs(1);

pub struct Book {
    pub batch: Batch,
    pub allowances: Vec<Allowance>,
    /// For each recipient that is staged or being called, how it stood before.
    taken: Vec<Option<Standing>>,
    /// When the oldest change was made that no checkpoint has picked up.
    pub changed_at: Option<Instant>,
    pub dead: Vec<Deactivation>,
}

impl Book {
    pub fn new(mut batch: Batch) -> Self {
        batch.ledger.forget_calls();
        let size = batch.members.len();
        Self {
            batch,
            allowances: vec![Allowance::default(); size],
            taken: vec![None; size],
            changed_at: None,
            dead: Vec::new(),
        }
    }

    fn touch(&mut self) {
        self.changed_at.get_or_insert_with(Instant::now);
    }

    pub fn due(&self, now: Time) -> impl Iterator<Item = usize> {
        let entries = self.batch.ledger.entries.iter().zip(&self.taken).enumerate();
        entries.filter_map(move |(index, (entry, taken))| {
            (taken.is_none() && matches!(entry.standing, Standing::Waiting { due, .. } if due <= now)).then_some(index)
        })
    }

    /// Someone untried if there is one, and at random, so that addresses which always hang do not keep being picked.
    /// Before them comes one whose access token was refused: only its second answer tells the breaker anything.
    pub fn probe(&self, now: Time) -> Option<usize> {
        self.due(now).min_by_key(|index| {
            (!self.allowances[*index].renewed_token, self.batch.ledger.entries[*index].attempts, fastrand::u32(..))
        })
    }

    pub fn has_answers(&self) -> bool {
        self.batch.ledger.entries.iter().any(|entry| entry.status.is_some())
    }

    pub fn take(&mut self, index: usize) {
        self.taken[index] = Some(self.batch.ledger.entries[index].standing);
    }

    /// Once this is stored, a crash makes the recipient `unknown`.
    pub fn mark_calling(&mut self, index: usize) {
        self.batch.ledger.entries[index].standing = Standing::Calling;
        self.touch();
    }

    /// Leaves the recipient as it was before it was taken.
    pub fn put_back(&mut self, index: usize) {
        let standing = &mut self.batch.ledger.entries[index].standing;
        if let Some(before) = self.taken[index].take().filter(|before| before != standing) {
            *standing = before;
            self.touch();
        }
    }

    pub fn end(&mut self, index: usize, standing: Standing) {
        (self.taken[index], self.batch.ledger.entries[index].standing) = (None, standing);
        self.touch();
    }

    pub fn quote(&mut self, index: usize, words: &Words) {
        self.batch.ledger.quote(index, words);
        self.touch();
    }

    /// Ends each who waits, due or not, for whom `verdict`, given its `since` and last failure, has an ending.
    pub fn settle(&mut self, verdict: impl Fn(Time, Option<Reason>) -> Option<Standing>) {
        for index in self.due(Time(i64::MAX)).collect::<Vec<_>>() {
            if let Standing::Waiting { since, last_failure, .. } = self.batch.ledger.entries[index].standing
                && let Some(ending) = verdict(since, last_failure)
            {
                self.end(index, ending);
            }
        }
    }

    pub fn is_retry(&self, index: usize) -> bool {
        self.batch.ledger.entries[index].strikes > 0
    }

    /// Puts off every due retry, or gives it up if its time has run out. Returns how many there were.
    pub fn defer_retries(&mut self, rules: &Rules) -> usize {
        let retries: Vec<_> = self.due(rules.now).filter(|index| self.is_retry(*index)).collect();
        let due = rules.now + DEFERRAL.mul_f64(0.5 + fastrand::f64());
        for index in &retries {
            if let Standing::Waiting { since, last_failure: Some(reason), .. } =
                self.batch.ledger.entries[*index].standing
            {
                let later = Standing::Waiting { due, since, last_failure: Some(reason) };
                self.end(*index, if rules.time_left(since).is_zero() { Standing::Failed(reason) } else { later });
            }
        }
        retries.len()
    }
}
