//! The console and the browser kit, embedded from `web/`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use crate::http::problem::{Problem, Reply};
use crate::http::state::Api;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Files;

pub fn routes() -> Router<Arc<Api>> {
    // The redirect is relative, so that it holds behind a proxy that adds a prefix.
    let to_console = || get(async || Redirect::temporary("console/"));
    Router::new()
        .route("/", to_console())
        .route("/console", to_console())
        .route("/console/", get(async || file("console/index.html")))
        .route(
            "/console/{*file}",
            get(async |uri: Uri| file(&uri.path()[1..])),
        )
        .route("/kit/{*file}", get(async |uri: Uri| file(&uri.path()[1..])))
}

fn file(path: &str) -> Reply<impl IntoResponse + use<>> {
    let file = Files::get(path)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no_route", "no such page"))?;
    let kind = [(
        header::CONTENT_TYPE,
        format!("{}; charset=utf-8", file.metadata.mimetype()),
    )];
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        // Sites import the kit as a module.
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    Ok((kind, headers, file.data))
}
