//! Who may call a route. `Routes` is the only way to register one, and it takes none without its scopes.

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

use super::caller::Client;
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::Scope;
use crate::engine::StoreState;

/// These tell what is wrong, so they answer while the store is away.
const WITHOUT_STORE: [&str; 3] = ["/v1/app", "/v1/doctor", "/v1/destinations"];

pub type OpenRoutes = OpenApiRouter<Arc<Api>>;

type Route = (&'static [Scope], Paths, MethodRouter<Arc<Api>>);

#[derive(Default)]
pub struct Routes {
    routes: Vec<Route>,
    /// Each route brings its own copy of all that it refers to.
    schemas: BTreeMap<String, RefOr<Schema>>,
}

impl Routes {
    /// Any one of `scopes` allows it, and so does `admin`.
    pub fn allow(mut self, scopes: &'static [Scope], (schemas, paths, handler): UtoipaMethodRouter<Arc<Api>>) -> Self {
        self.schemas.extend(schemas);
        self.routes.push((scopes, paths, handler));
        self
    }

    /// Puts the check before each route, and its scopes into its OpenAPI entry.
    pub fn guarded(self, api: &Arc<Api>) -> OpenRoutes {
        let mut schemas = Vec::from_iter(self.schemas);
        self.routes.into_iter().fold(OpenRoutes::new(), |all, (scopes, mut paths, handler)| {
            let allowed = scopes.iter().filter(|scope| **scope != Scope::Admin).chain(&[Scope::Admin]);
            let security =
                Vec::from_iter(allowed.map(|scope| SecurityRequirement::new("api_key", [<&str>::from(scope)])));
            for path in paths.paths.values_mut() {
                let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
                operations.into_iter().flatten().for_each(|operation| operation.security = Some(security.clone()));
            }
            all.routes((
                std::mem::take(&mut schemas),
                paths,
                handler.route_layer(middleware::from_fn_with_state((api.clone(), scopes), admit)),
            ))
        })
    }
}

/// Whose key the request has.
pub async fn authenticate(api: &Api, headers: &HeaderMap) -> Reply<Client> {
    let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
    let (_, key) = (headers.get(header::AUTHORIZATION))
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| refuse("send the API key in the header `Authorization: Bearer KEY`"))?;
    let found = api.keyring.find(key.trim()).await?;
    let client = found.and_then(|(app, grant)| Some(Client { tenant: api.tenants.get(&app)?.clone(), grant }));
    let unknown = "no app has this key, or it is revoked or expired; use the one shown at the first start, or set \
                   `api_key`";
    client.ok_or_else(|| refuse(unknown))
}

async fn admit(
    State((api, scopes)): State<(Arc<Api>, &'static [Scope])>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let client = authenticate(&api, request.headers()).await?;
    client.require(scopes, "for this")?;
    client.admit()?;
    if api.engine.store_watch.state() == StoreState::Away && !WITHOUT_STORE.contains(&request.uri().path()) {
        return Err(Problem::store_away());
    }
    request.extensions_mut().insert(client);
    Ok(next.run(request).await)
}
