//! The services that the sandbox stands in for.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Each has a port of its own, in this order after the control port.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Oauth,
    Fcm,
    Apns,
    Push,
    /// A second push service, which is another destination.
    OtherPush,
    /// A push service without HTTP/2.
    Http1Push,
}
