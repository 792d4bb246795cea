//! The state of the app's webhooks, and a test call.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use crate::domain::Scope;
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Segment};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{TestResult, WebhookStatus};

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Admin], routes!(list_webhooks))
        .allow(&[Scope::Admin], routes!(test_webhook))
}

/// List the app's webhooks, each with its backlog and its last error
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks", params(Paging), responses(
    (status = 200, description = "One page", body = List<WebhookStatus>),
))]
async fn list_webhooks(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<WebhookStatus>>> {
    Ok(Json(
        api.services
            .list_webhooks(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Send a webhook a signed sample, of the type `webhook.test`
///
/// If the receiver takes it, its backlog is sent without further waiting.
#[utoipa::path(
    post,
    path = "/v1/webhooks/{name}/test",
    tag = "webhooks",
    params(("name" = String, Path)),
    responses((status = 200, description = "What the receiver made of it", body = TestResult))
)]
async fn test_webhook(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(name): Segment,
) -> Reply<Json<TestResult>> {
    Ok(Json(api.services.test_webhook(&caller, &name).await?))
}
