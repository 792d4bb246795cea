//! One app's destination: the driver that performs its machine's commands, and the handle by which
//! others reach that. Lanes share nothing but the store, which is why a hung push service holds up
//! no other.

mod addressees;
mod driver;
mod handle;
mod lanes;
mod reports;
mod requests;

pub use driver::drive;
pub use handle::{DestinationState, Lane};
pub use lanes::Lanes;
