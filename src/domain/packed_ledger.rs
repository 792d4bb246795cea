//! A ledger as it is stored: format 1's bytes, and then annexes with what format 2 adds. A node of format 1 reads the
//! first part and ignores the rest, so both can work on one plain broadcast, and no stored ledger needs rewriting.

use jiff::civil;
use serde::{Deserialize, Serialize};

use super::{Cause, Entry, Ledger, QuietHours, Reason, RecipientState, Time};

/// Each begins with its position here, so new ones go at the end.
#[derive(Serialize, Deserialize)]
enum Annex {
    Format2 {
        notes: Vec<Note>,
        quiet_hours: Option<[civil::Time; 2]>,
    },
    /// One for each entry, if the broadcast has variants.
    Variants(Vec<u8>),
}

/// One for each entry. A time is in milliseconds after the one before it, which mostly takes one byte.
#[derive(Serialize, Deserialize)]
enum Note {
    Nothing,
    Ended(i64),
    Cancelled(i64, Reason),
    WaitsFor(Cause),
}

impl Ledger {
    pub fn pack(&self) -> Vec<u8> {
        let mut previous = 0;
        let note =
            |entry: &Entry| match (entry.at.map(|Time(at)| at - std::mem::replace(&mut previous, at)), entry.state) {
                (Some(step), RecipientState::Cancelled(Some(reason))) => Note::Cancelled(step, reason),
                (Some(step), _) => Note::Ended(step),
                (None, _) => entry.waits_for.map_or(Note::Nothing, Note::WaitsFor),
            };
        let quiet_hours = self.quiet_hours.map(|hours| [hours.from, hours.until]);
        let annex = Annex::Format2 { notes: self.entries.iter().map(note).collect(), quiet_hours };
        let packed = match self.entries.iter().map(|entry| entry.variant).collect() {
            Some(variants) => postcard::to_stdvec(&(self, annex, Annex::Variants(variants))),
            None => postcard::to_stdvec(&(self, annex)),
        };
        packed.expect("a ledger is plain data")
    }

    pub fn unpack(bytes: &[u8]) -> postcard::Result<Self> {
        let (mut ledger, mut rest) = postcard::take_from_bytes::<Self>(bytes)?;
        while !rest.is_empty() {
            let annex;
            (annex, rest) = postcard::take_from_bytes(rest)?;
            match annex {
                Annex::Format2 { notes, quiet_hours } => {
                    ledger.take_notes(notes);
                    ledger.quiet_hours = quiet_hours.map(|[from, until]| QuietHours { from, until });
                }
                Annex::Variants(all) => {
                    ledger.entries.iter_mut().zip(all).for_each(|(entry, own)| entry.variant = Some(own))
                }
            }
        }
        Ok(ledger)
    }

    fn take_notes(&mut self, notes: Vec<Note>) {
        let mut previous = 0_i64;
        for (entry, note) in self.entries.iter_mut().zip(notes) {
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
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    #[test]
    fn the_annex_is_stable_and_either_format_reads_the_other() {
        let mut ledger = Ledger::default();
        (0..4).for_each(|_| ledger.push(Time(1)));
        ledger.entries[1].set(RecipientState::Success, Time(9));
        ledger.entries[2].set(RecipientState::Cancelled(Some(Reason::Capped)), Time(7));
        let hours = QuietHours { from: time(22, 0, 0, 0), until: time(8, 0, 0, 0) };
        ledger.put_off_for_quiet(3, hours, Time(50), Time(5));
        let (packed, of_format_1) = (ledger.pack(), postcard::to_stdvec(&ledger).unwrap());
        let annex = "00_04_00_0112_02030c_0305_01_0832323a30303a3030_0830383a30303a3030".replace('_', "");
        assert_eq!(hex::encode(packed.strip_prefix(&*of_format_1).unwrap()), annex);
        assert_eq!(Ledger::unpack(&packed).unwrap(), ledger);

        let older: Ledger = postcard::from_bytes(&packed).unwrap();
        assert_eq!((older.tally().success, older.tally().cancelled, older.entries[1].at), (1, 1, None));
        assert_eq!(Ledger::unpack(&of_format_1).unwrap(), older);

        ledger.entries.iter_mut().zip([1, 0, 7, 1]).for_each(|(entry, variant)| entry.variant = Some(variant));
        assert_eq!(ledger.pack(), [packed, vec![1, 4, 1, 0, 7, 1]].concat());
        assert_eq!(Ledger::unpack(&ledger.pack()).unwrap(), ledger);
    }
}
