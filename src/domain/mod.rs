//! What Fanfare talks about, and the rules that go with it. Nothing here does I/O.

mod address;
mod audience;
mod batch;
mod broadcast;
mod destination;
mod input;
mod ledger;
mod message;
mod outcome;
mod registration;
mod schedule;
mod strict;
mod subscription;
mod time;

pub use address::{Address, AddressHash, BrowserKeys, Environment, decode_base64};
pub use audience::{Audience, AudienceInput, AudienceSummary, Recipient, Target};
pub use batch::{Batch, BatchId};
pub use broadcast::{Broadcast, BroadcastId, BroadcastInput, Control, Delivery, Ending, Listing, State, check_rate};
pub use destination::{Channel, Destination, HostPattern, LaneId, PushHosts};
pub use input::{Invalid, Name, check_depth, present};
pub use ledger::{Entry, Ledger, Standing, Words};
pub use message::{Message, Notification, Priority};
pub use outcome::{BroadcastStats, Outcome, Reason, Tally, Totals};
pub use registration::{KeysInput, Locator, Patch, Previous, Registration, RegistrationInput};
pub use schedule::Schedule;
pub use strict::read_strictly;
pub use subscription::{Profile, Status, Subscription, SubscriptionKey};
pub use time::Time;
