//! Connections to one destination. A call takes a stream before its timeout starts, and the pool
//! opens connections until all waiting calls fit. So a server's stream limit neither caps the rate
//! nor turns queueing into timeouts.

mod http1;
mod http2;
mod network;
mod origin;
mod origins;

pub use network::Network;
pub use origin::Stream;
pub use origins::Pool;
