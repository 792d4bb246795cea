//! The providers. Each shapes a message, authorises a request and classifies an answer; what
//! follows from the answer is the engine's business.

mod answer;
mod apns;
mod channels;
mod contract;
mod draft;
mod fcm;
mod json;
mod personal;
mod pool;
mod sender;
mod stencil;
mod vapid;
mod webpush;

pub use answer::{Answer, Verdict, retry_after_in};
pub use channels::{check_message, descriptor};
pub use contract::{AppSetup, Request, Route};
pub use draft::{Content, Draft, Rendered};
pub use personal::{Personaliser, Reader};
pub use pool::Network;
pub use sender::Sender;
pub use vapid::VapidKey;
