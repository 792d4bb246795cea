//! Finds who already has one of the texts that a correction replaces. They get it at once, whatever
//! `local_time` says.

use std::collections::{BTreeSet, HashSet};

use super::ledgers::Ledgers;
use crate::domain::{AddressMark, Broadcast, Entry, Recipient, Subscription};
use crate::store::{Relatives, Result, Store, StoreError};

pub struct EarlierText<'a> {
    store: &'a dyn Store,
    /// The ledgers of the earlier broadcasts that went to subscriptions.
    ledgers: Ledgers<'a>,
    /// The addresses that earlier broadcasts reached as inline recipients.
    addresses: HashSet<AddressMark>,
}

impl<'a> EarlierText<'a> {
    /// Returns `None` unless the broadcast is a correction with a `local_time`.
    pub async fn of(store: &'a dyn Store, broadcast: &Broadcast) -> Result<Option<Self>> {
        if broadcast.spec.replaces.is_none() || broadcast.spec.schedule.local_time.is_none() {
            return Ok(None);
        }
        let position = broadcast.position();
        let window = Relatives::After(position.saturating_sub(Relatives::MOST));
        let recent = store.relatives(broadcast.founder(), window).await?;
        let earlier = recent
            .iter()
            .filter(|relative| relative.position < position)
            .map(|relative| relative.id);
        let mut registered = Vec::new();
        let mut inline = Vec::new();
        for id in Vec::from_iter(earlier.chain([broadcast.founder()])) {
            match store.broadcast(id).await {
                Ok(Some(member)) if member.has_inline_recipients() => inline.push(id),
                Ok(Some(_)) => registered.push(id),
                Ok(None) | Err(StoreError::Unreadable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let inline_ledgers = Ledgers::of(store, &inline).await?;
        let addresses = inline_ledgers.reached_addresses().await?;
        Ok(Some(Self {
            store,
            ledgers: Ledgers::of(store, &registered).await?,
            addresses,
        }))
    }

    /// Returns the keys of the subscriptions in `page` that have an earlier text.
    pub async fn among_subscriptions(&self, page: &[Subscription]) -> Result<BTreeSet<i64>> {
        let keys = page.iter().map(|subscription| subscription.key.0).collect();
        let mut reached = self.ledgers.among(&keys, Entry::may_have_arrived).await?;
        if !self.addresses.is_empty() {
            let inline = page
                .iter()
                .filter(|subscription| self.addresses.contains(&subscription.address.mark()));
            reached.extend(inline.map(|subscription| subscription.key.0));
        }
        Ok(reached)
    }

    /// Returns the positions of the inline recipients that have an earlier text.
    pub async fn among_recipients(
        &self,
        app: &str,
        recipients: &[Recipient],
    ) -> Result<BTreeSet<i64>> {
        let hashes = recipients
            .iter()
            .map(|recipient| recipient.address.hash(app))
            .collect();
        let registered = self.store.subscriptions_by_hash(hashes).await?;
        let keys = self.among_subscriptions(&registered).await?;
        let reached = registered
            .iter()
            .filter(|subscription| keys.contains(&subscription.key.0));
        let marks: HashSet<_> = reached
            .map(|subscription| subscription.address.mark())
            .collect();
        let has_text = |mark| marks.contains(&mark) || self.addresses.contains(&mark);
        Ok(recipients
            .iter()
            .filter(|recipient| has_text(recipient.address.mark()))
            .map(|recipient| recipient.position)
            .collect())
    }
}
