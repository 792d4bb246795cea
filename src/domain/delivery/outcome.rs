//! How recipients end, and the counts of that.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use crate::domain::{Channel, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Success,
    Failed,
    Cancelled,
    Pending,
}

/// Why a recipient failed, or was cancelled while its broadcast went on.
// Ledgers store a reason by its position: add new ones at the end.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Gone,
    InvalidAddress,
    MessageRejected,
    Credentials,
    NotConfigured,
    Timeout,
    Throttled,
    Unavailable,
    Expired,
    Unknown,
    Template,
    Muted,
    Capped,
    LeftAudience,
    Damaged,
}

impl Reason {
    pub fn is_cancellation(self) -> bool {
        matches!(self, Self::Muted | Self::Capped | Self::LeftAudience)
    }
}

/// Why recipients of a broadcast are still pending.
// Ledgers store a cause by its position: add new ones at the end.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = WaitingCause)]
pub enum Cause {
    Held,
    BreakerOpen,
    Throttled,
    Retry,
    Rate,
    QuietHours,
    LocalTime,
    Credentials,
    Paused,
}

/// Those who have been put off for one cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waits {
    pub count: u64,
    /// When the last of them is due.
    pub until: Time,
}

impl AddAssign for Waits {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count + other.count;
        self.until = self.until.max(other.until);
    }
}

/// Counts from which every figure of `BroadcastStats` follows. Its serialised form is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub success: u64,
    pub cancelled: u64,
    pub pending: u64,
    pub attempts: u64,
    pub failures: BTreeMap<Reason, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cancellations: BTreeMap<Reason, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<Cause, Waits>,
    /// The same counts for each variant, by its index.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variants: BTreeMap<u8, Tally>,
}

impl Tally {
    /// Counts all who are pending as failed. It is for a batch whose ledger is damaged, so that
    /// nobody can tell who they are.
    pub fn write_off(&mut self) {
        if self.pending > 0 {
            *self.failures.entry(Reason::Damaged).or_default() += std::mem::take(&mut self.pending);
        }
        self.waits.clear();
        for variant in self.variants.values_mut() {
            variant.write_off();
        }
    }

    pub fn cancelled_as(&self, reason: Reason) -> u64 {
        self.cancellations.get(&reason).copied().unwrap_or(0)
    }

    pub fn failed_as(&self, reason: Reason) -> u64 {
        self.failures.get(&reason).copied().unwrap_or(0)
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        self.success += other.success;
        self.cancelled += other.cancelled;
        self.pending += other.pending;
        self.attempts += other.attempts;
        for (reason, count) in &other.failures {
            *self.failures.entry(*reason).or_default() += count;
        }
        for (reason, count) in &other.cancellations {
            *self.cancellations.entry(*reason).or_default() += count;
        }
        for (cause, waits) in &other.waits {
            *self.waits.entry(*cause).or_default() += *waits;
        }
        for (variant, tally) in &other.variants {
            *self.variants.entry(*variant).or_default() += tally;
        }
    }
}

/// A broadcast's counts, by channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Totals(pub BTreeMap<Channel, Tally>);

impl Totals {
    pub fn add(&mut self, channel: Channel, tally: &Tally) {
        *self.0.entry(channel).or_default() += tally;
    }

    pub fn has_failures(&self) -> bool {
        self.0.values().any(|tally| !tally.failures.is_empty())
    }

    pub fn sum(&self) -> Tally {
        let mut sum = Tally::default();
        for tally in self.0.values() {
            sum += tally;
        }
        sum
    }
}

/// At every read, `total = success + failed + cancelled + pending`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BroadcastStats {
    pub total: u64,
    /// Accepted by the provider.
    pub success: u64,
    pub failed: u64,
    /// The part of `failed` whose subscription is dead, on any channel.
    pub gone_410: u64,
    pub cancelled: u64,
    pub pending: u64,
    /// Calls made, retries included.
    pub attempts: u64,
    /// The reasons that occurred.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub failures: BTreeMap<Reason, u64>,
    /// The part of `cancelled` that has a reason. The rest were cancelled with their broadcast.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, u64>, required)]
    pub cancellations: BTreeMap<Reason, u64>,
}

impl From<&Tally> for BroadcastStats {
    fn from(tally: &Tally) -> Self {
        let failed = tally.failures.values().sum();
        Self {
            total: tally.success + failed + tally.cancelled + tally.pending,
            success: tally.success,
            failed,
            gone_410: tally.failed_as(Reason::Gone),
            cancelled: tally.cancelled,
            pending: tally.pending,
            attempts: tally.attempts,
            failures: tally.failures.clone(),
            cancellations: tally.cancellations.clone(),
        }
    }
}
