//! A receiver of webhooks, on the control port. It refuses a call that is not signed with its
//! secret.

use std::collections::VecDeque;
use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{post, put};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::credentials::now_seconds;

const KEY: &[u8] = b"the sandbox's webhook secret";
const TOLERANCE_SECONDS: u64 = 300;
const MAX_CALLS: usize = 1000;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Faults {
    /// Every call gets this status.
    status: Option<u16>,
    /// Calls get no answer until this is switched off.
    hang: bool,
    /// A longer body gets 413.
    max_bytes: Option<usize>,
}

#[derive(Clone, Serialize)]
struct Call {
    id: String,
    /// The status that it got or will get.
    status: u16,
    /// The body, as the text that was signed.
    body: String,
}

#[derive(Default)]
struct Receiver {
    faults: watch::Sender<Faults>,
    calls: Mutex<VecDeque<Call>>,
}

type Shared = State<Arc<Receiver>>;

pub fn describe(control_url: &str) -> Value {
    let secret = format!("whsec_{}", STANDARD.encode(KEY));
    json!({"url": format!("{control_url}/webhook"), "secret": secret})
}

pub fn router() -> Router {
    let list = async |State(receiver): Shared| Json(receiver.calls.lock().clone());
    let forget = async |State(receiver): Shared| receiver.calls.lock().clear();
    let set_faults = async |State(receiver): Shared, Json(faults): Json<Faults>| {
        _ = receiver.faults.send_replace(faults)
    };
    Router::new()
        .route("/webhook", post(receive).get(list).delete(forget))
        .route("/webhook/faults", put(set_faults))
        .with_state(Arc::default())
}

async fn receive(State(receiver): Shared, headers: HeaderMap, body: String) -> StatusCode {
    let [id, sent_at, signatures] =
        ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        });
    let key = hmac::Key::new(hmac::HMAC_SHA256, KEY);
    let signed = format!("{id}.{sent_at}.{body}");
    let mut tags = signatures
        .split(' ')
        .filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok());
    let is_signed = tags.any(|tag| hmac::verify(&key, signed.as_bytes(), &tag).is_ok());
    let is_fresh = sent_at
        .parse()
        .is_ok_and(|time| now_seconds().abs_diff(time) <= TOLERANCE_SECONDS);

    let mut faults = receiver.faults.subscribe();
    let Faults {
        status, max_bytes, ..
    } = *faults.borrow();
    let status = match status {
        _ if !is_signed || !is_fresh => 401,
        _ if max_bytes.is_some_and(|limit| body.len() > limit) => 413,
        forced => forced.unwrap_or(204),
    };
    let call = Call {
        id: id.into(),
        status,
        body,
    };
    super::journal::push(&mut receiver.calls.lock(), call, MAX_CALLS);
    faults.wait_for(|faults| !faults.hang).await.ok();
    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}
