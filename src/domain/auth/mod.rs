//! API keys, and the trail of what was done with them.

pub mod audit;
pub mod key;
pub mod user_token;
