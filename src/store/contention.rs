//! Waiting after a conditional write has lost a race.

use std::time::Duration;

use super::error::{Result, StoreError};

/// Some writer wins each round, so this many may race for one record.
const MOST_ROUNDS: u64 = 200;
const LONGEST_WAIT_MILLISECONDS: u64 = 20;

/// Waits a random while, which spreads out the writers that lost. It gives up after too many
/// rounds.
pub async fn step_back(round: u64) -> Result<()> {
    if round >= MOST_ROUNDS {
        return Err(StoreError::Contended);
    }
    let wait = fastrand::u64(0..=round.min(LONGEST_WAIT_MILLISECONDS));
    tokio::time::sleep(Duration::from_millis(wait)).await;
    Ok(())
}
