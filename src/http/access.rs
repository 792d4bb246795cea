//! Who may call a route. `Routes` is the only way to register one, and it takes none without its
//! scopes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::MethodRouter;
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{Paths, RefOr, Schema};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::Scope;
use crate::service::Caller;

/// These routes help to diagnose a fault, so they answer even while the store is unavailable.
const WITHOUT_STORE: [&str; 3] = ["/v1/app", "/v1/doctor", "/v1/destinations"];

pub type OpenRoutes = OpenApiRouter<Arc<Api>>;

struct Route {
    scopes: &'static [Scope],
    paths: Paths,
    handler: MethodRouter<Arc<Api>>,
}

#[derive(Default)]
pub struct Routes {
    routes: Vec<Route>,
    /// Each route brings its own copy of the schemas that it refers to, and one copy is enough.
    schemas: BTreeMap<String, RefOr<Schema>>,
}

impl Routes {
    /// Registers routes for keys that have any one of `scopes`, or `admin`.
    pub fn allow(
        mut self,
        scopes: &'static [Scope],
        (schemas, paths, handler): UtoipaMethodRouter<Arc<Api>>,
    ) -> Self {
        self.schemas.extend(schemas);
        self.routes.push(Route {
            scopes,
            paths,
            handler,
        });
        self
    }

    /// Puts the check before each route, and its scopes into its OpenAPI entry.
    pub fn guarded(self, api: &Arc<Api>) -> OpenRoutes {
        let mut schemas = Vec::from_iter(self.schemas);
        let mut all = OpenRoutes::new();
        for Route {
            scopes,
            mut paths,
            handler,
        } in self.routes
        {
            describe_scopes(&mut paths, scopes);
            let guarded =
                handler.route_layer(middleware::from_fn_with_state((api.clone(), scopes), admit));
            all = all.routes((std::mem::take(&mut schemas), paths, guarded));
        }
        all
    }
}

fn describe_scopes(paths: &mut Paths, scopes: &[Scope]) {
    let allowed = scopes
        .iter()
        .filter(|scope| **scope != Scope::Admin)
        .chain(&[Scope::Admin]);
    let security: Vec<_> = allowed
        .map(|scope| SecurityRequirement::new("api_key", [<&str>::from(scope)]))
        .collect();
    for path in paths.paths.values_mut() {
        let operations = [
            &mut path.get,
            &mut path.post,
            &mut path.put,
            &mut path.patch,
            &mut path.delete,
        ];
        for operation in operations.into_iter().flatten() {
            operation.security = Some(security.clone());
        }
    }
}

/// Returns what follows `Authorization: Bearer`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, secret) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// Finds out whose key the request has.
pub async fn authenticate(api: &Api, headers: &HeaderMap) -> Reply<Caller> {
    match bearer(headers) {
        Some(key) => Ok(api.services.authenticate(key).await?),
        None => {
            let detail = "send the API key in the header `Authorization: Bearer KEY`";
            Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                detail,
            ))
        }
    }
}

async fn admit(
    State((api, scopes)): State<(Arc<Api>, &'static [Scope])>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let caller = authenticate(&api, request.headers()).await?;
    caller.require(scopes, "for this")?;
    caller.app.admit()?;
    if !WITHOUT_STORE.contains(&request.uri().path()) {
        api.services.require_store()?;
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
