//! The shapes of the replies that several routes give.

mod broadcast;
mod delivery;
mod user_delivery;

pub use broadcast::BroadcastView;
pub use delivery::DeliveryView;
pub use user_delivery::UserDelivery;
