//! What devices have reported of a tracked broadcast.

use std::iter::Sum;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::receipt::Receipt;
use crate::domain::Time;

/// Each recipient counts once. A click implies that it was received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Engagement {
    pub received: u64,
    pub clicked: u64,
}

impl Sum for Engagement {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |a: Self, b: Self| Self {
            received: a.received + b.received,
            clicked: a.clicked + b.clicked,
        };
        all.fold(Self::default(), add)
    }
}

/// What a device says of its message.
#[derive(Clone)]
pub struct DeviceReport {
    pub receipt: Receipt,
    pub is_click: bool,
    /// The button that was clicked, if any.
    pub action: Option<String>,
}

/// One recipient's first report of each kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub received_at: Time,
    pub clicked_at: Option<Time>,
    pub action: Option<String>,
}
