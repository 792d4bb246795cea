//! What Fanfare talks about, and the rules that go with it. Nothing here does I/O.

mod audience;
mod auth;
mod broadcast;
mod channel;
mod definition;
mod delivery;
mod input;
mod json;
mod message;
mod policy;
mod refusal;
mod subscriber;
mod time;

pub use audience::definition::{Audience, Recipient, Target};
pub use audience::filter::{Filter, Query, TypesInUse};
pub use audience::input::AudienceInput;
pub use audience::narrowing::After;
pub use audience::segment::Segment;
pub use audience::summary::AudienceSummary;
pub use auth::audit::{Action, AuditEntry};
pub use auth::key::{
    Author, Grant, KeyHash, KeyInput, Scope, StoredKey, hash_key, name_of, random_secret,
};
pub use auth::user_token::{UserTokens, refuse_user_token};
pub use broadcast::family::{Relative, Successors};
pub use broadcast::id::BroadcastId;
pub use broadcast::reference::{Reference, ReferenceKey};
pub use broadcast::request::{BroadcastInput, Checked, Setting, WebPushInput};
pub use broadcast::retry::{RetryInput, RetryRequest};
pub use broadcast::schedule::{Schedule, parse_instant};
pub use broadcast::stored::{
    Broadcast, Control, Delivery, Ending, Kind, Listing, RetryOf, Spec, State, check_rate,
    too_many_recipients,
};
pub use broadcast::stored_template::StoredTemplate;
pub use channel::Channel;
pub use definition::{Definition, DefinitionKind};
pub use delivery::batch::{Batch, BatchId};
pub use delivery::destination::{Destination, HostPattern, LaneId, PushHosts};
pub use delivery::engagement::{DeviceReport, Engagement, Seen};
pub use delivery::event::EventType;
pub use delivery::figures::{Additions, Counts, DailyFigure, Ended, day_of};
pub use delivery::ledger::{Entry, Ledger, ProviderMessage, RecipientState, Unsent};
pub use delivery::outcome::{BroadcastStats, Cause, Outcome, Reason, Tally, Totals, Waits};
pub use delivery::packed_ledger::LEDGER_MARK;
pub use delivery::receipt::{BatchMark, RECEIPT_CHARS, Receipt, ReceiptKey};
pub use input::{Invalid, Name, Warning, check_depth, excerpt, nearest_name, present};
pub use json::{
    JsonError, MAX_FREE_VALUES, constant_schema, explain, json_length, parsed_size, read_json,
    to_json, with_own_budget,
};
pub use message::content::{Members, Message, Priority};
pub use message::live_activity::{ActivityEvent, LiveActivity, LiveActivityInput};
pub use message::notification::{Badge, Notification};
pub use message::template::{Surroundings, Templates, has_tags};
pub use message::texts::{TextKind, Texts};
pub use message::variables::Variables;
pub use message::variant::{Variant, VariantInput};
pub use policy::cap::{Admission, Cap, Counted};
pub use policy::category::{Category, CategoryInput};
pub use policy::quiet_hours::QuietHours;
pub use policy::rules::Rules;
pub use refusal::{Refusal, RefusalKind};
pub use subscriber::address::{
    Address, AddressHash, AddressMark, BrowserKeys, Environment, decode_base64,
};
pub use subscriber::attribute_names::AttributeNames;
pub use subscriber::attributes::{
    AttributeChanges, Attributes, Values, check_attribute, check_attribute_name,
};
pub use subscriber::identities::{FINGERPRINT_CHARS, Identities};
pub use subscriber::installation::{InstallationChange, InstallationInput};
pub use subscriber::installation_id::InstallationId;
pub use subscriber::locator::{Locator, plain_endpoint};
pub use subscriber::mutes::{MuteChanges, Mutes};
pub use subscriber::person::{Ownership, Person};
pub use subscriber::push_kind::{ActivityToken, PushKind};
pub use subscriber::registration::{KeysInput, Patch, Previous, Registration, RegistrationInput};
pub use subscriber::scalar::{AttributeType, Scalar};
pub use subscriber::subscription::{Profile, Status, Subscription, SubscriptionKey};
pub use subscriber::subscription_view::SubscriptionView;
pub use subscriber::typing::{
    ColumnHints, ColumnSurvey, ColumnType, DateOrder, DecimalMark, Declarations, DeclaredType,
    Notation, is_missing_marker, is_only_text, is_spreadsheet_error,
};
pub use subscriber::user::{ByUser, User, UserDamage, UserMark, check_user};
pub use time::{Time, parse_duration};
