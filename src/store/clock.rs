//! A database server's clock, by which all of its nodes judge leases.

use std::sync::atomic::{AtomicI64, Ordering};

use crate::domain::Time;

/// It holds the server's clock minus this machine's, in milliseconds.
#[derive(Default)]
pub struct ServerClock(AtomicI64);

impl ServerClock {
    pub fn now(&self) -> Time {
        Time(Time::system().0 + self.0.load(Ordering::Relaxed))
    }

    /// Takes in a time that the server has just answered. It was asked at `asked_at`, by this
    /// machine's clock.
    pub fn learn(&self, server_time: Time, asked_at: Time) {
        // The server read its clock at some moment of the round trip. The offset moves only as far
        // as that proves it wrong, so a slow answer cannot disturb it.
        let least = server_time.0 - Time::system().0;
        let most = server_time.0 - asked_at.0;
        let corrected = |offset: i64| offset.max(least).min(most);
        self.0
            .update(Ordering::Relaxed, Ordering::Relaxed, corrected);
    }
}
