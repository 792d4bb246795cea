//! Who is calling, and with what in the URL.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::problem::{Problem, Reply};
use super::tenant::Tenant;
use crate::domain::{Action, AuditEntry, Broadcast, Grant, Invalid, Name, Scope, excerpt, explain};

/// The app that a key selects, and what the key may do there.
#[derive(Clone)]
pub struct Client {
    pub tenant: Arc<Tenant>,
    pub grant: Arc<Grant>,
}

impl Deref for Client {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

fn forbidden(detail: String) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "forbidden", detail)
}

impl Client {
    /// Any one of `scopes` will do.
    pub fn require(&self, scopes: &[Scope], purpose: &str) -> Reply<()> {
        if scopes.iter().any(|scope| self.grant.has(*scope)) {
            return Ok(());
        }
        let names = Vec::from_iter(scopes.iter().map(<&str>::from)).join("` or `");
        Err(forbidden(format!("the key needs the scope `{names}` {purpose}; use another key")))
    }

    /// Its own broadcast needs no more than the route does. Another key's needs `scope`.
    pub fn require_unless_own(&self, broadcast: &Broadcast, scope: Scope) -> Reply<()> {
        if !self.grant.covers_category(broadcast.spec.category.as_ref()) {
            return Err(forbidden("the broadcast is outside this key's `categories`; use another key".into()));
        }
        if self.grant.is_author(broadcast.spec.author.as_ref()) {
            Ok(())
        } else {
            self.require(&[scope], "for another key's broadcast")
        }
    }

    /// A filter, or a count of those who match one, tells what people's attributes are.
    pub fn require_for_filter(&self, has_filter: bool) -> Reply<()> {
        if !has_filter {
            return Ok(());
        }
        self.require(&[Scope::Attributes], "for `where`").map_err(|problem| problem.about("audience.where"))
    }

    pub fn require_category(&self, category: Option<&Name>) -> Reply<()> {
        if self.grant.covers_category(category) {
            return Ok(());
        }
        let names = Vec::from_iter(self.grant.categories.iter().flatten().map(|name| name.0.as_str())).join(", ");
        Err(forbidden(format!("this key's scope `send` holds only with a `category` among: {}", excerpt(&names)))
            .about("category"))
    }

    /// Call it before the deed, once that is known to be allowed, so that none is done unrecorded.
    pub async fn record(&self, action: Action, target: Option<String>) -> Reply<()> {
        Ok(self.directory.store.add_to_trail(vec![self.entry(action, target)]).await?)
    }

    pub async fn record_about_key(&self, action: Action, key: &Grant) -> Reply<()> {
        let target_name = key.author.as_ref().map(|key| key.name.clone());
        let entry = AuditEntry { target_name, ..self.entry(action, key.id().map(str::to_owned)) };
        Ok(self.directory.store.add_to_trail(vec![entry]).await?)
    }

    fn entry(&self, action: Action, target: Option<String>) -> AuditEntry {
        AuditEntry::new(&self.name, self.grant.author.clone(), action, target, self.directory.store.now())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

/// The client and the query. One extractor gives both, so that no route can let a typo pass.
pub struct Caller<Params = NoParams>(pub Client, pub Params);

impl<S: Send + Sync, Params: DeserializeOwned> FromRequestParts<S> for Caller<Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let client = parts.extensions.remove().ok_or_else(|| forbidden("this route names no scope".into()))?;
        Ok(Self(client, query(&parts.uri)?))
    }
}

pub fn query<Params: DeserializeOwned>(uri: &Uri) -> Result<Params, Invalid> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = pairs.into_iter().find(|(_, value)| value.is_empty()) {
        let name = excerpt(&name);
        let detail = format!("the query parameter `{name}` is empty; give it a value or leave it out");
        return Err(Invalid::new("empty_parameter", name, detail));
    }
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(|error| {
        let invalid = explain("", &error);
        let code = if invalid.code == "unknown_member" { "unknown_parameter" } else { "invalid_parameter" };
        Invalid { code, detail: format!("in the query, {}", invalid.detail), ..invalid }
    })
}

/// The route's one variable part.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let Path(text) = Path::from_request_parts(parts, state)
            .await
            .map_err(|_| Problem::unreadable("invalid_path", "the path must be percent-encoded UTF-8"))?;
        Ok(Self(text))
    }
}
