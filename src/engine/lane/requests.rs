//! Turns recipients into requests.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::addressees::{self, Addressee, keep_to_cap};
use crate::channel::{Content, Personaliser, Reader, Rendered, Request, Sender, descriptor};
use crate::domain::{
    Address, Broadcast, BroadcastId, Channel, Kind, LaneId, Reason, ReceiptKey, RecipientState,
    Spec, Templates, Time, Unsent,
};
use crate::engine::active::ActiveBroadcast;
use crate::engine::machine::{Addresses, Places, Prepared, REQUEST_LIFE};
use crate::engine::node::Node;

/// A rendered message contains times, so it is rendered again once it is this old.
const RENDERING_LIFE: Duration = Duration::from_secs(1);
/// Encryption and templates run on other threads, with the recipients split among the cores. Each
/// thread costs memory, and each share of templates costs a draft, so no share is smaller than
/// these.
const FEWEST_TO_ENCRYPT: usize = 32;
const FEWEST_TO_RENDER: usize = 256;
/// Compiled templates take far more memory than their texts. A slow broadcast loads few recipients
/// at a time, so if it has more than this many translations for each of them, only theirs are
/// compiled, and none is kept.
const TRANSLATIONS_FOR_EACH_RECIPIENT: usize = 8;
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Outgoing {
    pub request: Request,
    /// The address is kept so that it can be redacted from the provider's answer.
    pub address: Address,
    /// The request was built for this sender's settings.
    pub sender: Arc<Sender>,
}

type OrEnding<T> = Result<T, Unsent>;
type Built = OrEnding<Prepared<Outgoing>>;
/// Rendered messages by broadcast, variant and recipient's locale. An entry is `None` if the
/// channel refuses the message.
type Renderings = HashMap<(BroadcastId, Option<u8>, Option<String>), Option<Arc<Rendered>>>;

pub struct Requests<'a> {
    node: &'a Node,
    lane: &'a LaneId,
    renderings: RefCell<Renderings>,
    rendered_since: Cell<Time>,
}

impl<'a> Requests<'a> {
    pub fn new(node: &'a Node, lane: &'a LaneId) -> Self {
        Self {
            node,
            lane,
            renderings: RefCell::default(),
            rendered_since: Cell::default(),
        }
    }

    /// Checks recipients and builds their requests. Returns `None` if the store could not be read.
    pub async fn load(
        &self,
        sender: Arc<Sender>,
        active: &Arc<ActiveBroadcast>,
        addresses: Addresses,
        places: Places,
    ) -> Option<Vec<Built>> {
        let broadcast = &active.broadcast;
        let destination = &self.lane.destination;
        let node = self.node;
        let category = self.node.rules_of(broadcast).await.ok()?;
        let mut addressees =
            addressees::read(node, destination, broadcast, category.as_ref(), addresses)
                .await
                .ok()?;
        if broadcast.spec.track {
            addressees::give_receipts(&mut addressees, places);
        }
        let people = if category.is_some() {
            addressees
                .iter_mut()
                .map(|addressee| addressee.as_mut().ok()?.person.take())
                .collect()
        } else {
            Vec::new()
        };
        let now = node.store.now();
        let encrypts = sender.provider.encrypts();
        let builder = Builder {
            sender,
            app: self.lane.app.clone(),
            receipt_key: node.receipt_key.clone(),
        };
        if broadcast.spec.message.template {
            let active = active.clone();
            let channel = destination.channel();
            let mut built = self
                .on_other_threads(addressees, encrypts, move |piece| {
                    builder.build_personal(&active, channel, now, piece)
                })
                .await?;
            // The cap is claimed after rendering, so that a template which fails uses up nobody's
            // cap.
            keep_to_cap(node, broadcast, category.as_ref(), people, &mut built)
                .await
                .ok()?;
            return Some(built);
        }
        keep_to_cap(node, broadcast, category.as_ref(), people, &mut addressees)
            .await
            .ok()?;

        let addressed = self.with_messages(broadcast, addressees, now);
        let build_all = move |piece: Vec<OrEnding<(Addressee, Arc<Rendered>)>>| {
            let build = |addressed: OrEnding<(Addressee, Arc<Rendered>)>| {
                let (addressee, rendered) = addressed?;
                builder.build(addressee, &rendered)
            };
            piece.into_iter().map(build).collect::<Vec<Built>>()
        };
        if addressed.len() > 1 && encrypts {
            self.on_other_threads(addressed, encrypts, build_all).await
        } else {
            Some(build_all(addressed))
        }
    }

    fn with_messages(
        &self,
        broadcast: &Broadcast,
        addressees: Vec<OrEnding<Addressee>>,
        now: Time,
    ) -> Vec<OrEnding<(Addressee, Arc<Rendered>)>> {
        let mut kept = self.renderings.borrow_mut();
        let mut for_this_load = Renderings::new();
        if now.since(self.rendered_since.get()) >= RENDERING_LIFE {
            kept.clear();
            self.rendered_since.set(now);
        }
        // A personal send's renderings are kept only for this load. It is seldom loaded twice, and
        // thousands of such sends can arrive within `RENDERING_LIFE`.
        let renderings = if broadcast.spec.kind() == Kind::Personal {
            &mut for_this_load
        } else {
            &mut *kept
        };
        let render = |(_, variant, locale): &(_, _, Option<String>)| {
            let message = broadcast.spec.message_of(*variant);
            let translation = locale
                .as_deref()
                .and_then(|locale| message.locale_for(locale));
            let content = Content::new(
                broadcast,
                message,
                translation,
                now,
                RENDERING_LIFE + REQUEST_LIFE,
            );
            let channel = descriptor(self.lane.destination.channel());
            let draft = (channel.draft)(&content).ok()?;
            Some(Arc::new(draft.render()))
        };
        let with_message = |addressee: OrEnding<Addressee>| {
            let mut addressee = addressee?;
            let message = broadcast.spec.message_of(addressee.variant);
            let is_translated = !message.locales.is_empty();
            let locale = addressee.locale.take().filter(|_| is_translated);
            let key = (broadcast.id, addressee.variant, locale);
            let rendered = renderings.entry(key).or_insert_with_key(render).clone();
            let rendered = rendered.ok_or(RecipientState::Failed(Reason::MessageRejected))?;
            Ok((addressee, rendered))
        };
        addressees.into_iter().map(with_message).collect()
    }

    async fn on_other_threads<T: Send + 'static>(
        &self,
        mut rest: Vec<T>,
        encrypts: bool,
        build_all: impl Fn(Vec<T>) -> Vec<Built> + Clone + Send + 'static,
    ) -> Option<Vec<Built>> {
        let fewest = if encrypts {
            FEWEST_TO_ENCRYPT
        } else {
            FEWEST_TO_RENDER
        };
        let size = rest.len().div_ceil(*CORES).max(fewest);
        let mut tasks = Vec::new();
        while !rest.is_empty() {
            let build_all = build_all.clone();
            let piece: Vec<_> = rest.drain(..rest.len().min(size)).collect();
            tasks.push(tokio::task::spawn_blocking(move || build_all(piece)));
        }
        let pieces = futures::future::try_join_all(tasks).await.ok()?;
        Some(pieces.into_iter().flatten().collect())
    }
}

fn translation_count(spec: &Spec) -> usize {
    spec.every_variant()
        .map(|variant| spec.message_of(variant).locales.len())
        .sum()
}

/// Compiles, for each variant, only the texts that these recipients get, unless all are at hand.
fn compile_for(
    spec: &Spec,
    addressees: &[OrEnding<Addressee>],
) -> Result<Vec<Arc<Templates>>, String> {
    let compile = |variant: Option<u8>| {
        let message = spec.message_of(variant);
        if let Some(templates) = Templates::recent(message, &spec.declared) {
            return Ok(templates);
        }
        let recipients = addressees
            .iter()
            .flatten()
            .filter(|addressee| addressee.variant == variant);
        let locales = recipients.map(|addressee| message.locale_for(addressee.locale.as_deref()?));
        let compiled = Templates::compile_for(message, &spec.declared, locales);
        compiled.map(Arc::new).map_err(|invalid| invalid.detail)
    };
    spec.every_variant().map(compile).collect()
}

/// The part of the work that other threads may do.
#[derive(Clone)]
struct Builder {
    sender: Arc<Sender>,
    app: Arc<str>,
    receipt_key: Arc<ReceiptKey>,
}

impl Builder {
    fn build_personal(
        &self,
        active: &ActiveBroadcast,
        channel: Channel,
        now: Time,
        addressees: Vec<OrEnding<Addressee>>,
    ) -> Vec<Built> {
        let broadcast = &active.broadcast;
        let spec = &active.broadcast.spec;
        let content = |variant| {
            Content::new(
                broadcast,
                spec.message_of(variant),
                None,
                now,
                RENDERING_LIFE + REQUEST_LIFE,
            )
        };
        let for_this_load;
        let templates =
            if addressees.len() * TRANSLATIONS_FOR_EACH_RECIPIENT < translation_count(spec) {
                for_this_load = compile_for(spec, &addressees);
                &for_this_load
            } else {
                active.templates()
            };
        let mut personalisers = templates.as_ref().map(|all| {
            let each = spec.every_variant().zip(all);
            Vec::from_iter(each.map(|(variant, templates)| {
                Personaliser::new(content(variant), spec, templates, channel)
            }))
        });
        let build = |addressee: OrEnding<Addressee>| {
            let mut addressee = addressee?;
            let personalisers = personalisers
                .as_mut()
                .map_err(|cause| Unsent::TemplateFailed(cause.clone()))?;
            let personaliser = &mut personalisers[usize::from(addressee.variant.unwrap_or(0))];
            let reader = Reader {
                locale: addressee.locale.take(),
                timezone: addressee.timezone.as_deref(),
                values: &addressee.values,
            };
            let rendered = personaliser
                .render(reader)
                .map_err(Unsent::TemplateFailed)?;
            self.build(addressee, &rendered)
        };
        addressees.into_iter().map(build).collect()
    }

    fn build(&self, addressee: Addressee, rendered: &Rendered) -> Built {
        let Addressee {
            address,
            vapid_key,
            registered_at,
            variant,
            receipt,
            ..
        } = addressee;
        let with_receipt = receipt
            .map(|receipt| rendered.with_receipt(&self.receipt_key.issue(&self.app, receipt)));
        let rendered = with_receipt.as_ref().unwrap_or(rendered);
        let provider = &self.sender.provider;
        let request = provider.request(rendered, &address, vapid_key.as_deref());
        let request = request.ok_or(RecipientState::Failed(Reason::InvalidAddress))?;
        Ok(Prepared {
            bytes: request.body_bytes(),
            registered_at,
            variant,
            request: Outgoing {
                request,
                address,
                sender: self.sender.clone(),
            },
        })
    }
}
