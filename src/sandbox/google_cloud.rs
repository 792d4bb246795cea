//! Google's ways to an access token without a key: the metadata server, the exchange of a federated
//! token, and impersonation. They are on the control port, since Google's library trusts only the
//! system's certificates.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use serde_json::{Value, json};

use super::credentials::{ACCOUNT, PROJECT};
use super::oauth::token_life_seconds;
use super::service::Service;
use super::state::Sandbox;

const AUDIENCE: &str = "//iam.googleapis.com/projects/1/locations/global/\
                        workloadIdentityPools/sandbox/providers/sandbox";
const SUBJECT_TOKEN: &str = "the-sandbox-workload";
const FEDERATED_FILE: &str = "federated.json";
const IMPERSONATING_FILE: &str = "impersonating.json";

type Shared = State<Arc<Sandbox>>;
type Reply = Result<Json<Value>, StatusCode>;

pub fn router() -> Router<Arc<Sandbox>> {
    Router::new()
        .route("/computeMetadata/v1/project/project-id", get(project))
        .route(
            "/computeMetadata/v1/instance/service-accounts/default/token",
            get(metadata_token),
        )
        .route("/sts/token", post(exchange))
        .route(
            "/iam/v1/projects/-/serviceAccounts/{call}",
            post(impersonate),
        )
}

/// Writes the credentials files that lead here.
pub fn write_files(sandbox: &Sandbox) -> std::io::Result<()> {
    let directory = &sandbox.credentials.directory;
    let url = &sandbox.control_url;
    std::fs::write(directory.join("workload.token"), SUBJECT_TOKEN)?;
    let mut file = json!({
        "type": "external_account",
        "audience": AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{url}/sts/token"),
        "credential_source": {"file": directory.join("workload.token")},
    });
    std::fs::write(directory.join(FEDERATED_FILE), format!("{file:#}\n"))?;
    file["service_account_impersonation_url"] =
        format!("{url}/iam/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken").into();
    std::fs::write(directory.join(IMPERSONATING_FILE), format!("{file:#}\n"))
}

pub fn describe(sandbox: &Sandbox) -> Value {
    let [federated, impersonating] =
        [FEDERATED_FILE, IMPERSONATING_FILE].map(|name| sandbox.credentials.directory.join(name));
    let metadata_host = sandbox.control_url.trim_start_matches("http://");
    let calls = sandbox.journal.lock().google_cloud_calls;
    json!({
        "project": PROJECT,
        "metadata_host": metadata_host,
        "federated": federated,
        "impersonating": impersonating,
        "calls": calls,
    })
}

/// Counts the call, and refuses it unless it is valid. The faults of `oauth` apply here too.
fn admit(sandbox: &Sandbox, is_valid: bool) -> Result<(), StatusCode> {
    sandbox.journal.lock().google_cloud_calls += 1;
    let forced: Option<StatusCode> = sandbox.faults[&Service::Oauth]
        .borrow()
        .answer
        .as_ref()
        .and_then(|answer| answer.status.try_into().ok());
    match forced {
        Some(status) => Err(status),
        None if is_valid => Ok(()),
        None => Err(StatusCode::FORBIDDEN),
    }
}

fn has_flavor(headers: &HeaderMap) -> bool {
    headers
        .get("metadata-flavor")
        .is_some_and(|flavor| flavor == "Google")
}

fn grant(sandbox: &Sandbox) -> Value {
    let life = token_life_seconds(sandbox);
    let token = sandbox.access_tokens.issue(Duration::from_secs(life));
    json!({"access_token": token, "expires_in": life, "token_type": "Bearer"})
}

async fn project(State(sandbox): Shared, headers: HeaderMap) -> Result<&'static str, StatusCode> {
    admit(&sandbox, has_flavor(&headers))?;
    Ok(PROJECT)
}

async fn metadata_token(State(sandbox): Shared, headers: HeaderMap) -> Reply {
    admit(&sandbox, has_flavor(&headers))?;
    Ok(Json(grant(&sandbox)))
}

async fn exchange(State(sandbox): Shared, Form(form): Form<HashMap<String, String>>) -> Reply {
    let wanted = [
        (
            "grant_type",
            "urn:ietf:params:oauth:grant-type:token-exchange",
        ),
        ("audience", AUDIENCE),
        ("subject_token", SUBJECT_TOKEN),
    ];
    let is_valid = wanted
        .iter()
        .all(|(name, value)| form.get(*name).is_some_and(|given| given == value));
    admit(&sandbox, is_valid)?;
    let mut granted = grant(&sandbox);
    granted["issued_token_type"] = "urn:ietf:params:oauth:token-type:access_token".into();
    Ok(Json(granted))
}

async fn impersonate(State(sandbox): Shared, headers: HeaderMap) -> Reply {
    let token = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let is_valid = token.is_some_and(|token| sandbox.access_tokens.is_valid(token));
    admit(&sandbox, is_valid)?;
    let expiry = jiff::Timestamp::now() + Duration::from_secs(token_life_seconds(&sandbox));
    Ok(Json(
        json!({"accessToken": grant(&sandbox)["access_token"], "expireTime": expiry}),
    ))
}
