//! Puts the resources' routes together.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use tokio::time::Instant;

use super::access::OpenRoutes;
use super::openapi;
use super::problem::{Code, Problem};
use super::routes::{
    attributes, audience, audit, broadcasts, browsers, bulk, categories, deliveries,
    delivery_export, destinations, exports, health, imports, installations, keys, pages, receipts,
    segments, send, stats, subscriptions, templates, users, webhooks,
};
use super::state::Api;

pub fn router(api: &Arc<Api>, with_metrics: bool) -> Router {
    let describe = |api: &Arc<Api>| described_routes(api).into_openapi();
    let router =
        Router::from(described_routes(api)).route("/openapi.json", openapi::route(describe));
    let router = router.merge(pages::routes());
    finish(
        api,
        if with_metrics {
            router.route("/metrics", get(health::metrics_beside_the_api))
        } else {
            router
        },
    )
}

fn described_routes(api: &Arc<Api>) -> OpenRoutes {
    let resources = [
        send::routes,
        broadcasts::routes,
        deliveries::routes,
        delivery_export::routes,
        bulk::routes,
        stats::routes,
        templates::routes,
        segments::routes,
        categories::routes,
        subscriptions::routes,
        users::routes,
        imports::routes,
        exports::routes,
        attributes::routes,
        audience::routes,
        destinations::routes,
        health::routes,
        webhooks::routes,
        keys::routes,
        audit::routes,
    ];
    let without_key = [
        browsers::routes(api),
        installations::routes(),
        receipts::routes(),
        health::probes(),
    ];
    let all = resources
        .into_iter()
        .map(|routes| routes().guarded(api))
        .chain(without_key);
    all.fold(OpenRoutes::new(), OpenRoutes::merge)
}

pub fn metrics_router(api: &Arc<Api>) -> Router {
    finish(api, Router::new().route("/metrics", get(health::metrics)))
}

fn finish(api: &Arc<Api>, router: Router<Arc<Api>>) -> Router {
    let no_route = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "no_route",
            "no such route; /openapi.json lists them",
        )
    };
    let no_method = || {
        let detail =
            "this route does not take that method; the Allow header lists those that it does";
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
    };
    router
        .fallback(async move || no_route())
        .method_not_allowed_fallback(async move || no_method())
        .layer(middleware::from_fn_with_state(api.clone(), observe))
        .with_state(api.clone())
}

async fn observe(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let began = Instant::now();
    let mut response = next.run(request).await;
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    let route = route.as_ref().map_or("unmatched", MatchedPath::as_str);
    api.metrics
        .count_request(route, response.status(), began.elapsed());
    if let Some(Code(code)) = response.extensions().get() {
        api.metrics.count_refusal(code);
    }
    response
}
