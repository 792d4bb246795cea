use std::collections::BTreeMap;

use super::{Attributes, Mutes, Name};

/// A user's record. A user who only has subscriptions has none.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Name,
    pub attributes: Attributes,
    pub muted: Mutes,
    /// Random, so that a record which was erased and made again is not taken for the one before.
    pub revision: i64,
}

/// A broadcast's `variables`.
pub type ByUser = BTreeMap<Name, Attributes>;
