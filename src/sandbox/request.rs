//! One call as it arrives.

use bytes::Bytes;
use http::request::Parts;
use serde_json::Value;

use super::service::Service;

pub struct Request {
    pub service: Service,
    pub head: Parts,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }
}

/// What a provider has read from a request so far, for the journal.
#[derive(Default)]
pub struct Reading {
    pub name: String,
    pub payload: Value,
    pub signer: Option<String>,
}
