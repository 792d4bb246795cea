//! A ledger as it is stored: a list of sections, each with a tag and a length. Most sections hold
//! one member of every entry. A reader skips a section that it does not know, and takes the default
//! for one that is absent, so a later format can add a member without rewriting any ledger.

use bytes::Bytes;
use jiff::civil;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ledger::{Entry, Ledger};
use crate::domain::{QuietHours, Time};

/// The first byte of every packed ledger.
pub const LEDGER_MARK: u8 = 0;

/// A tag is stored as its number, which must never be used for anything else.
#[derive(Clone, Copy)]
enum Tag {
    States = 0,
    Attempts = 1,
    Strikes = 2,
    Statuses = 3,
    PhraseNumbers = 4,
    Phrases = 5,
    Times = 6,
    Causes = 7,
    Variants = 8,
    QuietHours = 9,
    AddressMarks = 10,
    SecondQuietHours = 11,
}

#[derive(Default)]
struct Writer(Vec<(u8, Bytes)>);

impl Writer {
    fn add(&mut self, tag: Tag, value: &impl Serialize) {
        let bytes = postcard::to_stdvec(value).expect("a ledger is plain data");
        self.0.push((tag as u8, bytes.into()));
    }

    /// Leaves the section out if it would hold only defaults.
    fn add_list<T: Serialize + Default + PartialEq>(
        &mut self,
        tag: Tag,
        values: impl Iterator<Item = T>,
    ) {
        let values: Vec<T> = values.collect();
        if values.iter().any(|value| *value != T::default()) {
            self.add(tag, &values);
        }
    }
}

struct Reader<'a>(Vec<(u8, &'a [u8])>);

impl Reader<'_> {
    fn read<T: DeserializeOwned + Default>(&self, tag: Tag) -> postcard::Result<T> {
        match self.0.iter().find(|(stored, _)| *stored == tag as u8) {
            Some((_, bytes)) => postcard::from_bytes(bytes),
            None => Ok(T::default()),
        }
    }

    fn fill<T: DeserializeOwned>(
        &self,
        tag: Tag,
        entries: &mut [Entry],
        mut set: impl FnMut(&mut Entry, T),
    ) -> postcard::Result<()> {
        let values: Vec<T> = self.read(tag)?;
        for (entry, value) in entries.iter_mut().zip(values) {
            set(entry, value);
        }
        Ok(())
    }
}

/// Yields each time as the milliseconds since the one before it, which mostly fit into one byte.
fn time_steps(entries: &[Entry]) -> impl Iterator<Item = Option<i64>> {
    let mut previous = 0;
    entries.iter().map(move |entry| {
        let Time(at) = entry.at?;
        let step = at - previous;
        previous = at;
        Some(step)
    })
}

impl Ledger {
    pub fn pack(&self) -> Vec<u8> {
        let entries = || self.entries.iter();
        let mut sections = Writer::default();
        let states: Vec<_> = entries().map(|entry| entry.state).collect();
        sections.add(Tag::States, &states);
        sections.add_list(Tag::Attempts, entries().map(|entry| entry.attempts));
        sections.add_list(Tag::Strikes, entries().map(|entry| entry.strikes));
        sections.add_list(Tag::Statuses, entries().map(|entry| entry.status));
        sections.add_list(Tag::PhraseNumbers, entries().map(|entry| entry.phrase));
        sections.add_list(Tag::Phrases, self.phrases.iter().map(String::as_str));
        sections.add_list(Tag::Times, time_steps(&self.entries));
        sections.add_list(Tag::Causes, entries().map(|entry| entry.waits_for));
        sections.add_list(Tag::Variants, entries().map(|entry| entry.variant));
        sections.add_list(Tag::AddressMarks, entries().map(|entry| entry.address_mark));
        if let Some(hours) = self.quiet_hours {
            sections.add(Tag::QuietHours, &Some([hours.from, hours.until]));
            if hours.second.is_some() {
                sections.add(Tag::SecondQuietHours, &hours.second);
            }
        }
        postcard::to_extend(&sections.0, vec![LEDGER_MARK]).expect("a ledger is plain data")
    }

    pub fn unpack(bytes: &[u8]) -> postcard::Result<Self> {
        let bytes = bytes
            .strip_prefix(&[LEDGER_MARK])
            .ok_or(postcard::Error::DeserializeBadEncoding)?;
        let sections = Reader(postcard::from_bytes(bytes)?);
        let states: Vec<_> = sections.read(Tag::States)?;
        let mut entries: Vec<_> = states.into_iter().map(Entry::new).collect();
        sections.fill(Tag::Attempts, &mut entries, |entry, value| {
            entry.attempts = value
        })?;
        sections.fill(Tag::Strikes, &mut entries, |entry, value| {
            entry.strikes = value
        })?;
        sections.fill(Tag::Statuses, &mut entries, |entry, value| {
            entry.status = value
        })?;
        sections.fill(Tag::PhraseNumbers, &mut entries, |entry, value| {
            entry.phrase = value
        })?;
        sections.fill(Tag::Causes, &mut entries, |entry, value| {
            entry.waits_for = value
        })?;
        sections.fill(Tag::Variants, &mut entries, |entry, value| {
            entry.variant = value
        })?;
        sections.fill(Tag::AddressMarks, &mut entries, |entry, value| {
            entry.address_mark = value
        })?;
        let mut previous = 0_i64;
        sections.fill(Tag::Times, &mut entries, |entry, step: Option<i64>| {
            if let Some(step) = step {
                previous = previous.saturating_add(step);
                entry.at = Some(Time(previous));
            }
        })?;
        let quiet_hours: Option<[civil::Time; 2]> = sections.read(Tag::QuietHours)?;
        let second = sections.read(Tag::SecondQuietHours)?;
        Ok(Self {
            entries,
            phrases: sections.read(Tag::Phrases)?,
            quiet_hours: quiet_hours.map(|[from, until]| QuietHours {
                from,
                until,
                second,
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;
    use crate::domain::{Address, ProviderMessage, Reason, RecipientState};

    fn ledger_with_every_member() -> Ledger {
        let mut ledger = Ledger::default();
        (0..4).for_each(|_| ledger.push(Time(1)));
        ledger.entries[0].address_mark = Some(Address::Token("a".into()).mark());
        ledger.entries[1].set(RecipientState::Failed(Reason::Timeout), Time(9));
        ledger.entries[1].attempts = 2;
        ledger.entries[1].strikes = 1;
        ledger.entries[1].variant = Some(3);
        ledger.quote(
            1,
            &ProviderMessage {
                status: Some(503),
                text: "no".into(),
            },
        );
        ledger.entries[2].set(RecipientState::Cancelled(Some(Reason::Capped)), Time(7));
        let hours = QuietHours {
            from: time(22, 0, 0, 0),
            until: time(8, 0, 0, 0),
            second: None,
        };
        ledger.put_off_for_quiet(3, hours, Time(50), Time(5));
        ledger
    }

    #[test]
    fn the_packed_form_is_stable_and_whole() {
        let ledger = ledger_with_every_member();
        assert_eq!(
            hex::encode(ledger.pack()),
            "000b000e0400020200030504010c0064640001050400020000020504000100000307040001f70300000406040001000000050401026e6f060704000112010300070604000000010508060400010300000a0d040181204bc9a9c695b40000000913010832323a30303a30300830383a30303a3030"
        );
        assert_eq!(Ledger::unpack(&ledger.pack()).unwrap(), ledger);
    }

    #[test]
    fn a_section_of_a_later_format_is_skipped() {
        let ledger = ledger_with_every_member();
        let mut packed = ledger.pack();
        packed[1] += 1;
        packed.splice(2..2, [200, 3, 9, 9, 9]);
        assert_eq!(Ledger::unpack(&packed).unwrap(), ledger);
    }

    #[test]
    fn a_ledger_that_is_cut_short_is_unreadable() {
        let packed = ledger_with_every_member().pack();
        assert!((0..packed.len()).all(|length| Ledger::unpack(&packed[..length]).is_err()));
    }
}
