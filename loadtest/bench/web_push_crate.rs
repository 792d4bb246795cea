//! The benchmark's peer on the `web-push` crate, used as well as it allows: its VAPID signature is made once, and its
//! requests share one HTTP/2 client.
//!
//! Usage: `web_push_crate SUBSCRIPTIONS.ndjson CA.pem PAYLOAD_FILE CONCURRENCY`. It prints `ready`, sends when a line
//! arrives on standard input, prints `sent N`, and stays until that closes, so that its cost can be read.

use std::sync::Arc;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use web_push::{
    ContentEncoding, SubscriptionInfo, VapidSignature, VapidSignatureBuilder, WebPushMessageBuilder,
};

/// The sender's key in RFC 8291's example.
const VAPID_KEY: &str = "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw";

struct Sender {
    client: reqwest::Client,
    signature: VapidSignature,
    payload: Vec<u8>,
}

impl Sender {
    async fn send(self: Arc<Self>, subscription: SubscriptionInfo) -> anyhow::Result<bool> {
        let mut builder = WebPushMessageBuilder::new(&subscription);
        builder.set_payload(ContentEncoding::Aes128Gcm, &self.payload);
        builder.set_vapid_signature(self.signature.clone());
        let (head, body) =
            web_push::request_builder::build_request::<Vec<u8>>(builder.build()?).into_parts();
        let mut request = self.client.post(&subscription.endpoint).body(body);
        for (name, value) in &head.headers {
            request = request.header(name.as_str(), value.as_bytes());
        }
        Ok(request.send().await?.status().is_success())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [subscriptions, roots, payload, concurrency] = &arguments[..] else {
        anyhow::bail!("usage: web_push_crate SUBSCRIPTIONS.ndjson CA.pem PAYLOAD_FILE CONCURRENCY");
    };
    let subscriptions: Vec<SubscriptionInfo> = std::fs::read_to_string(subscriptions)?
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let first = subscriptions.first().context("there is no subscription")?;
    let mut signature = VapidSignatureBuilder::from_base64(VAPID_KEY, first)?;
    signature.add_claim("sub", "mailto:bench@example.com");
    let roots = reqwest::Certificate::from_pem_bundle(&std::fs::read(roots)?)?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .build()?;
    let sender = Arc::new(Sender {
        client,
        signature: signature.build()?,
        payload: std::fs::read(payload)?,
    });

    println!("ready");
    let mut input = std::io::stdin().lines();
    input.next();
    // The first call sets the connection up, or a cold burst would open one for each.
    let mut sent = 0;
    let mut calls = subscriptions
        .into_iter()
        .map(|each| tokio::spawn(sender.clone().send(each)));
    if let Some(first) = calls.next() {
        sent += usize::from(first.await??);
    }
    let mut answers = futures::stream::iter(calls).buffer_unordered(concurrency.parse()?);
    while let Some(accepted) = answers.try_next().await? {
        sent += usize::from(accepted?);
    }
    println!("sent {sent}");
    input.for_each(drop);
    Ok(())
}
