//! Turns recipients into requests. Addresses are read and checked against the audience here, shortly before every
//! attempt, so that a message never follows a device to its next user.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::domain::{Address, Broadcast, BroadcastId, LaneId, Reason, RecipientState, Subscription, Time};
use crate::engine::machine::{Addresses, Prepared, REQUEST_LIFE};
use crate::engine::node::Node;
use crate::provider::{Content, Provider, Rendered, Request, descriptor};

/// A rendering holds times, so it is made again at this age.
const RENDERING_LIFE: Duration = Duration::from_secs(1);
/// Encryption goes to other threads, a piece to each core. A thread costs memory, so no piece is smaller than this.
const SMALLEST_PIECE: usize = 32;
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Outgoing {
    pub request: Request,
    /// Kept to take it out of what the provider says.
    pub address: Address,
}

type OrEnding<T> = Result<T, RecipientState>;
/// By broadcast and recipient's locale. `None` if the channel refuses the message.
type Renderings = HashMap<(BroadcastId, Option<String>), Option<Arc<Rendered>>>;

struct Addressee {
    address: Address,
    locale: Option<String>,
    registered_at: Option<Time>,
}

pub struct Requests<'a> {
    node: &'a Node,
    lane: &'a LaneId,
    provider: &'a Arc<dyn Provider>,
    renderings: RefCell<Renderings>,
    rendered_since: Cell<Time>,
}

impl<'a> Requests<'a> {
    pub fn new(node: &'a Node, lane: &'a LaneId, provider: &'a Arc<dyn Provider>) -> Self {
        Self { node, lane, provider, renderings: RefCell::default(), rendered_since: Cell::default() }
    }

    /// `None` if the store could not be read.
    pub async fn load(&self, broadcast: &Broadcast, addresses: Addresses) -> Option<Vec<OrEnding<Prepared<Outgoing>>>> {
        let addressees = self.check(broadcast, addresses).await?;
        let now = self.node.store.now();
        let with_message = |addressee: OrEnding<Addressee>| {
            let mut addressee = addressee?;
            let rendered = self.rendered(broadcast, addressee.locale.take(), now);
            Ok((addressee, rendered.ok_or(RecipientState::Failed(Reason::MessageRejected))?))
        };
        let mut rest: Vec<_> = addressees.into_iter().map(with_message).collect();
        if rest.len() == 1 || !self.provider.encrypts() {
            return Some(build(&**self.provider, rest));
        }
        let size = rest.len().div_ceil(*CORES).max(SMALLEST_PIECE);
        let pieces = std::iter::from_fn(|| {
            let (provider, piece): (_, Vec<_>) = (self.provider.clone(), rest.drain(..rest.len().min(size)).collect());
            (!piece.is_empty()).then(|| tokio::task::spawn_blocking(move || build(&*provider, piece)))
        });
        Some(futures::future::try_join_all(pieces).await.ok()?.into_iter().flatten().collect())
    }

    async fn check(&self, broadcast: &Broadcast, addresses: Addresses) -> Option<Vec<OrEnding<Addressee>>> {
        let found = match addresses {
            Addresses::Inline(recipients) => {
                let unregistered = recipients
                    .into_iter()
                    .map(|one| Ok(Addressee { address: one.address, locale: one.locale, registered_at: None }));
                return Some(unregistered.collect());
            }
            Addresses::Found(found) => found.into_iter().map(Some).collect(),
            Addresses::Stored(keys) => {
                let stored = self.node.store.subscriptions(keys.clone()).await.ok()?;
                let mut by_key: HashMap<_, _> = stored.into_iter().map(|stored| (stored.key, stored)).collect();
                keys.iter().map(|key| by_key.remove(key)).collect::<Vec<_>>()
            }
        };
        let hosts = self.node.hosts_of(&broadcast.app);
        let addressee = |found: Option<Subscription>| {
            let found = broadcast.check_recipient(found, &self.lane.destination, &hosts)?;
            Ok(Addressee {
                address: found.address,
                locale: found.profile.locale,
                registered_at: Some(found.registered_at),
            })
        };
        Some(found.into_iter().map(addressee).collect())
    }

    fn rendered(&self, broadcast: &Broadcast, locale: Option<String>, now: Time) -> Option<Arc<Rendered>> {
        let (mut renderings, message) = (self.renderings.borrow_mut(), &broadcast.spec.message);
        if now.since(self.rendered_since.get()) >= RENDERING_LIFE {
            renderings.clear();
            self.rendered_since.set(now);
        }
        let render = |(_, locale): &(BroadcastId, Option<String>)| {
            let translation = locale.as_deref().and_then(|locale| message.locale_for(locale));
            let content = Content::new(broadcast, translation, now, RENDERING_LIFE + REQUEST_LIFE);
            (descriptor(self.lane.destination.channel()).draft)(&content).ok().map(|draft| Arc::new(draft.render()))
        };
        renderings
            .entry((broadcast.id, locale.filter(|_| !message.locales.is_empty())))
            .or_insert_with_key(render)
            .clone()
    }
}

fn build(
    provider: &dyn Provider,
    addressed: Vec<OrEnding<(Addressee, Arc<Rendered>)>>,
) -> Vec<OrEnding<Prepared<Outgoing>>> {
    let build = |addressed: OrEnding<(Addressee, Arc<Rendered>)>| {
        let (Addressee { address, registered_at, .. }, rendered) = addressed?;
        let request = provider.request(&rendered, &address).ok_or(RecipientState::Failed(Reason::InvalidAddress))?;
        Ok(Prepared { bytes: request.body_bytes(), registered_at, request: Outgoing { request, address } })
    };
    addressed.into_iter().map(build).collect()
}
