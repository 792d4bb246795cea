//! The access tokens that the sandbox has issued.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Google's tokens are about this long, which matters to header compression.
const TOKEN_BYTES: usize = 1024;

/// Each token, with its expiry.
#[derive(Default)]
pub struct AccessTokens(Mutex<HashMap<String, Instant>>);

impl AccessTokens {
    pub fn is_valid(&self, token: &str) -> bool {
        self.0
            .lock()
            .get(token)
            .is_some_and(|expiry| Instant::now() < *expiry)
    }

    pub fn revoke_all(&self) {
        self.0.lock().clear();
    }

    pub fn issue(&self, life: Duration) -> String {
        let mut tokens = self.0.lock();
        let now = Instant::now();
        let token: String = "ya29."
            .chars()
            .chain(std::iter::repeat_with(fastrand::alphanumeric))
            .take(TOKEN_BYTES)
            .collect();
        tokens.retain(|_, expiry| now < *expiry);
        tokens.insert(token.clone(), now + life);
        token
    }
}
