use std::collections::HashMap;

use super::{Attributes, Mutes, Name, Subscription};

/// A user's record. A user who only has subscriptions has none.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Name,
    pub attributes: Attributes,
    pub muted: Mutes,
    /// Random, so that a record which was erased and made again is not taken for the one before.
    pub revision: i64,
}

/// Some users' attributes, or their variables in one broadcast.
#[derive(Clone, Default)]
pub struct ByUser(pub HashMap<Name, Attributes>);

impl ByUser {
    pub fn of(&self, subscription: &Subscription) -> &Attributes {
        subscription.profile.user.as_ref().and_then(|user| self.0.get(user)).unwrap_or(Attributes::NONE)
    }
}
