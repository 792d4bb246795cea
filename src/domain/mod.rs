//! What Fanfare talks about, and the rules that go with it. Nothing here does I/O.

mod address;
mod audience;
mod batch;
mod broadcast;
mod channel;
mod destination;
mod input;
mod json;
mod ledger;
mod locale;
mod locator;
mod message;
mod notification;
mod outcome;
mod registration;
mod schedule;
mod subscription;
mod time;

pub use address::{Address, AddressHash, BrowserKeys, Environment, decode_base64};
pub use audience::{Audience, AudienceInput, AudienceSummary, Recipient, Target};
pub use batch::{Batch, BatchId};
#[cfg(test)]
pub use broadcast::Spec;
pub use broadcast::{
    Broadcast, BroadcastId, BroadcastInput, Control, Delivery, Ending, Listing, State, WebPushInput, check_rate,
};
pub use channel::Channel;
pub use destination::{Destination, HostPattern, LaneId, PushHosts};
pub use input::{Invalid, Name, Warning, check_depth, excerpt, present};
pub use json::{JsonError, MAX_FREE_VALUES, explain, parsed_size, read_json};
pub use ledger::{Entry, Ledger, RecipientState, Words};
pub use locator::Locator;
pub use message::{Members, Message, Priority};
pub use notification::Notification;
pub use outcome::{BroadcastStats, Outcome, Reason, Tally, Totals};
pub use registration::{KeysInput, Patch, Previous, Registration, RegistrationInput};
pub use schedule::Schedule;
pub use subscription::{Profile, Status, Subscription, SubscriptionKey};
pub use time::Time;
