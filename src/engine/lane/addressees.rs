//! Reads recipients and checks them against the audience, shortly before every attempt. So a message never follows a
//! device to its next user, nor reaches someone who has stopped matching.

use std::collections::HashMap;

use crate::domain::{Address, Attributes, Broadcast, Destination, Recipient, Subscription, Time, Unsent};
use crate::engine::machine::Addresses;
use crate::engine::node::Node;
use crate::store::{Personal, Result};

pub struct Addressee {
    pub address: Address,
    pub locale: Option<String>,
    pub registered_at: Option<Time>,
    /// What a template sees, the later over the earlier.
    pub values: Vec<Attributes>,
}

pub async fn read(
    node: &Node,
    destination: &Destination,
    broadcast: &Broadcast,
    addresses: Addresses,
) -> Result<Vec<Result<Addressee, Unsent>>> {
    let found: Vec<_> = match addresses {
        Addresses::Inline(recipients) => {
            let unregistered = |Recipient { address, locale, variables, .. }| {
                Ok(Addressee { address, locale, registered_at: None, values: vec![variables] })
            };
            return Ok(recipients.into_iter().map(unregistered).collect());
        }
        Addresses::Found(found) => found.into_iter().map(Some).collect(),
        Addresses::Stored(keys) => {
            let stored = node.store.subscriptions(keys.clone()).await?;
            let mut by_key: HashMap<_, _> = stored.into_iter().map(|stored| (stored.key, stored)).collect();
            keys.iter().map(|key| by_key.remove(key)).collect()
        }
    };
    let (hosts, personal) = (node.hosts_of(&broadcast.app), Personal::read(&*node.store, broadcast, &found).await?);
    let addressee = |found: Option<Subscription>| {
        let found = broadcast.check_recipient(found, &personal.attributes, destination, &hosts)?;
        let values = if broadcast.spec.message.template { personal.layers(&found).into() } else { Vec::new() };
        Ok(Addressee {
            address: found.address,
            locale: found.profile.locale,
            registered_at: Some(found.registered_at),
            values,
        })
    };
    Ok(found.into_iter().map(addressee).collect())
}
