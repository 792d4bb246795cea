//! Decides what a lane asks the store for. A lane leases while it has room to start calls, and
//! never waits for a batch's slowest call.

use tokio::time::Instant;

use super::held_broadcast::HeldBroadcast;
use super::protocol::{Command, Queue};
use super::turns::Class;
use crate::domain::LaneId;
use crate::store::Wanted;

/// How many broadcasts of each size may be in line for permits.
const SMALL_PLACES: usize = 256;
pub const LARGE_PLACES: usize = 32;
/// Small batches are leased at least this many at a time, so that they share the write.
const SMALL_AT_ONCE: usize = 64;
const RETRIES_AT_ONCE: usize = 16;
/// A broadcast that holds this many batches with due recipients gets no more for its retries.
const MOST_BATCHES_IN_LINE: usize = 4;

#[derive(Clone, Copy, Default)]
struct Search {
    /// The store may have due batches in this queue.
    is_worthwhile: bool,
    /// When the lease under way was asked for, and for how many batches.
    under_way: Option<(Instant, usize)>,
}

#[derive(Default)]
pub struct Leasing {
    /// There is one search for each `Queue`.
    searches: [Search; 3],
}

impl Leasing {
    pub fn look_in(&mut self, queue: Queue) {
        self.searches[queue as usize].is_worthwhile = true;
    }

    pub fn look_everywhere(&mut self) {
        for search in &mut self.searches {
            search.is_worthwhile = true;
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.searches
            .iter()
            .any(|search| search.under_way.is_some())
    }

    pub fn has_more_to_ask(&self) -> bool {
        self.searches
            .iter()
            .any(|search| search.is_worthwhile && search.under_way.is_none())
    }

    /// Asks for a lease from each queue that may have batches, if there is room for them. While the
    /// breaker lets only `probes` through, there are no more places than probes.
    pub fn ask<'a, R: 'a>(
        &mut self,
        lane: &LaneId,
        held: impl Iterator<Item = &'a HeldBroadcast<R>> + Clone,
        probes: Option<usize>,
        now: Instant,
        commands: &mut Vec<Command<R>>,
    ) {
        let most_places = probes.unwrap_or(usize::MAX);
        let of_class = |class| {
            held.clone()
                .filter(move |broadcast| broadcast.class == class)
        };
        let room = |class, places: usize| {
            let taken = of_class(class)
                .filter(|broadcast| broadcast.takes_a_place())
                .count();
            places.min(most_places).saturating_sub(taken)
        };
        let large = |is_meant: fn(&HeldBroadcast<R>) -> bool| {
            of_class(Class::Large)
                .filter(|held| is_meant(held))
                .map(|held| held.active.broadcast.id)
                .collect::<Vec<_>>()
        };
        for queue in [Queue::Small, Queue::Large, Queue::Retries] {
            let search = &mut self.searches[queue as usize];
            if !search.is_worthwhile || search.under_way.is_some() {
                continue;
            }
            let lane = lane.clone();
            let (wanted, limit) = match queue {
                Queue::Small => {
                    let free_places = room(Class::Small, SMALL_PLACES);
                    if free_places < SMALL_AT_ONCE.min(most_places) {
                        continue;
                    }
                    let wanted = Wanted::Due {
                        lane,
                        small: true,
                        except: Vec::new(),
                    };
                    (wanted, free_places)
                }
                Queue::Large if room(Class::Large, LARGE_PLACES) == 0 => continue,
                // Large batches are leased one at a time, since the next few would all be the same
                // broadcast's.
                Queue::Large => {
                    let except = large(|held| !held.wants_a_batch());
                    let wanted = Wanted::Due {
                        lane,
                        small: false,
                        except,
                    };
                    (wanted, 1)
                }
                Queue::Retries => {
                    let of = large(|held| {
                        !held.gives_way
                            && (1..MOST_BATCHES_IN_LINE).contains(&held.batches_with_unloaded())
                    });
                    if of.is_empty() || probes.is_some() {
                        search.is_worthwhile = false;
                        continue;
                    }
                    (Wanted::HeldBefore { lane, of }, RETRIES_AT_ONCE)
                }
            };
            *search = Search {
                is_worthwhile: false,
                under_way: Some((now, limit)),
            };
            commands.push(Command::Lease {
                queue,
                wanted,
                limit,
            });
        }
    }

    /// Notes that a lease has been answered with `found` batches. Returns when it was asked for.
    pub fn finish(&mut self, queue: Queue, found: usize) -> Option<Instant> {
        let search = &mut self.searches[queue as usize];
        let (asked_at, limit) = search.under_way.take()?;
        search.is_worthwhile |= found == limit;
        Some(asked_at)
    }
}
