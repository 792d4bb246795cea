//! A lane's decisions, as a state machine without I/O: [`Event`]s go in, and [`Command`]s come out.
//! It is told the time, so the simulation runs it exactly as the lane's driver does.

mod health;
mod held_batch;
mod held_broadcast;
mod lane_machine;
mod leasing;
mod protocol;
mod recorder;
mod ruling;
mod turns;
mod waiting;

pub use health::Overdue;
pub use lane_machine::{LaneMachine, REQUEST_LIFE};
pub use protocol::{
    Addresses, Call, Command, Event, Limits, Places, Prepared, Reading, Report, Written,
};

#[cfg(test)]
mod tests;
