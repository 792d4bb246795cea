//! The sandbox's own API, in plain HTTP: what it has seen, and what it should do wrong.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::faults::{Answer, Fate, Faults};
use super::service::Service;
use super::state::Sandbox;
use super::{google_cloud, webhook};

const MAX_RECIPIENTS: usize = 1_000_000;

type Shared = State<Arc<Sandbox>>;

pub fn router(sandbox: Arc<Sandbox>) -> Router {
    Router::new()
        .route("/", get(describe))
        .route("/recipients/{service}/{name}", get(recipients))
        .route("/counts", get(counts))
        .route(
            "/calls",
            get(calls).delete(async |State(sandbox): Shared| sandbox.journal.lock().clear()),
        )
        .route(
            "/messages",
            get(async |State(sandbox): Shared| Json(sandbox.journal.lock().messages.clone())),
        )
        .route("/faults/{service}", put(set_faults))
        .route("/scripts", put(set_scripts))
        .route("/connections/{service}/{fate}", post(strike_connections))
        .route(
            "/revoke",
            post(async |State(sandbox): Shared| sandbox.access_tokens.revoke_all()),
        )
        .merge(google_cloud::router())
        .with_state(sandbox)
        .merge(webhook::router())
}

async fn describe(State(sandbox): Shared) -> Json<Value> {
    let urls: std::collections::BTreeMap<_, _> = Service::VARIANTS
        .iter()
        .map(|service| (service, sandbox.url(*service)))
        .collect();
    let google_cloud = google_cloud::describe(&sandbox);
    let browser_keys = sandbox.browser.keys();
    let webhook = webhook::describe(&sandbox.control_url);
    Json(json!({
        "settings": sandbox.settings(),
        "urls": urls,
        "browser_keys": browser_keys,
        "webhook": webhook,
        "google_cloud": google_cloud,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecipientsQuery {
    count: Option<usize>,
    topic: Option<String>,
}

/// Returns NDJSON to import: one recipient called `name`, or `count` of them called `name-0`,
/// `name-1` and so on.
async fn recipients(
    State(sandbox): Shared,
    Path((service, name)): Path<(Service, String)>,
    Query(RecipientsQuery { count, topic }): Query<RecipientsQuery>,
) -> String {
    let names: Vec<String> = match count {
        Some(count) => (0..count.min(MAX_RECIPIENTS))
            .map(|number| format!("{name}-{number}"))
            .collect(),
        None => vec![name],
    };
    let line = |name: String| {
        let mut registration = sandbox.recipient(service, &name);
        if let Some(topic) = &topic {
            registration["topics"] = json!([topic]);
        }
        format!("{registration}\n")
    };
    names.into_iter().map(line).collect()
}

async fn counts(State(sandbox): Shared) -> Json<Value> {
    let mut journal = sandbox.journal.lock();
    // Services that have had no call are listed too.
    for service in Service::VARIANTS {
        journal.of(*service);
    }
    Json(json!(journal.counts))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallsQuery {
    broadcast: Option<String>,
}

async fn calls(
    State(sandbox): Shared,
    Query(CallsQuery { broadcast }): Query<CallsQuery>,
) -> Json<Vec<super::journal::Call>> {
    let journal = sandbox.journal.lock();
    let calls = journal
        .calls
        .iter()
        .filter(|call| call.service != Service::Oauth)
        .filter(|call| broadcast.is_none() || call.broadcast == broadcast);
    Json(calls.cloned().collect())
}

async fn set_faults(
    State(sandbox): Shared,
    Path(service): Path<Service>,
    Json(faults): Json<Faults>,
) {
    sandbox.faults[&service].send_replace(faults);
}

async fn set_scripts(
    State(sandbox): Shared,
    Json(scripts): Json<HashMap<String, VecDeque<Answer>>>,
) {
    sandbox.scripts.set(scripts);
}

async fn strike_connections(State(sandbox): Shared, Path(service_and_fate): Path<(Service, Fate)>) {
    sandbox.fates.send(service_and_fate).ok();
}
