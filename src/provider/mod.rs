//! The providers. Each shapes a message, authorises a request and classifies an answer; what follows from the answer
//! is the engine's business.

mod answer;
mod apns;
mod draft;
mod fcm;
mod pool;
mod sender;
mod webpush;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Uri};

pub use answer::{Answer, Verdict};
pub use apns::Apns;
pub use draft::{Content, Draft, Rendered, check_message};
pub use fcm::Fcm;
pub use pool::Network;
pub use sender::Sender;
pub use webpush::{VapidKey, WebPush};

use crate::domain::Address;
use answer::Reply;

/// A POST that lacks only its authorisation.
pub struct Request {
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
    /// The message chose whom it is sent as, so a refusal of that says nothing of the app's credentials.
    chose_sender: bool,
}

impl Request {
    fn new(uri: Uri, headers: HeaderMap, body: impl Into<Bytes>) -> Self {
        Self { uri, headers, body: body.into(), chose_sender: false }
    }

    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// May encrypt, so long runs of it belong on a blocking thread. `None` if the address is unusable here.
    fn request(&self, rendered: &Rendered, address: &Address) -> Option<Request>;

    /// The `Authorization` header for a request to `uri`.
    async fn authorize(&self, uri: &Uri) -> Result<HeaderValue, Answer>;

    /// Classifies the reply to a request that carried `authorization`, and drops that if the reply calls it stale.
    fn judge(&self, reply: &Reply, authorization: &HeaderValue, chose_sender: bool) -> Answer;

    /// A request that tests the credentials and reaches no device, if the provider allows one.
    fn probe(&self) -> Option<Request>;
}
