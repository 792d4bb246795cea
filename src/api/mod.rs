//! The HTTP API: a file for each resource, each registering its routes together with their OpenAPI description.

mod audience;
mod broadcast_view;
mod broadcasts;
mod caller;
mod deliveries;
mod destinations;
mod doctor;
mod health;
mod intake;
mod list;
mod openapi;
mod pages;
mod problem;
mod public;
mod subscriptions;
mod tenant;
mod transfer;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use tokio::time::Instant;
use utoipa_axum::router::OpenApiRouter;

pub use broadcast_view::BroadcastView;
pub use doctor::Diagnosis;
pub use public::Peer;
pub use tenant::{KeyHash, Tenant, hash_key};

use crate::config;
use crate::engine::Engine;
use crate::metrics::Metrics;
use intake::Intake;
use problem::Problem;

type Routes = OpenApiRouter<Arc<Api>>;
type Reply<T> = Result<T, Problem>;

pub struct Api {
    engine: Arc<Engine>,
    metrics: Arc<Metrics>,
    intake: Intake,
    tenants: BTreeMap<Arc<str>, Arc<Tenant>>,
    keys: HashMap<KeyHash, Arc<Tenant>>,
}

impl Api {
    pub fn new(
        engine: Arc<Engine>,
        metrics: Arc<Metrics>,
        intake: &config::Intake,
        tenants: Vec<(Tenant, Vec<KeyHash>)>,
    ) -> Arc<Self> {
        let (mut by_name, mut keys) = (BTreeMap::new(), HashMap::new());
        for (tenant, hashes) in tenants {
            let tenant = Arc::new(tenant);
            keys.extend(hashes.into_iter().map(|hash| (hash, tenant.clone())));
            by_name.insert(tenant.name.clone(), tenant);
        }
        Arc::new(Self { engine, metrics, intake: Intake::new(intake), tenants: by_name, keys })
    }

    pub fn router(self: &Arc<Self>, with_metrics: bool) -> Router {
        let resources = [
            broadcasts::routes(),
            deliveries::routes(),
            subscriptions::routes(),
            transfer::routes(),
            audience::routes(),
            destinations::routes(),
            doctor::routes(),
            public::routes(self),
            health::routes(),
        ];
        let (router, document) = resources.into_iter().fold(Routes::new(), Routes::merge).split_for_parts();
        let router = router.route("/openapi.json", openapi::route(document)).merge(pages::routes());
        self.finish(if with_metrics { router.route("/metrics", get(health::metrics)) } else { router })
    }

    pub fn metrics_router(self: &Arc<Self>) -> Router {
        self.finish(Router::new().route("/metrics", get(health::metrics)))
    }

    fn finish(self: &Arc<Self>, router: Router<Arc<Self>>) -> Router {
        let no_route = || Problem::new(StatusCode::NOT_FOUND, "no_route", "no such route; /openapi.json lists them");
        let no_method = || {
            let detail = "this route does not take that method; the Allow header lists those that it does";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        };
        router
            .fallback(async move || no_route())
            .method_not_allowed_fallback(async move || no_method())
            .layer(middleware::from_fn_with_state(self.clone(), observe))
            .with_state(self.clone())
    }
}

async fn observe(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let (route, began) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let route = route.as_ref().map_or("unmatched", MatchedPath::as_str);
    api.metrics.count_request(route, response.status(), began.elapsed());
    if let Some(problem::Code(code)) = response.extensions().get() {
        api.metrics.count_refusal(code);
    }
    response
}
