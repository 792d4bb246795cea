//! The id of a broadcast.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::Time;

/// A version 7 UUID, so ids sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BroadcastId(Uuid);

impl BroadcastId {
    pub fn generate() -> Self {
        Self(Uuid::now_v7())
    }

    /// Returns an id that sorts before all that are made from `time` on.
    pub fn least_at(time: Time) -> Self {
        // A version 7 UUID begins with 48 bits of milliseconds.
        let milliseconds = time.0.clamp(0, (1 << 48) - 1) as u128;
        Self(Uuid::from_u128(milliseconds << 80))
    }

    pub fn successor(self) -> Self {
        Self(Uuid::from_u128(self.as_u128().saturating_add(1)))
    }

    pub fn from_u128(number: u128) -> Self {
        Self(Uuid::from_u128(number))
    }

    pub fn as_u128(self) -> u128 {
        self.0.as_u128()
    }

    pub fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self)
    }
}

impl TryFrom<String> for BroadcastId {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, uuid::Error> {
        Uuid::try_parse(&text).map(Self)
    }
}

impl From<BroadcastId> for String {
    fn from(id: BroadcastId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for BroadcastId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
