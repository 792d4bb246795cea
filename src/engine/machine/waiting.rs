//! A held batch's recipients that wait for a call, by their index in it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::domain::{Entry, RecipientState, Time};

#[derive(Default)]
pub struct Waiting {
    retries: VecDeque<usize>,
    untried: VecDeque<usize>,
    later: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Waiting {
    /// Queues a recipient, unless it has ended.
    pub fn add(&mut self, index: usize, entry: &Entry, now: Time) {
        match entry.state {
            RecipientState::Waiting { due, .. } if due > now => {
                self.later.push(Reverse((due, index)))
            }
            RecipientState::Waiting { .. } if entry.is_retry() => self.retries.push_back(index),
            RecipientState::Waiting { .. } => self.untried.push_back(index),
            _ => {}
        }
    }

    /// Queues as due the recipients whose time has come.
    pub fn promote(&mut self, entries: &[Entry], now: Time) {
        while let Some(&Reverse((due, index))) = self.later.peek()
            && due <= now
        {
            self.later.pop();
            self.add(index, &entries[index], now);
        }
    }

    pub fn has_due(&self) -> bool {
        self.has_due_retry() || !self.untried.is_empty()
    }

    pub fn has_due_retry(&self) -> bool {
        !self.retries.is_empty()
    }

    /// Takes up to `most` due recipients. Retries come first.
    pub fn take_due(&mut self, most: usize) -> Vec<usize> {
        let mut taken = self.take_retries(most);
        let untried = self.untried.len().min(most - taken.len());
        taken.extend(self.untried.drain(..untried));
        taken
    }

    pub fn take_retries(&mut self, most: usize) -> Vec<usize> {
        self.retries.drain(..self.retries.len().min(most)).collect()
    }

    /// Takes the due recipient with the lowest `rank`.
    pub fn take_best<K: Ord>(&mut self, mut rank: impl FnMut(usize) -> K) -> Option<usize> {
        let due = self.untried.iter().chain(&self.retries).copied();
        let best = due.min_by_key(|index| rank(*index))?;
        self.untried.retain(|index| *index != best);
        self.retries.retain(|index| *index != best);
        Some(best)
    }

    /// Takes every recipient, due or not.
    pub fn take_all(&mut self) -> Vec<usize> {
        let mut all = self.take_due(usize::MAX);
        all.extend(self.later.drain().map(|Reverse((_, index))| index));
        all
    }
}
