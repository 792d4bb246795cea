//! A batch's record of each recipient. It is stored packed with `postcard`, so the order of members and variants
//! is part of the stored format.

use serde::{Deserialize, Serialize};

use super::{Outcome, Reason, Tally, Time};

const MAX_PHRASES: usize = 64;
const MAX_PHRASE_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecipientState {
    Waiting {
        due: Time,
        /// When the clock for giving up started; until a first failure, when the recipient was first due.
        since: Time,
        last_failure: Option<Reason>,
    },
    /// An at-most-once call may be under way.
    Calling,
    Success,
    Failed(Reason),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub state: RecipientState,
    pub attempts: u32,
    /// The attempts that count towards `retry.attempts`.
    pub strikes: u32,
    pub status: Option<u16>,
    phrase: Option<u8>,
}

impl Entry {
    pub fn is_retry(&self) -> bool {
        self.strikes > 0
    }

    pub fn outcome(&self) -> (Outcome, Option<Reason>) {
        match self.state {
            RecipientState::Waiting { last_failure, .. } => (Outcome::Pending, last_failure),
            RecipientState::Calling => (Outcome::Pending, None),
            RecipientState::Success => (Outcome::Success, None),
            RecipientState::Failed(reason) => (Outcome::Failed, Some(reason)),
            RecipientState::Cancelled => (Outcome::Cancelled, None),
        }
    }
}

/// How a recipient ends for whom no request can be made.
pub struct Unsent {
    pub state: RecipientState,
    pub cause: Option<String>,
}

impl From<RecipientState> for Unsent {
    fn from(state: RecipientState) -> Self {
        Self { state, cause: None }
    }
}

/// What a provider said, or what happened instead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub status: Option<u16>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    /// Providers repeat themselves, so each phrase is kept once.
    phrases: Vec<String>,
}

impl Ledger {
    pub fn push(&mut self, due: Time) {
        let state = RecipientState::Waiting { due, since: due, last_failure: None };
        self.entries.push(Entry { state, attempts: 0, strikes: 0, status: None, phrase: None });
    }

    /// Once the table of phrases is full, only the status is kept.
    pub fn quote(&mut self, index: usize, words: &Words) {
        let text =
            &words.text[..words.text.char_indices().nth(MAX_PHRASE_CHARS).map_or(words.text.len(), |(at, _)| at)];
        let mut phrase = self.phrases.iter().position(|known| known == text);
        if phrase.is_none() && !text.is_empty() && self.phrases.len() < MAX_PHRASES {
            phrase = Some(self.phrases.len());
            self.phrases.push(text.to_owned());
        }
        let entry = &mut self.entries[index];
        (entry.status, entry.phrase) = (words.status, phrase.and_then(|at| at.try_into().ok()));
    }

    pub fn phrase(&self, entry: &Entry) -> Option<&str> {
        self.phrases.get(usize::from(entry.phrase?)).map(String::as_str)
    }

    /// Calls that an earlier owner began and never recorded may have arrived.
    pub fn forget_calls(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.state == RecipientState::Calling) {
            entry.state = RecipientState::Failed(Reason::Unknown);
        }
    }

    /// Ends each waiting recipient for whom `verdict`, given its `since` and last failure, has an ending.
    pub fn settle(&mut self, verdict: impl Fn(Time, Option<Reason>) -> Option<RecipientState>) {
        for entry in &mut self.entries {
            if let RecipientState::Waiting { since, last_failure, .. } = entry.state {
                entry.state = verdict(since, last_failure).unwrap_or(entry.state);
            }
        }
    }

    /// The earliest `due` and the earliest `since` among those who wait.
    pub fn earliest(&self) -> Option<(Time, Time)> {
        let waiting = self.entries.iter().filter_map(|entry| match entry.state {
            RecipientState::Waiting { due, since, .. } => Some((due, since)),
            _ => None,
        });
        waiting.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        for entry in &self.entries {
            tally.attempts += u64::from(entry.attempts);
            match entry.state {
                RecipientState::Waiting { .. } | RecipientState::Calling => tally.pending += 1,
                RecipientState::Success => tally.success += 1,
                RecipientState::Failed(reason) => *tally.failures.entry(reason).or_default() += 1,
                RecipientState::Cancelled => tally.cancelled += 1,
            }
        }
        tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_packed_form_is_stable() {
        let mut ledger = Ledger::default();
        (0..5).for_each(|_| ledger.push(Time(1)));
        let ended = [
            RecipientState::Calling,
            RecipientState::Success,
            RecipientState::Failed(Reason::Unknown),
            RecipientState::Cancelled,
        ];
        ledger.entries[1..].iter_mut().zip(ended).for_each(|(entry, state)| entry.state = state);
        ledger.entries[3].attempts = 2;
        ledger.quote(3, &Words { status: Some(503), text: "no".into() });
        let packed = "05_0002020000000000_0100000000_0200000000_0309020001f7030100_0400000000_01026e6f";
        assert_eq!(hex::encode(postcard::to_stdvec(&ledger).unwrap()), packed.replace('_', ""));
    }

    #[test]
    fn a_talkative_provider_cannot_grow_a_batch_without_bound() {
        let mut ledger = Ledger::default();
        for index in 0..1000 {
            ledger.push(Time(0));
            ledger.quote(index, &Words { status: Some(400), text: format!("{index} {}", "é".repeat(1000)) });
        }
        assert_eq!(ledger.phrases.len(), MAX_PHRASES);
        assert_eq!(ledger.phrase(&ledger.entries[0]).unwrap().chars().count(), MAX_PHRASE_CHARS);
        assert_eq!((ledger.entries[999].status, ledger.phrase(&ledger.entries[999])), (Some(400), None));
    }
}
