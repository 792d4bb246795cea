//! A ledger as it is stored: format 1's bytes, and then an annex with what format 2 adds. A node of format 1 reads the
//! first part and ignores the rest, so both can work on one plain broadcast, and no stored ledger needs rewriting.

use jiff::civil;
use serde::{Deserialize, Serialize};

use super::{Cause, Entry, Ledger, QuietHours, Reason, RecipientState, Time};

/// The variant is its version.
#[derive(Serialize, Deserialize)]
enum Annex {
    Format2 { notes: Vec<Note>, quiet_hours: Option<[civil::Time; 2]> },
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
        postcard::to_stdvec(&(self, annex)).expect("a ledger is plain data")
    }

    pub fn unpack(bytes: &[u8]) -> postcard::Result<Self> {
        let (mut ledger, rest) = postcard::take_from_bytes::<Self>(bytes)?;
        if rest.is_empty() {
            return Ok(ledger);
        }
        let (Annex::Format2 { notes, quiet_hours }, mut previous) = (postcard::from_bytes(rest)?, 0_i64);
        for (entry, note) in ledger.entries.iter_mut().zip(notes) {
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
        ledger.quiet_hours = quiet_hours.map(|[from, until]| QuietHours { from, until });
        Ok(ledger)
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
    }
}
