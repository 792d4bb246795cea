//! Turns the next due recipients into requests. Addresses are loaded and checked against the audience here, shortly
//! before every attempt, so that a message never follows a device to its next user.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{LocalBoxFuture, ready};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::run::Run;
use crate::domain::{Address, Channel, Delivery, Reason, Standing, Status, Subscription, SubscriptionKey, Time};
use crate::engine::roster::STAGE_LIFE;
use crate::provider::{Rendered, Request};
use crate::store::Result;

/// Encryption goes to other threads in pieces of this many messages.
const PIECE: usize = 32;

/// Whom a request is for.
pub struct Addressee {
    pub index: usize,
    pub address: Address,
    /// `None` for an inline recipient.
    pub registered_at: Option<Time>,
    pub loaded_at: Instant,
}

type Piece = Vec<(Addressee, Option<Request>)>;

/// Recipients that are taken and not yet called.
pub struct Stage<'a> {
    run: &'a Run,
    waiting: VecDeque<usize>,
    ready: VecDeque<(Addressee, Request)>,
    building: FuturesOrdered<LocalBoxFuture<'static, Piece>>,
    loaded_at: Instant,
}

impl<'a> Stage<'a> {
    pub async fn load(run: &'a Run, indices: Vec<usize>) -> Result<Self> {
        indices.iter().for_each(|index| run.book.borrow_mut().take(*index));
        let (ready, building) = (VecDeque::new(), FuturesOrdered::new());
        let mut stage = Self { run, waiting: indices.into(), ready, building, loaded_at: Instant::now() };
        let mut addressed = stage.address().await?;
        stage.waiting = addressed.iter().map(|(addressee, _)| addressee.index).collect();
        while !addressed.is_empty() {
            stage.build(addressed.drain(..addressed.len().min(PIECE)).collect());
        }
        if run.live.broadcast.spec.delivery == Delivery::AtMostOnce {
            stage.waiting.iter().for_each(|index| run.book.borrow_mut().mark_calling(*index));
            run.record_now().await;
        }
        Ok(stage)
    }

    /// Ends those who can no longer be sent to, and returns the others with their message.
    async fn address(&self) -> Result<Vec<(Addressee, Arc<Rendered>)>> {
        let Run { engine, lane, live, book, .. } = self.run;
        let key_of = |index: usize| SubscriptionKey(book.borrow().batch.members[index]);
        let stored = match book.borrow().batch.inline {
            Some(_) => Vec::new(),
            None => self.waiting.iter().map(|index| key_of(*index)).collect(),
        };
        let stored = if stored.is_empty() { Vec::new() } else { engine.store.subscriptions(stored).await? };
        let mut stored = stored.into_iter().peekable();

        let (now, mut addressed) = (engine.store.now(), Vec::with_capacity(self.waiting.len()));
        for &index in &self.waiting {
            let inline = book.borrow().batch.inline.as_ref().map(|recipients| recipients[index].clone());
            let found = match inline {
                Some(recipient) => Ok((recipient.address, recipient.locale, None)),
                None => self.check(stored.next_if(|next| next.key == key_of(index))),
            };
            let with_message = found.and_then(|(address, locale, registered_at)| {
                let rendered = live.rendered(lane.id.destination.channel(), locale, now);
                let addressee = Addressee { index, address, registered_at, loaded_at: self.loaded_at };
                Ok((addressee, rendered.ok_or(Standing::Failed(Reason::MessageRejected))?))
            });
            match with_message {
                Ok(pair) => addressed.push(pair),
                Err(standing) => book.borrow_mut().end(index, standing),
            }
        }
        Ok(addressed)
    }

    fn check(&self, found: Option<Subscription>) -> Result<(Address, Option<String>, Option<Time>), Standing> {
        let Run { engine, lane, live, .. } = self.run;
        let hosts = &engine.apps[&lane.id.app].hosts;
        let belongs = |found: &Subscription| {
            *hosts.destination(&found.address) == lane.id.destination
                && live.broadcast.audience.as_ref().is_some_and(|audience| audience.includes(found, hosts))
        };
        let found = found.filter(belongs).ok_or(Standing::Cancelled)?;
        match found.status {
            Status::Active => Ok((found.address, found.profile.locale, Some(found.registered_at))),
            // Deactivating comes before the checkpoint, so this is also what a replay after a crash finds.
            Status::Gone => Err(Standing::Failed(Reason::Gone)),
            Status::Invalid => Err(Standing::Failed(Reason::InvalidAddress)),
        }
    }

    fn build(&mut self, addressed: Vec<(Addressee, Arc<Rendered>)>) {
        let provider = self.run.lane.sender.provider.clone();
        let is_long = self.run.lane.id.destination.channel() == Channel::WebPush && addressed.len() > 1;
        let build = move || -> Piece {
            let with_request = |(addressee, rendered): (Addressee, Arc<Rendered>)| {
                let request = provider.request(&rendered, &addressee.address);
                (addressee, request)
            };
            addressed.into_iter().map(with_request).collect()
        };
        self.building.push_back(match is_long {
            true => tokio::task::spawn_blocking(build).map(Result::unwrap_or_default).boxed_local(),
            false => ready(build()).boxed_local(),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_stale(&self) -> bool {
        self.loaded_at.elapsed() >= STAGE_LIFE / 2
    }

    /// The next recipient and its request's size, or `None` if the stage is used up.
    pub async fn peek(&mut self) -> Option<(usize, usize)> {
        while self.ready.is_empty() {
            for (addressee, request) in self.building.next().await? {
                match request {
                    Some(request) => self.ready.push_back((addressee, request)),
                    None => {
                        self.waiting.retain(|index| *index != addressee.index);
                        self.run.book.borrow_mut().end(addressee.index, Standing::Failed(Reason::InvalidAddress));
                    }
                }
            }
        }
        self.ready.front().map(|(addressee, request)| (addressee.index, request.body_bytes()))
    }

    /// The caller now answers for the recipient.
    pub fn pop(&mut self) -> Option<(Addressee, Request)> {
        let next = self.ready.pop_front()?;
        self.waiting.pop_front();
        Some(next)
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let mut book = self.run.book.borrow_mut();
        self.waiting.iter().for_each(|index| book.put_back(*index));
    }
}
