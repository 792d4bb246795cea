use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Segment};
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::Scope;
use crate::webhook::{TestResult, WebhookStatus};

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Admin], routes!(list_webhooks)).allow(&[Scope::Admin], routes!(test_webhook))
}

/// List the app's webhooks, each with its backlog and its last error
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks", params(Paging), responses(
    (status = 200, description = "One page", body = List<WebhookStatus>),
))]
async fn list_webhooks(
    State(api): State<Arc<Api>>,
    Caller(client, paging): Caller<Paging>,
) -> Reply<Json<List<WebhookStatus>>> {
    let ((after, limit), mut found) = (paging.read::<String>()?, Vec::new());
    for receiver in
        Vec::from_iter(api.webhooks.of(&client.name).filter(|one| Some(&one.name) > after.as_ref()).take(limit + 1))
    {
        found.push((&receiver.name, api.webhooks.status(receiver).await?));
    }
    Ok(Json(List::page(found, limit)))
}

/// Send a webhook a signed sample, of the type `webhook.test`
///
/// If the receiver takes it, its backlog is sent without further waiting.
#[utoipa::path(post, path = "/v1/webhooks/{name}/test", tag = "webhooks", params(("name" = String, Path)),
    responses((status = 200, description = "What the receiver made of it", body = TestResult)))]
async fn test_webhook(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    Segment(name): Segment,
) -> Reply<Json<TestResult>> {
    let detail = "this app has no such webhook; they are made in the settings, under `webhooks`";
    let receiver = api.webhooks.of(&client.name).find(|receiver| receiver.name == name);
    Ok(Json(
        api.webhooks.test(receiver.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "not_found", detail))?).await?,
    ))
}
