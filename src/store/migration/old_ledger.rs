//! Reads a ledger of format 1 or 2. Format 1 packed it by position, and format 2 put annexes after
//! that.

use jiff::civil;
use serde::Deserialize;

use crate::domain::{
    Cause, Entry, Ledger, ProviderMessage, QuietHours, Reason, RecipientState, Time,
};

#[derive(Deserialize)]
struct OldLedger {
    entries: Vec<OldEntry>,
    phrases: Vec<String>,
}

#[derive(Deserialize)]
struct OldEntry {
    state: OldState,
    attempts: u32,
    strikes: u32,
    status: Option<u16>,
    phrase: Option<u8>,
}

#[derive(Deserialize)]
enum OldState {
    Waiting {
        due: Time,
        since: Time,
        last_failure: Option<Reason>,
    },
    Calling,
    Success,
    Failed(Reason),
    Cancelled,
}

#[derive(Deserialize)]
enum Annex {
    Format2 {
        notes: Vec<Note>,
        quiet_hours: Option<[civil::Time; 2]>,
    },
    Variants(Vec<u8>),
}

/// What format 2 added to each entry. A time is stored as the milliseconds since the previous time
/// in the list.
#[derive(Deserialize)]
enum Note {
    Nothing,
    Ended(i64),
    Cancelled(i64, Reason),
    WaitsFor(Cause),
}

impl From<OldState> for RecipientState {
    fn from(state: OldState) -> Self {
        match state {
            OldState::Waiting {
                due,
                since,
                last_failure,
            } => Self::Waiting {
                due,
                since,
                last_failure,
            },
            OldState::Calling => Self::Calling,
            OldState::Success => Self::Success,
            OldState::Failed(reason) => Self::Failed(reason),
            OldState::Cancelled => Self::Cancelled(None),
        }
    }
}

pub fn read(bytes: &[u8]) -> postcard::Result<Ledger> {
    let (old, mut rest) = postcard::take_from_bytes::<OldLedger>(bytes)?;
    let mut ledger = Ledger::default();
    for (index, old_entry) in old.entries.into_iter().enumerate() {
        let mut entry = Entry::new(old_entry.state.into());
        entry.attempts = old_entry.attempts;
        entry.strikes = old_entry.strikes;
        ledger.entries.push(entry);
        let phrase = old_entry
            .phrase
            .and_then(|place| old.phrases.get(usize::from(place)));
        ledger.quote(
            index,
            &ProviderMessage {
                status: old_entry.status,
                text: phrase.cloned().unwrap_or_default(),
            },
        );
    }
    while !rest.is_empty() {
        let (annex, after) = postcard::take_from_bytes(rest)?;
        rest = after;
        match annex {
            Annex::Format2 { notes, quiet_hours } => {
                take_notes(&mut ledger.entries, notes);
                ledger.quiet_hours = quiet_hours.map(QuietHours::new);
            }
            Annex::Variants(variants) => {
                for (entry, variant) in ledger.entries.iter_mut().zip(variants) {
                    entry.variant = Some(variant);
                }
            }
        }
    }
    Ok(ledger)
}

fn take_notes(entries: &mut [Entry], notes: Vec<Note>) {
    let mut previous = 0_i64;
    for (entry, note) in entries.iter_mut().zip(notes) {
        if let Note::Ended(step) | Note::Cancelled(step, _) = note {
            previous = previous.saturating_add(step);
            entry.at = Some(Time(previous));
        }
        match note {
            Note::Cancelled(_, reason) => entry.state = RecipientState::Cancelled(Some(reason)),
            Note::WaitsFor(cause) => entry.waits_for = Some(cause),
            Note::Nothing | Note::Ended(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_hex(text: &str) -> Ledger {
        read(&hex::decode(text.replace('_', "")).unwrap()).unwrap()
    }

    const OF_FORMAT_1: &str =
        "05_0002020000000000_0100000000_0200000000_0309020001f7030100_0400000000_01026e6f";

    #[test]
    fn a_ledger_of_format_1_keeps_its_states_and_words() {
        let ledger = read_hex(OF_FORMAT_1);
        let states = [
            RecipientState::Waiting {
                due: Time(1),
                since: Time(1),
                last_failure: None,
            },
            RecipientState::Calling,
            RecipientState::Success,
            RecipientState::Failed(Reason::Unknown),
            RecipientState::Cancelled(None),
        ];
        assert_eq!(
            Vec::from_iter(ledger.entries.iter().map(|entry| entry.state)),
            states
        );
        let failed = &ledger.entries[3];
        assert_eq!(
            (failed.attempts, failed.status, ledger.phrase(failed)),
            (2, Some(503), Some("no"))
        );
    }

    #[test]
    fn a_ledger_of_format_2_keeps_its_times_reasons_quiet_hours_and_variants() {
        let notes = "00_05_0305_00_0112_00_02030c_01_0832323a30303a3030_0830383a30303a3030";
        let ledger = read_hex(&format!("{OF_FORMAT_1}_{notes}_01_05_0100070100"));
        let entries = &ledger.entries;
        assert_eq!(entries[0].waits_for, Some(Cause::QuietHours));
        assert_eq!(
            (entries[2].at, entries[2].variant),
            (Some(Time(9)), Some(7))
        );
        assert_eq!(
            (entries[4].state, entries[4].at),
            (
                RecipientState::Cancelled(Some(Reason::Capped)),
                Some(Time(7))
            )
        );
        assert_eq!(ledger.quiet_hours.unwrap().from, civil::time(22, 0, 0, 0));
    }
}
