//! A user's record, and the check on a user's name.

use std::collections::BTreeMap;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::mutes::Mutes;
use crate::domain::{Invalid, Name};

/// What programs print for a value that they do not have.
const NOT_USERS: [&str; 6] = ["undefined", "null", "None", "nil", "NaN", "[object Object]"];

/// A user's record. A user who only has subscriptions has none.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Name,
    pub attributes: Attributes,
    pub muted: Mutes,
    pub damage: UserDamage,
    /// The revision is random, so that a record which was erased and made again is not taken for
    /// the one before.
    pub revision: i64,
}

/// The parts of a user's stored record that cannot be read. They are empty in the `User`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UserDamage {
    pub attributes: bool,
    pub muted: bool,
}

impl User {
    /// Makes a user from a stored record. A part is `None` if it cannot be read.
    pub fn from_stored(
        name: Name,
        attributes: Option<Attributes>,
        muted: Option<Mutes>,
        revision: i64,
    ) -> Self {
        let attributes = attributes.filter(Attributes::is_whole);
        let damage = UserDamage {
            attributes: attributes.is_none(),
            muted: muted.is_none(),
        };
        Self {
            name,
            attributes: attributes.unwrap_or_default(),
            muted: muted.unwrap_or_default(),
            damage,
            revision,
        }
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.attributes || self.damage.muted
    }
}

/// Four bytes of the hash of a user's name. That tells whether the same user is back, and is too
/// little to name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UserMark(pub i32);

impl UserMark {
    pub fn of(Name(user): &Name) -> Self {
        let hash = digest::digest(&digest::SHA256, user.as_bytes());
        let first_bytes: [u8; 4] = std::array::from_fn(|index| hash.as_ref()[index]);
        Self(i32::from_be_bytes(first_bytes))
    }
}

/// Refuses names such as `undefined`. A client's bug would otherwise make one person of all its
/// signed-out devices.
pub fn check_user(field: &str, Name(user): &Name) -> Result<(), Invalid> {
    if !NOT_USERS.contains(&user.as_str()) {
        return Ok(());
    }
    let detail = format!(
        "`{user}` is what a program prints for a missing value, so it cannot be a user; give the \
         user's id, or none"
    );
    Err(Invalid::new("invalid_user", field, detail))
}

/// A broadcast's `variables`.
pub type ByUser = BTreeMap<Name, Attributes>;
