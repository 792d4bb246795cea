//! Reads recipients and checks them, shortly before every attempt. So a message never follows a
//! device to its next user, nor reaches someone who has stopped matching, has muted its category or
//! is asleep.

use std::collections::{BTreeSet, HashMap};

use crate::directory::Personal;
use crate::domain::{
    Address, AddressMark, Attributes, Batch, BatchMark, Broadcast, Destination, Mutes, Person,
    Reason, Receipt, Recipient, RecipientState, Rules, Status, Subscription, SubscriptionKey, Time,
    Unsent,
};
use crate::engine::active::ActiveBroadcast;
use crate::engine::machine::{Addresses, Places};
use crate::engine::node::Node;
use crate::store::{CapClaim, Result};

pub struct Addressee {
    pub address: Address,
    pub vapid_key: Option<String>,
    pub locale: Option<String>,
    /// This is known only if a template or the category needs it.
    pub timezone: Option<String>,
    pub registered_at: Option<Time>,
    /// The values that a template sees. Later layers override earlier ones.
    pub values: Vec<Attributes>,
    /// The person whose cap the message counts against, if the category has a cap.
    pub person: Option<Person>,
    pub variant: Option<u8>,
    pub receipt: Option<Receipt>,
}

type Checked = Vec<Result<Addressee, Unsent>>;

/// Reads recipients, and checks everything but the cap. That is claimed once it is known who will
/// be called.
pub async fn read(
    node: &Node,
    destination: &Destination,
    broadcast: &Broadcast,
    category: Option<&Rules>,
    addresses: Addresses,
) -> Result<Checked> {
    let checks = Checks {
        node,
        broadcast,
        category,
    };
    match addresses {
        Addresses::Inline(recipients) => checks.inline(recipients).await,
        Addresses::Found(found) => {
            let found = found.into_iter().map(Some).collect();
            checks.registered(destination, found).await
        }
        Addresses::Stored(keys) => {
            let stored = node.store.subscriptions(keys.clone()).await?;
            let found = in_order_of(&keys, stored);
            checks.registered(destination, found).await
        }
    }
}

/// Returns the subscription of each key, or `None` if there is none. `stored` is sorted by key.
fn in_order_of(keys: &[SubscriptionKey], stored: Vec<Subscription>) -> Vec<Option<Subscription>> {
    let mut stored: Vec<_> = stored
        .into_iter()
        .map(|subscription| (subscription.key, Some(subscription)))
        .collect();
    let take = |key: &SubscriptionKey| {
        let index = stored.binary_search_by_key(key, |(key, _)| *key).ok()?;
        stored[index].1.take()
    };
    keys.iter().map(take).collect()
}

struct Checks<'a> {
    node: &'a Node,
    broadcast: &'a Broadcast,
    category: Option<&'a Rules>,
}

impl Checks<'_> {
    fn has_cap(&self) -> bool {
        self.category
            .is_some_and(|rules| rules.caps().next().is_some())
    }

    /// Finds the subscriptions at the recipients' addresses, each with its user's data. Only a
    /// category needs them.
    async fn registrations_of(
        &self,
        recipients: &[Recipient],
    ) -> Result<HashMap<AddressMark, (Subscription, Personal)>> {
        if self.category.is_none() {
            return Ok(HashMap::new());
        }
        let store = &*self.node.store;
        let app = &self.broadcast.app;
        let hashes = recipients
            .iter()
            .map(|recipient| recipient.address.hash(app))
            .collect();
        let registered = store.subscriptions_by_hash(hashes).await?;
        let users = Personal::of_page(store, app, &registered).await?;
        let mut registrations = HashMap::with_capacity(registered.len());
        for (device, user) in registered.into_iter().zip(users) {
            registrations.insert(device.address.mark(), (device, user));
        }
        Ok(registrations)
    }

    async fn inline(&self, recipients: Vec<Recipient>) -> Result<Checked> {
        let registrations = self.registrations_of(&recipients).await?;
        let schedule = &self.broadcast.spec.schedule;
        let now = self.node.store.now();
        let check = |recipient: Recipient| {
            let Recipient {
                address,
                locale,
                timezone,
                variables,
                vapid_key,
                ..
            } = recipient;
            let mut person = None;
            if let Some(category) = self.category {
                let registered = registrations.get(&address.mark());
                if let Some((device, user)) = registered
                    && (device.status == Status::Damaged || user.is_damaged)
                {
                    return Err(RecipientState::Failed(Reason::Damaged).into());
                }
                let no_mutes = Mutes::new();
                let mutes = match registered {
                    Some((device, user)) => [&device.profile.muted, &user.muted],
                    None => [&no_mutes; 2],
                };
                let timezone = timezone.clone().or_else(|| {
                    let (device, user) = registered?;
                    device.profile.timezone_with(&user.attributes)
                });
                category.check_recipient(mutes, timezone.as_deref(), schedule, now)?;
                if self.has_cap() {
                    person = Some(match registered {
                        Some((device, _)) => Person::behind(device),
                        None => Person::unregistered(&address),
                    });
                }
            }
            let variant = self
                .broadcast
                .variant_for(|| Person::unregistered(&address));
            Ok(Addressee {
                address,
                vapid_key,
                locale,
                timezone,
                registered_at: None,
                values: vec![variables],
                person,
                variant,
                receipt: None,
            })
        };
        Ok(recipients.into_iter().map(check).collect())
    }

    async fn registered(
        &self,
        destination: &Destination,
        found: Vec<Option<Subscription>>,
    ) -> Result<Checked> {
        let Self {
            node,
            broadcast,
            category,
        } = self;
        let mut personal = Personal::read(&*node.store, broadcast, &found)
            .await?
            .into_iter();
        let hosts = node.hosts_of(&broadcast.app);
        let schedule = &broadcast.spec.schedule;
        let now = node.store.now();
        let has_translations = broadcast.spec.has_translations();
        let has_quiet_hours = category.is_some_and(|rules| rules.quiet_hours().is_some());
        let needs_zone = has_quiet_hours || broadcast.spec.prints_dates;
        let check = |found| {
            let personal = personal.next().unwrap_or_default();
            if personal.is_damaged {
                return Err(RecipientState::Failed(Reason::Damaged).into());
            }
            let found =
                broadcast.check_recipient(found, &personal.attributes, destination, &hosts)?;
            let timezone = if needs_zone {
                found.profile.timezone_with(&personal.attributes)
            } else {
                None
            };
            if let Some(category) = category {
                let mutes = [&found.profile.muted, &personal.muted];
                category.check_recipient(mutes, timezone.as_deref(), schedule, now)?;
            }
            let locale = if has_translations {
                found.profile.locale_with(&personal.attributes)
            } else {
                None
            };
            Ok(Addressee {
                person: self.has_cap().then(|| Person::behind(&found)),
                variant: broadcast.variant_for(|| Person::behind(&found)),
                receipt: None,
                values: if broadcast.spec.message.template {
                    personal.layers(found.profile.attributes, &broadcast.spec)
                } else {
                    Vec::new()
                },
                address: found.address,
                vapid_key: found.vapid_key,
                locale,
                timezone,
                registered_at: Some(found.registered_at),
            })
        };
        Ok(found.into_iter().map(check).collect())
    }
}

pub fn give_receipts(addressees: &mut Checked, Places { batch, indices }: Places) {
    let broadcast = batch.broadcast;
    let batch = BatchMark::of(&batch);
    for (addressee, place) in addressees.iter_mut().zip(indices) {
        if let Ok(Addressee {
            variant, receipt, ..
        }) = addressee
        {
            *receipt = Some(Receipt {
                broadcast,
                batch,
                place: place as u16,
                variant: variant.unwrap_or(0),
            });
        }
    }
}

/// Counts the message against the cap of each of `people` who is still to be called. Those who are
/// over their cap get an ending in `recipients`.
pub async fn keep_to_cap<T>(
    node: &Node,
    broadcast: &Broadcast,
    category: Option<&Rules>,
    people: Vec<Option<Person>>,
    recipients: &mut [Result<T, Unsent>],
) -> Result<()> {
    let Some(rules) = category else {
        return Ok(());
    };
    let mut to_call = Vec::new();
    for (person, recipient) in people.into_iter().zip(recipients) {
        if let Some(person) = person
            && recipient.is_ok()
        {
            to_call.push((person, recipient));
        }
    }
    if to_call.is_empty() {
        return Ok(());
    }
    let people = to_call.iter().map(|(person, _)| person.clone()).collect();
    let admitted = admit_under_caps(node, broadcast, rules, people).await?;
    for (person, recipient) in to_call {
        if !admitted.contains(&person) {
            *recipient = Err(Unsent::cancelled(Reason::Capped));
        }
    }
    Ok(())
}

/// Returns those of `people` who have room under every cap, and counts the message for them.
async fn admit_under_caps(
    node: &Node,
    broadcast: &Broadcast,
    rules: &Rules,
    mut people: BTreeSet<Person>,
) -> Result<BTreeSet<Person>> {
    // A second cap is tried first, so that somebody who is over it does not use up the first.
    let trials = rules.caps().skip(1).map(|cap| (cap, true));
    let claims = rules.caps().map(|cap| (cap, false));
    let steps: Vec<_> = trials.chain(claims).collect();
    for ((category, cap), is_trial) in steps {
        if people.is_empty() {
            break;
        }
        let claim = CapClaim {
            app: broadcast.app.clone(),
            category: category.clone(),
            cap: cap.clone(),
            // A whole family counts once, so a correction gets through even if the text that it
            // corrects has used up the cap.
            broadcast: broadcast.founder(),
            people: people.clone(),
            is_trial,
        };
        let capped = node.store.claim_caps(claim).await?;
        people.retain(|person| !capped.contains(person));
    }
    Ok(people)
}

/// Brings a batch that was just leased up to date with its category's quiet hours. If the category
/// cannot be read, its recipients keep their due times.
pub async fn follow_quiet_hours(node: &Node, batch: &mut Batch, active: &ActiveBroadcast) {
    if batch.ledger.quiet_hours.is_some()
        && let Ok(current) = node.quiet_hours_of(&active.broadcast).await
    {
        batch.ledger.follow_quiet_hours(current, node.store.now());
    }
}
